//! Brokers and topics, as a Metadata reply describes them.

use kring_engine::protocol::{self, Code, MetadataReply};
use kring_engine::{Address, Error};

use super::reply::malformed;

#[derive(Clone, Debug)]
pub struct ClusterMetadata {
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
        let MetadataReply { mut brokers, controller, topics: listed, .. } = reply;
        brokers.sort();
        let find = |name: &String| {
            let found = listed.iter().find(|topic| topic.name == *name).map(topic);
            found.ok_or_else(|| malformed(format_args!("it leaves out {name}")))
        };
        Ok(Self { brokers, controller, topics: names.iter().map(find).collect::<Result<_, _>>()? })
    }

    pub(super) fn address(&self, broker: Option<i32>) -> Option<Address> {
        self.brokers.iter().find(|(id, _)| Some(*id) == broker).map(|(_, address)| address.clone())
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
