//! A password that is in the wrong place reaches no error, result or broker.

use kring_mock::Resource;

use crate::support::*;

#[test]
fn a_password_that_ran_on_into_another_value_is_refused_unseen() {
    let (cluster, folder) = (mock(1), tempfile::tempdir().unwrap());
    let file = folder.path().join("client.properties");
    std::fs::write(&file, "buffer.memory=99999\nclient.id=a\\\nsasl.password=hunter2").unwrap();
    let perf_test = "perf-test --topic t --num-records 1 --throughput -1 --record-size 1";
    for words in [
        "run -X client.id=a,sasl.password=hunter2",
        "run -X transactional.id=a;ssl.key.password:hunter2",
        "run -X client.id=a sasl.password=hunter2",
        "run -X sasl.password hunter2",
        "run -X sasl.password=my hunter2",
        "run --transactional-id a,sasl.password=hunter2",
        "run --topic t,sasl.password=hunter2",
        "run --partitions 1 --topic-config a=b,sasl.password=hunter2",
        "run --rate 5,sasl.password=hunter2",
        "run --command-config sasl.password=hunter2",
        "run --payload-file a,sasl.password=hunter2",
        &format!("run --command-config {}", file.display()),
        "sweep --vary linger=0,sasl.password=hunter2",
        "doctor -X client.id=a,sasl.password=hunter2",
        "report sasl.password=hunter2",
        &format!("{perf_test} --producer-props client.id=a,sasl.password=hunter2"),
    ] {
        let brokers = format!("--bootstrap-server {}", cluster.bootstrap_servers());
        let brokers = if words.starts_with("report") { "" } else { &brokers };
        let run = bench(&format!("{words} {brokers}"));
        assert_eq!((run.code, run.stdout.as_str()), (Some(2), ""), "{words}: {run:?}");
        let is_explained = ["a password", "a backslash"].iter().any(|it| run.stderr.contains(it));
        assert!(is_explained && !run.stderr.contains("hunter2"), "{words}: {run:?}");
    }
    assert_eq!(cluster.counters().accepted_connections, 0);
}

#[test]
fn other_mistakes_beside_a_password_are_still_named() {
    for (flags, name) in [("--rate fast", "--rate"), ("--recrods 5", "--records")] {
        let run = bench(&format!("run -X sasl.password=hunter2 {flags}"));
        assert!(run.stderr.contains(name) && !run.stderr.contains("hunter2"), "{run:?}");
    }
}

#[test]
fn an_id_that_may_hold_an_unknown_property_stays_out_of_results_and_errors() {
    let cluster = mock(1);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "transactional.id=x pin=hunter2").unwrap();
    let flags = format!("run --records 1 --command-config {}", file.path().display());
    assert_eq!(bench_on(&cluster, &flags).json(0)["config"]["transactional.id"], "[hidden]");
    cluster.deny(Resource::TransactionalId("x pin=hunter2"));
    let Finished { stderr, .. } = bench_on(&cluster, &flags);
    assert!(stderr.contains("[hidden]") && !stderr.contains("hunter2"), "{stderr}");
}

#[test]
fn a_report_has_the_date_the_cluster_and_the_command_without_its_secrets() {
    let cluster = kring_mock::Cluster::builder()
        .cluster_id("east-7")
        .sasl(kring_mock::Sasl::new().user("ann", "hunter2"))
        .start()
        .unwrap();
    let flags = "--records 1 -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN -X sasl.username=ann \
                 -X sasl.password=hunter2 --consumers 1 --max-e2e-p99 5m --header token=hunter2";
    for output in ["--json", "--html"] {
        let run = bench(&format!("run {flags} -b {} {output} -", cluster.bootstrap_servers()));
        assert_eq!(run.code, Some(0), "{run:?}");
        assert!(run.stdout.contains("east-7") && run.stdout.contains("--records 1 -X"), "{run:?}");
        assert!(!format!("{run:?}").contains("hunter2"), "{run:?}");
    }
}
