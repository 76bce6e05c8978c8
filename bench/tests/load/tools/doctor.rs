use kring_mock::{Api, Cluster, Resource, Sasl};
use kring_tests::server::{EVENT_HUBS, KAFKA_2_1};

use super::{assert_refused, stdout, tool};
use crate::support::{bench, committed, mock};

/// The findings, with single spaces between their words.
#[track_caller]
fn doctor(cluster: &Cluster, flags: &str, code: i32) -> String {
    let words = format!("doctor -b {} {flags}", cluster.address(0).unwrap());
    Vec::from_iter(stdout(bench(&words), code).split_whitespace()).join(" ")
}

#[track_caller]
fn assert_has(findings: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(findings.contains(part), "{part}: {findings}"));
}

#[test]
fn without_brokers_only_the_host_is_examined() {
    assert_has(&stdout(tool("doctor"), 0), &["io_uring", "CRC32C", "skip  cluster"]);
    assert_refused("doctor --topic t", "--bootstrap-server");
}

#[test]
fn every_broker_is_visited_and_nothing_is_written() {
    let cluster = mock(1);
    let findings = doctor(&cluster, "", 0);
    assert_has(&findings, &["ok broker 0", "ok broker 2", "protocol V2", "skip write"]);
    assert_eq!(cluster.request_count(Api::Produce), 0);
    cluster.set_transaction_version(1).unwrap();
    assert_has(&doctor(&cluster, "", 0), &["protocol V1"]);
}

#[test]
fn a_cluster_that_lacks_one_request_of_v2_has_v1() {
    let cluster = mock(1);
    cluster.limit_versions(Api::EndTxn, 0..=4).unwrap();
    assert_has(&doctor(&cluster, "", 0), &["protocol V1"]);
}

#[test]
fn what_a_servers_versions_rule_out_is_listed() {
    assert!(!doctor(&mock(1), "", 0).contains("versions"));
    for (server, parts) in [
        (&KAFKA_2_1, &["protocol V1", "no epoch bump", "not fenced", "no topic ids"][..]),
        (&EVENT_HUBS, &["warn transactions not offered", "no topic ids"]),
    ] {
        let cluster = mock(1);
        server.imitate(&cluster);
        assert_has(
            &doctor(&cluster, "--topic t", 0),
            &[parts, &["Produce v7", "ok write"]].concat(),
        );
    }
}

#[test]
fn one_record_goes_to_the_named_topic_and_no_transactional_id_is_taken_over() {
    let cluster = mock(1);
    let findings = doctor(&cluster, "--topic t -X transactional.id=live", 0);
    assert_has(&findings, &["ok write one record to t, partition 0, offset 0"]);
    assert_eq!(committed(&cluster).len(), 1);
    assert!(!cluster.expire_transactional_id("live"), "the coordinator has heard of the id");
}

#[test]
fn a_missing_topic_is_not_created_and_a_denied_one_is_named() {
    let cluster = mock(1);
    assert_has(&doctor(&cluster, "--topic typo", 2), &["FAIL write", "doctor creates none"]);
    assert!(cluster.partitions("typo").is_err());
    cluster.deny(Resource::Topic("t"));
    assert_has(&doctor(&cluster, "--topic t", 3), &["FAIL write", "ACL"]);
}

#[test]
fn a_broker_out_of_reach_is_named() {
    let cluster = mock(1);
    cluster.crash_broker(1).unwrap();
    let findings = doctor(&cluster, "", 3);
    assert_has(&findings, &["ok broker 0", "FAIL broker 1", "advertised.listeners", "ok broker 2"]);
    cluster.crash_broker(0).unwrap();
    assert_has(&doctor(&cluster, "", 3), &["FAIL bootstrap", "Check the host and port"]);
}

#[test]
fn a_wrong_or_missing_login_is_named_and_no_password_is_shown() {
    let cluster = Cluster::builder().sasl(Sasl::new().user("ann", "sesame")).start().unwrap();
    let login = "-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN -X sasl.username=ann";
    let right = doctor(&cluster, &format!("{login} -X sasl.password=sesame"), 0);
    assert_has(&right, &["ok login PLAIN", "ok producer"]);
    let wrong = doctor(&cluster, &format!("{login} -X sasl.password=sesame2"), 3);
    assert_has(&wrong, &["FAIL bootstrap", "the credentials"]);
    assert_has(&doctor(&cluster, "", 3), &["FAIL metadata", "needs a SASL login"]);
    assert!(!(right + &wrong).contains("sesame"));
}
