//! OpenMessaging's workload and driver files.

use std::collections::BTreeSet;
use std::fs;

use kring_mock::Cluster;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const WORKLOAD: &str = "\
# Orders
name: 3 topics / 2 producers each
topics: 3
partitionsPerTopic: 2
messageSize: 4
payloadFile: \"payload/four.data\"
subscriptionsPerTopic: 2
consumerPerSubscription: 4
producersPerTopic: 2
producerRate: 5000
keyDistributor: KEY_ROUND_ROBIN
consumerBacklogSizeGB: 0
testDurationMinutes: 15
";

const DRIVER: &str = "\
name: Kafka
driverClass: io.openmessaging.benchmark.driver.kafka.KafkaBenchmarkDriver
replicationFactor: 2
topicConfig: |
  min.insync.replicas=2
commonConfig: |
  bootstrap.servers=BROKERS
  default.api.timeout.ms=1200000
producerConfig: |
  linger.ms=3

  batch.size=1048576
consumerConfig: |
  auto.offset.reset=earliest
  max.partition.fetch.bytes=10485760
";

/// OpenMessaging's layout, after each change has been made to the workload and the driver.
fn files(cluster: &Cluster, changes: &[(&str, &str)]) -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let (path, text) =
            (folder.path().join(name), text.replace("BROKERS", &cluster.bootstrap_servers()));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, changes.iter().fold(text, |text, (old, new)| text.replace(old, new)))
            .unwrap();
        path.display().to_string()
    };
    write("payload/four.data", "a\0b\t");
    let flags = format!(
        "--workload {} --driver {}",
        write("workloads/w.yaml", WORKLOAD),
        write("d.yaml", DRIVER)
    );
    (folder, flags)
}

fn run(cluster: &Cluster, changes: &[(&str, &str)], flags: &str) -> Finished {
    let (_folder, files) = files(cluster, changes);
    bench(&format!("run {files} --warmup 0 {flags} --json -"))
}

fn settings<const N: usize>(result: &Value, names: [&str; N]) -> Value {
    names.iter().map(|name| result["config"][name].clone()).collect()
}

#[test]
fn a_workload_and_its_driver_shape_the_whole_load() {
    for changes in [
        &[][..],
        &[
            ("\n", "\r\n"),
            ("# Orders", "\u{feff}---"),
            (": 3", ": \"3\"  # three"),
            ("\"3\"  # three topics", "3 topics"),
        ],
    ] {
        let cluster = mock(1);
        let result = run(&cluster, changes, &format!("--records 600 {PATIENT_READERS}")).json(0);
        let names =
            ["linger.ms", "max.partition.fetch.bytes", "producers", "consumers", "keys", "rate"];
        assert_eq!(
            settings(&result, names),
            json!(["3", "10485760", "6", "12", "sequential:10000", "5000"])
        );
        assert_eq!(result["consumed"]["records"], 1200);
        let mut all_producers = BTreeSet::new();
        for topic in result["topics"].as_array().unwrap() {
            let shape =
                ["partitions", "replication_factor", "min_insync_replicas"].map(|it| &topic[it]);
            assert_eq!(json!(shape), json!([2, 2, 2]));
            let name = topic["name"].as_str().unwrap();
            let records = [0, 1].map(|it| cluster.records(name, it).unwrap()).concat();
            assert!(
                records.len() == 200
                    && records.iter().all(|it| it.value.as_deref() == Some(b"a\0b\t"))
            );
            let batches = [0, 1].map(|it| cluster.batches(name, it).unwrap()).concat();
            let producers = BTreeSet::from_iter(batches.iter().map(|batch| batch.producer_id));
            assert_eq!(producers.len(), 2);
            all_producers.extend(producers);
        }
        assert_eq!(all_producers.len(), 6);
    }
}

#[test]
fn flags_override_the_files() {
    let (cluster, other) = (mock(1), mock(1));
    let flags = format!(
        "-b {} --topic mine --partitions 1 --replication-factor 3 --topic-config min.insync.replicas=1 \
         --producers 2 --subscriptions 0 --record-size 9 --keys none --rate 9k --records 6 -X linger.ms=1",
        other.bootstrap_servers()
    );
    let result = run(&cluster, &[], &flags).json(0);
    let names = ["topic", "producers", "record-size", "keys", "rate", "linger.ms", "subscriptions"];
    assert_eq!(
        settings(&result, names),
        json!(["mine-0 to mine-2", "2", "9", "none", "9000", "1", null])
    );
    let topic = json!({"name": "mine-2", "partitions": 1, "replication_factor": 3, "min_insync_replicas": 1});
    assert_eq!((&result["topics"][2], other.records("mine-2", 0).unwrap().len()), (&topic, 2));
    assert_eq!(cluster.counters().accepted_connections, 0);
}

#[test]
fn randomized_payloads_are_a_pool_of_random_bytes_and_then_zeros() {
    let cluster = mock(1);
    let fields = "messageSize: 100\nuseRandomizedPayloads: true\nrandomBytesRatio: 0.25\nrandomizedPayloadPoolSize: 7";
    let changes = [("messageSize: 4", fields), ("topics: 3", "topics: 1"), ("5000", "10000000")];
    let result = run(&cluster, &changes, "--records 50 --topic t --subscriptions 0").json(0);
    assert_eq!(result["planned_rate"], Value::Null);
    let values = BTreeSet::from_iter(committed(&cluster).into_iter().map(|it| it.value.unwrap()));
    assert!(
        values.len() == 7
            && values.iter().all(|value| value[25..] == [0; 75] && value[..25] != [0; 25])
    );
}

#[test]
fn a_rate_of_zero_searches() {
    let cluster = mock(1);
    cluster.set_capacity(3000).unwrap();
    let run = run(
        &cluster,
        &[("5000", "0"), ("topics: 3", "topics: 1")],
        "--duration 300ms --subscriptions 0",
    );
    let result: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    assert_eq!(result["steps"][0]["planned_rate"], 1000.0);
    // So short a trial hides a backlog of 50 ms.
    assert!(number(&result["max_rate"]) < 6000.0 && result["limited_by"].is_string(), "{result}");
}

#[test]
fn a_thousand_topics_run_on_as_many_clients_as_the_process_can_hold() {
    let cluster = mock(1);
    let (_folder, files) =
        files(&cluster, &[("topics: 3", "topics: 1000"), ("PerTopic: 2", "PerTopic: 1")]);
    let load =
        command(&format!("run {files} --warmup 0 --records 2000 {PATIENT_READERS} --json -"));
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", r#"ulimit -n 400 && exec "$0" "$@""#])
        .arg(load.get_program())
        .args(load.get_args());
    let run = finish(
        limited
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let result = run.json(0);
    assert!(
        result["partitions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["acked"])
            .eq([&json!(2); 1000])
    );
    assert_eq!(result["consumed"]["records"], 2000);
    assert!(
        result["workload_changes"][1].as_str().unwrap().contains("for 1,000 producers, but it has")
    );
}

#[test]
fn a_bad_file_is_refused_by_name_and_line_before_any_connection() {
    let cluster = mock(1);
    for (old, new, cause) in [
        (
            "topics: 3",
            "topics: 1000000",
            "w.yaml: line 3: topics is 1000000, but must be from 1 to 10000",
        ),
        ("topics: 3", "topics: many", "line 3: topics must be a plain number"),
        ("topics: 3", "topics: 2.5", "line 3: topics must be a whole number"),
        ("topics: 3\n", "", "w.yaml: it has no topics"),
        ("topics: 3", "topics: 3\ntopics: 4", "line 4: "),
        ("topics: 3", "topics: [3", "w.yaml: line "),
        (
            "producersPerTopic: 2",
            "producersPerTopic: 20000",
            "line 9: producersPerTopic times topics",
        ),
        ("producerRate", "producerRates", "line 10: producerRates is unknown; is it producerRate?"),
        ("KEY_ROUND_ROBIN", "ZIPF", "line 11: keyDistributor must be"),
        (
            "messageSize: 4",
            "messageSize: 5",
            "it has 4 bytes, any line ending included, but messageSize is 5",
        ),
        ("four.data", "gone.data", "line 6: payloadFile payload/gone.data: No such file"),
        ("kafka.Kafka", "pulsar.Pulsar", "d.yaml: line 2: driverClass is not the driver for Kafka"),
        ("batch.size=1048576", "batch.size=big", "d.yaml: line 12: "),
        ("linger.ms=3", "lingr.ms=3", "d.yaml: line 10: "),
        ("=10485760", "=-1", "d.yaml: line 15: max.partition.fetch.bytes must be"),
        ("  linger.ms=3", "sasl.password=hunter2", "d.yaml: line "),
        ("  linger.ms=3", "  linger.ms=3\nsasl.password: *hunter2", "d.yaml: line "),
        ("replicationFactor: 2", "replicationFactor: sasl.password=hunter2", "d.yaml: line 3"),
    ] {
        let run = run(&cluster, &[(old, new)], "");
        assert_eq!((run.code, run.stdout.as_str()), (Some(2), ""), "{new}: {run:?}");
        assert!(run.stderr.contains(cause) && !run.stderr.contains("hunter2"), "{new}: {run:?}");
    }
    assert_eq!(cluster.counters().accepted_connections, 0);
}
