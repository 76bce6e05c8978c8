//! What one sender thread counts. Only the sent logs grow with the length of the load.

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use kring::{Error, Fate, Stats};

use super::context::RunContext;
use super::latency_recorder::LatencyRecorder;
use super::pending_receipts::RecordInfo;
use super::units::UnitResult;
use crate::result::{Point, RecordCounts, Transactions, Units};
use crate::verify::SentLog;

pub struct SenderStats<'a> {
    context: Arc<RunContext<'a>>,
    pub phases: Vec<PhaseStats>,
    first_measured: usize,
    /// By topic and partition, without the warm-up.
    pub partitions: Vec<Vec<PartitionStats>>,
    /// Failed records, by the name of their error.
    pub errors: BTreeMap<&'static str, u64>,
    /// The first error of each kind, from records and transactions.
    pub first_errors: BTreeMap<&'static str, Error>,
    /// One for each target, or none without `--verify`.
    pub sent_logs: Vec<SentLog>,
    /// Of its local producer, which no other thread can ask: at the start of each phase, and at
    /// the end. Empty without `--local`.
    pub local_producer: Vec<Stats>,
    /// With `--backlog`, by the stage in which records were due.
    pub drain_latency: [LatencyRecorder; 3],
    transactions: Transactions,
    transaction_latency: LatencyRecorder,
    commit_latency: LatencyRecorder,
    units: Units,
    unit_latency: LatencyRecorder,
    recent: Point,
    recent_latency: LatencyRecorder,
}

#[derive(Default)]
pub struct PhaseStats {
    pub records: RecordCounts,
    pub payload_bytes: u64,
    pub latency: LatencyRecorder,
    pub uncorrected: LatencyRecorder,
    pub last_result: u64,
    /// Records that were late because of the generator, not of back-pressure.
    pub late: u64,
}

#[derive(Clone, Copy, Default)]
pub struct PartitionStats {
    pub acked: u64,
    pub payload_bytes: u64,
    pub total_latency_us: u64,
}

/// The records and times of one transaction.
pub struct TransactionSpan {
    pub target: u16,
    pub serials: Range<u64>,
    pub phase: u16,
    pub began: u64,
    pub ending: u64,
}

pub enum TransactionOutcome {
    Committed,
    Aborted,
    Failed { cause: Error, maybe_committed: bool },
}

impl<'a> SenderStats<'a> {
    pub fn new(context: Arc<RunContext<'a>>, targets: usize) -> Self {
        let sent_logs = if context.load.verify { targets } else { 0 };
        Self {
            phases: context.plan.phases.iter().map(|_| PhaseStats::default()).collect(),
            first_measured: context.plan.first_measured,
            partitions: vec![Vec::new(); context.load.topics.len()],
            errors: BTreeMap::new(),
            first_errors: BTreeMap::new(),
            sent_logs: (0..sent_logs).map(|_| SentLog::default()).collect(),
            local_producer: Vec::new(),
            drain_latency: Default::default(),
            transactions: Transactions::default(),
            transaction_latency: LatencyRecorder::default(),
            commit_latency: LatencyRecorder::default(),
            units: Units::default(),
            unit_latency: LatencyRecorder::default(),
            recent: Point::default(),
            recent_latency: LatencyRecorder::default(),
            context,
        }
    }

    #[inline]
    pub fn acked(&mut self, info: RecordInfo, partition: u32, now: u64) {
        let bytes = u64::from(info.bytes);
        let (latency, uncorrected) = (micros(info.due, now), micros(info.sent, now));
        let phase = &mut self.phases[usize::from(info.phase)];
        phase.records.acked += 1;
        phase.payload_bytes += bytes;
        phase.latency.record(latency);
        phase.uncorrected.record(uncorrected);
        phase.last_result = now;
        self.recent.acked += 1;
        self.recent.payload_bytes += bytes;
        self.recent_latency.record(latency);
        if let Some(stage) = self.context.drain_stage(info.due) {
            self.drain_latency[stage as usize].record(latency);
        }
        if usize::from(info.phase) >= self.first_measured {
            let (partitions, index) = (&mut self.partitions[usize::from(info.topic)], partition);
            if partitions.len() <= index as usize {
                partitions.resize(index as usize + 1, PartitionStats::default());
            }
            let sample =
                PartitionStats { acked: 1, payload_bytes: bytes, total_latency_us: uncorrected };
            partitions[index as usize].add(sample);
        }
    }

    #[cold]
    pub fn failed(&mut self, info: RecordInfo, cause: Error, fate: Fate, now: u64) {
        let phase = &mut self.phases[usize::from(info.phase)];
        match fate {
            Fate::NotWritten => phase.records.not_written += 1,
            Fate::MaybeWritten => phase.records.maybe_written += 1,
        }
        phase.last_result = now;
        self.recent.failed += 1;
        *self.errors.entry(cause.kind().name()).or_default() += 1;
        self.first_errors.entry(cause.kind().name()).or_insert(cause);
        self.undelivered(info.target, info.serial..info.serial + 1, fate == Fate::MaybeWritten);
    }

    pub fn transaction_ended(
        &mut self,
        span: TransactionSpan,
        outcome: TransactionOutcome,
        now: u64,
    ) {
        let measured = usize::from(span.phase) >= self.first_measured;
        let last_result = &mut self.phases[usize::from(span.phase)].last_result;
        *last_result = now.max(*last_result);
        match outcome {
            TransactionOutcome::Committed if measured => {
                self.transactions.committed += 1;
                self.transaction_latency.record(micros(span.began, now));
                self.commit_latency.record(micros(span.ending, now));
            }
            TransactionOutcome::Committed => {}
            TransactionOutcome::Aborted => {
                self.transactions.aborted += u64::from(measured);
                self.undelivered(span.target, span.serials, false);
            }
            TransactionOutcome::Failed { cause, maybe_committed } => {
                self.transactions.failed += 1;
                self.first_errors.entry(cause.kind().name()).or_insert(cause);
                self.undelivered(span.target, span.serials, maybe_committed);
            }
        }
    }

    /// A unit belongs to the phase of its last record, and is due with that one.
    pub fn unit_ended(&mut self, records: &[RecordInfo], result: UnitResult, now: u64) {
        match result {
            Ok(deliveries) => {
                for (info, delivery) in records.iter().zip(deliveries) {
                    self.acked(*info, delivery.partition, now);
                }
                let is_measured =
                    |last: &&RecordInfo| usize::from(last.phase) >= self.first_measured;
                if let Some(last) = records.last().filter(is_measured) {
                    self.units.committed += 1;
                    self.unit_latency.record(micros(last.due, now));
                }
            }
            Err(error) => {
                let fate =
                    if error.maybe_committed() { Fate::MaybeWritten } else { Fate::NotWritten };
                records
                    .iter()
                    .for_each(|info| self.failed(*info, error.cause().clone(), fate, now));
                self.units.failed += 1;
            }
        }
    }

    pub fn units(&self) -> Units {
        Units { latency_us: self.unit_latency.latency(), ..self.units }
    }

    fn undelivered(&mut self, target: u16, serials: Range<u64>, in_doubt: bool) {
        match self.sent_logs.get_mut(usize::from(target)) {
            Some(sent_log) if in_doubt => sent_log.allow_absent(serials),
            Some(sent_log) => sent_log.expect_absent(serials),
            None => {}
        }
    }

    /// The results that have come since the last call.
    pub fn take_recent(&mut self) -> Point {
        Point { latency_us: self.recent_latency.take_coarse(), ..take(&mut self.recent) }
    }

    pub fn add_transactions_to(&self, total: &mut Transactions) {
        total.committed += self.transactions.committed;
        total.aborted += self.transactions.aborted;
        total.failed += self.transactions.failed;
        total.latency_us.merge(&self.transaction_latency.latency());
        total.commit_latency_us.merge(&self.commit_latency.latency());
    }
}

impl PartitionStats {
    pub fn add(&mut self, other: Self) {
        self.acked += other.acked;
        self.payload_bytes += other.payload_bytes;
        self.total_latency_us += other.total_latency_us;
    }
}

fn micros(from: u64, to: u64) -> u64 {
    to.saturating_sub(from).div_ceil(1000)
}
