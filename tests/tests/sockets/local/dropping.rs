//! A drop writes what it can with no wait, and every receipt then tells the truth.

use kring::{CommitError, ErrorKind, Fate, Receipt, Record};
use kring_mock::{Api, Cluster, Effect, Fault};

use super::transactions::{begin_with, connect};
use crate::fixture::{LONG, TOPIC, cluster, committed, config, numbers};
use crate::hosts::{ALL, on};
use crate::local_fixture::{LocalFixture, release_into_sockets};
use crate::support::wait_until;

/// The fate of a record that has failed, or `None` for one that was delivered.
#[track_caller]
fn fate(receipt: &Receipt) -> Option<Fate> {
    let failure = receipt.try_wait().expect("a drop settles every receipt").err()?;
    assert_eq!(failure.cause.kind(), ErrorKind::Closed, "{failure}");
    Some(failure.fate)
}

fn final_log(cluster: &Cluster, partition: u32) -> Vec<String> {
    wait_until("it has hung up", || cluster.counters().open_connections == 0);
    committed(cluster, TOPIC, partition)
}

#[test]
fn records_that_would_linger_are_written() {
    on(ALL, async |host, io| {
        let mut it = LocalFixture::on(cluster(2, 2), host, io, |it| it.linger(LONG / 2)).await;
        let _ = [it.send(0, "warm"), it.send(1, "warm")];
        it.flush().await;
        let seen = it.send(0, "seen by a poll");
        it.producer.step().await;
        let unseen = it.send(1, "unseen");
        drop(it.producer);
        assert!([seen, unseen].iter().all(|receipt| fate(receipt) != Some(Fate::NotWritten)));
        assert_eq!(final_log(&it.cluster, 0), ["warm", "seen by a poll"]);
        assert_eq!(final_log(&it.cluster, 1), ["warm", "unseen"]);
    });
}

#[test]
fn records_behind_a_request_in_flight_are_written_as_far_as_the_window_allows() {
    on(ALL, async |host, io| {
        for (window, last_fate) in [(5, Fate::MaybeWritten), (1, Fate::NotWritten)] {
            let cluster =
                Cluster::builder().overlap_requests(true).topic(TOPIC, 1).start().unwrap();
            let mut it = LocalFixture::on(cluster, host, io, |it| it.max_in_flight(window)).await;
            // A partition's first batch goes alone.
            it.deliver(0, "warm").await;
            let receipts = [it.send_and_hold("held").await, it.send(0, "behind")];
            drop(it.producer);
            assert_eq!(receipts.each_ref().map(fate), [Fate::MaybeWritten, last_fate].map(Some));
            let written = if window == 1 { 2 } else { 3 };
            assert_eq!(final_log(&it.cluster, 0), ["warm", "held", "behind"][..written]);
        }
    });
}

#[test]
fn a_reply_that_has_come_counts_and_a_record_with_no_leader_is_not_written() {
    on(ALL, async |host, io| {
        let mut it = LocalFixture::new(host, io, |config| config).await;
        let answered = it.send_and_hold("answered").await;
        release_into_sockets(&it.cluster);
        let unknown = it.producer.topic("unknown");
        let unrouted = it.producer.try_send(Record::to(&unknown)).unwrap();
        let mut flush = it.producer.flush();
        drop(it.producer);
        assert_eq!([fate(&answered), fate(&unrouted)], [None, Some(Fate::NotWritten)]);
        let left = flush.try_wait().unwrap().unwrap_err();
        assert_eq!((left.not_written, left.maybe_written), (1, 0));
        assert_eq!(unknown.ready().wait().unwrap_err().kind(), ErrorKind::Closed);
    });
}

#[test]
fn a_drop_does_not_wait_for_a_full_socket_and_fates_agree_with_the_log() {
    on(ALL, async |host, io| {
        let mut it =
            LocalFixture::new(host, io, |it| it.send_buffer(16 << 10).batch_size(8 << 10)).await;
        it.deliver(0, "warm").await;
        let values: Vec<_> = numbers(100..200).iter().map(|it| it.repeat(2000)).collect();
        let receipts: Vec<_> = values.iter().map(|value| it.send(0, value)).collect();
        drop(it.producer);
        let log = final_log(&it.cluster, 0).split_off(1);
        assert!(values.starts_with(&log) && log.len() < values.len());
        for (index, receipt) in receipts.iter().enumerate() {
            let lie = if index < log.len() { Some(Fate::NotWritten) } else { None };
            assert_ne!(fate(receipt), lie, "record {index}");
        }
    });
}

#[test]
fn a_transaction_that_outlives_its_producer_fails_and_does_not_hang() {
    on(ALL, async |host, io| {
        let cluster = cluster(1, 1);
        let (mut producer, topic) = connect(host, config(cluster.bootstrap_servers(), io)).await;
        let (open, next) = (begin_with(&mut producer, &topic, "open").await, producer.begin());
        // Or the drop's abort might be answered at once.
        cluster.inject(Fault::new(Api::EndTxn, Effect::HoldReply));
        drop(producer);
        open.try_send(Record::to(&topic)).unwrap_err();
        let error = open.commit().wait().unwrap_err();
        assert!(matches!(error, CommitError::Fatal { maybe_committed: false, .. }), "{error}");
        assert_eq!(next.wait().unwrap_err().cause().kind(), ErrorKind::Closed);
        cluster.release();
        assert!(final_log(&cluster, 0).is_empty());
    });
}
