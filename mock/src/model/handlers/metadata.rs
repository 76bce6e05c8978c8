//! Metadata and FindCoordinator.

use std::collections::BTreeSet;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{
    BrokerId, FindCoordinatorRequest, FindCoordinatorResponse, MetadataRequest, MetadataResponse,
    find_coordinator_response,
};
use kafka_protocol::protocol::StrBytes;

use super::common::text;
use crate::model::ClusterState;
use crate::model::brokers::CoordinatorType;
use crate::model::request_context::{HandlerOutcome, RequestContext, with_fault};
use crate::model::topics::{Partition, Topic, is_valid_name};
use crate::wire::{Code, code_of};
use crate::{Effect, Resource};

/// The one code that Metadata gives for the whole request (KIP-1102).
const REBOOTSTRAP_REQUIRED: i16 = 129;

impl ClusterState {
    pub(super) fn metadata(
        &mut self,
        context: &RequestContext,
        request: &MetadataRequest,
    ) -> HandlerOutcome {
        let response = MetadataResponse::default().with_throttle_time_ms(context.throttle_ms());
        if context.effect() == Some(Effect::Error(REBOOTSTRAP_REQUIRED)) {
            return context.reply(response.with_error_code(REBOOTSTRAP_REQUIRED));
        }
        let topics = match &request.topics {
            Some(asked) => {
                let create = request.allow_auto_topic_creation && self.settings.auto_create_topics;
                let mut seen = BTreeSet::new();
                let distinct =
                    asked.iter().filter(|topic| seen.insert((&topic.name, topic.topic_id)));
                distinct.map(|topic| self.look_up(context, topic, create)).collect()
            }
            None => {
                let allowed =
                    |topic: &&Topic| self.acls.check(Resource::Topic(&topic.name)).is_ok();
                self.topics
                    .iter()
                    .filter(allowed)
                    .map(|topic| self.describe(context, topic))
                    .collect()
            }
        };
        let broker = |id: i32| {
            let broker = MetadataResponseBroker::default().with_node_id(id.into());
            broker.with_host(self.host()).with_port(self.brokers[id].port.into())
        };
        context.reply(
            response
                .with_brokers(self.brokers.listed_from(0).map(broker).collect())
                .with_cluster_id(Some(text(&self.settings.cluster_id)))
                .with_controller_id(context.broker.into())
                .with_topics(topics),
        )
    }

    fn look_up(
        &mut self,
        context: &RequestContext,
        asked: &MetadataRequestTopic,
        create: bool,
    ) -> MetadataResponseTopic {
        let found = match &asked.name {
            Some(name) if asked.topic_id.is_nil() => {
                with_fault(context.effect_on(name, None), || {
                    self.acls.check(Resource::Topic(name))?;
                    if !is_valid_name(name) {
                        return Err(Code::InvalidTopicException);
                    }
                    let found = self.topics.get(name).map(|topic| topic.id);
                    // Like Kafka, answer "unknown" while the topic is being created.
                    if found.is_err() && create {
                        let partitions = self.settings.default_partitions;
                        self.topics
                            .create(name, partitions, &self.brokers)
                            .map_err(|refusal| refusal.0)?;
                    }
                    found
                })
            }
            _ => Ok(asked.topic_id),
        };
        let topic = found.and_then(|id| self.topics.get_by_id(id));
        match topic.and_then(|topic| self.acls.check(Resource::Topic(&topic.name)).map(|()| topic))
        {
            Ok(topic) => self.describe(context, topic),
            Err(code) => MetadataResponseTopic::default()
                .with_error_code(code.code())
                .with_name(asked.name.clone())
                .with_topic_id(asked.topic_id),
        }
    }

    fn describe(&self, context: &RequestContext, topic: &Topic) -> MetadataResponseTopic {
        let describe = |(partition, index): (&Partition, i32)| {
            let leader = with_fault(context.effect_on(&topic.name, Some(index)), || {
                partition
                    .leader
                    .filter(|id| self.brokers.is_listed(*id))
                    .ok_or(Code::LeaderNotAvailable)
            });
            let replicas: Vec<_> = self.replicas(topic, partition).map(BrokerId).collect();
            let (in_sync, offline) = replicas.iter().partition(|id| self.brokers.is_listed(id.0));
            MetadataResponsePartition::default()
                .with_error_code(code_of(&leader))
                .with_partition_index(index)
                .with_leader_id(leader.unwrap_or(-1).into())
                .with_leader_epoch(partition.log.leader_epoch)
                .with_replica_nodes(replicas)
                .with_isr_nodes(in_sync)
                .with_offline_replicas(offline)
        };
        MetadataResponseTopic::default()
            .with_name(Some(text(&topic.name).into()))
            .with_topic_id(topic.id)
            .with_partitions(topic.partitions.iter().zip(0..).map(describe).collect())
    }

    pub(super) fn find_coordinator(
        &self,
        context: &RequestContext,
        request: &FindCoordinatorRequest,
    ) -> HandlerOutcome {
        let find = |key: &StrBytes| {
            let found = with_fault(context.effect(), || self.coordinator_of(request.key_type, key));
            let answer = find_coordinator_response::Coordinator::default()
                .with_key(key.clone())
                .with_error_code(code_of(&found))
                .with_error_message(None)
                .with_node_id(found.unwrap_or(-1).into());
            match found {
                Ok(id) => answer.with_host(self.host()).with_port(self.brokers[id].port.into()),
                Err(_) => answer.with_port(-1),
            }
        };
        let response =
            FindCoordinatorResponse::default().with_throttle_time_ms(context.throttle_ms());
        if context.version >= 4 {
            return context.reply(
                response.with_coordinators(request.coordinator_keys.iter().map(find).collect()),
            );
        }
        let found = find(&request.key);
        let response = response.with_error_code(found.error_code).with_error_message(None);
        context
            .reply(response.with_node_id(found.node_id).with_host(found.host).with_port(found.port))
    }

    fn coordinator_of(&self, key_type: i8, key: &str) -> Result<i32, Code> {
        let (kind, resource) = match key_type {
            0 => (CoordinatorType::Group, Resource::Group(key)),
            1 => (CoordinatorType::Transaction, Resource::TransactionalId(key)),
            _ => return Err(Code::InvalidRequest),
        };
        self.acls.check(resource)?;
        let id = self.brokers.coordinator(kind);
        if self.brokers.is_listed(id) { Ok(id) } else { Err(Code::CoordinatorNotAvailable) }
    }
}
