//! The figures that a user reads.

use std::collections::BTreeMap;
use std::time::Duration;

use super::histogram::Percentiles;
use crate::{ErrorKind, ProducerState};

/// A snapshot of a producer. Counts and timings cover all the time since it connected.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The `producer` label of its metrics: its transactional id, or else its client id. While
    /// an unfinished producer of this process has that name, it ends in `#2`, `#3` and so on.
    pub producer: String,
    /// As `state()` gives it.
    pub state: ProducerState,
    /// One entry for each shard, in order.
    pub shards: Vec<ShardStats>,
    /// All zero unless the producer is transactional.
    pub transactions: TransactionStats,
    /// All zero unless the producer is an `AtomicWriter`.
    pub units: UnitStats,
    /// The bytes of the memory budget that are in use now.
    pub budget_used: usize,
    /// The memory budget, in bytes.
    pub budget: usize,
    pub(super) total: Traffic,
}

impl Stats {
    /// All shards and brokers together.
    pub fn total(&self) -> &Traffic {
        &self.total
    }
}

/// What one shard has done.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ShardStats {
    /// By the broker's node id.
    pub brokers: BTreeMap<i32, Traffic>,
    /// What belongs to no known broker, such as records that failed before they had a leader.
    pub unassigned: Traffic,
    /// How often the shard took a new epoch or producer id, to go on after a failed batch.
    pub epoch_bumps: u64,
}

/// What went to one broker from one shard, or the sum of that.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Traffic {
    /// Records that were written.
    pub acknowledged: u64,
    /// Records that failed and are not in the log.
    pub not_written: u64,
    /// Records that failed and may be in the log.
    pub maybe_written: u64,
    /// Failed records, by cause.
    pub record_failures: BTreeMap<ErrorKind, u64>,
    /// Failed requests and connections, by cause, even if a retry then succeeded.
    pub request_errors: BTreeMap<ErrorKind, u64>,
    /// Produce requests sent, answered or not.
    pub requests: u64,
    /// Batches sent.
    pub batches: u64,
    /// The size of those batches before compression.
    pub raw_bytes: u64,
    /// The size of those batches as sent.
    pub wire_bytes: u64,
    /// What `raw_bytes` would be if every batch had been full.
    pub capacity_bytes: u64,
    /// How often a batch had to be sent again.
    pub retries: u64,
    /// Connections made.
    pub connections: u64,
    /// The pauses that brokers imposed for exceeding a quota.
    pub throttle_time: Duration,
    /// For each batch, from its first record until it was sent.
    pub queue_time: Percentiles,
    /// For each request, from sending it until its reply.
    pub wire_time: Percentiles,
    /// The least time that recent requests took, from sending to the reply. Zero before the first
    /// reply, and so with `acks=0`. In a sum, the longest.
    pub round_trip: Duration,
    /// The estimate of what a request adds when it follows another. It is near zero for a server
    /// that overlaps requests, and near the round trip beside an Apache broker. In a sum, the longest.
    pub service_time: Duration,
}

impl Traffic {
    /// How full the average batch was, from 0 to 1. `None` before the first batch.
    pub fn batch_fill(&self) -> Option<f64> {
        ratio(self.raw_bytes, self.capacity_bytes)
    }

    /// Bytes before compression for each byte sent. `None` before the first batch.
    pub fn compression_ratio(&self) -> Option<f64> {
        ratio(self.raw_bytes, self.wire_bytes)
    }
}

fn ratio(numerator: u64, denominator: u64) -> Option<f64> {
    (denominator > 0).then(|| numerator as f64 / denominator as f64)
}

/// What a transactional producer's transactions came to.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TransactionStats {
    /// Transactions committed.
    pub committed: u64,
    /// Transactions aborted, whether on request or not.
    pub aborted: u64,
    /// Requests refused because the previous transaction was still ending. Some are normal.
    pub refused: u64,
    /// How often the producer asked for a new epoch, to go on after a failure.
    pub epoch_bumps: u64,
    /// Whether the open or next transaction adds its partitions with AddPartitionsToTxn. If not,
    /// their leaders add them.
    pub explicit_add: bool,
    /// For each call of `begin`, how long it waited for the transaction before.
    pub begin_time: Percentiles,
    /// For each committed transaction, how long the commit took.
    pub commit_time: Percentiles,
}

/// What an `AtomicWriter`'s units came to.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct UnitStats {
    /// Units committed.
    pub committed: u64,
    /// Units that were refused, failed, timed out or were dropped by their callers.
    pub not_written: u64,
    /// Units whose commit was under way when the writer finished.
    pub maybe_committed: u64,
    /// How often a unit was queued again, because its transaction had been aborted.
    pub replayed: u64,
    /// The bytes of the queue that are in use now, by units that wait or are in a transaction.
    pub queue_used: usize,
    /// The size of the queue, in bytes.
    pub queue_size: usize,
    /// For each committed unit, from its `write` until its commit.
    pub write_time: Percentiles,
}
