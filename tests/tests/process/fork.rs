//! A forked child has a copy of its parent's producers, but none of their threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use kring::{
    AtomicWriter, Error, ErrorKind, Fate, Io, OwnedRecord, Producer, Receipt, Record,
    TransactionalProducer,
};

use crate::fixture::{Fixture, LONG, TOPIC, cluster, committed, config, outcome};
use crate::own_process::{BACK_ENDS, in_own_process};
use crate::restrictions::Warnings;
use crate::support::{PATIENCE, assert_mentions};

/// Gives the child's exit status: 0 if `body` returns, and 1 if it panics.
pub fn in_forked_child(body: impl FnOnce()) -> i32 {
    // SAFETY: the child never returns from here, and glibc's allocator works after a fork.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(PATIENCE.as_secs() as u32);
            libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        assert!(libc::WIFEXITED(status), "the child hung or crashed: status {status}");
        libc::WEXITSTATUS(status)
    }
}

#[track_caller]
pub fn assert_names_the_fork(error: &Error) {
    assert_eq!(error.kind(), ErrorKind::Misuse, "{error}");
    assert_mentions(error, &["fork"]);
}

#[test]
fn an_inherited_producer_refuses_every_call() {
    in_own_process(BACK_ENDS, |io| {
        let it = Fixture::new(io, |config| config);
        let (producer, record) = (&it.producer, || Record::to(&it.topic).value("child"));
        let (pending, lane) = (it.send_and_hold("held"), producer.lane());
        let mut flush = Some(producer.flush());
        let status = in_forked_child(|| {
            assert_names_the_fork(&producer.send(record()).wait().unwrap_err());
            assert_names_the_fork(&producer.try_send(record()).unwrap_err());
            assert_names_the_fork(&lane.try_send(record()).unwrap_err());
            assert_names_the_fork(&producer.lane().try_send(record()).unwrap_err());
            assert_names_the_fork(&producer.topic(TOPIC).unwrap_err());
            assert_names_the_fork(&it.topic.ready().wait().unwrap_err());
            assert_names_the_fork(&outcome(&pending).unwrap_err().cause);
            for flush in [flush.take().unwrap(), producer.flush(), lane.flush()] {
                assert_mentions(&flush.wait().unwrap_err(), &["fork"]);
            }
            assert_mentions(&producer.close(LONG).wait().unwrap_err(), &["fork"]);
        });
        assert_eq!(status, 0);

        it.cluster.release();
        outcome(&pending).unwrap();
        it.deliver("after");
        assert_eq!(it.log(), ["held", "after"]);
    });
}

#[test]
fn an_inherited_transaction_refuses_every_call() {
    let cases = BACK_ENDS.into_iter().flat_map(|io| ["commit", "abort", "drop"].map(|it| (io, it)));
    in_own_process(cases, |(io, ending)| {
        let cluster = cluster(1, 1);
        let config = config(cluster.bootstrap_servers(), io);
        let producer = TransactionalProducer::connect(config, "id").wait().unwrap();
        let (topic, txn) = (producer.topic(TOPIC).unwrap(), producer.begin().wait().unwrap());
        outcome(&txn.try_send(Record::to(&topic).value("parent")).unwrap()).unwrap();
        let mut open = Some(txn);
        let status = in_forked_child(|| {
            let txn = open.take().unwrap();
            assert_names_the_fork(&txn.send(Record::to(&topic)).wait().unwrap_err());
            assert_mentions(&txn.flush().wait().unwrap_err(), &["fork"]);
            assert_names_the_fork(txn.outcome().wait().unwrap_err().cause());
            match ending {
                "commit" => assert_names_the_fork(txn.commit().wait().unwrap_err().cause()),
                "abort" => assert_names_the_fork(&txn.abort().wait().unwrap_err()),
                _ => drop(txn),
            }
            assert_names_the_fork(producer.begin().wait().unwrap_err().cause());
            assert_names_the_fork(&producer.close(LONG).wait().unwrap_err());
        });
        assert_eq!(status, 0);

        open.unwrap().commit().wait().unwrap();
        assert_eq!(committed(&cluster, TOPIC, 0), ["parent"]);
    });
}

#[test]
fn a_child_can_drop_what_it_inherited_and_connect_anew() {
    in_own_process(BACK_ENDS, |io| {
        let cluster = cluster(1, 1);
        let config = config(cluster.bootstrap_servers(), io).request_timeout(LONG / 2);
        let admit = |text: &str| {
            let producer = Producer::connect(config.clone().linger(LONG / 2)).wait().unwrap();
            let topic = producer.topic(TOPIC).unwrap();
            topic.ready().wait().unwrap();
            let receipt = producer.try_send(Record::to(&topic).value(text)).unwrap();
            (producer, topic, receipt)
        };
        let mut parents = Some(admit("parent"));
        let status = in_forked_child(|| {
            drop(parents.take());
            admit("child").0.close(LONG).wait().unwrap();
        });
        assert_eq!(status, 0);

        parents.unwrap().0.close(LONG).wait().unwrap();
        assert_eq!(committed(&cluster, TOPIC, 0), ["child", "parent"]);
    });
}

/// A lock that another thread holds at the fork is never released in the child.
#[test]
fn a_fork_in_the_middle_of_sending_hangs_nothing() {
    in_own_process(BACK_ENDS, |io| {
        let (it, is_done) = (Fixture::new(io, |config| config), AtomicBool::new(false));
        let use_it = || {
            let producer = it.producer.clone();
            producer.stats();
            it.topic.leader(0);
            let sent = producer.try_send(Record::to(&it.topic).value("v"));
            (sent, producer.lane().flush().wait(), producer.flush().wait(), producer.topic(TOPIC))
        };
        let (sent, statuses) = thread::scope(|scope| {
            let sender = scope.spawn(|| {
                let mut sent = 0;
                while !is_done.load(Relaxed) {
                    use_it().0.unwrap();
                    sent += 1;
                }
                sent
            });
            let fork = |_| in_forked_child(|| assert_names_the_fork(&use_it().0.unwrap_err()));
            let statuses = catch_unwind(AssertUnwindSafe(|| (0..2000).map(fork).sum::<i32>()));
            is_done.store(true, Relaxed);
            (sender.join().unwrap(), statuses.unwrap())
        });
        assert_eq!((statuses, it.log().len()), (0, sent));
    });
}

#[test]
fn a_fork_in_the_middle_of_reading_hangs_nothing() {
    in_own_process(BACK_ENDS, |io| {
        let (it, is_done) = (Fixture::new(io, |config| config), AtomicBool::new(false));
        let failed = fail_a_record(&it);
        let read = || (it.topic.leader(0), failed.try_wait().unwrap().unwrap_err().fate);
        let statuses = thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    assert_eq!(read(), (Some(0), Fate::MaybeWritten));
                }
            });
            let fork = |_| in_forked_child(|| assert_eq!(read(), (None, Fate::MaybeWritten)));
            let statuses = catch_unwind(AssertUnwindSafe(|| (0..200).map(fork).sum::<i32>()));
            is_done.store(true, Relaxed);
            statuses.unwrap()
        });
        assert_eq!(statuses, 0);
    });
}

#[test]
fn a_child_leaves_an_unread_failure_for_its_parent_to_log() {
    in_own_process([Io::Epoll], |io| {
        let warnings = Arc::new(Warnings::default());
        tracing::subscriber::set_global_default(warnings.clone()).unwrap();
        let it = Fixture::new(io, |config| config);
        let mut failed = Some(fail_a_record(&it));
        let mut logs_at_drop = || {
            drop(failed.take());
            warnings.0.lock().unwrap().iter().any(|line| line.contains("dropped unread"))
        };
        assert_eq!(in_forked_child(|| assert!(!logs_at_drop())), 0);
        assert!(logs_at_drop());
    });
}

/// It closes the producer, so that only the receipt is left to hold the result.
fn fail_a_record(it: &Fixture) -> Receipt {
    let receipt = it.send_and_hold("held");
    it.producer.close(Duration::ZERO).wait().unwrap_err();
    receipt
}

#[test]
fn an_inherited_atomic_writer_refuses_every_call() {
    in_own_process(BACK_ENDS, |io| {
        let cluster = cluster(1, 1);
        let writer = AtomicWriter::connect(config(cluster.bootstrap_servers(), io), "id");
        let mut writer = Some(writer.wait().unwrap());
        let record = OwnedRecord::to(&writer.as_ref().unwrap().topic(TOPIC).unwrap());
        let status = in_forked_child(|| {
            let (writer, unit) = (writer.take().unwrap(), [record.clone().value("child")]);
            assert_names_the_fork(
                writer.write(unit.clone()).timeout(LONG).wait().unwrap_err().cause(),
            );
            assert_names_the_fork(writer.try_write(unit).unwrap_err().cause());
            assert_names_the_fork(writer.state().cause().unwrap());
            assert_names_the_fork(&writer.finished().wait());
            assert_names_the_fork(&writer.check().wait().unwrap_err());
            assert_names_the_fork(&writer.close(LONG).wait().unwrap_err());
        });
        assert_eq!(status, 0);
        writer.unwrap().write([record.value("parent")]).wait().unwrap();
        assert_eq!(committed(&cluster, TOPIC, 0), ["parent"]);
    });
}
