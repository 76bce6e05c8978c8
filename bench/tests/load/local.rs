//! `--local`: each sender thread has a producer, and does its I/O.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use kring_mock::{Api, Cluster, Effect, Fault};
use kring_tests::kafka::eventually;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::*;

fn producer_ids(cluster: &Cluster) -> usize {
    BTreeSet::from_iter(cluster.batches("t", 0).unwrap().iter().map(|it| it.producer_id)).len()
}

#[test]
fn the_result_has_the_traffic_of_every_threads_producer() {
    for flags in ["--io epoll --rate 100k", "--linger 100s", "-X buffer.memory=131072"] {
        let cluster = mock(1);
        let flags = format!("run --local --threads 3 --records 6000 --verify {flags}");
        let result = bench_on(&cluster, &flags).json(0);
        assert_eq!(result["verification"]["read"], 6000);
        assert_eq!(result["wire_bytes"], cluster.counters().bytes);
        assert_eq!(result["batches"], cluster.batches("t", 0).unwrap().len());
        assert!((3.0..=number(&result["batches"])).contains(&number(&result["requests"])));
        assert_eq!(producer_ids(&cluster), 3);
        let config = &result["config"];
        assert_eq!(json!([config["local"], config["producers"]]), json!(["true", "3"]));
    }
}

#[test]
fn only_a_local_load_says_that_it_is_one() {
    let run = bench("run --local --records 10 --partitions 2");
    assert_eq!(run.code, Some(0), "{run:?}");
    assert!(run.stdout.contains("local producers") && run.stdout.contains("partitions: 2"));
    assert_eq!(bench("run --records 10 --json -").json(0)["config"].get("local"), None);
}

#[test]
fn traffic_is_divided_between_the_warm_up_and_the_steps() {
    let cluster = mock(1);
    let flags = "run --local --threads 2 --steps 100,500 --duration 400ms --warmup 200ms";
    let result = bench_on(&cluster, flags).timed_json();
    let [warmup, measured] = [&result["warmup"], &result].map(|it| number(&it["wire_bytes"]));
    assert_eq!(warmup + measured, cluster.counters().bytes as f64);
    assert_eq!(sum(&result["steps"], "/wire_bytes"), measured);
    // A stall can move traffic to a later phase, but never to an earlier one.
    assert!(measured >= number(&result["payload_bytes"]), "{result}");
}

#[test]
fn a_load_that_is_never_idle_still_writes() {
    let cluster = mock(1);
    let flags = "run --local --duration 1h --record-size 1 --linger 0";
    let child = start_on(&cluster.bootstrap_servers(), flags);
    eventually("a record", || (cluster.counters().records > 0).then_some(()));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(finish(child).json(0)["records"]["acked"], cluster.counters().records);
    let first = &cluster.batches("t", 0).unwrap()[0];
    assert!(first.records <= 128, "the first write waited for {} records", first.records);
}

#[test]
fn transactions_commit_and_abort_on_each_thread() {
    let cluster = mock(1);
    let flags = "run --local --threads 2 --records 160 --transactional-id x --txn-records 10 \
                 --abort-ratio 25% --verify";
    let counts = &bench_on(&cluster, flags).json(0)["transactions"];
    assert_eq!(
        json!([counts["committed"], counts["aborted"], counts["failed"]]),
        json!([12, 4, 0])
    );
    assert_eq!((committed(&cluster).len(), producer_ids(&cluster)), (120, 2));
}

#[test]
fn no_shard_runs_and_an_interrupt_commits_the_open_transaction() {
    let cluster = mock(1);
    let flags = "run --local --rate 1 --duration 1h --transactional-id x --txn-records 1M";
    let child = start_on(&cluster.bootstrap_servers(), flags);
    eventually("a record", || (cluster.counters().records > 0).then_some(()));
    let threads = fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().flatten();
    let names =
        String::from_iter(threads.flat_map(|it| fs::read_to_string(it.path().join("comm"))));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let result = finish(child).json(0);
    assert!(names.contains("sender-0") && !names.contains("kring-shard"), "{names}");
    assert_eq!(result["interrupted"], true);
    assert_eq!(result["transactions"]["committed"], 1);
    assert_eq!(result["records"]["acked"], committed(&cluster).len());
}

#[test]
fn a_commit_that_is_never_answered_ends_the_load_with_a_result() {
    let cluster = mock(1);
    cluster.inject(Fault::new(Api::EndTxn, Effect::DropReply).always());
    let flags = "run --local --records 10 --transactional-id x --txn-records 1 \
                 -X request.timeout.ms=500 -X delivery.timeout.ms=500";
    let result = bench_on(&cluster, flags).json(1);
    assert_eq!(result["transactions"]["committed"], 0);
    assert!(number(&result["transactions"]["failed"]) >= 1.0);
    assert!(number(&result["wire_bytes"]) >= number(&result["payload_bytes"]));
}

#[test]
fn capacity_and_sweep_drive_one_transactional_load_after_another() {
    let cluster = mock(1);
    let load = "--local --threads 2 --transactional-id x --verify";
    let search = "--p99 1m --duration 100ms --hold 100ms --warmup 0 --rate 100 --max-rate 200";
    let run = bench_on(&cluster, &format!("capacity {load} {search}"));
    let result = run.json(i32::from(run.stderr.contains("no rate was found")));
    assert!(result["steps"].as_array().unwrap().len() > 1);
    assert_eq!(sum(&result["steps"], "/records/acked"), committed(&cluster).len() as f64);
    assert_eq!(sum(&result["steps"], "/wire_bytes"), cluster.counters().bytes as f64);

    let before = committed(&cluster).len();
    let run = bench(&format!(
        "sweep {load} --vary txn-records=5,50 --repeats 2 --records 100 --topic t -b {}",
        cluster.bootstrap_servers()
    ));
    assert_eq!(run.code, Some(0), "{run:?}");
    assert_eq!(committed(&cluster).len() - before, 400);
}

#[test]
fn failures_to_connect_read_as_they_do_with_shards() {
    let paused = mock(1);
    paused.pause(Duration::from_secs(3600));
    let run = bench_on(&paused, "run --local -X socket.connection.setup.timeout.ms=200");
    assert_eq!((run.code, run.stdout.as_str()), (Some(3), ""), "{run:?}");

    // The first producer is let in, so that it is a sender thread's that is refused.
    const TRANSACTIONAL_ID_AUTHORIZATION_FAILED: i16 = 53;
    let [local, threaded] = ["--local", ""].map(|flag| {
        let cluster = mock(1);
        let refusal = Effect::Error(TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
        cluster.inject(Fault::new(Api::InitProducerId, refusal).skip(1).always());
        let run = bench_on(&cluster, &format!("run {flag} --threads 2 --transactional-id x"));
        (run.code, run.stdout, run.stderr.replace(|c: char| c.is_ascii_digit(), ""))
    });
    assert_eq!((local.0, &local), (Some(3), &threaded));
}
