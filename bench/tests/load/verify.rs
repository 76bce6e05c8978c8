use kring_mock::{Api, Effect, Fault};
use kring_tests::kafka::{self, Isolation, unique};
use serde_json::{Value, json};

use crate::support::*;

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

fn faults(result: &Value) -> [f64; 4] {
    ["lost", "duplicated", "reordered", "aborted_visible"]
        .map(|name| number(&result["verification"][name]))
}

/// Each load finds those before it in the topic. Gives how many records must be visible.
fn verify_each_codec(bootstrap: &str, topic: &str) -> usize {
    for codec in CODECS {
        let run = bench(&format!(
            "run --bootstrap-server {bootstrap} --topic {topic} --partitions 4 --records 4000 \
             --payload json --record-size 200..900 --keys uniform:100 --compression {codec} \
             --shards 2 --transactional-id {topic} --txn-records 500 --abort-ratio 0.25 \
             --verify --json -"
        ));
        let result = run.json(0);
        let found = &result["verification"];
        assert_eq!(json!([found["expected"], found["read"]]), json!([3000, 3000]), "{codec}");
        assert_eq!(result["topics"][0]["min_insync_replicas"], 1);
    }
    3000 * CODECS.len()
}

#[test]
fn every_codec_verifies_on_a_topic_that_holds_other_data() {
    let cluster = mock(4);
    assert_eq!(verify_each_codec(&cluster.bootstrap_servers(), "t"), committed(&cluster).len());
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn on_real_kafka_it_reads_what_the_java_consumer_reads() {
    let (cluster, topic) = (kafka::Cluster::v2(), unique("verify"));
    let expected = verify_each_codec(cluster.bootstrap(), &topic);
    assert_eq!(cluster.java().read(&topic, Isolation::Committed).len(), expected);
}

#[test]
fn a_broker_that_drops_repeats_or_reorders_a_batch_is_caught() {
    for (lie, expected) in [
        (Effect::LoseBatch, [1.0, 0.0, 0.0, 0.0]),
        (Effect::RepeatBatch, [0.0, 1.0, 0.0, 0.0]),
        (Effect::ReorderBatch, [0.0, 0.0, 1.0, 0.0]),
    ] {
        let cluster = mock(1);
        cluster.inject(Fault::new(Api::Produce, lie).skip(3));
        let result = bench_on(&cluster, "run --records 10 --batch-size 1 --verify").json(1);
        assert_eq!(faults(&result), expected);
    }
}

#[test]
fn a_retried_batch_is_no_duplicate() {
    let cluster = mock(1);
    cluster.inject(Fault::new(Api::Produce, Effect::DropReply).skip(3));
    let result = bench_on(&cluster, "run --records 10 --batch-size 1 --verify").json(0);
    assert_eq!((faults(&result), cluster.counters().faults_fired), ([0.0; 4], 1));
}
