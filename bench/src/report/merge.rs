//! Joins the results of workers into the result of their whole load.

use std::collections::{BTreeMap, BTreeSet};

use crate::result::{
    ADDED_SETTINGS, BrokerLoad, Measurement, PartitionLoad, RunResult, Series, Target,
    Transactions, Verification, merge_optional, per,
};

/// With this many, the sum of the largest counts that a file may hold cannot overflow.
pub const MAX_WORKERS: usize = 1000;

/// Adds `part` to `whole`, or says why they are not parts of one load.
pub fn merge(whole: &mut RunResult, mut part: RunResult) -> Result<(), String> {
    check(whole, &part)?;
    let start = whole.started_at_ms.min(part.started_at_ms);
    begin_at(whole, start);
    begin_at(&mut part, start);

    whole.workers.indexes.extend(&part.workers.indexes);
    whole.workers.indexes.sort_unstable();
    if whole.io != part.io {
        whole.io = "mixed".into();
    }
    whole.interrupted |= part.interrupted;
    whole.peak_rss_bytes = whole.peak_rss_bytes.max(part.peak_rss_bytes);
    whole.compression_ratio = weighted_mean(
        (whole.compression_ratio, whole.measured.wire_bytes),
        (part.compression_ratio, part.measured.wire_bytes),
    );
    let acked = [&whole.measured, &part.measured].map(|it| it.records.acked);
    whole.bytes_per_record = (whole.bytes_per_record.zip(part.bytes_per_record))
        .map(|(ours, theirs)| weighted_mean((ours, acked[0]), (theirs, acked[1])));
    whole.compression_ratio_without_repeats =
        whole.compression_ratio_without_repeats.or(part.compression_ratio_without_repeats);
    whole.sizing = None;
    whole.measured.merge(&part.measured);
    merge_optional(&mut whole.warmup, &part.warmup, Measurement::merge);
    merge_steps(&mut whole.steps, &part.steps);
    merge_series(&mut whole.series, &part.series, 0);
    merge_transactions(&mut whole.transactions, &part.transactions, whole.measured.seconds);
    let seconds = whole.measured.seconds;
    merge_optional(&mut whole.atomic, &part.atomic, |ours, theirs| ours.merge(theirs, seconds));
    merge_optional(&mut whole.verification, &part.verification, merge_verification);
    merge_by_key(&mut whole.brokers, part.brokers, |broker| broker.id, merge_broker);
    let partition = |it: &PartitionLoad| (it.topic.clone(), it.partition);
    merge_by_key(&mut whole.partitions, part.partitions, partition, merge_partition);
    for (name, count) in part.errors {
        let total = whole.errors.entry(name).or_default();
        *total = total.saturating_add(count);
    }
    whole.missed_goals.extend(part.missed_goals);
    if whole.workers.indexes.len() == whole.workers.of as usize {
        phases(whole).for_each(Measurement::count_backlog);
    }
    Ok(())
}

fn check(whole: &RunResult, part: &RunResult) -> Result<(), String> {
    if whole.capacity.is_some() || part.capacity.is_some() {
        return Err("a capacity result stands alone; to compare two, use --baseline".into());
    }
    if whole.workers.of != part.workers.of {
        let (ours, theirs) = (whole.workers.of, part.workers.of);
        return Err(format!(
            "one load was split among {ours} workers, and the other among {theirs}"
        ));
    }
    if whole.workers.of == 1 {
        return Err("each is a whole load, run without --worker; to compare, use --baseline".into());
    }
    if let Some(index) = part.workers.indexes.iter().find(|it| whole.workers.indexes.contains(it)) {
        return Err(format!("worker {index} is given twice"));
    }
    if let (Some(ours), Some(theirs), Target::Cluster) =
        (&whole.cluster_id, &part.cluster_id, whole.target)
        && ours != theirs
    {
        return Err(format!("they are of different clusters, {ours:?} and {theirs:?}"));
    }
    match differences(whole, part).next() {
        Some(difference) => Err(format!("the settings differ: {difference}")),
        None => Ok(()),
    }
}

/// The settings that two results do not share, in words.
pub fn differences<'a>(a: &'a RunResult, b: &'a RunResult) -> impl Iterator<Item = String> {
    let names: BTreeSet<_> = a.config.keys().chain(b.config.keys()).collect();
    let names = names.into_iter().filter(|name| !ADDED_SETTINGS.contains(&name.as_str()));
    names.filter_map(move |name| {
        let [a, b] =
            [a, b].map(|it| it.config.get(name).map_or("unset".into(), |v| format!("{v:?}")));
        (a != b).then(|| format!("{} is {a}, then {b}", name.escape_debug()))
    })
}

/// Counts the result's time from an earlier start, so that a late worker cannot inflate the rate.
fn begin_at(result: &mut RunResult, start_ms: u64) {
    let late_ms = result.started_at_ms - start_ms;
    result.started_at_ms = start_ms;
    for phase in phases(result) {
        phase.seconds += late_ms as f64 / 1000.0;
        phase.by_clock.iter_mut().for_each(|it| it.seconds += late_ms as f64 / 1000.0);
        phase.consumed.iter_mut().for_each(|it| it.seconds += late_ms as f64 / 1000.0);
        phase.derive();
    }
    let series = std::mem::take(&mut result.series);
    merge_series(&mut result.series, &series, late_ms.saturating_add(500) / 1000);
}

fn phases(result: &mut RunResult) -> impl Iterator<Item = &mut Measurement> {
    result.steps.iter_mut().chain(&mut result.warmup).chain([&mut result.measured])
}

fn merge_series(whole: &mut Series, part: &Series, late_seconds: u64) {
    while whole.interval_seconds < part.interval_seconds {
        whole.widen();
    }
    for (index, point) in (0..).zip(&part.points) {
        whole.add(late_seconds + index * u64::from(part.interval_seconds), point);
    }
}

/// A worker that was interrupted has fewer steps.
fn merge_steps(whole: &mut Vec<Measurement>, part: &[Measurement]) {
    whole.iter_mut().zip(part).for_each(|(ours, theirs)| ours.merge(theirs));
    whole.extend_from_slice(part.get(whole.len()..).unwrap_or_default());
}

fn merge_transactions(whole: &mut Transactions, part: &Transactions, seconds: f64) {
    whole.committed += part.committed;
    whole.aborted += part.aborted;
    whole.failed += part.failed;
    whole.per_sec = per(whole.committed as f64, seconds);
    whole.latency_us.merge(&part.latency_us);
    whole.commit_latency_us.merge(&part.commit_latency_us);
}

fn merge_verification(whole: &mut Verification, part: &Verification) {
    whole.expected += part.expected;
    whole.read += part.read;
    whole.lost += part.lost;
    whole.duplicated += part.duplicated;
    whole.reordered += part.reordered;
    whole.aborted_visible += part.aborted_visible;
}

fn merge_broker(whole: &mut BrokerLoad, part: &BrokerLoad) {
    whole.mean_latency_us =
        weighted_mean((whole.mean_latency_us, whole.acked), (part.mean_latency_us, part.acked));
    whole.acked += part.acked;
    whole.payload_bytes += part.payload_bytes;
    whole.throttled_ms += part.throttled_ms;
}

fn merge_partition(whole: &mut PartitionLoad, part: &PartitionLoad) {
    whole.mean_latency_us =
        weighted_mean((whole.mean_latency_us, whole.acked), (part.mean_latency_us, part.acked));
    whole.acked += part.acked;
    whole.payload_bytes += part.payload_bytes;
    whole.leader = whole.leader.or(part.leader);
}

fn merge_by_key<T, K: Ord>(
    whole: &mut Vec<T>,
    part: Vec<T>,
    key: impl Fn(&T) -> K,
    merge: fn(&mut T, &T),
) {
    let index = |items: Vec<T>| items.into_iter().map(|it| (key(&it), it)).collect();
    let (mut ours, theirs): (BTreeMap<K, T>, BTreeMap<K, T>) =
        (index(std::mem::take(whole)), index(part));
    for (key, item) in theirs {
        ours.entry(key).and_modify(|known| merge(known, &item)).or_insert(item);
    }
    *whole = ours.into_values().collect();
}

fn weighted_mean((a, a_weight): (f64, u64), (b, b_weight): (f64, u64)) -> f64 {
    let (a_weight, b_weight) = (a_weight as f64, b_weight as f64);
    per(a * a_weight + b * b_weight, a_weight + b_weight)
}

#[cfg(test)]
mod tests {
    use hdrhistogram::Histogram;

    use super::*;
    use crate::result::{ByClock, Latency, Point, RecordCounts, Workers};

    /// One of two workers, as read from its file, with a step of 10 s for each list of samples.
    fn worker(index: u32, steps: &[&[u64]]) -> RunResult {
        let measure = |samples: &[u64]| {
            let mut histogram = Histogram::new(3).unwrap();
            samples.iter().for_each(|&sample| histogram.record(sample).unwrap());
            Measurement {
                seconds: 10.0,
                planned_rate: Some(samples.len() as f64 / 10.0),
                records: RecordCounts { acked: samples.len() as u64, ..RecordCounts::default() },
                latency_us: Latency::from(&histogram),
                ..Measurement::default()
            }
        };
        let result = RunResult {
            workers: Workers { indexes: vec![index], of: 2 },
            measured: measure(&steps.concat()),
            steps: steps.iter().copied().map(measure).collect(),
            ..RunResult::new()
        };
        RunResult::from_json(result.to_json().as_bytes()).unwrap()
    }

    fn merged(mut whole: RunResult, part: RunResult) -> Result<RunResult, String> {
        merge(&mut whole, part).map(|()| whole)
    }

    #[test]
    fn merged_percentiles_are_those_of_all_samples_in_each_step() {
        let mut random = fastrand::Rng::with_seed(7);
        let [a1, a2, b1, b2] = [(3000, 900), (6000, 5000), (1000, 80_000), (2000, 3_000_000)]
            .map(|(count, most)| (0..count).map(|_| random.u64(100..most)).collect::<Vec<_>>());
        let whole = merged(worker(0, &[&a1, &a2]), worker(1, &[&b1, &b2])).unwrap();

        let steps = [[a1, b1].concat(), [a2, b2].concat()];
        let phases = [&whole.measured, &whole.steps[0], &whole.steps[1]];
        for (phase, samples) in phases.into_iter().zip([&steps.concat(), &steps[0], &steps[1]]) {
            let mut samples = samples.clone();
            samples.sort_unstable();
            for per_mille in [500, 950, 990, 999, 1000] {
                let exact = samples[samples.len() * per_mille / 1000 - 1];
                let found = phase.latency_us.quantile(per_mille as f64 / 1000.0);
                assert!((exact..=exact + exact / 1000).contains(&found), "{found} for {exact}");
            }
            assert_eq!(phase.records_per_sec, samples.len() as f64 / 10.0);
            assert_eq!(phase.planned_rate, Some(phase.records_per_sec));
        }
    }

    #[test]
    fn a_late_worker_lengthens_the_load_in_either_order() {
        let [early, late] = [0, 1].map(|index| {
            let mut result = worker(index, &[&[1; 120]]);
            result.started_at_ms = 2000 * u64::from(index);
            result.series.add(0, &Point { acked: 120, ..Point::default() });
            result
        });
        let whole = merged(early.clone(), late.clone()).unwrap();
        assert_eq!((whole.measured.seconds, whole.measured.records_per_sec), (12.0, 20.0));
        assert_eq!(
            whole.series.points.iter().map(|it| it.acked).collect::<Vec<_>>(),
            [120, 0, 120]
        );
        assert_eq!(merged(late, early), Ok(whole));
    }

    #[test]
    fn costs_are_divided_by_each_workers_records_by_the_clock_if_it_has_them() {
        let [mut new, mut old] = [0, 1].map(|index| worker(index, &[&[1; 100]]));
        new.measured.by_clock = Some(ByClock { seconds: 11.0, acked: 300 });
        new.started_at_ms = 1000;
        (old.measured.cpu_seconds, old.started_at_ms) = (2.0, 0);
        let whole = merged(old.clone(), new.clone()).unwrap();
        assert_eq!(whole.measured.by_clock, Some(ByClock { seconds: 12.0, acked: 400 }));
        assert_eq!(whole.measured.cpu_ns_per_record, 5e6);
        assert_eq!(merged(new, old), Ok(whole));
    }

    #[test]
    fn counts_add_up_and_means_are_weighted() {
        let part = |index, acked, mean_latency_us| RunResult {
            brokers: vec![BrokerLoad { acked, mean_latency_us, ..BrokerLoad::default() }],
            partitions: vec![PartitionLoad { partition: index, acked, ..PartitionLoad::default() }],
            errors: [("timed_out".into(), acked)].into(),
            verification: Some(Verification { lost: index.into(), ..Verification::default() }),
            transactions: Transactions { committed: acked, ..Transactions::default() },
            ..worker(index, &[])
        };
        let whole = merged(part(0, 30, 100.0), part(1, 10, 500.0)).unwrap();
        assert_eq!((whole.brokers[0].acked, whole.brokers[0].mean_latency_us), (40, 200.0));
        assert_eq!(whole.partitions.iter().map(|it| it.acked).collect::<Vec<_>>(), [30, 10]);
        assert_eq!((whole.errors["timed_out"], whole.transactions.per_sec), (40, 4.0));
        assert_eq!(whole.verification.unwrap().lost, 1);
    }

    #[test]
    fn results_of_different_loads_are_refused() {
        let refusal = |part| merged(worker(0, &[]), part).unwrap_err();
        assert_eq!(refusal(worker(0, &[])), "worker 0 is given twice");
        assert!(refusal(RunResult::new()).contains("among 2 workers, and the other among 1"));
        let other = RunResult { config: [("linger".into(), "5".into())].into(), ..worker(1, &[]) };
        assert_eq!(refusal(other), "the settings differ: linger is unset, then \"5\"");
        assert!(merged(RunResult::new(), RunResult::new()).unwrap_err().contains("--baseline"));
    }
}
