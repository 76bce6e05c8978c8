//! Transactions as seen, and disturbed, on the wire.

use kring::{CommitError, ErrorKind, Transaction};
use kring_engine::protocol::ApiKey;
use kring_tests::kafka::{Cluster, PATIENCE, Verdict};

use crate::support::{ProxiedClient, ShortTimeout, Writer, write};

test_on!([v2, v1, v3_9]:
    an_empty_transaction_sends_nothing,
    a_lost_reply_to_any_request_does_no_harm,
    an_unknown_commit_is_resolved,
    a_late_commit_cannot_end_the_next_transaction,
    a_late_abort_cannot_end_the_next_transaction,
    a_late_record_cannot_join_the_next_transaction,
);

fn an_empty_transaction_sends_nothing(cluster: &Cluster) {
    let proxied = ProxiedClient::new(cluster);
    let writer = Writer::new(cluster, proxied.config());
    writer.producer.begin().wait().unwrap().commit().wait().unwrap();
    writer.producer.begin().wait().unwrap().abort().wait().unwrap();
    assert!(proxied.versions(ApiKey::EndTxn).is_empty());

    writer.commit("something").unwrap();
    assert!(!proxied.versions(ApiKey::EndTxn).is_empty());
}

fn a_lost_reply_to_any_request_does_no_harm(cluster: &Cluster) {
    use ApiKey::{AddPartitionsToTxn, EndTxn, FindCoordinator, InitProducerId, Produce};
    for key in [FindCoordinator, InitProducerId, AddPartitionsToTxn, Produce, EndTxn] {
        let proxied = ProxiedClient::new(cluster);
        proxied.next(key, Verdict::LoseReply);
        let writer = Writer::new(cluster, proxied.config());
        writer.commit("first").unwrap();
        writer.commit("second").unwrap();

        assert!(proxied.first(Verdict::LoseReply).is_some(), "{key:?}");
        assert_eq!(writer.committed(), ["first", "second"], "{key:?}");
    }
}

fn an_unknown_commit_is_resolved(cluster: &Cluster) {
    ShortTimeout::run(|timeout| {
        let proxied = ProxiedClient::new(cluster);
        let writer = Writer::new(cluster, proxied.config().delivery_timeout(timeout.0));
        let txn = timeout.succeed_within(|| writer.open("doubtful"))?;
        proxied.intercept(ApiKey::EndTxn, |_| Verdict::LoseReply);
        let error = txn.commit().wait().unwrap_err();
        // After a stall the commit may never have left, and then it is rightly given up.
        let CommitError::Unknown { outcome, .. } = error else {
            assert_eq!(error.cause().kind(), ErrorKind::TimedOut, "{error:?}");
            return None;
        };

        proxied.heal();
        outcome.wait_timeout(PATIENCE).expect("the outcome is known").unwrap();
        timeout.succeed_within(|| writer.commit("next"))?;
        assert_eq!(writer.committed(), ["doubtful", "next"]);
        Some(())
    });
}

/// Ends two transactions. The first one's first EndTxn reaches the broker in the middle of the
/// second, to which, under V1, only a new epoch keeps it from applying.
fn with_late_end(
    cluster: &Cluster,
    first: fn(Transaction),
    second: fn(Transaction),
) -> Vec<String> {
    let proxied = ProxiedClient::new(cluster);
    let writer = Writer::new(cluster, proxied.config());
    proxied.next(ApiKey::EndTxn, Verdict::Lose);
    first(writer.open("first").unwrap());
    let txn = writer.open("second").unwrap();
    proxied.first(Verdict::Lose).unwrap().deliver();
    write(&txn, &writer.topic, 1, "second too").unwrap();
    second(txn);
    writer.committed()
}

fn commit(txn: Transaction) {
    txn.commit().wait().unwrap();
}

fn abort(txn: Transaction) {
    txn.abort().wait().unwrap();
}

fn a_late_commit_cannot_end_the_next_transaction(cluster: &Cluster) {
    assert_eq!(with_late_end(cluster, commit, abort), ["first"]);
}

fn a_late_abort_cannot_end_the_next_transaction(cluster: &Cluster) {
    assert_eq!(with_late_end(cluster, abort, commit), ["second", "second too"]);
}

fn a_late_record_cannot_join_the_next_transaction(cluster: &Cluster) {
    ShortTimeout::run(|timeout| {
        let proxied = ProxiedClient::new(cluster);
        let writer = Writer::new(cluster, proxied.config().delivery_timeout(timeout.0));
        let txn = timeout.succeed_within(|| writer.open("aborted"))?;
        proxied.intercept(ApiKey::Produce, |_| Verdict::Lose);
        write(&txn, &writer.topic, 0, "late").unwrap_err();
        let late = proxied.first(Verdict::Lose)?;
        timeout.succeed_within(|| txn.abort().wait())?;

        // The worst moment: the partition is in the next transaction, and has seen none of it.
        proxied.intercept(ApiKey::Produce, move |_| {
            late.deliver();
            Verdict::Pass
        });
        timeout.succeed_within(|| writer.commit("next"))?;
        assert_eq!(writer.committed(), ["next"]);
        Some(())
    });
}

/// A client sees the feature level only when it opens a connection.
#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_live_upgrade_to_v2_takes_effect_between_transactions() {
    let cluster = Cluster::builder().transaction_version(1).start();
    let proxied = ProxiedClient::new(&cluster);
    let writer = Writer::new(&cluster, proxied.config());
    let speaks = |v2: bool| {
        let latest = |key| *proxied.versions(key).last().unwrap();
        assert_eq!((latest(ApiKey::Produce) >= 12, latest(ApiKey::EndTxn) >= 5), (v2, v2));
    };
    writer.commit("old").unwrap();
    speaks(false);

    let txn = writer.open("before").unwrap();
    cluster.java().set_transaction_version(2);
    proxied.next(ApiKey::AddPartitionsToTxn, Verdict::Lose);
    write(&txn, &writer.topic, 1, "after").unwrap();
    commit(txn);
    speaks(false);

    writer.commit("new").unwrap();
    speaks(true);
    abort(writer.open("aborted").unwrap());
    writer.commit("newer").unwrap();
    assert_eq!(writer.committed(), ["old", "before", "new", "newer", "after"]);
}
