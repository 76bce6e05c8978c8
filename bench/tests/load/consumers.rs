//! Readers, and the time from send to read.

use std::fs;
use std::time::{Duration, SystemTime};

use kring_mock::{Api, Effect, Fault};
use kring_tests::kafka::{self, eventually, unique};
use serde_json::{Value, json};

use crate::support::*;

fn counts(result: &Value) -> Value {
    json!(["records", "aborted", "backlog"].map(|name| &result["consumed"][name]))
}

#[test]
fn each_subscription_reads_each_record_once_and_no_other_load() {
    let cluster = mock(5);
    for (flags, reads) in [
        ("--consumers 2", 1000),
        ("--subscriptions 3", 3000),
        ("--subscriptions 2 --consumers 9 --compression zstd --keys uniform:50 --verify", 2000),
        ("--subscriptions 1 --local --threads 2 --header a=b", 1000),
        ("--subscriptions 1 --transactional-id x --atomic 4", 1000),
    ] {
        let result =
            bench_on(&cluster, &format!("run --records 1000 {flags} {PATIENT_READERS}")).json(0);
        assert_eq!(counts(&result), json!([reads, 0, 0]), "{flags}");
        assert_eq!(result["end_to_end_latency_us"]["count"], reads);
        assert_eq!(sum(&result["series"]["points"], "/acked"), 1000.0);
    }
    assert!(bench_on(&cluster, "run --records 1").json(0).get("consumed").is_none());
}

#[test]
fn loads_that_share_a_topic_count_only_their_own_records() {
    let cluster = mock(2);
    let flags = format!("run --records 300 --rate 300 --consumers 1 {PATIENT_READERS}");
    let loads = [&flags, &flags].map(|flags| start_on(&cluster.bootstrap_servers(), flags));
    for load in loads {
        assert_eq!(counts(&finish(load).json(0)), json!([300, 0, 0]));
    }
}

#[test]
fn only_read_committed_waits_for_commits_and_skips_aborts() {
    let cluster = mock(3);
    cluster.set_marker_delay(Duration::from_millis(200));
    let flags =
        "run --records 40 --transactional-id x --txn-records 10 --abort-ratio 25% --consumers 1";
    let committed = bench_on(&cluster, &format!("{flags} {PATIENT_READERS}")).json(0);
    assert_eq!(counts(&committed), json!([30, 10, 0]));
    let quickest =
        committed["end_to_end_latency_us"]["histogram"].as_str().unwrap().split(':').next();
    assert!(quickest.unwrap().parse::<u64>().unwrap() >= 200_000, "{quickest:?}");

    // The last transaction's markers never come.
    let cluster = mock(3);
    cluster.set_marker_delay(Duration::from_secs(3600));
    let flags = "run --records 10 --transactional-id x --txn-records 10 --consumers 1";
    let uncommitted = format!("{flags} --isolation read_uncommitted {PATIENT_READERS}");
    assert_eq!(counts(&bench_on(&cluster, &uncommitted).json(0)), json!([10, 0, 0]));
}

#[test]
fn reads_belong_to_the_phase_in_which_their_records_were_planned() {
    let flags = "run --steps 100,500 --duration 400ms --warmup 200ms --subscriptions 2 --json -";
    let result = bench(&format!("{flags} {PATIENT_READERS}")).timed_json();
    for phase in [&result, &result["warmup"], &result["steps"][0], &result["steps"][1]] {
        assert_eq!(number(&phase["consumed"]["records"]), 2.0 * number(&phase["records"]["acked"]));
    }
}

#[test]
fn readers_follow_leaders_that_move_or_stop() {
    let cluster = mock(6);
    let flags =
        format!("run --records 2000 --rate 2k --keys sequential --consumers 2 {PATIENT_READERS}");
    let child = start_on(&cluster.bootstrap_servers(), &flags);
    let after =
        |records| eventually("records", || (cluster.counters().records >= records).then_some(()));
    after(200);
    (0..6).for_each(|partition| cluster.move_leader("t", partition, 1).unwrap());
    after(600);
    cluster.stop_broker(1).unwrap();
    after(1000);
    cluster.inject(Fault::new(Api::Fetch, Effect::DropReply).times(3));
    assert_eq!(counts(&finish(child).json(0)), json!([2000, 0, 0]));
}

#[test]
fn a_leader_that_hangs_on_a_fetch_is_left_once_it_no_longer_leads() {
    let cluster = mock(1);
    let old = cluster.leader("t", 0).unwrap().unwrap();
    cluster.inject(Fault::new(Api::Fetch, Effect::HoldReply).broker(old).skip(1).always());
    // The request's own timeout is longer than the readers' patience.
    let flags = "run --records 20 --rate 20 --consumers 1 --max-e2e-p99 1m";
    let child = start_on(&cluster.bootstrap_servers(), flags);
    eventually("a held Fetch", || (cluster.counters().held > 0).then_some(()));
    cluster.move_leader("t", 0, (old + 1) % 3).unwrap();
    assert_eq!(counts(&finish(child).json(0)), json!([20, 0, 0]));
}

#[test]
fn records_that_are_left_unread_fail_the_load_and_its_goal() {
    const OFFSET_OUT_OF_RANGE: i16 = 1;
    for (effect, cause) in [
        (Effect::HoldReply, "did not catch up"),
        (Effect::Error(OFFSET_OUT_OF_RANGE), "it is gone"),
    ] {
        let cluster = mock(1);
        cluster.inject(Fault::new(Api::Fetch, effect).skip(1).always());
        let run = bench_on(&cluster, "run --records 50 --consumers 1 --max-e2e-p99 1ms");
        let result = run.json(1);
        assert_eq!(counts(&result), json!([0, 0, 50]));
        assert!(
            run.stderr.contains("50 of 50 records unread") && run.stderr.contains(cause),
            "{run:?}"
        );
        assert!(result["missed_goals"][0].as_str().unwrap().contains("never read"));
    }
}

#[test]
fn a_topic_that_cannot_be_read_is_refused_before_the_load() {
    const TOPIC_AUTHORIZATION_FAILED: i16 = 29;
    for (effect, cause) in [
        (Effect::Error(TOPIC_AUTHORIZATION_FAILED), "readers: cannot read t-"),
        (Effect::Close, "readers: "),
    ] {
        let cluster = mock(3);
        cluster.inject(Fault::new(Api::Fetch, effect).always());
        let run = bench_on(&cluster, "run --records 5 --consumers 3");
        assert!(run.code == Some(3) && run.stderr.contains(cause), "{run:?}");
        assert_eq!(cluster.counters().records, 0);
    }
}

#[test]
fn a_backlog_builds_drains_and_splits_the_writers_latency() {
    let cluster = mock(4);
    let flags = "run --rate 1k --backlog 50kB --duration 300ms --warmup 100ms --subscriptions 2";
    let result = bench_on(&cluster, &format!("{flags} {PATIENT_READERS}")).timed_json();
    let drain = &result["drain"];
    assert_eq!(json!([drain["build_seconds"], drain["finished"]]), json!([0.5, true]));
    let [building, draining, drained] = ["building", "draining", "drained"]
        .map(|it| number(&drain[format!("{it}_latency_us")]["count"]));
    assert_eq!(building + draining + drained, number(&result["records"]["acked"]));
    assert_eq!(number(&drain["backlog"]), 2.0 * building);
    let planned = number(&result["records"]["sent"]) + number(&result["records"]["never_sent"]);
    assert!((planned - 800.0 - number(&drain["seconds"]) * 1000.0).abs() <= 2.0, "{result}");
    // Most of the first half second's records waited for the readers to resume.
    assert!(number(&result["end_to_end_latency_us"]["max"]) >= 400_000.0, "{result}");
}

#[test]
fn an_idle_leaders_long_wait_is_no_part_of_a_drain() {
    // So few records all go to one partition.
    let flags = "run --rate 20 --backlog 200ms --duration 100ms --consumers 1 \
                 --consumer-property fetch.max.wait.ms=3600000";
    let result = bench_on(&mock(3), &format!("{flags} {PATIENT_READERS}")).timed_json();
    assert_eq!(result["drain"]["finished"], true);
}

#[test]
fn a_worker_without_readers_misses_no_goal() {
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let flags = format!("run --records 10 --consumers 1 --worker 1/2 --start-at {start}");
    let result = bench_on(&mock(1), &format!("{flags} {PATIENT_READERS}")).json(0);
    assert_eq!(counts(&result), json!([0, 0, 0]));
}

#[test]
fn workers_share_the_reading_of_their_own_load_and_merge_it() {
    let (cluster, folder) = (mock(4), tempfile::tempdir().unwrap());
    let soon = SystemTime::now() + Duration::from_secs(2);
    let start = soon.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
    // Nothing is written until all have started.
    cluster.inject(Fault::new(Api::Produce, Effect::HoldRequest).always());
    let loads = [400, 300].map(|records| {
        let flags = format!("run --records {records} --keys sequential --subscriptions 3 --consumers 2 --start-at {start}");
        let worker = |index| start_on(&cluster.bootstrap_servers(), &format!("{flags} --worker {index}/2"));
        (3 * records, [0, 1].map(worker))
    });
    eventually("a request from each to each leader", || {
        (cluster.counters().held == 12).then_some(())
    });
    cluster.clear_faults();
    for (expected, workers) in loads {
        let mut reads = 0.0;
        for (index, worker) in workers.into_iter().enumerate() {
            let result = finish(worker).json(0);
            reads += number(&result["consumed"]["records"]);
            fs::write(folder.path().join(index.to_string()), result.to_string()).unwrap();
        }
        let merged =
            bench(&format!("report {0}/0 {0}/1 --json -", folder.path().display())).json(0);
        assert_eq!((counts(&merged), reads), (json!([expected, 0, 0]), f64::from(expected)));
        assert_eq!(merged["end_to_end_latency_us"]["count"], expected);
    }
}

#[test]
fn a_workers_readers_wait_for_a_worker_that_writes_later() {
    let (cluster, folder) = (mock(2), tempfile::tempdir().unwrap());
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let date =
        humantime::format_rfc3339(SystemTime::UNIX_EPOCH + Duration::new(start, 100_000_000));
    let worker = |index: usize| {
        let start = &[format!("{start}.1"), date.to_string()][index];
        let flags = format!("run --records 20 --consumers 1 --worker {index}/2 --start-at {start}");
        start_on(&cluster.bootstrap_servers(), &flags)
    };
    // It has the only reader.
    let first = worker(0);
    eventually("the first worker's records", || (committed(&cluster).len() == 10).then_some(()));
    std::thread::sleep(Duration::from_millis(1200));
    let [_, mut first] = [(1, worker(1)), (0, first)].map(|(index, worker)| {
        let result = finish(worker).json(0);
        fs::write(folder.path().join(index.to_string()), result.to_string()).unwrap();
        result
    });
    let report = || bench(&format!("report {0}/0 {0}/1 --json -", folder.path().display()));
    assert_eq!(counts(&report().json(0)), json!([20, 0, 0]));

    // As if a load with the same start and settings had shared the topic.
    first["consumed"]["records"] = 40.into();
    fs::write(folder.path().join("0"), first.to_string()).unwrap();
    let refused = report();
    assert_eq!(refused.code, Some(1));
    assert!(refused.stderr.contains("40 reads, but the load calls for 20"), "{refused:?}");
}

/// Real brokers keep sessions, and cut batches short at a limit.
#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn real_brokers_are_read_whole_through_a_backlog_and_small_fetches() {
    for cluster in [kafka::Cluster::v2(), kafka::Cluster::v2_1()] {
        let (brokers, topic) = (cluster.bootstrap(), unique("read"));
        let run = bench(&format!(
            "run -b {brokers} --topic {topic}-a,{topic}-b --partitions 5 --rate 2k --backlog 500ms \
             --duration 1s --keys zipf:100 --subscriptions 2 --consumers 3 --transactional-id {topic} \
             --txn-records 200 --abort-ratio 0.25 --consumer-property fetch.max.bytes=3000 --verify \
             {PATIENT_READERS} --json -"
        ));
        let result = run.timed_json();
        let (visible, acked) =
            (number(&result["verification"]["read"]), number(&result["records"]["acked"]));
        assert_eq!(counts(&result), json!([2 * visible as u64, 2 * (acked - visible) as u64, 0]));
        assert_eq!(result["drain"]["finished"], true);
    }
}
