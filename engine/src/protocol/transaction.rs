//! The messages for coordinators: producer ids, transactions and their offsets (KIP-98).

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::reader::address;
use super::{ApiKey, Code, ProducerIdAndEpoch, Reader, Request, Writer};
use crate::{Address, Result};

#[derive(Clone, Copy, Debug)]
pub struct FindCoordinator<'a> {
    /// The group id or the transactional id.
    pub key: &'a str,
    pub kind: CoordinatorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoordinatorKind {
    Group = 0,
    Transaction = 1,
}

impl Request for FindCoordinator<'_> {
    const KEY: ApiKey = ApiKey::FindCoordinator;
    const VERSIONS: RangeInclusive<i16> = 1..=3;
    type Reply = FindCoordinatorReply;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.string(self.key);
        writer.i8(self.kind as i8);
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        reader.throttle_time()?;
        let (code, message) = (reader.code()?, reader.text()?);
        let (_node, host, port) = (reader.i32()?, reader.string()?, reader.i32()?);
        reader.skip_tags()?;
        let address = if code == Code::NONE { address(host, port) } else { address("", 0) }?;
        Ok(FindCoordinatorReply { code, message, address })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FindCoordinatorReply {
    pub code: Code,
    pub message: Option<String>,
    /// Empty unless `code` is [`Code::NONE`].
    pub address: Address,
}

#[derive(Clone, Copy, Debug)]
pub struct InitProducerId<'a> {
    pub transactional_id: Option<&'a str>,
    pub timeout: Duration,
    /// The epoch to bump (KIP-360), or [`ProducerIdAndEpoch::NONE`] to fence any earlier producer.
    pub identity: ProducerIdAndEpoch,
}

impl InitProducerId<'_> {
    /// An earlier version cannot name the epoch to bump, so it would fence a successor.
    pub const BUMPS_FROM: i16 = 3;
}

impl Request for InitProducerId<'_> {
    const KEY: ApiKey = ApiKey::InitProducerId;
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    type Reply = CoordinatorReply;

    fn encode(&self, version: i16, writer: &mut Writer) {
        writer.nullable_string(self.transactional_id);
        writer.millis(self.timeout);
        if version >= Self::BUMPS_FROM {
            writer.identity(self.identity);
        }
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        CoordinatorReply::decode(reader, true)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct AddPartitionsToTxn<'a> {
    pub transactional_id: &'a str,
    pub identity: ProducerIdAndEpoch,
    /// Topic and index, in any order.
    pub partitions: &'a [(&'a str, i32)],
}

impl Request for AddPartitionsToTxn<'_> {
    const KEY: ApiKey = ApiKey::AddPartitionsToTxn;
    /// Later versions are for brokers only (KIP-890).
    const VERSIONS: RangeInclusive<i16> = 0..=3;
    type Reply = PartitionCodes;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.string(self.transactional_id);
        writer.identity(self.identity);
        by_topic(writer, self.partitions, |entry| entry.0, |writer, entry| writer.i32(entry.1));
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        PartitionCodes::decode(reader)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct AddOffsetsToTxn<'a> {
    pub transactional_id: &'a str,
    pub identity: ProducerIdAndEpoch,
    pub group_id: &'a str,
}

impl Request for AddOffsetsToTxn<'_> {
    const KEY: ApiKey = ApiKey::AddOffsetsToTxn;
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    type Reply = CoordinatorReply;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.string(self.transactional_id);
        writer.identity(self.identity);
        writer.string(self.group_id);
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        CoordinatorReply::decode(reader, false)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TxnOffsetCommit<'a> {
    pub transactional_id: &'a str,
    pub identity: ProducerIdAndEpoch,
    pub group_id: &'a str,
    /// -1, with an empty member id and no instance id, turns fencing by the group off (KIP-447).
    pub generation: i32,
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    /// In any order.
    pub offsets: &'a [CommittedOffset<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct CommittedOffset<'a> {
    pub topic: &'a str,
    pub partition: i32,
    /// The next one to read.
    pub offset: i64,
}

impl TxnOffsetCommit<'_> {
    /// An earlier version cannot name the group's member.
    pub const MEMBERS_FROM: i16 = 3;
}

impl Request for TxnOffsetCommit<'_> {
    const KEY: ApiKey = ApiKey::TxnOffsetCommit;
    /// Version 5 adds the group to the transaction (KIP-890): protocol V1 must stop at 4.
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    type Reply = PartitionCodes;

    fn encode(&self, version: i16, writer: &mut Writer) {
        writer.string(self.transactional_id);
        writer.string(self.group_id);
        writer.identity(self.identity);
        if version >= Self::MEMBERS_FROM {
            writer.i32(self.generation);
            writer.string(self.member_id);
            writer.nullable_string(self.instance_id);
        }
        by_topic(writer, self.offsets, |it| it.topic, |writer, it| it.encode(version, writer));
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        PartitionCodes::decode(reader)
    }
}

impl CommittedOffset<'_> {
    fn encode(&self, version: i16, writer: &mut Writer) {
        writer.i32(self.partition);
        writer.i64(self.offset);
        // No leader epoch, and no metadata.
        if version >= 2 {
            writer.i32(-1);
        }
        writer.nullable_string(None);
        writer.no_tags();
    }
}

#[derive(Clone, Copy, Debug)]
pub struct EndTxn<'a> {
    pub transactional_id: &'a str,
    pub identity: ProducerIdAndEpoch,
    pub commit: bool,
}

impl Request for EndTxn<'_> {
    const KEY: ApiKey = ApiKey::EndTxn;
    /// Version 5 bumps the epoch (KIP-890): protocol V1 must stop at 4.
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    type Reply = CoordinatorReply;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.string(self.transactional_id);
        writer.identity(self.identity);
        writer.bool(self.commit);
    }

    fn decode(version: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        CoordinatorReply::decode(reader, version >= 5)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoordinatorReply {
    pub code: Code,
    /// For what follows. [`ProducerIdAndEpoch::NONE`] where the reply has none.
    pub identity: ProducerIdAndEpoch,
}

impl CoordinatorReply {
    fn decode(reader: &mut Reader<'_>, has_identity: bool) -> Result<Self> {
        let code = reader.throttle_time().and_then(|()| reader.code())?;
        let identity = if has_identity { reader.identity()? } else { ProducerIdAndEpoch::NONE };
        reader.skip_tags().map(|()| Self { code, identity })
    }
}

/// A reply with a code for each partition of each topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionCodes {
    pub topics: Vec<(String, Vec<(i32, Code)>)>,
}

impl PartitionCodes {
    /// Each topic, partition and code.
    pub fn codes(&self) -> impl Iterator<Item = (&str, i32, Code)> {
        self.topics.iter().flat_map(|(topic, partitions)| {
            partitions.iter().map(move |&(index, code)| (topic.as_str(), index, code))
        })
    }

    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.throttle_time()?;
        let topics = reader.array(|reader| {
            let name = reader.string()?.to_owned();
            let partitions = reader.array(|reader| {
                let partition = (reader.i32()?, reader.code()?);
                reader.skip_tags()?;
                Ok(partition)
            })?;
            reader.skip_tags()?;
            Ok((name, partitions))
        })?;
        reader.skip_tags()?;
        Ok(Self { topics })
    }
}

/// Writes an array of topics, each named once and holding an array of its entries.
fn by_topic<'a, T>(
    writer: &mut Writer,
    entries: &[T],
    topic_of: impl Fn(&T) -> &'a str,
    encode: impl Fn(&mut Writer, &T),
) {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        topics.entry(topic_of(entry)).or_default().push(entry);
    }
    writer.count(topics.len());
    for (topic, entries) in topics {
        writer.string(topic);
        writer.array(&entries, |writer, entry| encode(writer, entry));
        writer.no_tags();
    }
}
