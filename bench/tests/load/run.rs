use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::{Duration, SystemTime};

use kring_mock::{Api, Cluster, Effect, Fault};
use kring_tests::kafka::eventually;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::json;

use crate::support::*;

fn keys(cluster: &Cluster) -> Vec<u64> {
    let key = |key: &[u8]| str::from_utf8(key).unwrap().parse().unwrap();
    let mut keys = Vec::from_iter(committed(cluster).iter().map(|r| key(r.key.as_ref().unwrap())));
    keys.sort_unstable();
    keys
}

#[test]
fn with_no_brokers_named_it_loads_a_mock_and_says_so() {
    let run = bench("run --records 1k");
    assert_eq!(run.code, Some(0), "{run:?}");
    assert!(run.stderr.contains("mock cluster"), "{run:?}");
    for words in ["1,000 acknowledged", "records/s", "p99", "without the mock"] {
        assert!(run.stdout.contains(words), "{run:?}");
    }
}

#[test]
fn the_result_accounts_for_every_record() {
    let cluster = mock(6);
    let flags = "run --records 3000 --rate 100k --arrivals poisson --keys zipf:50 --threads 2 \
                 --shards 2 --record-size 10..300 --io epoll";
    let result = bench_on(&cluster, flags).json(0);
    let records =
        json!({"sent": 3000, "acked": 3000, "not_written": 0, "maybe_written": 0, "never_sent": 0});
    assert_eq!(result["records"], records);
    assert_eq!(
        json!([result["format"], result["io"], result["target"]]),
        json!([1, "epoll", "cluster"])
    );
    assert_eq!(result["latency_us"]["count"], 3000);
    assert!(
        number(&result["latency_us"]["mean"]) > number(&result["uncorrected_latency_us"]["mean"])
    );
    assert_eq!(sum(&result["series"]["points"], "/acked"), 3000.0);
    assert_eq!(sum(&result["brokers"], "/acked"), 3000.0);
    for partition in 0..6 {
        let stored = cluster.records("t", partition).unwrap().len();
        assert_eq!(result["partitions"][partition as usize]["acked"], stored);
    }
    let size =
        |r: &kring_mock::Record| r.key.iter().chain(&r.value).map(|b| b.len()).sum::<usize>();
    assert_eq!(result["payload_bytes"], committed(&cluster).iter().map(size).sum::<usize>());
    assert_eq!(result["wire_bytes"], cluster.counters().bytes);
}

#[test]
fn requests_that_need_no_answer_are_counted() {
    let cluster = mock(6);
    let result = bench_on(&cluster, "run --records 50 --rate 1k -X acks=0").json(0);
    let requests = result["requests"].as_u64().unwrap();
    assert!(requests > 0);
    eventually("the mock has had as many", || {
        (cluster.request_count(Api::Produce) == requests).then_some(())
    });
}

#[test]
fn a_payload_file_is_sent_line_by_line_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"\xef\xbb\xbfone\r\n\r\n two \xff\r\nthree").unwrap();
    let cluster = mock(1);
    let flags = format!("run --records 5 --verify --payload-file {}", file.path().display());
    bench_on(&cluster, &flags).json(0);
    let values = Vec::from_iter(committed(&cluster).into_iter().map(|r| r.value.unwrap()));
    assert_eq!(values, [&b"one"[..], b" two \xff", b"three", b"one", b" two \xff"]);
}

#[test]
fn warm_up_and_steps_are_reported_apart() {
    let run = bench("run --steps 100,500,1k --duration 600ms --warmup 200ms --json -");
    let result = run.timed_json();
    let planned = |part: &serde_json::Value| {
        number(&part["records"]["sent"]) + number(&part["records"]["never_sent"])
    };
    assert_eq!(planned(&result["warmup"]), 20.0);
    assert_eq!([0, 1, 2].map(|step| planned(&result["steps"][step])), [20.0, 100.0, 200.0]);
    assert_eq!(planned(&result), 320.0);
    assert_eq!(sum(&result["steps"], "/latency_us/count"), number(&result["records"]["acked"]));
}

#[test]
fn transactions_end_by_count_and_some_abort() {
    let cluster = mock(4);
    let flags = "run --records 95 --transactional-id x --txn-records 10 --abort-ratio 25% \
                 --keys sequential --verify";
    let result = bench_on(&cluster, flags).json(0);
    let counts = &result["transactions"];
    assert_eq!(json!([counts["committed"], counts["aborted"], counts["failed"]]), json!([8, 2, 0]));
    assert_eq!(counts["latency_us"]["count"], 8);
    assert_eq!(keys(&cluster), Vec::from_iter((0..30).chain(40..70).chain(80..95)));
}

#[test]
fn a_fleet_has_its_own_producer_ids() {
    for flags in ["", "--transactional-id fleet --txn-duration 1ms"] {
        let cluster = mock(1);
        let flags = format!("run --records 120 --producers 5 --threads 2 --verify {flags}");
        assert_eq!(bench_on(&cluster, &flags).json(0)["verification"]["read"], 120);
        let ids = cluster.batches("t", 0).unwrap().into_iter().map(|batch| batch.producer_id);
        assert_eq!(BTreeSet::from_iter(ids).len(), 5);
    }
}

#[test]
fn workers_share_one_load_and_each_verifies_its_own_part() {
    let cluster = mock(2);
    let soon = SystemTime::now() + Duration::from_secs(1);
    let start = soon.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
    let workers = [0, 1].map(|index| {
        let flags = format!(
            "run --records 101 --rate 2k --keys sequential --transactional-id x --verify \
             --worker {index}/2 --start-at {start}"
        );
        start_on(&cluster.bootstrap_servers(), &flags)
    });
    let results = workers.map(|worker| finish(worker).json(0));
    for (result, records) in results.iter().zip([51, 50]) {
        assert_eq!(result["verification"]["read"], records);
        assert_eq!(result["planned_rate"], 1000.0);
        assert!(number(&result["started_at_ms"]) >= start as f64 * 1e3);
    }
    assert_eq!(results[0]["config"], results[1]["config"]);
    assert_eq!(keys(&cluster), Vec::from_iter(0..101));
}

#[test]
fn costs_are_divided_by_the_records_that_they_were_spent_on() {
    for flags in ["", "--local"] {
        let cluster = mock(1);
        cluster.inject(Fault::new(Api::Produce, Effect::HoldRequest).always());
        let flags = format!("run --rate 1k --warmup 300ms --records 100 {flags}");
        let load = start_on(&cluster.bootstrap_servers(), &flags);
        eventually("the first request", || (cluster.counters().held > 0).then_some(()));
        // In many sleeps, so that a stall of the whole machine does not pass for them.
        (0..50).for_each(|_| std::thread::sleep(Duration::from_millis(20)));
        cluster.clear_faults();

        let run = finish(load);
        let result = run.json(0);
        let (warmup, by_clock) = (&result["warmup"], &result["by_clock"]);
        assert_eq!([warmup, &result].map(|it| &it["records"]["acked"]), [300, 100]);
        assert_eq!(warmup["by_clock"], json!({"seconds": 0.3, "acked": 0}));
        assert_eq!(by_clock["acked"], 400);
        assert_eq!(result["cpu_ns_per_record"], number(&result["cpu_seconds"]) * 1e9 / 400.0);
        assert_eq!(warmup["wire_bytes_per_sec"], number(&warmup["wire_bytes"]) / 0.3);
        assert!(run.stderr.contains("with late records of the warm-up"), "{run:?}");
    }
}

#[test]
fn missing_topics_are_created_and_existing_ones_left_alone() {
    let cluster = mock(2);
    let flags = "run --records 10 --topic new --partitions 5 --replication-factor 3 \
                 --topic-config min.insync.replicas=2 --topic-config compression.type=zstd";
    let result = bench_on(&cluster, flags).json(0);
    let new = json!({
        "name": "new", "partitions": 5, "replication_factor": 3, "min_insync_replicas": 2,
        "compression_type": "zstd",
    });
    assert_eq!(result["topics"][0], new);
    assert_eq!(result["topics"][1]["min_insync_replicas"], 1);
    assert_eq!((cluster.partitions("t").unwrap(), committed(&cluster).len()), (2, 5));
}

#[test]
fn a_target_compression_ratio_is_reached() {
    for codec in ["lz4", "zstd"] {
        let flags = format!(
            "run --records 1000 --record-size 1KiB --compression {codec} --compression-ratio 4 \
             --linger 100s --json -"
        );
        let ratio = number(&bench(&flags).json(0)["compression_ratio"]);
        assert!((3.6..4.4).contains(&ratio), "{codec}: {ratio}");
    }
}

#[test]
fn a_full_buffer_holds_the_load_back_and_loses_nothing() {
    let run = bench("run --records 20k -X buffer.memory=131072 --verify --json -");
    assert_eq!(run.json(0)["verification"]["read"], 20_000);
}

#[test]
fn failed_records_and_missed_goals_exit_with_one() {
    let cluster = mock(1);
    let missed = bench_on(&cluster, "run --records 10 --max-p99 1ns --max-p50 1h").json(1);
    assert_eq!(missed["missed_goals"].as_array().unwrap().len(), 1);

    const INVALID_RECORD: i16 = 87;
    cluster.inject(Fault::new(Api::Produce, Effect::Error(INVALID_RECORD)).always());
    let failed = bench_on(&cluster, "run --records 10 --max-p50 1h --verify").json(1);
    assert_eq!(failed["records"]["not_written"], 10);
    assert_eq!(failed["errors"], json!({"invalid_record": 10}));
    assert_eq!(failed["verification"]["lost"], 0);
    assert!(failed["missed_goals"][0].as_str().unwrap().contains("failed"));
}

#[test]
fn a_load_that_was_mostly_never_sent_exits_with_one_and_says_why() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().display();
    let run = bench(&format!("run --rate 1G --duration 100ms --json {path}"));
    for run in [run, bench(&format!("report {path}"))] {
        assert_eq!(run.code, Some(1), "{run:?}");
        assert!(run.stderr.contains("100,000,000 records that were due were never"), "{run:?}");
    }
}

#[test]
fn an_interrupt_does_not_excuse_a_load_that_was_far_behind() {
    let cluster = mock(1);
    cluster.set_capacity(1000).unwrap();
    let flags = "run --rate 1G --duration 1h --record-size 1KiB -X buffer.memory=65536";
    let child = start_on(&cluster.bootstrap_servers(), flags);
    eventually("some records", || (cluster.counters().records > 300).then_some(()));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let run = finish(child);
    assert_eq!(run.json(1)["interrupted"], true);
    assert!(run.stderr.contains("were due were never sent"), "{run:?}");
}

#[test]
fn librdkafkas_keys_need_no_partitioner_and_keep_murmur2() {
    let cluster = mock(1);
    let run = bench_on(&cluster, "run --records 1 -X compression.codec=lz4");
    assert_eq!(run.json(0)["config"]["partitioner"], "murmur2_random");
    assert!(run.stderr.contains("keys are placed by murmur2"), "{run:?}");
    let flags = "run --records 1 -X compression.codec=lz4 -X partitioner=consistent_random";
    assert_eq!(bench_on(&cluster, flags).json(0)["config"]["partitioner"], "consistent_random");
    for words in [
        "doctor -X compression.codec=lz4",
        "perf-test --num-records 1 --throughput -1 --record-size 1 --producer-props \
         compression.codec=lz4 socket.connection.setup.timeout.ms=120000",
    ] {
        let run =
            bench(&format!("{words} --topic t --bootstrap-server {}", cluster.bootstrap_servers()));
        assert_eq!(run.code, Some(0), "{run:?}");
    }
    assert_eq!(committed(&cluster).len(), 4);
}

fn start_endless_transaction(cluster: &Cluster) -> Child {
    let flags = "run --rate 1 --duration 1h --transactional-id x --txn-records 1M";
    let child = start_on(&cluster.bootstrap_servers(), flags);
    eventually("a record", || (cluster.counters().records > 0).then_some(()));
    child
}

#[test]
fn an_interrupt_commits_the_open_transaction_and_reports() {
    let cluster = mock(1);
    let child = start_endless_transaction(&cluster);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let result = finish(child).json(0);
    assert_eq!(result["interrupted"], true);
    assert_eq!(result["transactions"]["committed"], 1);
    assert_eq!(result["records"]["acked"], committed(&cluster).len());
}

#[test]
fn two_signals_at_once_count_as_one() {
    let cluster = mock(1);
    let child = start_endless_transaction(&cluster);
    let pid = Pid::from_child(&child);
    // A stopped process gets both together, however slowly they are sent.
    kill_process(pid, Signal::STOP).unwrap();
    waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
    for signal in [Signal::INT, Signal::TERM, Signal::CONT] {
        kill_process(pid, signal).unwrap();
    }
    assert_eq!(finish(child).json(0)["interrupted"], true);
}

#[test]
fn a_later_signal_ends_a_process_that_cannot_finish() {
    let cluster = mock(1);
    let mut child = start_endless_transaction(&cluster);
    cluster.pause(Duration::from_secs(3600));
    let status = eventually("the end", || {
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        child.try_wait().unwrap()
    });
    assert_eq!(status.signal(), Some(Signal::INT.as_raw()));
}

#[test]
fn a_properties_file_logs_in_and_its_secret_stays_out_of_sight() {
    let sasl = kring_mock::Sasl::new().user("alice", "hunter2");
    let cluster = Cluster::builder().topic("t", 1).sasl(sasl).start().unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let properties = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n\
                      sasl.username=alice\nsasl.password=hunter2\nlinger.ms=7\n";
    std::fs::write(&file, properties).unwrap();
    let flags = format!("run --records 5 --verify --command-config {}", file.path().display());

    let run = bench_on(&cluster, &format!("{flags} -X linger.ms=2"));
    assert_eq!(run.json(0)["config"]["linger.ms"], "2");
    let refused = bench_on(&cluster, &format!("{flags} -X sasl.password=hunter3"));
    assert_eq!(refused.code, Some(3), "{refused:?}");
    assert!(!format!("{run:?}{refused:?}").contains("hunter"));
}
