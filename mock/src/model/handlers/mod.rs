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
use super::call::{Call, Outcome};
use super::login::Session;
use super::topics::{Partition, Topic};
use crate::Resource;
use crate::sim::ConnectionId;
use crate::wire::{Body, Code};

impl Model {
    pub(super) fn handle(
        &mut self,
        connection: ConnectionId,
        session: &mut Session,
        call: &mut Call,
        body: &Body,
    ) -> Outcome {
        match body {
            Body::Produce(request) => self.produce(call, request),
            Body::Fetch(request) => self.fetch(call, request),
            Body::ListOffsets(request) => self.list_offsets(call, request),
            Body::Metadata(request) => self.metadata(call, request),
            Body::OffsetFetch(request) => self.offset_fetch(call, request),
            Body::FindCoordinator(request) => self.find_coordinator(call, request),
            Body::ApiVersions(request) => self.api_versions(call, request),
            Body::CreateTopics(request) => self.create_topics(call, request),
            Body::InitProducerId(request) => self.init_producer_id(call, request),
            Body::AddPartitionsToTxn(request) => self.add_partitions_to_txn(call, request),
            Body::AddOffsetsToTxn(request) => self.add_offsets_to_txn(call, request),
            Body::EndTxn(request) => self.end_txn(call, request),
            Body::TxnOffsetCommit(request) => self.txn_offset_commit(call, request),
            Body::DescribeConfigs(request) => self.describe_configs(call, request),
            Body::DescribeProducers(request) => self.describe_producers(call, request),
            Body::SaslHandshake(request) => self.sasl_handshake(session, call, request),
            Body::SaslAuthenticate(request) => {
                self.sasl_authenticate(connection, session, call, request)
            }
        }
    }

    /// The partition, if the client may use it and has come to its leader.
    fn led_partition<'a>(
        &self,
        call: &Call,
        topic: &'a Topic,
        index: i32,
    ) -> Result<&'a Partition, Code> {
        self.access.check(Resource::Topic(&topic.name))?;
        let partition = topic.partition(index)?;
        if partition.leader == Some(call.broker) {
            Ok(partition)
        } else {
            Err(Code::NotLeaderOrFollower)
        }
    }

    /// Whether the client may name this partition in a request to a coordinator.
    fn check_partition(&self, topic: &str, index: i32) -> Result<(), Code> {
        self.access.check(Resource::Topic(topic))?;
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
