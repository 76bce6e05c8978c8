//! Brokers and topics, as a Metadata reply describes them.

use kring_engine::protocol::{Code, Reader, printable};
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
    /// Reads a Metadata v11 reply, which must describe each of `names`.
    pub(super) fn decode(reply: &[u8], names: &[String]) -> Result<Self, Error> {
        let r = &mut Reader::new(reply, true);
        let _throttle = r.i32()?;
        let mut brokers = r.array(broker)?;
        brokers.sort();
        let (_cluster, controller) = (r.text()?, r.i32()?);
        let listed = r.array(topic)?;
        let find = |name: &String| {
            let found = listed.iter().find(|topic| topic.name == *name).cloned();
            found.ok_or_else(|| malformed(format_args!("it leaves out {name}")))
        };
        Ok(Self { brokers, controller, topics: names.iter().map(find).collect::<Result<_, _>>()? })
    }

    pub(super) fn address(&self, broker: Option<i32>) -> Option<Address> {
        self.brokers.iter().find(|(id, _)| Some(*id) == broker).map(|(_, address)| address.clone())
    }
}

fn broker(r: &mut Reader<'_>) -> Result<(i32, Address), Error> {
    let (id, host, port, _rack) = (r.i32()?, r.bytes()?, r.i32()?, r.text()?);
    r.skip_tags()?;
    let port = port.try_into().map_err(|_| malformed("a port is out of range"))?;
    Ok((id, Address { host: printable(host), port }))
}

fn topic(r: &mut Reader<'_>) -> Result<TopicMetadata, Error> {
    let (code, name, _id, _internal) = (r.code()?, r.string()?, r.topic_id()?, r.bool()?);
    let mut partitions = r.array(|r| {
        let (_code, index, leader, _epoch) = (r.code()?, r.i32()?, r.i32()?, r.i32()?);
        let replicas = r.array(Reader::i32)?.len() as u32;
        r.skip_i32_array()?; // in sync
        r.skip_i32_array()?; // offline
        r.skip_tags()?;
        Ok((index, (leader >= 0).then_some(leader), replicas))
    })?;
    let _operations = r.i32()?;
    r.skip_tags()?;
    partitions.sort_unstable();
    Ok(TopicMetadata {
        name: name.to_owned(),
        code,
        leaders: partitions.iter().map(|partition| partition.1).collect(),
        replication_factor: partitions.iter().map(|partition| partition.2).min().unwrap_or(0),
    })
}
