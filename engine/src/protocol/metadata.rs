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

impl Metadata<'_> {
    /// KIP-516.
    pub const TOPIC_IDS_FROM: i16 = 10;
}

impl Request for Metadata<'_> {
    const KEY: ApiKey = ApiKey::Metadata;
    const VERSIONS: RangeInclusive<i16> = 5..=13;
    type Reply = MetadataReply;

    fn encode(&self, version: i16, writer: &mut Writer) {
        writer.array(self.topics, |writer, name| {
            if version >= Self::TOPIC_IDS_FROM {
                writer.topic_id(TopicId::default());
            }
            writer.string(name);
            writer.no_tags();
        });
        writer.bool(self.auto_create);
        let include_authorized_operations = false;
        if lists_cluster_operations(version) {
            writer.bool(include_authorized_operations);
        }
        if version >= 8 {
            writer.bool(include_authorized_operations);
        }
    }

    fn decode(version: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        reader.throttle_time()?;
        let brokers = reader.array(Reader::broker)?;
        let cluster_id = reader.text()?;
        let controller = reader.i32()?;
        let topics = reader.array(|reader| topic(version, reader))?;
        if lists_cluster_operations(version) {
            reader.i32()?;
        }
        let code = if version >= 13 { reader.code()? } else { Code::NONE };
        reader.skip_tags()?;
        Ok(MetadataReply { brokers, cluster_id, controller, topics, code })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetadataReply {
    pub brokers: Vec<(i32, Address)>,
    /// Fit to print.
    pub cluster_id: Option<String>,
    pub controller: i32,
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
    /// -1 before version 7.
    pub leader_epoch: i32,
    pub replicas: u32,
}

fn lists_cluster_operations(version: i16) -> bool {
    (8..=10).contains(&version)
}

fn topic(version: i16, reader: &mut Reader<'_>) -> Result<TopicMetadata> {
    let code = reader.code()?;
    let name = reader.nullable_string()?.unwrap_or_default().to_owned();
    let has_id = version >= Metadata::TOPIC_IDS_FROM;
    let id = if has_id { reader.topic_id()? } else { TopicId::default() };
    let _internal = reader.bool()?;
    let partitions = reader.array(|reader| partition(version, reader))?;
    if version >= 8 {
        let _authorized_operations = reader.i32()?;
    }
    reader.skip_tags()?;
    Ok(TopicMetadata { code, name, id, partitions })
}

fn partition(version: i16, reader: &mut Reader<'_>) -> Result<PartitionMetadata> {
    let (_code, index, leader) = (reader.code()?, reader.i32()?, reader.i32()?);
    let leader_epoch = if version >= 7 { reader.i32()? } else { -1 };
    let replicas = reader.skip_i32_array()? as u32;
    let (_in_sync, _offline) = (reader.skip_i32_array()?, reader.skip_i32_array()?);
    reader.skip_tags()?;
    Ok(PartitionMetadata { index, leader, leader_epoch, replicas })
}
