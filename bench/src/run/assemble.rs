//! From what the senders and readers counted to a result.

use std::collections::BTreeMap;
use std::ops::Range;

use kring::Error;

use super::context::RunContext;
use super::interrupt::interrupted;
use super::readers::ReaderStats;
use super::reads::{add_reads, drain};
use super::record_bytes::add_record_bytes;
use super::resource_usage::{ResourceUsage, peak_rss_bytes};
use super::sender::SenderTimes;
use super::sender_stats::{PartitionStats, SenderStats};
use crate::admin::ClusterMetadata;
use crate::command_line::shown_command;
use crate::load::{LoadLength, Pace};
use crate::result::{
    BrokerLoad, ByClock, Measurement, PartitionLoad, RunResult, Target, Units, Workers, per,
};

/// The generator is behind if it made more than one record in this many late.
const LATE_ONE_IN: u64 = 100;

pub struct RawMeasurements<'a> {
    pub senders: Vec<(SenderStats<'a>, SenderTimes)>,
    pub readers: Vec<ReaderStats<'a>>,
    /// The offsets that the readers had left.
    pub lag: u64,
    /// At the start of each phase, and at the end.
    pub usage: Vec<ResourceUsage>,
}

/// A result, and what else the load showed.
#[derive(Clone, Default)]
pub struct RunOutcome {
    pub result: RunResult,
    pub utilization: Utilization,
    /// The first error of each kind.
    pub first_errors: BTreeMap<&'static str, Error>,
    /// Says so if the generator ended the load with planned records left.
    pub cut_short: Option<String>,
}

/// Shares of the load's time, each for the thread that had it worst. Waiting for a core counts as
/// using it.
#[derive(Clone, Default)]
pub struct Utilization {
    pub sender_cpu: f64,
    pub shard_cpu: f64,
    pub reader_cpu: f64,
    pub buffer_full: f64,
    pub between_transactions: f64,
}

impl Utilization {
    pub fn busiest(&self) -> f64 {
        self.sender_cpu.max(self.shard_cpu).max(self.reader_cpu)
    }
}

pub fn assemble(context: &RunContext<'_>, raw: &RawMeasurements<'_>) -> RunOutcome {
    let RunContext { load, plan, metadata, .. } = context;
    let measured = plan.first_measured..plan.phases.len();
    let used = raw.used(&measured);
    let mut outcome = RunOutcome { result: RunResult::new(), ..RunOutcome::default() };
    let RunOutcome { result, utilization, first_errors, cut_short } = &mut outcome;
    result.target = if load.embedded_mock { Target::Mock } else { Target::Cluster };
    result.cluster_id = metadata.cluster_id.clone();
    result.command = Some(shown_command(&load.config));
    result.config = load.describe();
    result.workers = Workers { indexes: vec![load.worker.index], of: load.worker.of };
    result.interrupted = interrupted();
    // Flat out for a time, a load plans no number of records.
    let is_counted = !matches!((&load.pace, load.length), (Pace::FlatOut, LoadLength::Time(_)));
    let is_unfinished = raw.senders.iter().any(|(_, times)| !times.finished);
    *cut_short = (context.is_stopped() && !result.interrupted && is_counted && is_unfinished)
        .then(|| "the load ended before all its records were sent".into());
    result.measured = raw.measure(context, measured.clone());
    result.warmup = (measured.start > 0).then(|| raw.measure(context, 0..1));
    if measured.len() > 1 {
        let reached = measured.filter(|&step| plan.phases[step].start < raw.stopped());
        result.steps = reached.map(|step| raw.measure(context, step..step + 1)).collect();
    }
    result.series = context.live.take_series();
    result.peak_rss_bytes = peak_rss_bytes();
    result.compression_ratio = per(used.raw_bytes as f64, used.wire_bytes as f64);
    result.partitions = raw.partitions(metadata);
    result.brokers = brokers(metadata, &result.partitions, &used);
    for (stats, times) in &raw.senders {
        stats.add_transactions_to(&mut result.transactions);
        first_errors.extend(stats.first_errors.clone());
        for (&name, count) in &stats.errors {
            *result.errors.entry(name.into()).or_default() += count;
        }
        let share = |time: u64| per(time as f64, times.stopped as f64);
        utilization.sender_cpu = utilization.sender_cpu.max(share(times.cpu));
        utilization.buffer_full = utilization.buffer_full.max(share(times.buffer_full));
        utilization.between_transactions =
            utilization.between_transactions.max(share(times.between_transactions));
    }
    let seconds = result.measured.seconds;
    utilization.shard_cpu = per(used.busiest_shard_cpu() as f64 / 1e9, seconds);
    result.atomic = load.units().map(|_| {
        let mut units = Units::default();
        raw.senders.iter().for_each(|(stats, _)| units.merge(&stats.units(), seconds));
        units
    });
    result.transactions.per_sec = per(result.transactions.committed as f64, seconds);
    let senders = || raw.senders.iter().map(|(stats, _)| stats);
    let sent = senders().flat_map(|stats| &stats.phases).map(|phase| phase.records.sent).sum();
    add_record_bytes(result, context, &raw.used(&(0..plan.phases.len())), sent);

    result.drain = drain(context, senders(), &raw.readers, raw.stopped());
    if let Some(consumed) = &mut result.measured.consumed {
        consumed.cpu_seconds = used.reader_cpu as f64 / 1e9;
        consumed.backlog = if load.worker.of > 1 { raw.lag } else { consumed.backlog };
        for stats in &raw.readers {
            consumed.throttled_ms += stats.throttled.as_millis() as u64;
            consumed.failed_partitions += stats.failed_partitions;
            utilization.reader_cpu = utilization.reader_cpu.max(stats.busy);
            first_errors.extend(stats.first_error.clone().map(|error| ("readers", error)));
        }
    }
    outcome
}

impl RawMeasurements<'_> {
    fn used(&self, phases: &Range<usize>) -> ResourceUsage {
        self.usage[phases.end].since(&self.usage[phases.start])
    }

    fn stopped(&self) -> u64 {
        self.senders.iter().map(|(_, times)| times.stopped).max().unwrap_or(0)
    }

    fn measure(&self, context: &RunContext<'_>, range: Range<usize>) -> Measurement {
        let (phases, used) = (&context.plan.phases[range.clone()], self.used(&range));
        let rates: Option<f64> = phases.iter().map(|phase| phase.mean_rate()).sum();
        let parts = phases.len() as f64 * f64::from(context.load.worker.of);
        let mut total = Measurement {
            planned_rate: rates.map(|sum| sum / parts),
            wire_bytes: used.wire_bytes,
            requests: used.requests,
            batches: used.batches,
            cpu_seconds: used.cpu as f64 / 1e9,
            ..Measurement::default()
        };
        let planned_end = phases.last().and_then(|phase| phase.end).unwrap_or(0);
        let cut_short = if context.is_stopped() { self.stopped() } else { u64::MAX };
        let (mut end, mut late) = (planned_end.min(cut_short).min(context.early_end()), 0);
        for part in self.senders.iter().flat_map(|(stats, _)| &stats.phases[range.clone()]) {
            total.records.merge(&part.records);
            total.payload_bytes += part.payload_bytes;
            total.latency_us.merge(&part.latency.latency());
            total.uncorrected_latency_us.merge(&part.uncorrected.latency());
            end = end.max(part.last_result);
            late += part.late;
        }
        total.seconds = end.saturating_sub(phases[0].start) as f64 / 1e9;
        if context.plan.phases.len() > 1 {
            let all = self.senders.iter().flat_map(|(stats, _)| &stats.phases);
            let last_result = all.map(|part| part.last_result).fold(end, u64::max);
            let next = context.plan.phases.get(range.end).map_or(u64::MAX, |next| next.start);
            let seconds = last_result.min(next).saturating_sub(phases[0].start) as f64 / 1e9;
            total.by_clock = Some(ByClock { seconds, acked: used.acked });
        }
        total.generator_behind = late * LATE_ONE_IN > total.records.sent + total.records.never_sent;
        add_reads(&mut total, context, &self.readers, range);
        total.derive();
        total
    }

    fn partitions(&self, metadata: &ClusterMetadata) -> Vec<PartitionLoad> {
        let mut loads = Vec::new();
        for (index, topic) in metadata.topics.iter().enumerate() {
            let all_stats = || self.senders.iter().map(|(stats, _)| &stats.partitions[index]);
            // The topic may have grown during the load.
            let count = all_stats().map(Vec::len).fold(topic.leaders.len(), usize::max);
            for partition in 0..count {
                let mut sum = PartitionStats::default();
                all_stats().filter_map(|all| all.get(partition)).for_each(|part| sum.add(*part));
                loads.push(PartitionLoad {
                    topic: topic.name.clone(),
                    partition: partition as u32,
                    leader: topic.leaders.get(partition).copied().flatten(),
                    acked: sum.acked,
                    payload_bytes: sum.payload_bytes,
                    mean_latency_us: per(sum.total_latency_us as f64, sum.acked as f64),
                });
            }
        }
        loads
    }
}

fn brokers(
    metadata: &ClusterMetadata,
    partitions: &[PartitionLoad],
    used: &ResourceUsage,
) -> Vec<BrokerLoad> {
    let load = |id: i32| {
        let led = || partitions.iter().filter(|partition| partition.leader == Some(id));
        let acked = led().map(|partition| partition.acked).sum();
        let total_latency = led().map(|led| led.mean_latency_us * led.acked as f64).sum();
        BrokerLoad {
            id,
            acked,
            payload_bytes: led().map(|partition| partition.payload_bytes).sum(),
            mean_latency_us: per(total_latency, acked as f64),
            throttled_ms: used.throttled.get(&id).map_or(0, |time| time / 1_000_000),
        }
    };
    metadata.brokers.iter().map(|&(id, _)| load(id)).collect()
}
