//! Brokers and topics, as a Metadata reply describes them.

use std::collections::HashMap;

use kring_engine::protocol::{self, Code, Metadata, MetadataReply, Request};
use kring_engine::{Address, Error};

use super::common::malformed;
use super::request::RequestType;

pub(super) const METADATA: RequestType =
    RequestType { name: "Metadata", key: 3, versions: Metadata::VERSIONS, flexible_from: 9 };

#[derive(Clone, Debug)]
pub struct ClusterMetadata {
    pub cluster_id: Option<String>,
    pub brokers: Vec<(i32, Address)>,
    pub(super) controller: i32,
    /// In the order in which they were asked for.
    pub topics: Vec<TopicMetadata>,
}

#[derive(Clone, Debug)]
pub struct TopicMetadata {
    pub name: String,
    pub(super) code: Code,
    /// Of each partition.
    pub leaders: Vec<Option<i32>>,
    pub replication_factor: u32,
}

impl ClusterMetadata {
    /// The reply must describe each of `names`.
    pub(super) fn of(reply: MetadataReply, names: &[String]) -> Result<Self, Error> {
        let MetadataReply { mut brokers, cluster_id, controller, topics: listed, .. } = reply;
        brokers.sort();
        let listed: HashMap<_, _> = listed.iter().map(|topic| (&topic.name, topic)).collect();
        let find = |name: &String| {
            let found = listed.get(name).copied().map(topic);
            found.ok_or_else(|| malformed(format_args!("it leaves out {name}")))
        };
        let topics = names.iter().map(find).collect::<Result<_, _>>()?;
        Ok(Self { cluster_id, brokers, controller, topics })
    }

    pub fn names(&self) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    /// Each partition, as its topic's place in `topics` and its own number.
    pub fn partitions(&self) -> impl Iterator<Item = (usize, u32)> {
        let counts = self.topics.iter().map(|topic| topic.leaders.len() as u32).enumerate();
        counts.flat_map(|(topic, count)| (0..count).map(move |partition| (topic, partition)))
    }

    pub fn leader(&self, topic: usize, partition: u32) -> Option<&Address> {
        self.address(*self.topics[topic].leaders.get(partition as usize)?)
    }

    pub(super) fn address(&self, broker: Option<i32>) -> Option<&Address> {
        self.brokers.iter().find(|(id, _)| Some(*id) == broker).map(|(_, address)| address)
    }
}

fn topic(listed: &protocol::TopicMetadata) -> TopicMetadata {
    let mut partitions = listed.partitions.clone();
    partitions.sort_unstable_by_key(|partition| partition.index);
    TopicMetadata {
        name: listed.name.clone(),
        code: listed.code,
        leaders: partitions.iter().map(|it| (it.leader >= 0).then_some(it.leader)).collect(),
        replication_factor: partitions.iter().map(|it| it.replicas).min().unwrap_or(0),
    }
}
