//! Transactions on a local producer.

use std::thread::sleep;
use std::time::Duration;

use kring::local::PolledTransactional;
use kring::{CommitError, Config, ErrorKind, GroupMetadata, Record, Topic, Transaction};
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::fixture::{BRIEF, LONG, TOPIC, cluster, committed, config, numbers, outcome};
use crate::hosts::{ALL, Host, Local, Transactional, on};
use crate::support::wait_until;

pub async fn connect(host: Host, config: Config) -> (Transactional, Topic) {
    let producer = host.connect_transactional(config).await.unwrap();
    let topic = producer.topic(TOPIC);
    (producer, topic)
}

/// Gives a transaction whose one record has been written.
pub async fn begin_with(producer: &mut Transactional, topic: &Topic, value: &str) -> Transaction {
    let transaction = producer.wait(producer.begin()).await.unwrap();
    let receipt = transaction.try_send(Record::to(topic).partition(0).value(value)).unwrap();
    producer.wait(receipt).await.unwrap();
    transaction
}

pub fn seen(cluster: &Cluster) -> Vec<String> {
    wait_until("the markers are written", || cluster.counters().open_transactions == 0);
    committed(cluster, TOPIC, 0)
}

#[test]
fn commits_move_consumed_offsets_and_aborts_rewind_under_either_protocol() {
    on(ALL, async |host, io| {
        for version in [1, 2] {
            let builder = Cluster::builder().brokers(3).topic(TOPIC, 1).topic("input", 1);
            let cluster = builder.transaction_version(version).start().unwrap();
            let (mut producer, topic) =
                connect(host, config(cluster.bootstrap_servers(), io)).await;
            assert_eq!(producer.io(), io);

            cluster.inject(Fault::new(Api::EndTxn, Effect::DropReply));
            let kept = begin_with(&mut producer, &topic, "kept").await;
            kept.consumed("input", 0, 41);
            producer.wait(kept.commit_with(&GroupMetadata::new("readers"))).await.unwrap();
            let aborted = begin_with(&mut producer, &topic, "aborted").await;
            aborted.consumed("input", 0, 42);
            assert_eq!(producer.wait(aborted.abort()).await.unwrap().len(), 1);
            drop(begin_with(&mut producer, &topic, "dropped").await);
            drop(begin_with(&mut producer, &topic, "unawaited").await.commit());
            let open = begin_with(&mut producer, &topic, "open at the close").await;

            let stats = producer.stats().transactions;
            assert_eq!((stats.committed, stats.aborted), (2, 2));
            producer.close().await.unwrap();
            assert!(open.outcome().try_wait().unwrap().is_err());
            assert_eq!(seen(&cluster), ["kept", "unawaited"]);
            assert_eq!(cluster.committed_offset("readers", "input", 0), Some(42));
        }
    });
}

#[test]
fn a_fenced_producer_says_so_in_its_commit_and_then_in_every_poll() {
    on(ALL, async |host, io| {
        let cluster = cluster(1, 1);
        let config = config(cluster.bootstrap_servers(), io);
        let (mut old, topic) = connect(host, config.clone()).await;
        let doomed = begin_with(&mut old, &topic, "old").await;
        let (mut new, new_topic) = connect(host, config).await;

        let error = old.wait(doomed.commit()).await.unwrap_err();
        assert!(matches!(error, CommitError::Fatal { maybe_committed: false, .. }), "{error}");
        assert_eq!(error.cause().kind(), ErrorKind::Fenced);
        if let Local::Polled(old, _) = &mut old {
            for timeout in [LONG, Duration::ZERO, LONG] {
                assert_eq!(old.poll(timeout).unwrap_err().kind(), ErrorKind::Fenced);
            }
        }
        assert_eq!(old.wait(old.begin()).await.unwrap_err().cause().kind(), ErrorKind::Fenced);

        let transaction = begin_with(&mut new, &new_topic, "new").await;
        new.wait(transaction.commit()).await.unwrap();
        assert_eq!(seen(&cluster), ["new"]);
    });
}

#[test]
fn another_thread_wakes_it_through_a_lane_and_may_block_for_results() {
    on(ALL, async |host, io| {
        let cluster = cluster(1, 1);
        let (mut producer, topic) = connect(host, config(cluster.bootstrap_servers(), io)).await;
        let transaction = producer.wait(producer.begin()).await.unwrap();
        let work = move || {
            let lane = transaction.lane();
            topic.ready().wait().unwrap();
            for (number, value) in numbers(0..100).iter().enumerate() {
                // Some find the producer asleep, and others race with its going to sleep.
                if number % 25 == 0 {
                    sleep(BRIEF / 10);
                }
                outcome(&lane.send(Record::to(&topic).value(value)).wait().unwrap()).unwrap();
            }
            lane.flush().wait().unwrap();
            transaction.commit().wait().unwrap();
        };
        producer.beside(work).await;
        assert_eq!(seen(&cluster), numbers(0..100));
    });
}

#[test]
fn a_send_into_another_producers_transaction_is_refused_and_rules_out_its_commit() {
    let cluster = cluster(1, 1);
    let connect = |id| PolledTransactional::connect(Config::new(cluster.bootstrap_servers()), id);
    let (mut own, mut other) = (connect("own").unwrap(), connect("other").unwrap());
    let (topic, transaction) =
        (own.topic(TOPIC).unwrap(), own.wait(own.begin(), LONG).unwrap().unwrap());
    own.send(&transaction, Record::to(&topic), LONG).unwrap();
    let refusal = other.send(&transaction, Record::to(&topic), LONG).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Misuse);
    let failure = own.wait(transaction.commit(), LONG).unwrap().unwrap_err();
    assert_eq!(failure.cause(), &refusal);
}
