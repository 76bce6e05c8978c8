//! What one trial at too high a rate points to.

use super::grade::LatencyGoals;
use crate::result::{Limit, PartitionLoad, TrialGrade, per};
use crate::run::RunOutcome;
use crate::units::{show_count, show_micros, show_share};

/// A thread that runs, or waits for a core, for this share of the time is CPU-bound.
const SATURATED: f64 = 0.9;
/// The least share of the senders' time that is worth reporting.
pub const NOTABLE: f64 = 0.05;
/// How many times slower than its peers a broker or partition must be to stand out.
const OUTLIER: f64 = 3.0;

/// A limit, and the sentence that supports it.
pub type Reason = (Limit, String);

/// Records that take at most `quick_us` have not queued. Only keys make a partition hot: without
/// them, the producer steers away from one that lags.
pub fn suspect(
    trial: &RunOutcome,
    graded: (TrialGrade, &LatencyGoals),
    quick_us: u64,
    keyed: bool,
) -> Reason {
    quota(trial)
        .or_else(|| busy_generator(trial))
        .or_else(|| consumers(trial, graded))
        .or_else(|| late_generator(trial, quick_us))
        .or_else(|| partition(trial, keyed))
        .or_else(|| broker(trial))
        .or_else(|| buffer(trial, quick_us))
        .unwrap_or_else(|| cluster(trial))
}

fn quota(trial: &RunOutcome) -> Option<Reason> {
    let time = |ms: u64| show_micros(ms as f64 * 1e3);
    let broker = trial.result.brokers.iter().max_by_key(|broker| broker.throttled_ms);
    let reason = if let Some(broker) = broker.filter(|broker| broker.throttled_ms > 0) {
        let (id, time) = (broker.id, time(broker.throttled_ms));
        format!("Broker {id} throttled the producers for {time} under a quota.")
    } else {
        let consumed = trial.result.measured.consumed.as_ref().filter(|it| it.throttled_ms > 0)?;
        format!("Brokers throttled the readers for {} under a quota.", time(consumed.throttled_ms))
    };
    Some((Limit::Quota, reason))
}

pub fn busy_generator(trial: &RunOutcome) -> Option<Reason> {
    let utilization = &trial.utilization;
    let (thread, share, remedy) = if utilization.sender_cpu >= SATURATED && trial.result.is_local()
    {
        // A full buffer does not excuse it: the same thread has to empty the buffer.
        ("A sender thread, its I/O included,", utilization.sender_cpu, "raise --threads")
    } else if utilization.sender_cpu >= SATURATED && is_unhindered(trial) {
        ("A sender thread", utilization.sender_cpu, "raise --threads")
    } else if utilization.shard_cpu >= SATURATED {
        ("A shard", utilization.shard_cpu, "raise --shards")
    } else if utilization.reader_cpu >= SATURATED {
        ("A reader thread", utilization.reader_cpu, "raise --consumers")
    } else {
        return None;
    };
    let reason = format!(
        "{thread} ran or waited for a core {} of the time: {remedy}, or give it a larger or \
         quieter host.",
        show_share(share)
    );
    Some((Limit::Generator, reason))
}

fn late_generator(trial: &RunOutcome, quick_us: u64) -> Option<Reason> {
    let is_late = is_unhindered(trial)
        && trial.result.measured.latency_us.quantile(0.99) > quick_us
        && is_quick_once_sent(trial, quick_us);
    let reason = "Records were quick once they were sent, but this host sent them late.";
    is_late.then(|| (Limit::Generator, reason.into()))
}

fn is_unhindered(trial: &RunOutcome) -> bool {
    trial.utilization.buffer_full + trial.utilization.between_transactions < NOTABLE
}

fn consumers(trial: &RunOutcome, (grade, goals): (TrialGrade, &LatencyGoals)) -> Option<Reason> {
    let measured = &trial.result.measured;
    let backlog = measured.consumed.as_ref()?.backlog;
    let (writes, reads) = (measured.latency_us.quantile(0.99) as f64, measured.end_to_end_us(0.99));
    // Under read_committed, the wait for a commit is not the readers' doing.
    let transaction = trial.result.transactions.latency_us.quantile(0.99) as f64;
    let are_slow = reads.is_some_and(|reads| reads > 2.0 * writes.max(transaction));
    let reason = format!(
        "Writes kept up, with a p99 of {}, while that from end to end was {} and {} records were \
         left unread: try more --consumers, more partitions or larger fetches.",
        show_micros(writes),
        reads.map_or("unknown".into(), show_micros),
        show_count(backlog),
    );
    let is_limit = grade == TrialGrade::ReadsBehind
        || grade == TrialGrade::Slow && are_slow && goals.writes_meet(measured);
    is_limit.then_some((Limit::Consumers, reason))
}

fn partition(trial: &RunOutcome, keyed: bool) -> Option<Reason> {
    let result = &trial.result;
    let hot = result.partitions.iter().max_by_key(|partition| partition.payload_bytes)?;
    let total: u64 = result.partitions.iter().map(|partition| partition.payload_bytes).sum();
    let share = per(hot.payload_bytes as f64, total as f64);
    let fair = 1.0 / result.partitions.len() as f64;
    let is_other = |other: &&PartitionLoad| other.acked > 0 && !std::ptr::eq(*other, hot);
    let others = median(result.partitions.iter().filter(is_other).map(|p| p.mean_latency_us));
    let lags = others.is_some_and(|others| hot.mean_latency_us >= others * OUTLIER);
    let (partitions, brokers) = (result.partitions.len(), result.brokers.len());
    if partitions < brokers {
        let reason = format!(
            "The load has fewer partitions, {partitions}, than brokers, {brokers}: add some."
        );
        return Some((Limit::Partition, reason));
    }
    let is_limit = keyed && partitions > 1 && (share >= 0.8 || share >= 2.0 * fair && lags);
    let reason = format!(
        "Partition {} of {} took {} of the bytes, as one of {}, at a mean latency of {}{}.",
        hot.partition,
        hot.topic,
        show_share(share),
        partitions,
        show_micros(hot.mean_latency_us),
        versus_others(others),
    );
    is_limit.then_some((Limit::Partition, reason))
}

fn broker(trial: &RunOutcome) -> Option<Reason> {
    let brokers = &trial.result.brokers;
    let slow = brokers.iter().max_by(|a, b| a.mean_latency_us.total_cmp(&b.mean_latency_us))?;
    let peers = brokers.iter().filter(|other| other.acked > 0 && other.id != slow.id);
    let others = median(peers.map(|other| other.mean_latency_us));
    let alone = brokers.len() > 1 && slow.acked > 0;
    let is_limit = others.map_or(alone, |others| slow.mean_latency_us >= others * OUTLIER);
    let reason = format!(
        "Broker {} took {} of the records, at a mean latency of {}{}.",
        slow.id,
        show_share(per(slow.acked as f64, trial.result.measured.records.acked as f64)),
        show_micros(slow.mean_latency_us),
        versus_others(others),
    );
    is_limit.then_some((Limit::Broker, reason))
}

/// An overloaded cluster fills the buffer too, but then the records inside it are slow.
fn buffer(trial: &RunOutcome, quick_us: u64) -> Option<Reason> {
    let full = trial.utilization.buffer_full;
    let reason = format!(
        "The buffer was full {} of the time, while the records in it were quick: \
         raise -X buffer.memory.",
        show_share(full)
    );
    (full >= NOTABLE && is_quick_once_sent(trial, quick_us)).then_some((Limit::Buffer, reason))
}

fn cluster(trial: &RunOutcome) -> Reason {
    let reason = format!(
        "No broker or partition stood out, no quota applied, and the generator's busiest thread \
         was busy {} of the time.",
        show_share(trial.utilization.busiest())
    );
    (Limit::Cluster, reason)
}

/// From the moment at which they were really sent.
fn is_quick_once_sent(trial: &RunOutcome, quick_us: u64) -> bool {
    let measured = &trial.result.measured;
    let p99 =
        measured.uncorrected_latency_us.quantile_with_missing(0.99, measured.records.failed());
    p99.is_some_and(|p99| p99 <= quick_us)
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

fn versus_others(others: Option<f64>) -> String {
    others.map(|us| format!(" against {} for the others", show_micros(us))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::result::BrokerLoad;

    const GOAL_US: u64 = 10_000;

    /// Three brokers with two partitions each, all equally overloaded.
    fn overloaded() -> RunOutcome {
        let mut trial = RunOutcome::default();
        let result = &mut trial.result;
        result.measured.records.acked = 600;
        result.measured.latency_us = [(90_000, 600)].into_iter().collect();
        result.measured.uncorrected_latency_us = result.measured.latency_us.clone();
        let broker = BrokerLoad { acked: 200, mean_latency_us: 9e4, ..Default::default() };
        result.brokers = (0..3).map(|id| BrokerLoad { id, ..broker }).collect();
        let partition = |partition| PartitionLoad {
            topic: "t".into(),
            partition,
            leader: Some(partition as i32 % 3),
            acked: 100,
            payload_bytes: 1000,
            mean_latency_us: 9e4,
        };
        result.partitions = (0..6).map(partition).collect();
        trial
    }

    fn assert_bottleneck(change: impl FnOnce(&mut RunOutcome), limit: Limit, words: &str) {
        let mut trial = overloaded();
        change(&mut trial);
        let (found, evidence) =
            suspect(&trial, (TrialGrade::Overloaded, &LatencyGoals::default()), GOAL_US, true);
        assert_eq!(found, limit, "{evidence:?}");
        assert!(evidence.contains(words), "{evidence:?}");
    }

    fn quick_once_sent(trial: &mut RunOutcome) {
        trial.result.measured.uncorrected_latency_us = [(2000, 600)].into_iter().collect();
    }

    #[test]
    fn an_even_overload_is_the_cluster_even_if_it_fills_the_buffer() {
        assert_bottleneck(|trial| trial.utilization.buffer_full = 0.6, Limit::Cluster, "stood out");
    }

    #[test]
    fn a_full_buffer_of_quick_records_is_the_buffer() {
        let change = |trial: &mut RunOutcome| {
            trial.utilization.buffer_full = 0.6;
            quick_once_sent(trial);
        };
        assert_bottleneck(change, Limit::Buffer, "60%");
    }

    #[test]
    fn a_busy_or_late_generator_is_named() {
        assert_bottleneck(
            |trial| trial.utilization.sender_cpu = 0.97,
            Limit::Generator,
            "--threads",
        );
        assert_bottleneck(|trial| trial.utilization.shard_cpu = 0.97, Limit::Generator, "--shards");
        assert_bottleneck(
            |trial| trial.utilization.reader_cpu = 0.97,
            Limit::Generator,
            "--consumers",
        );
        assert_bottleneck(quick_once_sent, Limit::Generator, "late");
    }

    #[test]
    fn a_busy_sender_with_a_full_buffer_is_named_only_if_it_does_the_io() {
        let busy = |trial: &mut RunOutcome| {
            (trial.utilization.sender_cpu, trial.utilization.buffer_full) = (0.97, 0.6);
        };
        assert_bottleneck(busy, Limit::Cluster, "stood out");
        let local = |trial: &mut RunOutcome| {
            busy(trial);
            trial.result.config.insert("local".into(), "true".into());
        };
        assert_bottleneck(local, Limit::Generator, "its I/O included");
    }

    #[test]
    fn a_slow_broker_is_named_unless_a_quota_or_a_hot_partition_slows_it() {
        let slow = |trial: &mut RunOutcome| {
            trial.result.brokers[1].mean_latency_us = 9e5;
            trial.result.partitions[1].mean_latency_us = 9e5;
            trial.result.partitions[4].mean_latency_us = 9e5;
        };
        assert_bottleneck(slow, Limit::Broker, "Broker 1 ");
        let throttled = |trial: &mut RunOutcome| {
            slow(trial);
            trial.result.brokers[1].throttled_ms = 1500;
        };
        assert_bottleneck(throttled, Limit::Quota, "Broker 1 throttled the producers for 1.5 s");
        let hot = |trial: &mut RunOutcome| {
            slow(trial);
            trial.result.partitions[4].payload_bytes = 5000;
        };
        assert_bottleneck(hot, Limit::Partition, "Partition 4 of t took 50%");
    }

    #[test]
    fn skew_that_slows_nothing_is_not_blamed() {
        let skewed = |trial: &mut RunOutcome| trial.result.partitions[4].payload_bytes = 5000;
        assert_bottleneck(skewed, Limit::Cluster, "stood out");
    }
}
