//! Checks that depend on the machine keeping time. Run them alone: `scripts/test long`.

use std::thread;
use std::time::{Duration, SystemTime};

use kring_mock::{Api, Effect, Fault};
use kring_tests::kafka::{self, Version, eventually, output, unique};
use serde_json::{Value, json};

use crate::support::*;

fn capacity(bootstrap: &str, flags: &str) -> Value {
    let flags = format!("capacity --duration 4s --hold 8s --max-rate 20k {flags}");
    let result = finish(start_on(bootstrap, &flags)).json(0);
    print_answer(&result);
    result
}

fn print_answer(result: &Value) {
    let (range, limit) = (&result["max_rate_range"], &result["limited_by"]);
    println!("{range} records/s, limited by {limit}: {}", evidence(result));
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
fn capacity_follows_a_ceiling_that_is_lifted_during_its_holds() {
    let cluster = mock(12);
    cluster.set_capacity(3000).unwrap();
    let result = thread::scope(|scope| {
        let search = scope.spawn(|| capacity(&cluster.bootstrap_servers(), "--p99 100ms"));
        // Each hold has a new producer.
        eventually("the second hold", || {
            (cluster.request_count(Api::InitProducerId) >= 3).then_some(())
        });
        cluster.set_capacity(8000).unwrap();
        search.join().unwrap()
    });
    assert_within(number(&result["max_rate"]), 8000.0, 0.1);
    assert_eq!(result["limited_by"], "cluster");
}

#[test]
#[ignore = "long: run scripts/test long"]
fn capacity_names_connections_and_commits_and_sizes_no_brokers_from_them() {
    for (flags, limit) in [
        ("--record-size 4KiB -X max.request.size=16384", "connection"),
        ("--transactional-id x --txn-records 2", "commits"),
    ] {
        let result = capacity(
            &slow_mock().bootstrap_servers(),
            &format!("--p99 100ms --target-rate 6k {flags}"),
        );
        assert_eq!(result["limited_by"], limit);
        let sizing = &result["capacity"]["sizing"];
        assert!(need(sizing, "brokers").is_none() && need(sizing, "producers").is_some());
    }
}

#[test]
#[ignore = "long: run scripts/test long"]
fn capacity_names_slow_reads() {
    let cluster = mock(3);
    let slow = Fault::new(Api::Fetch, Effect::HoldReply).release_after(Duration::from_millis(20));
    cluster.inject(slow.always());
    let flags = "--e2e-p99 200ms --consumers 1 --keys uniform:1000 --consumer-property max.partition.fetch.bytes=4000";
    assert_eq!(capacity(&cluster.bootstrap_servers(), flags)["limited_by"], "consumers");
}

/// Its logs are cut every few seconds, since a search writes tens of gigabytes.
fn broker_for_searches() -> kafka::Cluster {
    let properties = [
        ("log.retention.bytes", "64000000"),
        ("log.segment.bytes", "32000000"),
        ("log.retention.check.interval.ms", "2000"),
        ("log.initial.task.delay.ms", "0"),
        ("log.segment.delete.delay.ms", "0"),
    ];
    let builder = kafka::Cluster::builder().full_jit();
    properties.into_iter().fold(builder, |it, (key, value)| it.property(key, value)).start()
}

fn search(bootstrap: &str, flags: &str) -> Value {
    let run = finish(start_on(bootstrap, &format!("capacity --partitions 6 {flags}")));
    let result = run.json(i32::from(run.stderr.contains("inconclusive")));
    print_answer(&result);
    result
}

#[test]
#[ignore = "long: run scripts/test long"]
fn five_searches_of_a_real_broker_give_ranges_that_overlap() {
    let cluster = broker_for_searches();
    // The broker compresses, which makes it slower than the generator.
    let flags =
        "--p99 250ms --rate 8k --hold 6s --record-size 1KiB --topic-config compression.type=gzip";
    let ranges = [(); 5].map(|()| search(cluster.bootstrap(), flags)["max_rate_range"].clone());
    let ends = |end: usize| ranges.iter().map(move |range| number(&range[end]));
    assert!(ends(0).fold(0.0, f64::max) <= ends(1).fold(f64::MAX, f64::min), "{ranges:?}");
}

#[test]
#[ignore = "long: run scripts/test long"]
fn a_real_broker_on_a_busy_host_is_not_taken_for_a_small_one() {
    let cluster = broker_for_searches();
    let flags = "--p99 20ms --target-rate 60k --hold 6s --max-rate 128k";
    let result = thread::scope(|scope| {
        let searching = std::sync::Arc::new(());
        for _ in 0..8 * thread::available_parallelism().unwrap().get() {
            let searching = std::sync::Arc::downgrade(&searching);
            scope.spawn(move || while searching.strong_count() > 0 {});
        }
        search(cluster.bootstrap(), flags)
    });
    assert!(["inconclusive", "generator"].contains(&result["limited_by"].as_str().unwrap()));
    assert!(!result.to_string().contains(r#""resource":"brokers""#));
}

#[test]
#[ignore = "long: run scripts/test long"]
fn end_to_end_latency_agrees_with_apaches_consumer_under_both_isolation_levels() {
    const RATE: u64 = 2000;
    let cluster = kafka::Cluster::builder().full_jit().start();
    for (isolation, expected) in [("read_committed", 450e3..580e3), ("read_uncommitted", 0.0..5e3)]
    {
        let (topic, id) = (cluster.topic("timed", 3), unique("timed"));
        let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 5;
        let child = crate::support::start(&format!(
            "run -b {} --topic {topic} --rate {RATE} --warmup 30s --duration 30s --start-at {start} \
             --transactional-id {id} --txn-duration 1s --consumers 1 --isolation {isolation} --json -",
            cluster.bootstrap()
        ));
        let call = json!({
            "topic": topic, "isolation": isolation, "count": 60 * RATE,
            "start_us": start * 1_000_000, "from_us": (start + 30) * 1_000_000,
        });
        let mut java: Vec<f64> =
            serde_json::from_value(cluster.java().call("consumer.latencies", call).unwrap())
                .unwrap();
        java.sort_by(f64::total_cmp);
        let ours = &finish(child).json(0)["end_to_end_latency_us"];
        assert_eq!(ours["count"], java.len());
        for (name, percent) in [("p50", 50), ("p99", 99)] {
            let (ours, java) = (number(&ours[name]), java[java.len() * percent / 100]);
            println!("{isolation} {name}: {ours} us, and for Java {java}");
            assert!((ours - java).abs() <= f64::max(0.2 * java, 1000.0));
        }
        assert!(expected.contains(&number(&ours["p50"])));
    }
}

#[test]
#[ignore = "long: run scripts/test long"]
fn one_core_reads_two_million_records_a_second() {
    let cluster = broker_for_searches();
    let flags =
        "run --partitions 6 --rate 2M --warmup 10s --duration 10s --consumers 1 --linger 1ms";
    let consumed = &finish(start_on(cluster.bootstrap(), flags)).json(0)["consumed"];
    let cores = number(&consumed["cpu_seconds"]) / number(&consumed["seconds"]);
    println!("{} records/s on {cores:.2} cores", consumed["per_sec"]);
    assert_within(number(&consumed["per_sec"]), 2e6, 0.02);
    assert!(cores < 1.0);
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
