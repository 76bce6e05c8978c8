use std::collections::BTreeSet;
use std::time::Duration;

use super::histogram::Histogram;
use super::*;
use crate::ErrorKind;

const MS: Duration = Duration::from_millis(1);

fn busy_producer() -> Stats {
    use ErrorKind::{Connection, TimedOut, UnknownTopic};
    use Measurement::*;
    let traffic = [
        Connected(1),
        BatchSent { node: 1, raw: 600, wire: 200, capacity: 1000, queued: MS },
        BatchSent { node: 2, raw: 2400, wire: 800, capacity: 1000, queued: 3 * MS },
        RequestAnswered { node: 1, took: 5 * MS, round_trip: 4 * MS, service_time: MS },
        Acknowledged { node: 1, records: 7 },
        BatchRetried(2),
        Throttled(2, 250 * MS),
        RequestFailed(-1, Connection),
        RecordsFailed { node: 2, records: 3, maybe_written: true, kind: TimedOut },
        RecordsFailed { node: -1, records: 4, maybe_written: false, kind: UnknownTopic },
        EpochBumped,
        BeginWaited(MS),
        Committed(8 * MS),
        ExplicitAdd(true),
    ];
    let all = [&traffic[..], &[Aborted; 2], &[ConcurrentTransactions; 3], &[TxnEpochBumped; 4]];
    let mut shard = Recorder::default();
    all.concat().into_iter().for_each(|measurement| shard.record(measurement));
    let stats = Stats::collect(&[shard.clone(), shard]);
    Stats { producer: "p".into(), budget_used: 10, budget: 64, ..stats }
}

#[test]
fn the_total_covers_every_shard_and_broker() {
    let stats = busy_producer();
    let total = stats.total();
    assert_eq!((total.acknowledged, total.not_written, total.maybe_written), (14, 8, 6));
    assert_eq!((total.batches, total.retries, total.connections), (4, 2, 2));
    assert_eq!(
        total.record_failures,
        [(ErrorKind::TimedOut, 6), (ErrorKind::UnknownTopic, 8)].into()
    );
    assert_eq!(total.request_errors, [(ErrorKind::Connection, 2)].into());
    assert_eq!(total.throttle_time, 500 * MS);
    assert_eq!(total.compression_ratio(), Some(3.0));
    assert_eq!((total.queue_time.count, total.queue_time.max), (4, 3 * MS));
    assert_eq!(total.wire_time.sum, 10 * MS);
    assert_eq!((total.round_trip, total.service_time), (4 * MS, MS));
}

#[test]
fn a_batch_is_never_more_than_full() {
    let brokers = &busy_producer().shards[0].brokers;
    assert_eq!((brokers[&1].batch_fill(), brokers[&2].batch_fill()), (Some(0.6), Some(1.0)));
    assert_eq!(Traffic::default().batch_fill(), None);
}

#[test]
fn percentiles_are_rounded_up_by_at_most_an_eighth() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (count, scale) = (random.usize(1..2000), 1 << random.u32(1..41));
        let mut times: Vec<_> =
            (0..count).map(|_| Duration::from_nanos(random.u64(..scale))).collect();
        let mut histogram = Histogram::default();
        times.iter().for_each(|&time| histogram.record(time));
        times.sort();
        let Percentiles { p50, p99, p999, max, .. } = histogram.percentiles();
        for (got, thousandths) in [(p50, 500), (p99, 990), (p999, 999), (max, 1000)] {
            let exact = times[(count * thousandths).div_ceil(1000) - 1];
            let limit = exact + exact / 8 + Duration::from_micros(1);
            assert!((exact..=limit).contains(&got), "{got:?} for {exact:?}");
        }
    }
}

#[test]
fn no_timings_and_endless_ones_are_summed_up() {
    let mut histogram = Histogram::default();
    assert_eq!(histogram.percentiles(), Percentiles::default());
    (0..2).for_each(|_| histogram.record(Duration::MAX));
    let Percentiles { sum, p50, .. } = histogram.percentiles();
    assert_eq!((sum, p50), (Duration::MAX, Duration::MAX));
}

#[test]
fn prometheus_text_has_the_figures() {
    let text = busy_producer().to_prometheus();
    for line in [
        r#"kring_records_acknowledged_total{producer="p",shard="1",broker="1"} 7"#,
        r#"kring_request_errors_total{producer="p",shard="0",broker="none",kind="connection"} 1"#,
        r#"kring_record_failures_total{producer="p",shard="0",broker="2",kind="timed_out"} 3"#,
        r#"kring_throttle_seconds_total{producer="p",shard="0",broker="2"} 0.25"#,
        r#"kring_round_trip_seconds{producer="p",shard="0",broker="1"} 0.004"#,
        r#"kring_service_seconds{producer="p",shard="0",broker="1"} 0.001"#,
        r#"kring_wire_seconds_bucket{producer="p",shard="0",broker="1",le="0.0025"} 0"#,
        r#"kring_wire_seconds_bucket{producer="p",shard="0",broker="1",le="0.005"} 1"#,
        r#"kring_wire_seconds_bucket{producer="p",shard="0",broker="1",le="+Inf"} 1"#,
        r#"kring_wire_seconds_bucket{producer="p",shard="0",broker="2",le="+Inf"} 0"#,
        r#"kring_state{producer="p",state="ready"} 1"#,
        r#"kring_state{producer="p",state="finished"} 0"#,
        r#"kring_epoch_bumps_total{producer="p",shard="1"} 1"#,
        r#"kring_commit_seconds_sum{producer="p"} 0.008"#,
        r#"kring_begin_seconds_sum{producer="p"} 0.001"#,
        r#"kring_commit_seconds_count{producer="p"} 1"#,
        r#"kring_transactions_committed_total{producer="p"} 1"#,
        r#"kring_transactions_aborted_total{producer="p"} 2"#,
        r#"kring_transaction_refusals_total{producer="p"} 3"#,
        r#"kring_transaction_epoch_bumps_total{producer="p"} 4"#,
        r#"kring_transaction_explicit_add{producer="p"} 1"#,
        r#"kring_budget_used_bytes{producer="p"} 10"#,
    ] {
        assert!(text.lines().any(|each| each == line), "no {line} in\n{text}");
    }
}

#[test]
fn each_prometheus_series_appears_once_under_its_own_type() {
    let mut writer = Stats { producer: "writer".into(), ..busy_producer() };
    writer.units.queue_size = 1;
    let cause = crate::Error::new(ErrorKind::Closed, "replaced");
    let replaced = Stats { state: crate::ProducerState::Finished { cause }, ..busy_producer() };
    let text = Stats::all_to_prometheus([&replaced, &writer, &busy_producer()]);
    assert!(!text.contains("state=\"finished\"} 1"));
    assert!(text.contains("kring_unit_queue_bytes{producer=\"writer\"} 1\n"));
    let (mut family, mut seen) = ("", BTreeSet::new());
    for line in text.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["#", "HELP", ..] => {}
            ["#", "TYPE", name, "counter" | "gauge" | "histogram"] => {
                assert!(seen.insert(line), "{line}");
                family = name;
            }
            [series, value] => {
                assert!(series.starts_with(family) && seen.insert(series), "{line}");
                assert!(value.parse::<f64>().is_ok(), "{line}");
            }
            _ => panic!("malformed: {line}"),
        }
    }
}

#[test]
fn a_producers_name_stays_text_in_its_label() {
    let text = Stats { producer: "a\"} 1\n\\".into(), ..Stats::default() }.to_prometheus();
    assert!(text.contains(r#"kring_budget_bytes{producer="a\"} 1\n\\"} 0"#), "{text}");
}

#[test]
fn buckets_count_exactly_the_timings_up_to_their_bounds() {
    let mut random = fastrand::Rng::with_seed(1);
    let bounds = Vec::from_iter(Percentiles::default().buckets().map(|(bound, _)| bound));
    let at_random = (0..2000).map(|shift| Duration::from_nanos(random.u64(..1 << (shift % 40))));
    let at_bounds = bounds.iter().flat_map(|bound| [*bound, *bound + Duration::from_nanos(1)]);
    let times = Vec::from_iter(at_random.chain(at_bounds));
    let mut halves = [Histogram::default(), Histogram::default()];
    times.iter().for_each(|time| halves[random.usize(..2)].record(*time));
    let [mut whole, other] = halves;
    whole.merge(&other);
    for (bound, count) in whole.percentiles().buckets() {
        assert_eq!(count as usize, times.iter().filter(|time| **time <= bound).count());
    }
}

#[test]
fn producers_that_are_alive_together_have_different_names() {
    let [first, second, third] = [(); 3].map(|()| ProducerName::claim("twin"));
    assert_eq!([&first, &second, &third].map(ProducerName::as_str), ["twin", "twin#2", "twin#3"]);
    drop(second);
    assert_eq!(ProducerName::claim("twin").as_str(), "twin#2");
}
