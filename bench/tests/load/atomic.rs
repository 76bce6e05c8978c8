//! `--atomic`: callers of an atomic writer.

use kring_mock::{Api, Effect, Fault};
use serde_json::json;

use crate::support::*;

const ATOMIC: &str = "run --transactional-id id --verify --atomic";

#[test]
fn units_of_many_callers_share_transactions() {
    for (flags, writers) in [("", 1), ("--threads 3", 1), ("--threads 2 --producers 3", 3)] {
        let cluster = mock(3);
        let flags = format!("{ATOMIC} 2 --callers 30 --records 6000 --keys uniform:50 {flags}");
        let result = bench_on(&cluster, &flags).json(0);
        let atomic = &result["atomic"];
        assert_eq!(json!([atomic["committed"], atomic["failed"]]), json!([3000, 0]));
        assert_eq!(number(&atomic["per_sec"]), 3000.0 / number(&result["seconds"]));
        assert_eq!(
            json!([result["records"]["acked"], result["verification"]["read"]]),
            json!([6000, 6000])
        );
        assert_eq!(cluster.request_count(Api::InitProducerId), writers);
        // No transaction holds more than a unit of each caller.
        assert!((100..3000).contains(&cluster.counters().commits), "{:?}", cluster.counters());
    }
}

#[test]
fn one_caller_has_a_transaction_for_each_unit_and_the_last_may_be_short() {
    let cluster = mock(1);
    let run = bench_on(&cluster, &format!("{ATOMIC} 4 --callers 1 --records 10"));
    assert_eq!(run.json(0)["atomic"]["committed"], 3);
    assert_eq!((cluster.counters().commits, committed(&cluster).len()), (3, 10));
    assert!(run.stderr.contains("Units"), "{run:?}");
    assert_eq!(bench("run --records 10 --json -").json(0).get("atomic"), None);
}

#[test]
fn a_unit_that_fails_counts_with_all_its_records() {
    let cluster = mock(1);
    cluster.inject(Fault::new(Api::Produce, Effect::Error(76)).skip(2));
    let result = bench_on(&cluster, &format!("{ATOMIC} 3 --callers 1 --records 30")).json(1);
    assert_eq!(json!([result["atomic"]["committed"], result["atomic"]["failed"]]), json!([9, 1]));
    assert_eq!(result["errors"], json!({"config": 3}));
    assert_eq!(
        json!([result["verification"]["read"], result["verification"]["lost"]]),
        json!([27, 0])
    );
}

#[test]
fn a_fenced_writer_ends_the_load() {
    let cluster = mock(1);
    cluster.inject(Fault::new(Api::AddPartitionsToTxn, Effect::Error(49)).always());
    let flags = "run --transactional-id id --atomic 1 --duration 1h";
    assert!(number(&bench_on(&cluster, flags).json(1)["errors"]["fenced"]) > 0.0);
}

#[test]
fn flags_that_contradict_it_are_refused() {
    for (flags, words) in [
        ("--atomic 2", "--atomic needs --transactional-id"),
        ("--callers 2", "--atomic"),
        ("--transactional-id id --atomic 0", "--atomic"),
        ("--transactional-id id --atomic 2 --txn-records 5", "--txn-records"),
        ("--transactional-id id --atomic 2 --abort-ratio 0.5", "--abort-ratio"),
        ("--transactional-id id --atomic 2 --local", "--local"),
        ("--transactional-id id --atomic 2 --callers 2 --threads 3", "--callers must be at least"),
        ("--transactional-id id --atomic 100 --record-size 500k", "the writer's queue"),
    ] {
        let run = bench(&format!("run {flags}"));
        assert!(run.code == Some(2) && run.stderr.contains(words), "{flags}: {run:?}");
    }
}
