//! DescribeProducers.

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use crate::Resource;
use crate::model::ClusterState;
use crate::model::request_context::{HandlerOutcome, RequestContext, with_fault};
use crate::wire::{Code, code_of};

impl ClusterState {
    /// Kafka's followers answer too. Here only the leader does.
    pub(super) fn describe_producers(
        &self,
        context: &RequestContext,
        request: &DescribeProducersRequest,
    ) -> HandlerOutcome {
        let topic = |asked: &TopicRequest| {
            let partition = |&index: &i32| {
                let effect = context.effect_on(&asked.name, Some(index));
                let producers =
                    with_fault(effect, || self.producers_of(context, &asked.name, index));
                PartitionResponse::default()
                    .with_partition_index(index)
                    .with_error_code(code_of(&producers))
                    .with_active_producers(producers.unwrap_or_default())
            };
            let partitions = asked.partition_indexes.iter().map(partition).collect();
            TopicResponse::default().with_name(asked.name.clone()).with_partitions(partitions)
        };
        let response =
            DescribeProducersResponse::default().with_throttle_time_ms(context.throttle_ms());
        context.reply(response.with_topics(request.topics.iter().map(topic).collect()))
    }

    fn producers_of(
        &self,
        context: &RequestContext,
        topic: &str,
        index: i32,
    ) -> Result<Vec<ProducerState>, Code> {
        self.acls.check(Resource::Topic(topic))?;
        let log = &self.led_partition(context, self.topics.get(topic)?, index)?.log;
        Ok(log.producers.describe().collect())
    }
}
