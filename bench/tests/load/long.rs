//! Checks that depend on the machine keeping time. Run them alone: `scripts/test long`.

use std::time::Duration;

use kring_tests::kafka::{self, Version, eventually, output};
use serde_json::Value;

use crate::support::*;

fn capacity(bootstrap: &str, flags: &str) -> Value {
    let flags = format!("capacity --duration 4s --hold 8s --max-rate 20k {flags}");
    let result = finish(start_on(bootstrap, &flags)).json(0);
    let (rate, limit) = (number(&result["max_rate"]), &result["limited_by"]);
    println!("{rate:.0} records/s, limited by {limit}: {}", result["capacity"]["evidence"]);
    result
}

fn assert_within(found: f64, expected: f64, share: f64) {
    assert!((found / expected - 1.0).abs() <= share, "{found} is not near {expected}");
}

fn evidence(result: &Value) -> String {
    result["capacity"]["evidence"].to_string()
}

#[test]
#[ignore = "long: run scripts/test long"]
fn capacity_finds_a_known_ceiling() {
    let cluster = mock(12);
    cluster.set_capacity(3000).unwrap();
    let result = capacity(&cluster.bootstrap_servers(), "--p99 100ms");
    assert_within(number(&result["max_rate"]), 3000.0, 0.1);
    assert_eq!(result["limited_by"], "cluster");
}

#[test]
#[ignore = "long: run scripts/test long"]
fn capacity_names_a_slow_broker() {
    let cluster = mock(12);
    cluster.set_broker_capacity(1, 800).unwrap();
    let result = capacity(&cluster.bootstrap_servers(), "--p99 100ms --keys uniform:100k");
    assert_eq!(result["limited_by"], "broker");
    assert!(evidence(&result).contains("Broker 1 "));
}

#[test]
#[ignore = "long: run scripts/test long"]
fn capacity_names_a_hot_partition() {
    let cluster = mock(12);
    (0..3).for_each(|broker| cluster.set_broker_capacity(broker, 1500).unwrap());
    let result = capacity(&cluster.bootstrap_servers(), "--p99 100ms --keys zipf:20");
    assert_eq!(result["limited_by"], "partition");
    let hottest = (0..12).max_by_key(|&partition| cluster.offsets("t", partition).unwrap().end);
    assert!(evidence(&result).contains(&format!("Partition {} ", hottest.unwrap())));
}

#[test]
#[ignore = "long: run scripts/test long"]
fn capacity_finds_and_names_a_real_quota() {
    const QUOTA: f64 = 1_500_000.0;
    let cluster = kafka::Cluster::builder().start();
    let command = format!(
        "org.apache.kafka.tools.ConfigCommand --bootstrap-server {} --alter \
         --entity-type clients --entity-name limited --add-config producer_byte_rate={QUOTA}",
        cluster.bootstrap()
    );
    output(Version::V4_4.java().args(command.split_whitespace()));
    let flags = "--p99 1s --record-size 1000 --partitions 3 --linger 10ms --warmup 2s \
                 -X client.id=limited";
    let result = capacity(cluster.bootstrap(), flags);
    assert_within(number(&result["max_rate"]) * 1000.0, QUOTA, 0.15);
    assert_eq!(result["limited_by"], "quota");
}

#[test]
#[ignore = "long: run scripts/test long"]
fn a_pause_of_one_second_in_ten_shows_in_p95() {
    let cluster = mock(3);
    // The small buffer stops the sender during the pause, which is how samples come to be omitted.
    let flags = "run --rate 500 --duration 10s --record-size 2KiB -X buffer.memory=262144";
    let child = start_on(&cluster.bootstrap_servers(), flags);
    eventually("3 s of load", || (cluster.counters().records >= 1500).then_some(()));
    cluster.pause(Duration::from_secs(1));
    let result = finish(child).json(0);
    let [p95, naive] =
        ["latency_us", "uncorrected_latency_us"].map(|of| number(&result[of]["p95"]));
    println!("p95 {p95} us, uncorrected {naive} us");
    assert!((450_000.0..650_000.0).contains(&p95) && naive < p95 / 2.0);
}

#[test]
#[ignore = "long: run scripts/test long"]
fn a_slow_partition_does_not_inflate_the_others() {
    let cluster = mock(3);
    cluster
        .set_broker_delay(cluster.leader("t", 0).unwrap().unwrap(), Duration::from_millis(400))
        .unwrap();
    for keys in ["none", "sequential"] {
        let flags = format!("run --rate 2k --duration 4s --record-size 1KiB --keys {keys}");
        let result = bench_on(&cluster, &flags).json(0);
        let means = [0, 1, 2].map(|index| number(&result["partitions"][index]["mean_latency_us"]));
        println!("keys {keys}: {means:.0?} us");
        assert!(means[0] > 400_000.0 && means[1].max(means[2]) < 40_000.0);
    }
}

#[test]
#[ignore = "long: run scripts/test long"]
fn memory_is_flat_over_ten_times_the_usual_length() {
    let [usual, long] = [10, 100].map(|seconds| {
        let run =
            bench_on(&mock(12), &format!("run --rate 5k --duration {seconds}s --keys zipf:1M"));
        number(&run.json(0)["peak_rss_bytes"])
    });
    println!("peak memory: {usual} bytes in 10 s, {long} in 100 s");
    assert_within(long, usual, 0.1);
}

#[test]
#[ignore = "long: run scripts/test long"]
fn two_hundred_producers_keep_their_pace() {
    let cluster = mock(12);
    let result =
        bench_on(&cluster, "run --producers 200 --rate 10k --duration 30s --verify").json(0);
    let (p99, memory) = (&result["latency_us"]["p99"], &result["peak_rss_bytes"]);
    println!("p99 {p99} us, peak memory {memory} bytes");
    assert_eq!(result["verification"]["read"], 300_000);
    assert_within(number(&result["records_per_sec"]), 10_000.0, 0.05);
    assert!(cluster.counters().accepted_connections >= 200);
}

#[test]
#[ignore = "long: run scripts/test long"]
fn a_planned_load_that_outgrows_the_embedded_mock_exits_with_one() {
    let run = bench("run --records 1M --record-size 500KiB --verify --json -");
    assert_eq!(run.json(1)["missed_goals"][0], "the load ended before all its records were sent");
    assert!(run.stderr.contains("keeps at most 1 GiB"), "{run:?}");
}
