//! What one sender thread counts. Nothing here grows with the length of the load, but the ledgers.

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;

use hdrhistogram::Histogram;
use kring::{Error, Fate};

use super::flight::Facts;
use crate::result::{Latency, Point, Records, Transactions};
use crate::verify::Ledger;

pub struct Tally {
    pub stretches: Vec<StretchTally>,
    first_measured: usize,
    /// By topic and partition, without the warm-up.
    pub partitions: Vec<Vec<PartitionTally>>,
    /// Failed records, by the name of their error.
    pub errors: BTreeMap<&'static str, u64>,
    /// The first error of each kind, from records and transactions.
    pub examples: BTreeMap<&'static str, Error>,
    /// One for each outlet, or none without `--verify`.
    pub ledgers: Vec<Ledger>,
    transactions: Transactions,
    transaction_latency: Recorder,
    commit_latency: Recorder,
    recent: Point,
    recent_latency: Recorder,
}

#[derive(Default)]
pub struct StretchTally {
    pub records: Records,
    pub payload_bytes: u64,
    pub latency: Recorder,
    pub uncorrected: Recorder,
    pub last_result: u64,
    /// Records that were late through the generator's own fault.
    pub late: u64,
}

#[derive(Clone, Copy, Default)]
pub struct PartitionTally {
    pub acked: u64,
    pub payload_bytes: u64,
    pub total_latency_us: u64,
}

/// A transaction that is over.
pub struct Ended {
    pub outlet: u16,
    pub serials: Range<u64>,
    pub stretch: u16,
    pub began: u64,
    pub ending: u64,
}

pub enum Verdict {
    Committed,
    Aborted,
    Failed { cause: Error, maybe_committed: bool },
}

impl Tally {
    pub fn new(stretches: usize, first_measured: usize, topics: usize, ledgers: usize) -> Self {
        Self {
            stretches: (0..stretches).map(|_| StretchTally::default()).collect(),
            first_measured,
            partitions: vec![Vec::new(); topics],
            errors: BTreeMap::new(),
            examples: BTreeMap::new(),
            ledgers: (0..ledgers).map(|_| Ledger::default()).collect(),
            transactions: Transactions::default(),
            transaction_latency: Recorder::default(),
            commit_latency: Recorder::default(),
            recent: Point::default(),
            recent_latency: Recorder::default(),
        }
    }

    #[inline]
    pub fn acked(&mut self, facts: Facts, partition: u32, now: u64) {
        let bytes = u64::from(facts.bytes);
        let (latency, uncorrected) = (micros(facts.due, now), micros(facts.sent, now));
        let stretch = &mut self.stretches[usize::from(facts.stretch)];
        stretch.records.acked += 1;
        stretch.payload_bytes += bytes;
        stretch.latency.record(latency);
        stretch.uncorrected.record(uncorrected);
        stretch.last_result = now;
        self.recent.acked += 1;
        self.recent.payload_bytes += bytes;
        self.recent_latency.record(latency);
        if usize::from(facts.stretch) >= self.first_measured {
            let (partitions, index) = (&mut self.partitions[usize::from(facts.topic)], partition);
            if partitions.len() <= index as usize {
                partitions.resize(index as usize + 1, PartitionTally::default());
            }
            let sample =
                PartitionTally { acked: 1, payload_bytes: bytes, total_latency_us: uncorrected };
            partitions[index as usize].add(sample);
        }
    }

    #[cold]
    pub fn failed(&mut self, facts: Facts, cause: Error, fate: Fate, now: u64) {
        let stretch = &mut self.stretches[usize::from(facts.stretch)];
        match fate {
            Fate::NotWritten => stretch.records.not_written += 1,
            Fate::MaybeWritten => stretch.records.maybe_written += 1,
        }
        stretch.last_result = now;
        self.recent.failed += 1;
        *self.errors.entry(cause.kind().name()).or_default() += 1;
        self.examples.entry(cause.kind().name()).or_insert(cause);
        self.undelivered(facts.outlet, facts.serial..facts.serial + 1, fate == Fate::MaybeWritten);
    }

    pub fn ended(&mut self, ended: Ended, verdict: Verdict, now: u64) {
        let measured = usize::from(ended.stretch) >= self.first_measured;
        let last_result = &mut self.stretches[usize::from(ended.stretch)].last_result;
        *last_result = now.max(*last_result);
        match verdict {
            Verdict::Committed if measured => {
                self.transactions.committed += 1;
                self.transaction_latency.record(micros(ended.began, now));
                self.commit_latency.record(micros(ended.ending, now));
            }
            Verdict::Committed => {}
            Verdict::Aborted => {
                self.transactions.aborted += u64::from(measured);
                self.undelivered(ended.outlet, ended.serials, false);
            }
            Verdict::Failed { cause, maybe_committed } => {
                self.transactions.failed += 1;
                self.examples.entry(cause.kind().name()).or_insert(cause);
                self.undelivered(ended.outlet, ended.serials, maybe_committed);
            }
        }
    }

    fn undelivered(&mut self, outlet: u16, serials: Range<u64>, in_doubt: bool) {
        match self.ledgers.get_mut(usize::from(outlet)) {
            Some(ledger) if in_doubt => ledger.excuse(serials),
            Some(ledger) => ledger.forbid(serials),
            None => {}
        }
    }

    /// The results that have come since the last call.
    pub fn take_recent(&mut self) -> Point {
        let latency_us = self.recent_latency.latency().coarse();
        self.recent_latency.0.reset();
        Point { latency_us, ..take(&mut self.recent) }
    }

    pub fn add_transactions_to(&self, total: &mut Transactions) {
        total.committed += self.transactions.committed;
        total.aborted += self.transactions.aborted;
        total.failed += self.transactions.failed;
        total.latency_us.merge(&self.transaction_latency.latency());
        total.commit_latency_us.merge(&self.commit_latency.latency());
    }
}

impl PartitionTally {
    pub fn add(&mut self, other: Self) {
        self.acked += other.acked;
        self.payload_bytes += other.payload_bytes;
        self.total_latency_us += other.total_latency_us;
    }
}

fn micros(from: u64, to: u64) -> u64 {
    to.saturating_sub(from).div_ceil(1000)
}

/// Microseconds, to three digits.
pub struct Recorder(Histogram<u64>);

impl Default for Recorder {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are allowed"))
    }
}

impl Recorder {
    #[inline]
    fn record(&mut self, micros: u64) {
        self.0.record(micros).expect("the histogram grows to fit");
    }

    pub fn latency(&self) -> Latency {
        Latency::from(&self.0)
    }
}
