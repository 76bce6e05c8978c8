//! Requests to a leader about one partition's log.

use std::ops::RangeInclusive;

use super::{ApiKey, Code, ProducerIdAndEpoch, Reader, Request, Writer};
use crate::{Error, ErrorKind, Result};

/// The partition's state for each producer (KIP-664). It needs Read on the topic.
#[derive(Clone, Copy, Debug)]
pub struct DescribeProducers<'a> {
    pub topic: &'a str,
    pub partition: i32,
}

impl Request for DescribeProducers<'_> {
    const KEY: ApiKey = ApiKey::DescribeProducers;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    type Reply = DescribeProducersReply;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.count(1);
        writer.string(self.topic);
        writer.array(&[self.partition], |writer, partition| writer.i32(*partition));
        writer.no_tags();
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        only_partition(reader, |reader| {
            let (code, _message) = (reader.code()?, reader.text()?);
            Ok(DescribeProducersReply { code, producers: reader.array(producer)? })
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescribeProducersReply {
    pub code: Code,
    pub producers: Vec<ProducerState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerState {
    pub identity: ProducerIdAndEpoch,
    pub last_sequence: i32,
}

fn producer(reader: &mut Reader<'_>) -> Result<ProducerState> {
    let (producer_id, epoch, last_sequence) = (reader.i64()?, reader.i32()?, reader.i32()?);
    let (_timestamp, _coordinator_epoch, _open_from) =
        (reader.i64()?, reader.i32()?, reader.i64()?);
    reader.skip_tags()?;
    let epoch = i16::try_from(epoch).unwrap_or(i16::MAX);
    Ok(ProducerState { identity: ProducerIdAndEpoch { producer_id, epoch }, last_sequence })
}

/// Where the partition's log ends.
#[derive(Clone, Copy, Debug)]
pub struct ListOffsets<'a> {
    pub topic: &'a str,
    pub partition: i32,
    /// The request is refused under any other (KIP-320).
    pub leader_epoch: i32,
    pub end: LogEnd,
}

/// The discriminant is the replica id that asks for it.
#[derive(Clone, Copy, Debug)]
pub enum LogEnd {
    /// The high watermark: every replica that is in sync has all before it.
    Replicated = -1,
    /// The end of the leader's own log.
    Appended = -2,
}

impl Request for ListOffsets<'_> {
    const KEY: ApiKey = ApiKey::ListOffsets;
    const VERSIONS: RangeInclusive<i16> = 4..=6;
    type Reply = ListOffsetsReply;

    fn encode(&self, _: i16, writer: &mut Writer) {
        const READ_UNCOMMITTED: i8 = 0;
        const LATEST: i64 = -1;
        writer.i32(self.end as i32);
        writer.i8(READ_UNCOMMITTED);
        writer.count(1);
        writer.string(self.topic);
        writer.count(1);
        writer.i32(self.partition);
        writer.i32(self.leader_epoch);
        writer.i64(LATEST);
        writer.no_tags();
        writer.no_tags();
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        only_partition(reader, |reader| {
            let (code, _timestamp) = (reader.code()?, reader.i64()?);
            let (offset, _leader_epoch) = (reader.i64()?, reader.i32()?);
            Ok(ListOffsetsReply { code, offset })
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListOffsetsReply {
    pub code: Code,
    pub offset: i64,
}

/// Reads a reply about one partition. `fields` reads what follows its index.
fn only_partition<T>(
    reader: &mut Reader<'_>,
    fields: impl FnOnce(&mut Reader<'_>) -> Result<T>,
) -> Result<T> {
    let only_one = |reader: &mut Reader<'_>| match reader.count()? {
        1 => Ok(()),
        _ => Err(Error::new(ErrorKind::Protocol, "the reply is not about one partition")),
    };
    reader.throttle_time()?;
    only_one(reader)?;
    let _topic = reader.string()?;
    only_one(reader)?;
    let _partition = reader.i32()?;
    let value = fields(reader)?;
    for _level in ["partition", "topic", "reply"] {
        reader.skip_tags()?;
    }
    Ok(value)
}
