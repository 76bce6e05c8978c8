//! Sums a sender's measurements, and turns them into [`Stats`].

use std::collections::BTreeMap;
use std::time::Duration;

use super::histogram::Histogram;
use super::stats::{ShardStats, Stats, Traffic, TransactionStats, UnitStats};
use super::window::Window;
use crate::ErrorKind;

/// Each of the first kinds starts with a broker's node id, which is negative for none.
#[derive(Clone, Copy, Debug)]
pub enum Measurement {
    Connected(i32),
    RequestSent(i32),
    BatchSent { node: i32, raw: usize, wire: usize, capacity: usize, queued: Duration },
    BatchRetried(i32),
    Acknowledged { node: i32, records: u32 },
    RecordsFailed { node: i32, records: u32, maybe_written: bool, kind: ErrorKind },
    RequestAnswered { node: i32, took: Duration, round_trip: Duration, service_time: Duration },
    RequestFailed(i32, ErrorKind),
    Throttled(i32, Duration),
    EpochBumped,
    BeginWaited(Duration),
    Committed(Duration),
    Aborted,
    ConcurrentTransactions,
    TxnEpochBumped,
    ExplicitAdd(bool),
    UnitCommitted(Duration),
    UnitFailed { maybe_committed: bool },
    UnitReplayed,
}

/// One shard's figures.
#[derive(Clone, Debug, Default)]
pub struct Recorder {
    brokers: BTreeMap<i32, Tally>,
    unassigned: Tally,
    epoch_bumps: u64,
    transactions: TransactionStats,
    begin_time: Histogram,
    commit_time: Histogram,
    units: UnitStats,
    write_time: Histogram,
    pub window: Window,
}

impl Recorder {
    pub fn record(&mut self, measurement: Measurement) {
        self.add_to_window(measurement);
        match measurement {
            Measurement::Connected(node) => self.counts(node).connections += 1,
            Measurement::RequestSent(node) => self.counts(node).requests += 1,
            Measurement::BatchSent { node, raw, wire, capacity, queued } => {
                let Tally { counts, queue_time, .. } = self.tally(node);
                counts.batches += 1;
                counts.raw_bytes += raw as u64;
                counts.wire_bytes += wire as u64;
                // A record larger than the batch size makes a full batch, not an overfull one.
                counts.capacity_bytes += capacity.max(raw) as u64;
                queue_time.record(queued);
            }
            Measurement::BatchRetried(node) => self.counts(node).retries += 1,
            Measurement::Acknowledged { node, records } => {
                self.counts(node).acknowledged += u64::from(records);
            }
            Measurement::RecordsFailed { node, records, maybe_written: is_in_doubt, kind } => {
                let Traffic { maybe_written, not_written, record_failures, .. } = self.counts(node);
                *if is_in_doubt { maybe_written } else { not_written } += u64::from(records);
                *record_failures.entry(kind).or_default() += u64::from(records);
            }
            Measurement::RequestAnswered { node, took, round_trip, service_time } => {
                let Tally { counts, wire_time, .. } = self.tally(node);
                (counts.round_trip, counts.service_time) = (round_trip, service_time);
                wire_time.record(took);
            }
            Measurement::RequestFailed(node, kind) => {
                *self.counts(node).request_errors.entry(kind).or_default() += 1;
            }
            Measurement::Throttled(node, pause) => {
                let total = &mut self.counts(node).throttle_time;
                *total = total.saturating_add(pause);
            }
            Measurement::EpochBumped => self.epoch_bumps += 1,
            Measurement::BeginWaited(took) => self.begin_time.record(took),
            Measurement::Committed(took) => {
                self.transactions.committed += 1;
                self.commit_time.record(took);
            }
            Measurement::Aborted => self.transactions.aborted += 1,
            Measurement::ConcurrentTransactions => self.transactions.refused += 1,
            Measurement::TxnEpochBumped => self.transactions.epoch_bumps += 1,
            Measurement::ExplicitAdd(is_on) => self.transactions.explicit_add = is_on,
            Measurement::UnitCommitted(took) => {
                self.units.committed += 1;
                self.write_time.record(took);
            }
            Measurement::UnitFailed { maybe_committed: true } => self.units.maybe_committed += 1,
            Measurement::UnitFailed { maybe_committed: false } => self.units.not_written += 1,
            Measurement::UnitReplayed => self.units.replayed += 1,
        }
    }

    fn add_to_window(&mut self, measurement: Measurement) {
        let window = &mut self.window;
        match measurement {
            Measurement::Connected(_) => window.connections += 1,
            Measurement::BatchSent { queued, .. } => window.queue_time.record(queued),
            Measurement::Acknowledged { records, .. } => window.acknowledged += u64::from(records),
            Measurement::RecordsFailed { records, .. } => window.failed += u64::from(records),
            Measurement::RequestAnswered { node, took, .. } => {
                window.request_time.entry(node).or_default().record(took);
            }
            Measurement::Throttled(_, pause) => window.throttle_time.record(pause),
            _ => {}
        }
    }

    fn counts(&mut self, node: i32) -> &mut Traffic {
        &mut self.tally(node).counts
    }

    fn tally(&mut self, node: i32) -> &mut Tally {
        if node < 0 { &mut self.unassigned } else { self.brokers.entry(node).or_default() }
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
        ours.requests += theirs.requests;
        ours.batches += theirs.batches;
        ours.raw_bytes += theirs.raw_bytes;
        ours.wire_bytes += theirs.wire_bytes;
        ours.capacity_bytes += theirs.capacity_bytes;
        ours.retries += theirs.retries;
        ours.connections += theirs.connections;
        ours.throttle_time = ours.throttle_time.saturating_add(theirs.throttle_time);
        ours.round_trip = ours.round_trip.max(theirs.round_trip);
        ours.service_time = ours.service_time.max(theirs.service_time);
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

impl Stats {
    /// All that has been measured. The first shard runs the transaction manager.
    pub(crate) fn collect(shards: &[Recorder]) -> Self {
        let mut total = Tally::default();
        for shard in shards {
            total.merge(&shard.unassigned);
            shard.brokers.values().for_each(|tally| total.merge(tally));
        }
        let first = &shards[0];
        Self {
            shards: shards.iter().map(Recorder::snapshot).collect(),
            transactions: TransactionStats {
                begin_time: first.begin_time.percentiles(),
                commit_time: first.commit_time.percentiles(),
                ..first.transactions
            },
            units: UnitStats { write_time: first.write_time.percentiles(), ..first.units },
            total: total.snapshot(),
            ..Self::default()
        }
    }
}
