//! Metadata: the brokers, and who leads each partition.

use std::ops::RangeInclusive;

use super::{ApiKey, Code, Reader, Request, TopicId, Writer};
use crate::{Address, Result};

#[derive(Clone, Copy, Debug)]
pub struct Metadata<'a> {
    /// With no topics, the reply lists only brokers.
    pub topics: &'a [&'a str],
    pub auto_create: bool,
}

impl Request for Metadata<'_> {
    const KEY: ApiKey = ApiKey::Metadata;
    const VERSIONS: RangeInclusive<i16> = 11..=13;
    type Reply = MetadataReply;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.array(self.topics, |writer, name| {
            writer.topic_id(TopicId::default());
            writer.string(name);
            writer.no_tags();
        });
        writer.bool(self.auto_create);
        let include_authorized_operations = false;
        writer.bool(include_authorized_operations);
    }

    fn decode(version: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        reader.throttle_time()?;
        let brokers = reader.array(Reader::broker)?;
        let cluster_id = reader.text()?;
        let _controller = reader.i32()?;
        let topics = reader.array(topic)?;
        let code = if version >= 13 { reader.code()? } else { Code::NONE };
        reader.skip_tags()?;
        Ok(MetadataReply { brokers, cluster_id, topics, code })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetadataReply {
    pub brokers: Vec<(i32, Address)>,
    /// Fit to print.
    pub cluster_id: Option<String>,
    pub topics: Vec<TopicMetadata>,
    /// [`Code::NONE`] before version 13 (KIP-1102).
    pub code: Code,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicMetadata {
    pub code: Code,
    pub name: String,
    pub id: TopicId,
    /// In any order. Nothing here checks that the indexes run from 0 without a gap.
    pub partitions: Vec<PartitionMetadata>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionMetadata {
    pub index: i32,
    /// -1 while there is none.
    pub leader: i32,
    pub leader_epoch: i32,
}

fn topic(reader: &mut Reader<'_>) -> Result<TopicMetadata> {
    let code = reader.code()?;
    let name = reader.nullable_string()?.unwrap_or_default().to_owned();
    let id = reader.topic_id()?;
    let _internal = reader.bool()?;
    let partitions = reader.array(partition)?;
    let _authorized_operations = reader.i32()?;
    reader.skip_tags()?;
    Ok(TopicMetadata { code, name, id, partitions })
}

fn partition(reader: &mut Reader<'_>) -> Result<PartitionMetadata> {
    let (_code, index) = (reader.code()?, reader.i32()?);
    let (leader, leader_epoch) = (reader.i32()?, reader.i32()?);
    for _replicas in ["all", "in sync", "offline"] {
        reader.skip_i32_array()?;
    }
    reader.skip_tags()?;
    Ok(PartitionMetadata { index, leader, leader_epoch })
}
