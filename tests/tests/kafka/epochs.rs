//! When a transactional producer asks for a new epoch, and what a restart does to that request.

use std::mem;

use kring::{CommitError, ErrorKind, Record};
use kring_engine::protocol::ApiKey;
use kring_tests::kafka::{Cluster, Verdict, eventually};

use crate::support::{ProxiedClient, Writer};

test_on!([v2]: aborts_ask_for_no_epoch);

fn aborts_ask_for_no_epoch(cluster: &Cluster) {
    for explicit_add in [false, true] {
        let proxied = ProxiedClient::new(cluster);
        let writer = Writer::new(cluster, proxied.config().explicit_add(explicit_add));
        let when_connected = proxied.versions(ApiKey::InitProducerId);
        for _ in 0..50 {
            writer.commit("kept").unwrap();
            // The last markers are still being written, so this record seldom leaves.
            let txn = writer.producer.begin().wait().unwrap();
            drop(txn.send(Record::to(&writer.topic).partition(0).value("aborted")).wait());
            txn.abort().wait().unwrap();
        }
        assert_eq!(proxied.versions(ApiKey::InitProducerId), when_connected);
        assert_eq!(writer.committed(), ["kept"; 50]);
    }
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_coordinator_that_restarts_refuses_the_retry_of_a_bump() {
    let cluster = Cluster::builder().transaction_version(1).start();
    let proxied = ProxiedClient::new(&cluster);
    let writer = Writer::new(&cluster, proxied.config());
    writer.commit("first").unwrap();
    let before = cluster.java().ended_transaction(&writer.id).epoch;

    // The lost add calls for a new epoch, of which the producer never hears.
    let mut loses_add = true;
    proxied.intercept_all(move |request| match request.api_key() {
        key if key == ApiKey::InitProducerId as i16 => Verdict::LoseReply,
        key if key == ApiKey::AddPartitionsToTxn as i16 && mem::take(&mut loses_add) => {
            Verdict::Lose
        }
        _ => Verdict::Pass,
    });
    writer.commit("second").unwrap();
    eventually("the bump", || {
        (cluster.java().transaction(&writer.id).epoch > before).then_some(())
    });
    proxied.intercept(ApiKey::InitProducerId, |_| Verdict::Lose);
    cluster.restart(0);
    proxied.heal();

    let Err(CommitError::Fatal { cause, .. }) = writer.producer.begin().wait() else {
        panic!("the producer went on");
    };
    assert_eq!(cause.kind(), ErrorKind::Fenced);
    assert!(cause.to_string().contains("the coordinator moved"), "{cause}");
    assert_eq!(writer.committed(), ["first", "second"]);
}
