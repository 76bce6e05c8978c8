//! From records to requests: an open batch for each partition, and full ones that wait for company.

use std::mem;

use harness::{Load, Result};

use crate::batch::{Batch, ProducerId};
use crate::broker::{BATCHES_PER_REQUEST, Broker};

const REQUEST_BYTES: usize = 1 << 20;

pub struct Encoder {
    broker: Broker,
    producer: ProducerId,
    partitions: Vec<Partition>,
    /// The first `sealed` of these make up the next request, and the rest are spare.
    outgoing: Vec<Batch>,
    sealed: usize,
}

struct Partition {
    open: Batch,
    sequence: i32,
}

impl Encoder {
    pub fn connect(load: &Load) -> Result<Self> {
        let mut broker = Broker::connect(&load.bootstrap, &load.topic)?;
        let batch = || Batch::new(load.batch, load.key(0).len() + load.size);
        let partitions =
            (0..broker.partitions()?).map(|_| Partition { open: batch(), sequence: 0 }).collect();
        let per_request = (REQUEST_BYTES / batch().capacity()).clamp(1, BATCHES_PER_REQUEST);
        let outgoing = (0..per_request).map(|_| batch()).collect();
        Ok(Self { producer: broker.producer_id()?, broker, partitions, outgoing, sealed: 0 })
    }

    #[inline]
    pub fn append(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let partition = ((murmur2(key) & 0x7fff_ffff) % self.partitions.len() as u32) as usize;
        if !self.partitions[partition].open.has_room(key.len() + value.len()) {
            self.seal(partition)?;
        }
        self.partitions[partition].open.append(coarse_milliseconds(), key, value);
        Ok(())
    }

    /// Returns when the broker has acknowledged every record.
    pub fn flush(&mut self) -> Result<()> {
        for partition in 0..self.partitions.len() {
            if !self.partitions[partition].open.is_empty() {
                self.seal(partition)?;
            }
        }
        self.write()?;
        self.broker.drain()
    }

    #[cold]
    fn seal(&mut self, partition: usize) -> Result<()> {
        // A request may hold only one batch of a partition.
        if self.outgoing[..self.sealed].iter().any(|batch| batch.partition() == partition) {
            self.write()?;
        }
        let Partition { open, sequence } = &mut self.partitions[partition];
        *sequence = open.seal(partition, self.producer, *sequence);
        mem::swap(open, &mut self.outgoing[self.sealed]);
        open.clear();
        self.sealed += 1;
        if self.sealed == self.outgoing.len() { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<()> {
        match mem::take(&mut self.sealed) {
            0 => Ok(()),
            sealed => self.broker.produce(&self.outgoing[..sealed]),
        }
    }
}

/// The hash of Java's partitioner.
#[inline]
fn murmur2(key: &[u8]) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = 0x9747_b28c ^ key.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (word ^ word >> 24).wrapping_mul(M);
    }
    if !rest.is_empty() {
        let rest = rest.iter().rev().fold(0, |sum, byte| sum << 8 | u32::from(*byte));
        hash = (hash ^ rest).wrapping_mul(M);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(M);
    hash ^ hash >> 15
}

#[inline]
fn coarse_milliseconds() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one timespec, and `time` is one.
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME_COARSE, &mut time) };
    time.tv_sec * 1000 + time.tv_nsec / 1_000_000
}
