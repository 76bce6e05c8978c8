//! From what the senders counted to a result.

use std::collections::BTreeMap;
use std::ops::Range;

use kring::Error;

use super::drive::Job;
use super::interrupt::interrupted;
use super::sender::Effort;
use super::tally::{PartitionTally, Tally};
use super::usage::{Usage, peak_rss_bytes};
use crate::admin::Layout;
use crate::load::{Extent, Pace};
use crate::result::{BrokerLoad, Measurement, PartitionLoad, RunResult, Target, Workers, per};

/// The generator is behind if it made more than one record in this many late.
const LATE_ONE_IN: u64 = 100;

pub struct Readings {
    pub senders: Vec<(Tally, Effort)>,
    /// At the start of each stretch, and at the end.
    pub usage: Vec<Usage>,
}

/// A result, and what else the load showed.
#[derive(Clone, Default)]
pub struct Outcome {
    pub result: RunResult,
    pub pressure: Pressure,
    /// The first error of each kind.
    pub examples: BTreeMap<&'static str, Error>,
    /// Says so if the generator ended the load with planned records left.
    pub cut_short: Option<String>,
}

/// Shares of the load's time, each for the thread that had it worst.
#[derive(Clone, Default)]
pub struct Pressure {
    pub sender_cpu: f64,
    pub shard_cpu: f64,
    pub buffer_full: f64,
    pub between_transactions: f64,
}

pub fn assemble(job: &Job<'_>, readings: &Readings, layout: &Layout) -> Outcome {
    let Job { load, plan, .. } = job;
    let measured = plan.first_measured..plan.stretches.len();
    let used = readings.used(&measured);
    let mut outcome = Outcome { result: RunResult::new(), ..Outcome::default() };
    let Outcome { result, pressure, examples, cut_short } = &mut outcome;
    result.target = if load.embedded_mock { Target::Mock } else { Target::Cluster };
    result.config = load.describe();
    result.workers = Workers { indexes: vec![load.worker.index], of: load.worker.of };
    result.interrupted = interrupted();
    // Flat out for a time, a load plans no number of records.
    let is_counted = !matches!((&load.pace, load.extent), (Pace::FlatOut, Extent::Time(_)));
    let is_unfinished = readings.senders.iter().any(|(_, effort)| !effort.finished);
    *cut_short = (job.is_stopped() && !result.interrupted && is_counted && is_unfinished)
        .then(|| "the load ended before all its records were sent".into());
    result.measured = readings.measure(job, measured.clone());
    result.warmup = (measured.start > 0).then(|| readings.measure(job, 0..1));
    if measured.len() > 1 {
        let reached = measured.filter(|&step| plan.stretches[step].start < readings.stopped());
        result.steps = reached.map(|step| readings.measure(job, step..step + 1)).collect();
    }
    result.series = job.live.take_series();
    result.peak_rss_bytes = peak_rss_bytes();
    result.compression_ratio = per(used.raw_bytes as f64, used.wire_bytes as f64);
    result.partitions = readings.partitions(layout);
    result.brokers = brokers(layout, &result.partitions, &used);
    for (tally, effort) in &readings.senders {
        tally.add_transactions_to(&mut result.transactions);
        examples.extend(tally.examples.clone());
        for (&name, count) in &tally.errors {
            *result.errors.entry(name.into()).or_default() += count;
        }
        let share = |time: u64| per(time as f64, effort.stopped as f64);
        pressure.sender_cpu = pressure.sender_cpu.max(share(effort.cpu));
        pressure.buffer_full = pressure.buffer_full.max(share(effort.buffer_full));
        pressure.between_transactions =
            pressure.between_transactions.max(share(effort.between_transactions));
    }
    let seconds = result.measured.seconds;
    pressure.shard_cpu = per(used.busiest_shard_cpu() as f64 / 1e9, seconds);
    result.transactions.per_sec = per(result.transactions.committed as f64, seconds);
    outcome
}

impl Readings {
    fn used(&self, stretches: &Range<usize>) -> Usage {
        self.usage[stretches.end].since(&self.usage[stretches.start])
    }

    fn stopped(&self) -> u64 {
        self.senders.iter().map(|(_, effort)| effort.stopped).max().unwrap_or(0)
    }

    fn measure(&self, job: &Job<'_>, range: Range<usize>) -> Measurement {
        let (stretches, used) = (&job.plan.stretches[range.clone()], self.used(&range));
        let rates: Option<f64> = stretches.iter().map(|stretch| stretch.mean_rate()).sum();
        let parts = stretches.len() as f64 * f64::from(job.load.worker.of);
        let mut total = Measurement {
            planned_rate: rates.map(|sum| sum / parts),
            wire_bytes: used.wire_bytes,
            requests: used.requests,
            batches: used.batches,
            cpu_seconds: used.cpu as f64 / 1e9,
            ..Measurement::default()
        };
        let planned_end = stretches.last().and_then(|stretch| stretch.end).unwrap_or(0);
        let cut_short = if job.is_stopped() { self.stopped() } else { u64::MAX };
        let (mut end, mut late) = (planned_end.min(cut_short), 0);
        for part in self.senders.iter().flat_map(|(tally, _)| &tally.stretches[range.clone()]) {
            total.records.merge(&part.records);
            total.payload_bytes += part.payload_bytes;
            total.latency_us.merge(&part.latency.latency());
            total.uncorrected_latency_us.merge(&part.uncorrected.latency());
            end = end.max(part.last_result);
            late += part.late;
        }
        total.seconds = end.saturating_sub(stretches[0].start) as f64 / 1e9;
        total.generator_behind = late * LATE_ONE_IN > total.records.sent + total.records.never_sent;
        total.derive();
        total
    }

    fn partitions(&self, layout: &Layout) -> Vec<PartitionLoad> {
        let mut loads = Vec::new();
        for (index, topic) in layout.topics.iter().enumerate() {
            let tallies = || self.senders.iter().map(|(tally, _)| &tally.partitions[index]);
            // The topic may have grown during the load.
            let count = tallies().map(Vec::len).fold(topic.leaders.len(), usize::max);
            for partition in 0..count {
                let mut sum = PartitionTally::default();
                tallies().filter_map(|all| all.get(partition)).for_each(|part| sum.add(*part));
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

fn brokers(layout: &Layout, partitions: &[PartitionLoad], used: &Usage) -> Vec<BrokerLoad> {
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
    layout.brokers.iter().map(|&(id, _)| load(id)).collect()
}
