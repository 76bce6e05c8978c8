use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use super::{assert_refused, stdout, tool};
use crate::support::{bench, finish, mock, need, number, start_on, sum};

fn histogram(latencies: &[&Value]) -> BTreeMap<u64, u64> {
    let mut buckets = BTreeMap::new();
    for pair in latencies.iter().flat_map(|it| it["histogram"].as_str().unwrap().split_whitespace())
    {
        let (value, count) = pair.split_once(':').unwrap();
        *buckets.entry(value.parse().unwrap()).or_default() += count.parse::<u64>().unwrap();
    }
    buckets
}

#[test]
fn two_workers_merge_into_all_their_samples_step_by_step() {
    let (cluster, folder) = (mock(3), tempfile::tempdir().unwrap());
    let folder = folder.path().display();
    let load = "run --steps 500,1000 --duration 1s --transactional-id id";
    let workers = [0, 1]
        .map(|index| start_on(&cluster.bootstrap_servers(), &format!("{load} --worker {index}/2")))
        .map(|worker| finish(worker).timed_json());
    for (index, worker) in workers.iter().enumerate() {
        fs::write(format!("{folder}/{index}.json"), worker.to_string()).unwrap();
    }
    let words = format!("report {folder}/1.json {folder}/0.json --json - --html {folder}/all.html");
    let merged = tool(&words).timed_json();

    for at in ["/latency_us", "/steps/0/latency_us", "/steps/1/latency_us"] {
        let [a, b, both] = [&workers[0], &workers[1], &merged].map(|it| it.pointer(at).unwrap());
        assert_eq!(histogram(&[both]), histogram(&[a, b]));
    }
    assert_eq!(merged["steps"][1]["planned_rate"], 1000.0);
    assert_eq!(merged["records"]["acked"], cluster.counters().records);
    assert_eq!(sum(&merged["partitions"], "/acked"), cluster.counters().records as f64);
    assert_eq!(merged["transactions"]["committed"], cluster.counters().commits);
    assert!(fs::read_to_string(format!("{folder}/all.html")).unwrap().contains("2 of 2 workers"));

    assert!(tool(&format!("report {folder}/0.json")).stderr.contains("1 of 2 workers"));
    assert_refused(&format!("report {folder}/0.json --target-rate 2x"), "all workers");
    assert_refused(&format!("report {folder}/0.json {folder}/0.json"), "worker 0 is given twice");
}

#[test]
fn a_regression_from_the_baseline_sets_the_exit_code() {
    let folder = tempfile::tempdir().unwrap();
    let [fast, slow] = ["fast", "slow"].map(|name| format!("{}/{name}", folder.path().display()));
    let mut result = bench("run --records 100 --json -").json(0);
    for (path, rate) in [(&fast, 1000), (&slow, 800)] {
        result["records_per_sec"] = rate.into();
        fs::write(path, result.to_string()).unwrap();
    }
    let compare = |flags| tool(&format!("report {slow} --baseline {fast} {flags}"));
    assert!(stdout(compare(""), 0).contains("-20.0%"));
    stdout(compare("--max-regression 25%"), 0);
    assert!(stdout(compare("--max-regression 10%"), 1).contains("regressed from 1,000 to 800"));
    assert_refused(&format!("report {slow} {fast}"), "--baseline");
}

#[test]
fn a_file_that_cannot_be_used_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = format!("{}/result.json", folder.path().display());
    assert_refused(&format!("report {path}"), &format!("{path}: No such file"));
    assert_refused(&format!("report {path} --html {path}/page"), "--html: cannot write");
    for (text, cause) in [
        (r#"{"format": 1, "io": "ur"#, "the file is empty or truncated"),
        (r#"{"format": 2}"#, "format 2 is newer"),
        ("rate,p99\n", "not a kring-bench result"),
    ] {
        fs::write(&path, text).unwrap();
        assert_refused(&format!("report {path}"), &format!("{path}: {cause}"));
    }
}

#[test]
fn a_worker_of_the_first_release_merges_with_one_of_this() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().display();
    for index in [0, 1] {
        let mut result = bench(&format!("run --records 10 --worker {index}/2 --json -")).json(0);
        if index == 0 {
            let config = result["config"].as_object_mut().unwrap();
            assert_eq!(config.remove("kring.exit.timeout.ms").unwrap(), "10000");
        }
        fs::write(format!("{folder}/{index}.json"), result.to_string()).unwrap();
    }
    let merged = tool(&format!("report {folder}/0.json {folder}/1.json --json -")).json(0);
    assert_eq!(merged["records"]["acked"], 10);
}

#[test]
fn a_search_of_the_first_release_opens_unchanged_and_is_sized_again_without_brokers() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.json");
    let stored: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    assert_eq!(tool(&format!("report {path} --json -")).json(0), stored);
    assert!(stdout(tool(&format!("report {path} --html -")), 0).contains("<p class=\"aside\">20"));

    let sized = tool(&format!("report {path} --target-rate 10x --json -")).json(0);
    let sizing = &sized["capacity"]["sizing"];
    assert_eq!((number(&sizing["target_rate"]), need(sizing, "brokers")), (400.0, None));
    assert!(need(sizing, "disk_bytes").unwrap() > 0.0);
}
