//! Produce, written around its batches so that they are not copied.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;

use super::message::{Throttled, decode_reply};
use super::{ApiKey, Code, Header, Reader, TopicId, Writer};
use crate::{Address, Result};

/// A smaller part costs less to copy than to give an I/O vector of its own.
const COPY_BELOW: usize = 1 << 10;
const FIRST_CAPACITY: usize = 2 << 10;
const CURRENT_LEADER_TAG: u32 = 0;
const ENDPOINTS_TAG: u32 = 0;

/// Builds one request. Call `topic` and `partition` exactly as often as was announced.
pub struct ProduceWriter {
    framing: Writer,
    version: i16,
    /// Each part that is not copied, and the place in `framing` where it belongs.
    referred: Vec<(usize, Bytes)>,
    topics_left: usize,
    partitions_left: usize,
}

impl ProduceWriter {
    /// From 12 on, a request adds its partitions to the transaction (KIP-890): V1 must stop at 11.
    pub const VERSIONS: RangeInclusive<i16> = 7..=13;
    /// KIP-467.
    pub const RECORD_ERRORS_FROM: i16 = 8;
    /// KIP-516.
    pub const TOPIC_IDS_FROM: i16 = 13;

    pub fn new(
        header: Header<'_>,
        transactional_id: Option<&str>,
        acks: i16,
        timeout: Duration,
        topic_count: usize,
    ) -> Self {
        let flexible = ApiKey::Produce.is_flexible(header.version);
        let mut framing = Writer::request(ApiKey::Produce as i16, flexible, header, FIRST_CAPACITY);
        framing.nullable_string(transactional_id);
        framing.i16(acks);
        framing.millis(timeout);
        framing.count(topic_count);
        Self {
            framing,
            version: header.version,
            referred: Vec::new(),
            topics_left: topic_count,
            partitions_left: 0,
        }
    }

    pub fn topic(&mut self, name: &str, id: TopicId, partition_count: usize) {
        assert!(self.topics_left > 0 && self.partitions_left == 0, "a topic is out of turn");
        self.topics_left -= 1;
        self.partitions_left = partition_count;
        if self.version >= Self::TOPIC_IDS_FROM {
            self.framing.topic_id(id);
        } else {
            self.framing.string(name);
        }
        self.framing.count(partition_count);
        self.end_topic_if_complete();
    }

    /// One batch, which is `batch_header` followed by the parts of `body`.
    pub fn partition(&mut self, index: i32, batch_header: &[u8], body: &[Bytes]) {
        assert!(self.partitions_left > 0, "a partition is out of turn");
        self.partitions_left -= 1;
        self.framing.i32(index);
        self.framing.count(batch_header.len() + body.iter().map(Bytes::len).sum::<usize>());
        self.framing.raw(batch_header);
        for part in body {
            if part.len() < COPY_BELOW {
                self.framing.raw(part);
            } else {
                self.referred.reserve(self.partitions_left + 1);
                self.referred.push((self.framing.as_slice().len(), part.clone()));
            }
        }
        self.framing.no_tags();
        self.end_topic_if_complete();
    }

    fn end_topic_if_complete(&mut self) {
        if self.partitions_left == 0 {
            self.framing.no_tags();
        }
    }

    /// The whole frame, length prefix included, in parts of which none is empty.
    pub fn finish(mut self) -> Vec<Bytes> {
        assert!(self.topics_left == 0 && self.partitions_left == 0, "the request is incomplete");
        self.framing.no_tags();
        let referred_bytes = self.referred.iter().map(|(_, part)| part.len()).sum();
        let mut framing = self.framing.into_frame(referred_bytes);
        let mut parts = Vec::with_capacity(2 * self.referred.len() + 1);
        let mut taken = 0;
        for (place, part) in self.referred {
            if place > taken {
                parts.push(framing.split_to(place - taken));
                taken = place;
            }
            parts.push(part);
        }
        parts.extend((!framing.is_empty()).then_some(framing));
        parts
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProduceReply {
    pub topics: Vec<ProducedTopic>,
    /// The addresses of the leaders that the partitions hint at (KIP-951).
    pub endpoints: Vec<(i32, Address)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProducedTopic {
    /// Empty from version 13 on.
    pub name: String,
    /// Zero before version 13.
    pub id: TopicId,
    pub partitions: Vec<ProducedPartition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProducedPartition {
    pub index: i32,
    pub code: Code,
    pub base_offset: i64,
    /// The broker's timestamp for the records, or -1 if the topic keeps ours.
    pub append_time: i64,
    pub log_start: i64,
    /// The records for which the batch was refused (KIP-467).
    pub record_errors: Vec<RecordError>,
    pub message: Option<String>,
    /// The current leader's node and epoch, if ours was out of date (KIP-951).
    pub leader: Option<(i32, i32)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordError {
    /// The record's place in the batch.
    pub index: i32,
    pub message: Option<String>,
}

impl ProduceReply {
    /// `frame` is what follows the length prefix.
    pub fn decode_frame(version: i16, frame: &[u8]) -> Result<Throttled<Self>> {
        decode_reply(ApiKey::Produce, version, frame, Self::decode)
    }

    fn decode(version: i16, reader: &mut Reader<'_>) -> Result<Self> {
        let topics = reader.array(|reader| topic(version, reader))?;
        reader.throttle_time()?;
        let mut endpoints = Vec::new();
        reader.tags(|tag, reader| {
            if tag == ENDPOINTS_TAG {
                endpoints = reader.array(Reader::broker)?;
            }
            Ok(())
        })?;
        Ok(Self { topics, endpoints })
    }
}

fn topic(version: i16, reader: &mut Reader<'_>) -> Result<ProducedTopic> {
    let (name, id) = if version >= ProduceWriter::TOPIC_IDS_FROM {
        (String::new(), reader.topic_id()?)
    } else {
        (reader.string()?.to_owned(), TopicId::default())
    };
    let partitions = reader.array(|reader| partition(version, reader))?;
    reader.skip_tags()?;
    Ok(ProducedTopic { name, id, partitions })
}

fn partition(version: i16, reader: &mut Reader<'_>) -> Result<ProducedPartition> {
    let (index, code) = (reader.i32()?, reader.code()?);
    let (base_offset, append_time, log_start) = (reader.i64()?, reader.i64()?, reader.i64()?);
    let (record_errors, message) = match version {
        ProduceWriter::RECORD_ERRORS_FROM.. => (reader.array(record_error)?, reader.text()?),
        _ => (Vec::new(), None),
    };
    let mut leader = None;
    reader.tags(|tag, reader| {
        if tag == CURRENT_LEADER_TAG {
            let (node, epoch) = (reader.i32()?, reader.i32()?);
            leader = (node >= 0 && epoch >= 0).then_some((node, epoch));
        }
        Ok(())
    })?;
    Ok(ProducedPartition {
        index,
        code,
        base_offset,
        append_time,
        log_start,
        record_errors,
        message,
        leader,
    })
}

fn record_error(reader: &mut Reader<'_>) -> Result<RecordError> {
    let error = RecordError { index: reader.i32()?, message: reader.text()? };
    reader.skip_tags().map(|()| error)
}
