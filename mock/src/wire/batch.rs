//! Record batches (magic 2): Kafka's checks, and reading them back.

use std::borrow::Cow;

use bytes::{Buf, BufMut, Bytes};

use super::primitives::read_varint;
use super::{Code, codec};
use crate::{Batch, Record};

const LENGTH: usize = 8;
const LEADER_EPOCH: usize = 12;
const MAGIC: usize = 16;
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const BASE_TIMESTAMP: usize = 27;
const MAX_TIMESTAMP: usize = 35;
const PRODUCER: usize = 43;
const RECORDS: usize = 61;

const CODEC_MASK: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

const MAX_DECOMPRESSED: usize = 128 << 20;
const LZ4_FLAGS: usize = 4;
const LZ4_INDEPENDENT_BLOCKS: u8 = 0x20;

/// A batch with a whole header.
#[derive(Clone)]
pub(crate) struct RawBatch(Bytes);

/// A record that borrows from its decompressed batch.
pub(crate) struct RawRecord<'a> {
    offset_delta: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: Vec<(&'a str, Option<&'a [u8]>)>,
}

impl RawBatch {
    /// Accepts exactly one batch, as a Produce of this version must hold for each partition.
    pub fn parse(mut bytes: Bytes, version: i16) -> Result<RawBatch, Code> {
        let size = declared_size(&bytes).filter(|size| *size <= bytes.len() as i64);
        let size = size.ok_or(Code::InvalidRecord)?;
        if size < RECORDS as i64 {
            return Err(Code::CorruptMessage);
        }
        let batch = RawBatch(bytes.split_to(size as usize));
        if batch.0[MAGIC] != 2 || declared_size(&bytes).is_some_and(|n| n <= bytes.len() as i64) {
            return Err(Code::InvalidRecord);
        }
        if batch.header().codec == codec::ZSTD && version < 7 {
            return Err(Code::UnsupportedCompressionType);
        }
        Ok(batch)
    }

    /// The checks that need no record, in Kafka's order.
    pub fn check(&self, max_size: usize) -> Result<(), Code> {
        let header = self.header();
        if header.base_offset != 0 {
            return Err(Code::InvalidRecord);
        }
        if header.size > max_size {
            return Err(Code::MessageTooLarge);
        }
        if self.at(CRC).get_u32() != crc32c::crc32c(self.at(ATTRIBUTES)) {
            return Err(Code::CorruptMessage);
        }
        let valid = header.records > 0
            && self.at(LAST_OFFSET_DELTA).get_i32() == header.records - 1
            && (header.producer_id < 0 || header.base_sequence >= 0)
            && !self.is_marker();
        if valid { Ok(()) } else { Err(Code::InvalidRecord) }
    }

    /// The control batch that ends a transaction.
    pub fn marker(producer_id: i64, epoch: i16, commit: bool, timestamp: i64) -> RawBatch {
        // Lengths are zigzag: a 4-byte key (version, verdict), a 6-byte value (version, coordinator epoch).
        let record = [32, 0, 0, 0, 8, 0, 0, 0, u8::from(commit), 12, 0, 0, 0, 0, 0, 0, 0];
        let mut bytes = vec![0; LENGTH];
        bytes.put_i32((RECORDS + record.len() - LEADER_EPOCH) as i32);
        bytes.put_i32(-1);
        bytes.put_u8(2);
        bytes.put_u32(0);
        bytes.put_i16(TRANSACTIONAL | CONTROL);
        bytes.put_i32(0);
        bytes.put_i64(timestamp);
        bytes.put_i64(timestamp);
        bytes.put_i64(producer_id);
        bytes.put_i16(epoch);
        bytes.put_i32(-1);
        bytes.put_i32(1);
        bytes.put_slice(&record);
        RawBatch::with_crc(bytes)
    }

    /// A copy that carries the broker's time in place of the producer's.
    pub fn with_append_time(&self, timestamp: i64) -> RawBatch {
        let mut bytes = self.0.to_vec();
        (&mut bytes[ATTRIBUTES..]).put_i16(self.attributes() | LOG_APPEND_TIME);
        (&mut bytes[MAX_TIMESTAMP..]).put_i64(timestamp);
        RawBatch::with_crc(bytes)
    }

    /// A copy as the log stores it. Being a copy, it does not keep its whole request alive.
    pub fn with_base_offset(&self, base_offset: i64, leader_epoch: i32) -> RawBatch {
        let mut bytes = self.0.to_vec();
        (&mut bytes[..]).put_i64(base_offset);
        (&mut bytes[LEADER_EPOCH..]).put_i32(leader_epoch);
        RawBatch(bytes.into())
    }

    pub fn header(&self) -> Batch {
        let mut producer = self.at(PRODUCER);
        Batch {
            base_offset: self.at(0).get_i64(),
            size: self.0.len(),
            codec: (self.attributes() & CODEC_MASK) as u8,
            transactional: self.attributes() & TRANSACTIONAL != 0,
            producer_id: producer.get_i64(),
            producer_epoch: producer.get_i16(),
            base_sequence: producer.get_i32(),
            records: producer.get_i32(),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The offset after its last record.
    pub fn end_offset(&self) -> i64 {
        let header = self.header();
        header.base_offset + i64::from(header.records)
    }

    pub fn max_timestamp(&self) -> i64 {
        self.at(MAX_TIMESTAMP).get_i64()
    }

    pub fn is_marker(&self) -> bool {
        self.attributes() & CONTROL != 0
    }

    /// Visits each record. Fails if they are malformed, or not as many as the header says.
    pub fn visit(&self, mut visitor: impl FnMut(RawRecord<'_>)) -> Result<(), Code> {
        let header = self.header();
        // Kafka has no code of its own for data that does not decompress.
        let body = self.decompressed().ok_or(Code::UnknownServerError)?;
        let base_timestamp = self.at(BASE_TIMESTAMP).get_i64();
        let mut rest = &body[..];
        for _ in 0..header.records {
            let record =
                nullable(&mut rest).flatten().and_then(|it| RawRecord::parse(it, base_timestamp));
            visitor(record.ok_or(Code::InvalidRecord)?);
        }
        if rest.is_empty() { Ok(()) } else { Err(Code::InvalidRecord) }
    }

    /// The records of a batch that was checked when it was stored.
    pub fn records(&self) -> Vec<Record> {
        let base_offset = self.header().base_offset;
        let append_time = (self.attributes() & LOG_APPEND_TIME != 0).then(|| self.max_timestamp());
        let own = |bytes: Option<&[u8]>| bytes.map(Bytes::copy_from_slice);
        let mut records = Vec::new();
        let checked = self.visit(|raw| {
            records.push(Record {
                offset: base_offset + raw.offset_delta,
                timestamp: append_time.unwrap_or(raw.timestamp),
                key: own(raw.key),
                value: own(raw.value),
                headers: raw.headers.iter().map(|&(key, value)| (key.into(), own(value))).collect(),
            });
        });
        debug_assert!(checked.is_ok());
        records
    }

    fn decompressed(&self) -> Option<Cow<'_, [u8]>> {
        let (codec, data) = (self.header().codec, self.at(RECORDS));
        // Kafka refuses an lz4 frame whose blocks depend on each other.
        if codec == codec::LZ4 && data.get(LZ4_FLAGS)? & LZ4_INDEPENDENT_BLOCKS == 0 {
            return None;
        }
        codec::decompress(codec, data, MAX_DECOMPRESSED).ok()
    }

    fn with_crc(mut bytes: Vec<u8>) -> RawBatch {
        let crc = crc32c::crc32c(&bytes[ATTRIBUTES..]);
        (&mut bytes[CRC..]).put_u32(crc);
        RawBatch(bytes.into())
    }

    fn attributes(&self) -> i16 {
        self.at(ATTRIBUTES).get_i16()
    }

    fn at(&self, position: usize) -> &[u8] {
        &self.0[position..]
    }
}

impl<'a> RawRecord<'a> {
    fn parse(mut input: &'a [u8], base_timestamp: i64) -> Option<RawRecord<'a>> {
        let _attributes = input.split_off_first()?;
        let mut record = RawRecord {
            timestamp: base_timestamp.wrapping_add(zigzag(&mut input, 10)?),
            offset_delta: zigzag(&mut input, 5)?,
            key: nullable(&mut input)?,
            value: nullable(&mut input)?,
            headers: Vec::new(),
        };
        for _ in 0..u32::try_from(zigzag(&mut input, 5)?).ok()? {
            let key = str::from_utf8(nullable(&mut input)??).ok()?;
            record.headers.push((key, nullable(&mut input)?));
        }
        input.is_empty().then_some(record)
    }
}

fn declared_size(bytes: &[u8]) -> Option<i64> {
    Some(i64::from(bytes.get(LENGTH..LEADER_EPOCH)?.get_i32()) + LEADER_EPOCH as i64)
}

fn zigzag(input: &mut &[u8], max_bytes: u32) -> Option<i64> {
    let raw = read_varint(input, max_bytes)?;
    Some((raw >> 1) as i64 ^ -((raw & 1) as i64))
}

/// Length-prefixed bytes; the inner `None` is null.
fn nullable<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(zigzag(input, 5)?) {
        Ok(size) => input.split_off(..size).map(Some),
        Err(_) => Some(None),
    }
}
