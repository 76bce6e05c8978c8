//! The writing side: what shards and the coordinator task call, and how it becomes [`Stats`].

use std::collections::BTreeMap;
use std::time::Duration;

use super::histogram::Histogram;
use super::{ShardStats, Stats, Traffic, TransactionStats};
use crate::{Error, ErrorKind};

/// One shard's figures. A negative node, as a bootstrap server has, counts as none.
#[derive(Clone, Debug, Default)]
pub struct Recorder {
    brokers: BTreeMap<i32, Box<Tally>>,
    unassigned: Tally,
    epoch_bumps: u64,
}

impl Recorder {
    pub(crate) fn acknowledged(&mut self, node: i32, records: u64) {
        self.counts(Some(node)).acknowledged += records;
    }

    pub(crate) fn failed(
        &mut self,
        node: Option<i32>,
        records: u64,
        maybe_written: bool,
        error: &Error,
    ) {
        let counts = self.counts(node);
        if maybe_written {
            counts.maybe_written += records;
        } else {
            counts.not_written += records;
        }
        *counts.record_failures.entry(error.kind()).or_default() += records;
    }

    pub(crate) fn batch_sent(
        &mut self,
        node: i32,
        raw_bytes: usize,
        wire_bytes: usize,
        capacity: usize,
        queued: Duration,
    ) {
        let Tally { counts, queue_time, .. } = self.tally(Some(node));
        counts.batches += 1;
        counts.raw_bytes += raw_bytes as u64;
        counts.wire_bytes += wire_bytes as u64;
        // A record larger than the batch size makes a full batch, not an overfull one.
        counts.capacity_bytes += capacity.max(raw_bytes) as u64;
        queue_time.record(queued);
    }

    pub(crate) fn retried(&mut self, node: i32) {
        self.counts(Some(node)).retries += 1;
    }

    pub(crate) fn request_done(&mut self, node: i32, wire: Duration) {
        self.tally(Some(node)).wire_time.record(wire);
    }

    pub(crate) fn throttled(&mut self, node: i32, pause: Duration) {
        let total = &mut self.counts(Some(node)).throttle_time;
        *total = total.saturating_add(pause);
    }

    pub(crate) fn error(&mut self, node: Option<i32>, kind: ErrorKind) {
        *self.counts(node).request_errors.entry(kind).or_default() += 1;
    }

    pub(crate) fn connected(&mut self, node: i32) {
        self.counts(Some(node)).connections += 1;
    }

    pub(crate) fn epoch_bumped(&mut self) {
        self.epoch_bumps += 1;
    }

    fn counts(&mut self, node: Option<i32>) -> &mut Traffic {
        &mut self.tally(node).counts
    }

    fn tally(&mut self, node: Option<i32>) -> &mut Tally {
        match node {
            Some(node @ 0..) => self.brokers.entry(node).or_default(),
            _ => &mut self.unassigned,
        }
    }

    fn snapshot(&self) -> ShardStats {
        ShardStats {
            brokers: self.brokers.iter().map(|(&node, tally)| (node, tally.snapshot())).collect(),
            unassigned: self.unassigned.snapshot(),
            epoch_bumps: self.epoch_bumps,
        }
    }
}

/// A [`Traffic`] whose percentiles are still histograms, which can be merged.
#[derive(Clone, Debug, Default)]
struct Tally {
    counts: Traffic,
    queue_time: Histogram,
    wire_time: Histogram,
}

impl Tally {
    fn merge(&mut self, other: &Self) {
        let (ours, theirs) = (&mut self.counts, &other.counts);
        ours.acknowledged += theirs.acknowledged;
        ours.not_written += theirs.not_written;
        ours.maybe_written += theirs.maybe_written;
        merge_kinds(&mut ours.record_failures, &theirs.record_failures);
        merge_kinds(&mut ours.request_errors, &theirs.request_errors);
        ours.batches += theirs.batches;
        ours.raw_bytes += theirs.raw_bytes;
        ours.wire_bytes += theirs.wire_bytes;
        ours.capacity_bytes += theirs.capacity_bytes;
        ours.retries += theirs.retries;
        ours.connections += theirs.connections;
        ours.throttle_time = ours.throttle_time.saturating_add(theirs.throttle_time);
        self.queue_time.merge(&other.queue_time);
        self.wire_time.merge(&other.wire_time);
    }

    fn snapshot(&self) -> Traffic {
        Traffic {
            queue_time: self.queue_time.percentiles(),
            wire_time: self.wire_time.percentiles(),
            ..self.counts.clone()
        }
    }
}

fn merge_kinds(ours: &mut BTreeMap<ErrorKind, u64>, theirs: &BTreeMap<ErrorKind, u64>) {
    for (&kind, count) in theirs {
        *ours.entry(kind).or_default() += count;
    }
}

/// The coordinator task's figures.
#[derive(Clone, Debug, Default)]
pub struct TransactionRecorder {
    counts: TransactionStats,
    commit_time: Histogram,
}

impl TransactionRecorder {
    pub(crate) fn committed(&mut self, took: Duration) {
        self.counts.committed += 1;
        self.commit_time.record(took);
    }

    pub(crate) fn aborted(&mut self) {
        self.counts.aborted += 1;
    }

    /// A request got CONCURRENT_TRANSACTIONS.
    pub(crate) fn refused(&mut self) {
        self.counts.refused += 1;
    }

    pub(crate) fn epoch_bumped(&mut self) {
        self.counts.epoch_bumps += 1;
    }
}

impl Stats {
    pub(crate) fn collect(
        shards: &[Recorder],
        transactions: &TransactionRecorder,
        budget_used: usize,
        budget: usize,
    ) -> Self {
        let mut total = Tally::default();
        for shard in shards {
            total.merge(&shard.unassigned);
            shard.brokers.values().for_each(|tally| total.merge(tally));
        }
        let commit_time = transactions.commit_time.percentiles();
        Self {
            shards: shards.iter().map(Recorder::snapshot).collect(),
            transactions: TransactionStats { commit_time, ..transactions.counts },
            budget_used,
            budget,
            total: total.snapshot(),
        }
    }
}
