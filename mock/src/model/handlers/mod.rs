//! One handler for each kind of request.

mod admin;
mod fetch;
mod metadata;
mod offsets;
mod produce;
mod producers;
mod transaction;
mod versions;

use kafka_protocol::protocol::StrBytes;

use super::Model;
use super::login::SaslSession;
use super::request_context::{HandlerOutcome, RequestContext};
use super::topics::{Partition, Topic};
use crate::Resource;
use crate::sim::ConnectionId;
use crate::wire::{Code, RequestBody};

impl Model {
    pub(super) fn handle(
        &mut self,
        connection: ConnectionId,
        session: &mut SaslSession,
        context: &mut RequestContext,
        body: &RequestBody,
    ) -> HandlerOutcome {
        match body {
            RequestBody::Produce(request) => self.produce(context, request),
            RequestBody::Fetch(request) => self.fetch(context, request),
            RequestBody::ListOffsets(request) => self.list_offsets(context, request),
            RequestBody::Metadata(request) => self.metadata(context, request),
            RequestBody::OffsetFetch(request) => self.offset_fetch(context, request),
            RequestBody::FindCoordinator(request) => self.find_coordinator(context, request),
            RequestBody::ApiVersions(request) => self.api_versions(context, request),
            RequestBody::CreateTopics(request) => self.create_topics(context, request),
            RequestBody::InitProducerId(request) => self.init_producer_id(context, request),
            RequestBody::AddPartitionsToTxn(request) => {
                self.add_partitions_to_txn(context, request)
            }
            RequestBody::AddOffsetsToTxn(request) => self.add_offsets_to_txn(context, request),
            RequestBody::EndTxn(request) => self.end_txn(context, request),
            RequestBody::TxnOffsetCommit(request) => self.txn_offset_commit(context, request),
            RequestBody::DescribeConfigs(request) => self.describe_configs(context, request),
            RequestBody::DescribeProducers(request) => self.describe_producers(context, request),
            RequestBody::SaslHandshake(request) => self.sasl_handshake(session, context, request),
            RequestBody::SaslAuthenticate(request) => {
                self.sasl_authenticate(connection, session, context, request)
            }
        }
    }

    /// The partition, if the client may use it and has come to its leader.
    fn led_partition<'a>(
        &self,
        context: &RequestContext,
        topic: &'a Topic,
        index: i32,
    ) -> Result<&'a Partition, Code> {
        self.acls.check(Resource::Topic(&topic.name))?;
        let partition = topic.partition(index)?;
        if partition.leader == Some(context.broker) {
            Ok(partition)
        } else {
            Err(Code::NotLeaderOrFollower)
        }
    }

    /// Whether the client may name this partition in a request to a coordinator.
    fn check_partition(&self, topic: &str, index: i32) -> Result<(), Code> {
        self.acls.check(Resource::Topic(topic))?;
        self.topics.get(topic)?.partition(index).map(drop)
    }

    /// A partition's replicas: its leader and the brokers after it.
    fn replicas(&self, topic: &Topic, partition: &Partition) -> impl Iterator<Item = i32> {
        self.brokers.ring_from(partition.leader.unwrap_or(0)).take(topic.replication)
    }

    fn host(&self) -> StrBytes {
        text(&self.brokers.host)
    }
}

pub(super) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}
