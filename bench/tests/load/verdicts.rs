//! Searches that must not blame the cluster. A machine that stalls may be the true limit, or leave
//! a search inconclusive, so `long.rs` has the same ones with their exact answers.

use serde_json::Value;

use crate::support::*;

const SEARCH: &str =
    "capacity --duration 500ms --hold 500ms --warmup 0 --repeats 1 --target-rate 60k";

#[track_caller]
fn assert_not_sized(run: &Finished, truth: &str) -> Value {
    let result: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    let limit = result["limited_by"].as_str().unwrap();
    assert!([truth, "generator", "inconclusive"].contains(&limit), "{}", run.stderr);
    assert_eq!(run.code, Some(i32::from(limit == "inconclusive")), "{}", run.stderr);
    assert!(!run.stdout.contains(r#""resource": "brokers""#), "{}", run.stderr);
    result
}

#[test]
fn requests_that_are_too_small_for_their_service_time_are_not_the_cluster() {
    let flags = "--p99 200ms --record-size 4KiB -X max.request.size=16384";
    assert_not_sized(&bench_on(&slow_mock(), &format!("{SEARCH} {flags}")), "connection");
}

#[test]
fn small_transactions_are_not_the_cluster() {
    let flags = "--p99 200ms --rate 100 --transactional-id x --txn-records 2";
    assert_not_sized(&bench_on(&slow_mock(), &format!("{SEARCH} {flags}")), "commits");
}

#[test]
fn a_target_beyond_a_max_rate_that_passed_is_inconclusive() {
    let run = bench_on(&mock(12), &format!("{SEARCH} --p99 1m --max-rate 2k"));
    let result = assert_not_sized(&run, "inconclusive");
    if result["max_rate"] == 2000.0 {
        assert!(
            result["limited_by"] == "inconclusive" && run.stderr.contains("Raise --max-rate"),
            "{run:?}"
        );
    }
}
