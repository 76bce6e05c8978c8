//! CreateTopics and DescribeConfigs.

use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult,
};
use kafka_protocol::messages::{
    CreateTopicsRequest, CreateTopicsResponse, DescribeConfigsRequest, DescribeConfigsResponse,
};

use super::common::text;
use crate::Resource;
use crate::model::ClusterState;
use crate::model::request_context::{HandlerOutcome, RequestContext, with_fault};
use crate::model::topic_config::TopicConfig;
use crate::model::topics::TopicError;
use crate::wire::{Code, code_of};

const TOPIC_RESOURCE: i8 = 2;
const SOURCE_TOPIC: i8 = 1;
const SOURCE_DEFAULT: i8 = 5;

impl ClusterState {
    pub(super) fn create_topics(
        &mut self,
        context: &RequestContext,
        request: &CreateTopicsRequest,
    ) -> HandlerOutcome {
        let answer = |asked: &CreatableTopic| {
            let mut message = None;
            let result = with_fault(context.effect_on(&asked.name, None), || {
                self.acls.check(Resource::Topic(&asked.name))?;
                self.create_topic(asked, request.validate_only).map_err(|TopicError(code, why)| {
                    message = Some(why.into());
                    code
                })
            });
            let code = code_of(&result);
            result
                .unwrap_or_default()
                .with_name(asked.name.clone())
                .with_error_code(code)
                .with_error_message(message)
        };
        let response = CreateTopicsResponse::default().with_throttle_time_ms(context.throttle_ms());
        context.reply(response.with_topics(request.topics.iter().map(answer).collect()))
    }

    fn create_topic(
        &mut self,
        asked: &CreatableTopic,
        validate_only: bool,
    ) -> Result<CreatableTopicResult, TopicError> {
        if !asked.assignments.is_empty() {
            return Err(TopicError(
                Code::InvalidReplicaAssignment,
                "the mock places replicas itself".into(),
            ));
        }
        let partitions = match asked.num_partitions {
            -1 => self.settings.default_partitions,
            count => count.max(0) as u32,
        };
        self.topics.check_new(&asked.name, partitions)?;
        let brokers = self.brokers.count();
        let replication = match i32::from(asked.replication_factor) {
            -1 => self.brokers.default_replication(),
            factor if (1..=brokers).contains(&factor) => factor as usize,
            _ => {
                let rule =
                    format!("the replication factor must be 1 to {brokers}, the number of brokers");
                return Err(TopicError(Code::InvalidReplicationFactor, rule));
            }
        };
        let mut config = TopicConfig::default();
        for entry in &asked.configs {
            let value = entry.value.as_deref().unwrap_or("");
            config.set(&entry.name, value).map_err(|why| TopicError(Code::InvalidConfig, why))?;
        }
        let mut result = CreatableTopicResult::default();
        if !validate_only {
            let topic = self.topics.create(&asked.name, partitions, &self.brokers)?;
            (topic.replication, topic.config) = (replication, config);
            result.topic_id = topic.id;
        }
        Ok(result
            .with_num_partitions(partitions as i32)
            .with_replication_factor(replication as i16))
    }

    pub(super) fn describe_configs(
        &self,
        context: &RequestContext,
        request: &DescribeConfigsRequest,
    ) -> HandlerOutcome {
        let answer = |asked: &DescribeConfigsResource| {
            let configs = with_fault(context.effect(), || self.configs(asked));
            DescribeConfigsResult::default()
                .with_error_code(code_of(&configs))
                .with_error_message(None)
                .with_resource_type(asked.resource_type)
                .with_resource_name(asked.resource_name.clone())
                .with_configs(configs.unwrap_or_default())
        };
        let response =
            DescribeConfigsResponse::default().with_throttle_time_ms(context.throttle_ms());
        context.reply(response.with_results(request.resources.iter().map(answer).collect()))
    }

    fn configs(
        &self,
        asked: &DescribeConfigsResource,
    ) -> Result<Vec<DescribeConfigsResourceResult>, Code> {
        if asked.resource_type != TOPIC_RESOURCE {
            return Err(Code::InvalidRequest);
        }
        self.acls.check(Resource::Topic(&asked.resource_name))?;
        let keys = asked.configuration_keys.as_deref().unwrap_or_default();
        let entries = self.topics.get(&asked.resource_name)?.config.entries();
        let wanted =
            entries.filter(|(key, ..)| keys.is_empty() || keys.iter().any(|it| it == *key));
        let describe = |(key, value, default)| {
            DescribeConfigsResourceResult::default()
                .with_name(text(key))
                .with_value(Some(text(value)))
                .with_config_source(if default { SOURCE_DEFAULT } else { SOURCE_TOPIC })
        };
        Ok(wanted.map(describe).collect())
    }
}
