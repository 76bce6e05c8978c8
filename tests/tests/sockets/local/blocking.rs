//! A blocking wait on the producer's own thread is refused.

use kring::{CommitError, Error, ErrorKind, Fate, Record};

use super::transactions::{begin_with, connect, seen};
use crate::fixture::{LONG, cluster, config};
use crate::hosts::{ASYNC, EACH_KIND, Local, on};
use crate::local_fixture::LocalFixture;
use crate::support::assert_mentions;

#[track_caller]
fn assert_refused(error: &Error) {
    assert_eq!(error.kind(), ErrorKind::Misuse, "{error}");
    assert_mentions(error, &["own thread", "await"]);
}

#[test]
fn waits_for_records_and_topics_are_refused_there_and_work_elsewhere() {
    on(EACH_KIND, async |host, io| {
        let mut it = LocalFixture::new(host, io, |config| config).await;
        // A send on a task's producer may poll, and so find an earlier record's reply.
        let (consumed, kept) = (it.send_and_hold("consumed").await, it.send(0, "kept"));
        for result in [consumed.wait(), kept.wait_timeout(LONG).unwrap()] {
            let failure = result.unwrap_err();
            assert_refused(&failure.cause);
            assert_eq!(failure.fate, Fate::MaybeWritten, "it is still to be sent");
        }
        assert_refused(&it.producer.flush().wait().unwrap_err().cause);
        let other = it.producer.topic("other");
        assert_refused(&other.ready().wait().unwrap_err());

        it.cluster.release();
        let (flush, elsewhere) = (it.producer.flush(), it.send(0, "elsewhere"));
        let waits = move || (elsewhere.wait().is_ok(), flush.wait(), other.ready().wait());
        assert_eq!(it.producer.beside(waits).await, (true, Ok(()), Ok(())));
        assert_eq!(kept.wait().unwrap().offset, Some(1), "a result that is there needs no wait");
        it.producer.flush().wait().unwrap();
        assert_eq!(it.log(0), ["consumed", "kept", "elsewhere"]);
    });
}

#[test]
fn a_wait_for_room_is_refused_and_leaves_no_one_in_line() {
    on(ASYNC, async |host, io| {
        let mut it = LocalFixture::new(host, io, |config| config.memory_budget(64 << 10)).await;
        it.send_and_hold("held").await;
        let Local::Async(producer) = &it.producer else { unreachable!() };
        let record = || Record::to(&it.topic).value(&[b'v'; 4000]);
        assert_refused(&(0..).find_map(|_| producer.send(record()).wait().err()).unwrap());
        it.cluster.release();
        producer.flush().await.unwrap();
        producer.try_send(record()).unwrap().await.unwrap();
    });
}

#[test]
fn waits_in_a_transaction_are_refused_and_tell_no_lie_about_its_end() {
    on(EACH_KIND, async |host, io| {
        let cluster = cluster(1, 1);
        let config = config(cluster.bootstrap_servers(), io).memory_budget(64 << 10);
        let (mut producer, topic) = connect(host, config).await;

        let transaction = begin_with(&mut producer, &topic, "kept").await;
        let error = producer.begin().wait().unwrap_err();
        assert!(matches!(error, CommitError::Misuse { .. }), "{error}");
        assert_refused(error.cause());
        transaction.try_send(Record::to(&topic).value("too")).unwrap();
        assert_refused(&transaction.flush().wait().unwrap_err().cause);
        let outcome = transaction.outcome();
        for result in [
            transaction.commit().wait(),
            outcome.clone().wait(),
            outcome.wait_timeout(LONG).unwrap(),
        ] {
            let error = result.unwrap_err();
            assert!(matches!(error, CommitError::Unknown { .. }), "{error}");
            assert_refused(error.cause());
        }
        producer.beside(move || outcome.wait()).await.unwrap();

        assert_refused(
            &begin_with(&mut producer, &topic, "aborted").await.abort().wait().unwrap_err(),
        );

        let overfull = begin_with(&mut producer, &topic, "incomplete").await;
        let send = |_| overfull.send(Record::to(&topic).value(&[0; 4000])).wait().err();
        assert_refused(&(0..).find_map(send).unwrap());
        assert_refused(producer.wait(overfull.commit()).await.unwrap_err().cause());
        assert_eq!(seen(&cluster), ["kept", "too"]);
    });
}
