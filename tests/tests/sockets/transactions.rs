//! Transactions through real shards.

use kring::{GroupMetadata, Io, Record, Topic, TransactionalProducer};
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::fixture::{LONG, TOPIC, block_on, cluster, committed, config, poll_once};
use crate::support::{on_both_back_ends, wait_until};

fn connect(cluster: &Cluster, io: Io) -> (TransactionalProducer, Topic) {
    let config = config(cluster.bootstrap_servers(), io).shards(2);
    let producer = TransactionalProducer::connect(config, "payments").wait().unwrap();
    let topic = producer.topic(TOPIC).unwrap();
    (producer, topic)
}

fn settle(cluster: &Cluster) {
    wait_until("the markers are written", || cluster.counters().open_transactions == 0);
}

#[test]
fn only_committed_transactions_are_seen_under_either_protocol() {
    on_both_back_ends(|io| {
        for version in [1, 2] {
            let builder = Cluster::builder().brokers(3).topic(TOPIC, 6);
            let cluster = builder.transaction_version(version).start().unwrap();
            let (producer, topic) = connect(&cluster, io);
            let mut expected = Vec::new();
            for round in 0..30 {
                // Small transactions stay on one shard, and large ones spread.
                let value = format!("{round};").repeat(if round % 5 < 2 { 10_000 } else { 1 });
                let transaction = producer.begin().wait().unwrap();
                for partition in 0..6 {
                    let record = Record::to(&topic).partition(partition).value(&value);
                    drop(transaction.send(record).wait().unwrap());
                }
                if round % 3 == 0 {
                    transaction.flush().wait().unwrap();
                    transaction.abort().wait().unwrap();
                } else {
                    transaction.commit().wait().unwrap();
                    expected.push(value);
                }
            }
            producer.close(LONG).wait().unwrap();
            settle(&cluster);
            for partition in 0..6 {
                assert!(committed(&cluster, TOPIC, partition) == expected);
                assert_eq!(cluster.records(TOPIC, partition).unwrap().len(), 30);
            }
        }
    });
}

#[test]
fn a_transaction_with_consumed_offsets_can_be_awaited_without_a_runtime() {
    on_both_back_ends(|io| {
        let cluster = cluster(3, 1);
        cluster.create_topic("input", 1).unwrap();
        block_on(async {
            let config = config(cluster.bootstrap_servers(), io);
            let producer = TransactionalProducer::connect(config, "payments").await.unwrap();
            let topic = producer.topic(TOPIC).unwrap();
            let transaction = producer.begin().await.unwrap();
            transaction.consumed("input", 0, 41);
            transaction.send(Record::to(&topic).value("out")).await.unwrap().await.unwrap();
            transaction.commit_with(&GroupMetadata::new("readers")).await.unwrap();
            producer.begin().await.unwrap().abort().await.unwrap();
            producer.close(LONG).await.unwrap();
        });
        settle(&cluster);
        assert_eq!(committed(&cluster, TOPIC, 0), ["out"]);
        assert_eq!(cluster.committed_offset("readers", "input", 0), Some(42));
    });
}

#[test]
fn a_dropped_commit_goes_on_and_a_dropped_transaction_aborts() {
    on_both_back_ends(|io| {
        let cluster = cluster(1, 1);
        let (producer, topic) = connect(&cluster, io);
        let begin_with = |value| {
            let transaction = producer.begin().wait().unwrap();
            transaction.send(Record::to(&topic).value(value)).wait().unwrap().wait().unwrap();
            transaction
        };
        drop(begin_with("dropped"));

        let transaction = begin_with("kept");
        cluster.inject(Fault::new(Api::EndTxn, Effect::HoldRequest));
        let mut commit = transaction.commit();
        wait_until("the commit is held", || cluster.counters().held == 1);
        // A `begin` that is given up must not keep its turn.
        let mut begin = producer.begin();
        assert!(poll_once(&mut begin, std::task::Waker::noop()).is_pending());
        assert!(commit.try_wait().is_none());
        drop((commit, begin));
        cluster.release();

        begin_with("next").commit().wait().unwrap();
        settle(&cluster);
        assert_eq!(committed(&cluster, TOPIC, 0), ["kept", "next"]);
    });
}
