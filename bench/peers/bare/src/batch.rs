//! A record batch, encoded in place in a buffer that is used again and again.

use crate::wire::{Writer, varint_size};

/// A Produce request puts the partition and the size before each batch. They share its buffer.
const PREFIX: usize = 8;
const HEADER: usize = 61;
const CRC_END: usize = PREFIX + 21;
/// The most that a record takes beyond its key and value.
const RECORD_OVERHEAD: usize = 32;

#[derive(Clone, Copy)]
pub struct ProducerId {
    pub id: i64,
    pub epoch: i16,
}

pub struct Batch {
    buffer: Box<[u8]>,
    end: usize,
    records: i32,
    first_time: i64,
    max_time: i64,
    partition: usize,
}

impl Batch {
    /// It holds one record with `content` bytes of key and value, even if that is over the limit.
    pub fn new(limit: usize, content: usize) -> Self {
        let buffer = vec![0; PREFIX + limit.max(HEADER + RECORD_OVERHEAD + content)].into();
        Self { buffer, end: PREFIX + HEADER, records: 0, first_time: 0, max_time: 0, partition: 0 }
    }

    #[inline]
    pub fn has_room(&self, content: usize) -> bool {
        self.end + RECORD_OVERHEAD + content <= self.buffer.len()
    }

    #[inline]
    pub fn append(&mut self, time: i64, key: &[u8], value: &[u8]) {
        if self.records == 0 {
            self.first_time = time;
        }
        self.max_time = self.max_time.max(time);
        let (time_delta, offset_delta) = (time - self.first_time, self.records.into());
        let (key_size, value_size) = (key.len() as i64, value.len() as i64);
        let varints = [time_delta, offset_delta, key_size, value_size].map(varint_size);
        let size = 2 + varints.iter().sum::<i64>() + key_size + value_size;

        let mut out = Writer::new(&mut self.buffer, self.end);
        out.varint(size).put(&[0]); // no attributes
        out.varint(time_delta).varint(offset_delta);
        out.varint(key_size).put(key).varint(value_size).put(value);
        out.put(&[0]); // no headers
        self.end = out.at;
        self.records += 1;
    }

    /// Writes the header, and returns the sequence of the partition's next batch.
    pub fn seal(&mut self, partition: usize, producer: ProducerId, sequence: i32) -> i32 {
        let mut out = Writer::new(&mut self.buffer, CRC_END);
        out.i16(0).i32(self.records - 1); // no attributes; the last offset delta
        out.i64(self.first_time).i64(self.max_time);
        out.i64(producer.id).i16(producer.epoch).i32(sequence).i32(self.records);

        let crc = crc32c::crc32c(&self.buffer[CRC_END..self.end]);
        let size = (self.end - PREFIX) as i32;
        let mut out = Writer::new(&mut self.buffer, 0);
        out.i32(partition as i32).i32(size);
        out.i64(0).i32(size - 12); // the base offset, and the size of what follows
        out.i32(-1).put(&[2]).put(&crc.to_be_bytes()); // no leader epoch; the magic byte
        self.partition = partition;
        sequence.wrapping_add(self.records) & i32::MAX
    }

    pub fn clear(&mut self) {
        (self.end, self.records, self.max_time) = (PREFIX + HEADER, 0, 0);
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    pub fn capacity(&self) -> usize {
        self.buffer.len() - PREFIX
    }

    /// Of a sealed batch.
    pub fn partition(&self) -> usize {
        self.partition
    }

    /// A sealed batch, as one partition's part of a Produce request.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.end]
    }
}
