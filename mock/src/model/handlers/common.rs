//! Lookups and checks that several handlers share.

use kafka_protocol::protocol::StrBytes;

use crate::Resource;
use crate::model::ClusterState;
use crate::model::request_context::RequestContext;
use crate::model::topics::{Partition, Topic};
use crate::wire::Code;

impl ClusterState {
    /// The partition, if the client may use it and has come to its leader.
    pub(super) fn led_partition<'a>(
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
    pub(super) fn check_partition(&self, topic: &str, index: i32) -> Result<(), Code> {
        self.acls.check(Resource::Topic(topic))?;
        self.topics.get(topic)?.partition(index).map(drop)
    }

    /// A partition's replicas: its leader and the brokers after it.
    pub(super) fn replicas(
        &self,
        topic: &Topic,
        partition: &Partition,
    ) -> impl Iterator<Item = i32> {
        self.brokers.ring_from(partition.leader.unwrap_or(0)).take(topic.replication)
    }

    pub(super) fn host(&self) -> StrBytes {
        text(&self.brokers.host)
    }
}

pub(super) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}
