use std::collections::BTreeSet;

use kring_mock::{Api, Effect, Fault};
use kring_tests::kafka::eventually;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

const SHORT: &str = "capacity --p99 1m --duration 100ms --hold 200ms --warmup 0";

/// How far the search gets depends on the machine, so this holds it only to its own trials.
#[test]
fn capacity_reports_a_rate_that_it_held_and_stays_below_its_ceiling() {
    let run = bench(&format!("{SHORT} --rate 100 --max-rate 300 --target-rate 2x --json -"));
    let result = run.json(i32::from(run.stderr.contains("inconclusive")));
    let trials = result["steps"].as_array().unwrap();
    assert_eq!(trials[0]["planned_rate"], 100.0);
    assert!(trials.iter().all(|trial| number(&trial["planned_rate"]) <= 300.0));
    if run.code == Some(0) {
        assert_eq!(
            [&result["planned_rate"], &result["max_rate_range"][0]],
            [&result["max_rate"]; 2]
        );
        assert!(number(&result["seconds"]) >= 0.2);
        let is_hold =
            |it: &&Value| it["planned_rate"] == result["max_rate"] && it["trial"]["held"] == true;
        assert!(
            trials
                .iter()
                .filter(is_hold)
                .map(|it| &it["trial"]["passed"])
                .eq([true; 3].map(Value::from).iter())
        );
        assert_eq!(result["capacity"]["sizing"]["target_rate"], 200.0);
    }
}

#[test]
fn capacity_is_zero_where_every_record_fails() {
    const INVALID_RECORD: i16 = 87;
    let cluster = mock(3);
    cluster.inject(Fault::new(Api::Produce, Effect::Error(INVALID_RECORD)).always());
    let result = bench_on(&cluster, &format!("{SHORT} --rate 4")).json(1);
    assert_eq!(json!([result["max_rate"], result["limited_by"]]), json!([0.0, "inconclusive"]));
    assert_eq!(sum(&result["steps"], "/planned_rate"), 4.0 + 2.0 + 1.0);
}

#[test]
fn a_sweep_runs_each_combination_as_often_as_asked() {
    let cluster = mock(1);
    let run = bench(&format!(
        "sweep --vary compression=none,zstd --vary record-size=50,1KiB --repeats 2 --records 100 \
         --csv - --topic t --bootstrap-server {}",
        cluster.bootstrap_servers()
    ));
    assert_eq!(run.code, Some(0), "{run:?}");
    let rows = Vec::from_iter(run.stdout.lines().map(|row| Vec::from_iter(row.split(','))));
    let starts = Vec::from_iter(rows.iter().map(|row| row[..3].join(" ")));
    let heading = "compression record-size runs";
    assert_eq!(starts, [heading, "none 50 2", "none 1KiB 2", "zstd 50 2", "zstd 1KiB 2"]);
    assert!(rows.iter().all(|row| row.len() == rows[0].len()));

    let records = committed(&cluster);
    let large = records.iter().filter(|record| record.value.as_ref().unwrap().len() == 1024);
    assert_eq!((records.len(), large.count()), (800, 400));
    let batches = cluster.batches("t", 0).unwrap();
    assert_eq!(batches.iter().filter(|b| b.codec == 4).map(|b| b.records).sum::<i32>(), 400);
}

#[test]
fn a_sweep_varies_producers_acks_and_partitions_and_its_result_opens_again() {
    let (cluster, folder) = (mock(1), tempfile::tempdir().unwrap());
    let [json, page] = ["json", "page"].map(|name| folder.path().join(name).display().to_string());
    let run = bench(&format!(
        "sweep --vary producers=1,3 --vary acks=1,all --vary partitions=2,5 --repeats 2 --records 30 \
         --keys sequential --consumers 1 {PATIENT_READERS} --json {json} --html {page} --topic t -b {}",
        cluster.bootstrap_servers()
    ));
    assert_eq!(run.code, Some(0), "{run:?}");
    assert_eq!(["t-2p", "t-5p"].map(|topic| cluster.partitions(topic).unwrap()), [2, 5]);
    let batches = (0..2).flat_map(|partition| cluster.batches("t-2p", partition).unwrap());
    // Each run with acks=all has new producers, and the others have no id.
    assert_eq!(BTreeSet::from_iter(batches.map(|batch| batch.producer_id)).len(), 2 * (1 + 3) + 1);

    let [stored, page] = [&json, &page].map(|path| std::fs::read_to_string(path).unwrap());
    let sweep: Value = serde_json::from_str(&stored).unwrap();
    let last = &sweep["combinations"][7];
    assert_eq!(last["values"], json!(["3", "all", "5"]));
    assert_eq!(last["figures"]["e2e_p99_us"]["runs"].as_array().unwrap().len(), 2);
    assert!(sweep["config"].get("acks").is_none() && sweep["config"]["keys"] == "sequential");
    assert_eq!(bench(&format!("report {json} --json -")).stdout, stored);
    assert_eq!(bench(&format!("report {json} --html -")).stdout, page);
}

#[test]
fn a_sweep_refuses_any_combination_before_the_first_runs() {
    let cluster = mock(1);
    cluster.create_topic("t-4p", 3).unwrap();
    for (vary, cause) in [
        ("partitions=2,4", "t-4p exists with 3"),
        ("producers=1,40000 --topic TOPICS", "--producers"),
    ] {
        let topics = Vec::from_iter((0..60).map(|nth| nth.to_string())).join(",");
        let run = bench_on(
            &cluster,
            &format!("sweep --records 1 --vary {}", vary.replace("TOPICS", &topics)),
        );
        assert!(run.code == Some(2) && run.stderr.contains(cause), "{run:?}");
    }
    assert_eq!(cluster.counters().records, 0);
}

#[test]
fn a_rate_that_cannot_be_sent_fails_a_sweep_unless_the_rate_is_what_varies() {
    for (flags, code) in [("--rate 1G --vary linger=0,1ms", 1), ("--vary rate=500M,1G", 0)] {
        let run = bench(&format!("sweep {flags} --duration 100ms --repeats 1 --csv -"));
        assert_eq!((run.code, run.stdout.lines().count()), (Some(code), 3), "{run:?}");
        // Once as each runs, and again under the table.
        assert_eq!(run.stderr.matches("were due were never sent").count(), 4, "{run:?}");
    }
}

#[test]
fn an_interrupted_sweep_has_missed_its_goals() {
    for (goal, code) in [("", 0), ("--max-p99 1h", 1)] {
        let cluster = mock(1);
        let child = start(&format!(
            "sweep --vary linger=0 --rate 1 --duration 1h {goal} --topic t --bootstrap-server {}",
            cluster.bootstrap_servers()
        ));
        eventually("a record", || (cluster.counters().records > 0).then_some(()));
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        let run = finish(child);
        assert_eq!(run.code, Some(code), "{run:?}");
    }
}
