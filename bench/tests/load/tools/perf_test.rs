use std::collections::BTreeSet;
use std::fs;
use std::process::Child;

use kring_mock::{Api, Cluster, Effect, Fault};
use kring_tests::kafka::{self, Isolation, Version, eventually};
use rustix::process::{Pid, Signal, kill_process};

use super::{assert_refused, spawn, stdout, tool};
use crate::support::{Finished, committed, finish, mock};

const PATIENT: &str = "socket.connection.setup.timeout.ms=120000 request.timeout.ms=120000 \
    delivery.timeout.ms=240000 transaction.timeout.ms=300000";
const PROGRESS: &str =
    "N records sent, N.n records/sec (N.nn MB/sec), N.n ms avg latency, N.n ms max latency.";
const TOTAL: &str = "N records sent, N.nnnnnn records/sec (N.nn MB/sec), N.nn ms avg latency, \
    N.nn ms max latency, N ms Nth, N ms Nth, N ms Nth, N ms N.nth.";

fn start(cluster: &Cluster, flags: &str) -> Child {
    let properties = format!("bootstrap.servers={} {PATIENT}", cluster.bootstrap_servers());
    spawn(&format!("perf-test --topic t --producer-props {properties} {flags}"))
}

fn perf_test(cluster: &Cluster, flags: &str) -> Finished {
    finish(start(cluster, flags))
}

/// A line with `N` for each whole number, and `n` for each decimal.
fn shape(line: &str) -> String {
    let mut shape = String::new();
    for c in line.chars() {
        match (c.is_ascii_digit(), shape.chars().last()) {
            (false, _) => shape.push(c),
            (true, Some('.' | 'n')) => shape.push('n'),
            (true, Some('N')) => {}
            (true, _) => shape.push('N'),
        }
    }
    shape
}

fn texts(cluster: &Cluster) -> Vec<(String, String)> {
    let text = |it: Option<bytes::Bytes>| String::from_utf8(it.unwrap_or_default().into()).unwrap();
    committed(cluster).into_iter().map(|record| (text(record.key), text(record.value))).collect()
}

#[test]
fn old_flags_send_letters_no_faster_than_asked() {
    let cluster = mock(3);
    let flags = "--num-records 50 --throughput 250.5 --record-size 20 --reporting-interval 1";
    let printed = stdout(perf_test(&cluster, flags), 0);
    let (progress, total) = printed.trim_end().rsplit_once('\n').unwrap();
    assert!(progress.lines().all(|line| shape(line) == PROGRESS), "{progress}");
    assert_eq!(shape(total), TOTAL);
    let words = Vec::from_iter(total.split(' '));
    assert!(words[0] == "50" && words[3].parse::<f64>().unwrap() <= 250.5, "{total}");

    let values = BTreeSet::from_iter(texts(&cluster).into_iter().map(|record| record.1));
    assert_eq!(values.len(), 50);
    assert!(values.iter().all(|it| it.len() == 20 && it.bytes().all(|c| c.is_ascii_uppercase())));
    assert!(cluster.requests().iter().all(|request| request.client_id == "perf-producer-client"));
}

#[test]
fn new_flags_add_keys_a_warmup_and_transactions() {
    let cluster = mock(1);
    let flags = "--num-records 5 --throughput -1 --payload-monotonic --warmup-records 2 \
        --key-distribution range --record-key-range 2 --transaction-duration-ms 200000 \
        --print-metrics --command-property client.id=mine";
    let printed = stdout(perf_test(&cluster, flags), 0);
    for part in [
        "Warmup first 2 records.",
        "In steady state.\n",
        "\n5 records sent",
        "\n3 steady state records sent",
        "record-send-total:{client-id=mine}",
    ] {
        assert!(printed.contains(part), "{part}: {printed}");
    }
    let expected = Vec::from_iter((0..5).map(|n| ((n % 2).to_string(), n.to_string())));
    assert_eq!((texts(&cluster), cluster.counters().commits), (expected, 1));
}

#[test]
fn a_script_for_kafka_3_9_gets_no_transactions_and_its_leftovers_are_skipped() {
    let cluster = mock(1);
    let flags = "request.required.acks=0 producer.type=async team.name=a --num-records 5 \
        --throughput -1 --record-size 1 --transactional-id unused --transaction-duration-ms 0";
    let finished = perf_test(&cluster, flags);
    assert!(finished.stderr.contains("no notice of request.required.acks"), "{finished:?}");
    assert!(stdout(finished, 0).starts_with("5 records sent"));
    let batches = cluster.batches("t", 0).unwrap();
    assert!(batches.iter().all(|batch| batch.producer_id >= 0 && !batch.transactional));
}

#[test]
fn a_payload_file_is_split_into_lines_or_by_a_pattern() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (text, delimiter) in [("\u{feff}a\r\n\r\nb", ""), ("a;;b;", "--payload-delimiter [;,]+")] {
        fs::write(&file, text).unwrap();
        let (cluster, path) = (mock(1), file.path().display());
        let flags = format!("--num-records 40 --throughput -1 --payload-file {path} {delimiter}");
        assert!(stdout(perf_test(&cluster, &flags), 0).contains("Number of messages read: 2\n"));
        let values = BTreeSet::from_iter(texts(&cluster).into_iter().map(|record| record.1));
        assert_eq!(Vec::from_iter(values), ["a", "b"]);
    }
}

#[test]
fn ctrl_c_commits_what_was_sent_and_reports_it() {
    let cluster = mock(1);
    let flags = "--num-records 100000 --throughput 100 --record-size 1 --transactional-id id";
    let child = start(&cluster, flags);
    eventually("a record", || (cluster.counters().records > 0).then_some(()));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let printed = stdout(finish(child), 0);
    let total = format!("{} records sent", committed(&cluster).len());
    assert!(printed.lines().last().unwrap().starts_with(&total), "{printed}");
}

#[test]
fn failed_records_are_left_out_and_set_the_exit_code() {
    let cluster = mock(1);
    cluster.inject(Fault::new(Api::Produce, Effect::Error(29)).always());
    let finished = perf_test(&cluster, "--num-records 1 --throughput -1 --record-size 1");
    assert!(finished.stderr.contains("1 records failed"), "{finished:?}");
    assert!(stdout(finished, 1).starts_with("0 records sent"));
}

#[test]
fn bad_flags_are_refused_before_it_connects() {
    let cluster = mock(1);
    let start = "perf-test --topic t --num-records 5 --throughput -1";
    assert_refused(&format!("{start} --record-size 1"), "--bootstrap-server");
    for (flags, cause) in [
        ("", "--record-size"),
        ("--record-size 1 --payload-monotonic", "cannot be used with"),
        ("--record-size 1 --throughput 0", "--throughput"),
        ("--record-size 1 --warmup-records 5", "--warmup-records must be below"),
        ("--record-size 1 --key-distribution random", "--record-key-range"),
        ("--record-size 1 --command-property acks", "--command-property number 1"),
        ("--record-size 99999999999", "max.request.size"),
        ("--payload-file /dev/null", "/dev/null: it has no payloads"),
    ] {
        let brokers = cluster.bootstrap_servers();
        assert_refused(&format!("{start} --bootstrap-server {brokers} {flags}"), cause);
    }
    assert_eq!(cluster.counters().accepted_connections, 0);
}

/// Which progress lines the two tools print depends on timing.
mod long {
    use super::*;

    #[test]
    #[ignore = "needs Kafka and a quiet machine: run scripts/test long"]
    fn the_real_tool_prints_the_same_lines_and_writes_the_same_records() {
        let cluster = kafka::Cluster::v2();
        let topics = ["theirs", "ours"].map(|name| cluster.topic(name, 3));
        let [theirs, ours] = topics.each_ref().map(|topic| {
            format!(
                "--topic {topic} --num-records 200 --throughput 400 --payload-monotonic \
             --warmup-records 50 --key-distribution range --record-key-range 7 \
             --reporting-interval 1 --bootstrap-server {} \
             --command-property {PATIENT} max.block.ms=120000 \
             max.in.flight.requests.per.connection=1",
                cluster.bootstrap()
            )
        });
        let mut java = Version::V4_4.java();
        java.args(["-Duser.language=en", "org.apache.kafka.tools.ProducerPerformance"]);
        let theirs = kafka::output(java.args(theirs.split_whitespace()));
        let ours = stdout(tool(&format!("perf-test {ours}")), 0);

        // A stretch of under a millisecond could make the real tool divide by zero.
        let shapes = |text: &str| {
            let finite =
                text.lines().filter(|line| !line.contains("NaN") && !line.contains("Infinity"));
            BTreeSet::from_iter(finite.map(shape))
        };
        assert_eq!(shapes(&ours), shapes(&theirs));
        let [theirs, ours] = topics.map(|topic| {
            let stored = cluster.java().read(&topic, Isolation::Committed).into_iter();
            BTreeSet::from_iter(stored.map(|record| (record.partition, record.key, record.value)))
        });
        assert_eq!((ours.len(), &ours), (200, &theirs));
    }
}

#[test]
fn without_idempotence_a_partition_has_several_batches_in_flight_as_in_java() {
    let cluster = Cluster::builder().topic("t", 1).overlap_requests(true).start().unwrap();
    cluster.inject(Fault::new(Api::Produce, Effect::HoldReply).skip(1));
    let flags = "acks=1 batch.size=1 --num-records 6 --throughput -1 --record-size 10";
    let child = start(&cluster, flags);
    eventually("every record", || (cluster.counters().records == 6).then_some(()));
    cluster.release();
    stdout(finish(child), 0);
}
