//! When a poll writes, returns and sleeps.

use std::fs;
use std::future::{pending, ready};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::sleep;
use std::time::{Duration, Instant};

use kring::internal::with_resolver;
use kring::local::{Polled, PolledTransactional};
use kring::{Acks, ErrorKind, Receipt, Record};
use kring_mock::{Api, Cluster, Effect, Fault};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::gettid;

use crate::fixture::{BRIEF, LONG, TOPIC, cluster, config};
use crate::hosts::{ALL, BackEnd, on, on_each_back_end, on_threads};
use crate::local_fixture::{LocalFixture, warm};
use crate::seccomp::forbid;
use crate::support::{PATIENCE, wait_until};

/// Or the other tests would try one kind of ring twice.
#[test]
fn of_the_two_rings_only_the_plain_one_reads_with_a_system_call() {
    on_threads([BackEnd::Ring, BackEnd::PlainRing], |back_end| {
        let cluster = cluster(1, 1);
        let (mut producer, topic) = warm(config(cluster.bootstrap_servers(), back_end.enter()));
        forbid(libc::SYS_recvfrom, libc::EIO);
        let receipt = producer.try_send(Record::to(&topic)).unwrap();
        while receipt.try_wait().is_none() && producer.stats().total().request_errors.is_empty() {
            producer.poll(BRIEF / 10).unwrap();
        }
        let has_reply = receipt.try_wait().is_some();
        assert_eq!(has_reply, back_end == BackEnd::Ring, "these tests need Linux 6.1");
    });
}

#[test]
fn with_nothing_in_flight_one_poll_writes_to_every_broker() {
    on_each_back_end(|io| {
        let cluster = cluster(3, 3);
        let (mut producer, topic) = warm(config(cluster.bootstrap_servers(), io));
        for round in 2..40 {
            if round == 20 {
                // From here on it also keeps its descriptor up to date.
                producer.as_fd();
            }
            for partition in 0..3 {
                producer.try_send(Record::to(&topic).partition(partition)).unwrap();
            }
            match round % 3 {
                0 => producer.poll(Duration::ZERO).unwrap(),
                1 => producer.wait(ready(()), Duration::ZERO).unwrap(),
                _ => drop(producer.wait(pending::<()>(), Duration::ZERO).unwrap_err()),
            }
            wait_until("they have arrived", || cluster.counters().records == 3 * round);
            producer.wait(producer.flush(), LONG).unwrap().unwrap();
        }
    });
}

#[track_caller]
fn assert_keeps_its_timeouts(producer: &mut Polled, receipt: &mut Receipt) {
    for timeout in [Duration::ZERO, Duration::from_nanos(1), BRIEF / 100, BRIEF] {
        let start = Instant::now();
        assert_eq!(producer.wait(&mut *receipt, timeout).unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(start.elapsed() >= timeout);
        producer.poll(timeout).unwrap();
        assert!(start.elapsed() < PATIENCE);
    }
    wait_until("a poll sleeps for its whole timeout", || {
        let start = Instant::now();
        producer.poll(BRIEF).unwrap();
        start.elapsed() >= BRIEF
    });
}

#[test]
fn poll_wait_and_close_return_by_their_timeouts_while_the_broker_is_silent() {
    on_each_back_end(|io| {
        let cluster = cluster(1, 1);
        let (mut producer, topic) = warm(config(cluster.bootstrap_servers(), io));
        cluster.inject(Fault::new(Api::Produce, Effect::HoldReply).always());
        let mut receipt = producer.try_send(Record::to(&topic)).unwrap();
        assert_keeps_its_timeouts(&mut producer, &mut receipt);
        assert_eq!(producer.close(BRIEF).unwrap_err().maybe_written, 1);
    });
}

#[test]
fn poll_and_wait_return_by_their_timeouts_while_the_resolver_hangs() {
    on_each_back_end(|io| {
        let builder = Cluster::builder().brokers(2).advertised_host("broker.test");
        let cluster = builder.topic(TOPIC, 1).start().unwrap();
        let (stall, (entered, stalled)) = (Arc::new(Mutex::new(())), mpsc::channel());
        let gate = stall.clone();
        let (mut producer, topic) =
            warm(with_resolver(config(cluster.address(0).unwrap(), io), move |address| {
                let _ = entered.send(());
                drop(gate.lock());
                Ok(vec![SocketAddr::from(([127, 0, 0, 1], address.port))])
            }));
        let held = stall.lock().unwrap();
        stalled.try_iter().for_each(drop);
        cluster.disconnect_broker(0).unwrap();
        let mut receipt = producer.try_send(Record::to(&topic)).unwrap();
        while stalled.try_recv().is_err() {
            producer.poll(BRIEF / 10).unwrap();
        }
        assert_keeps_its_timeouts(&mut producer, &mut receipt);
        drop(held);
        assert_eq!(producer.wait(receipt, LONG).unwrap().unwrap().offset, Some(1));
    });
}

/// The loop that the documentation shows, with no timeout to rescue it.
macro_rules! poll_for {
    ($producer:ident, $result:expr) => {
        loop {
            match $result {
                Some(result) => break result,
                None => $producer.poll(Duration::MAX).unwrap(),
            }
        }
    };
}

#[test]
fn a_long_poll_returns_for_every_kind_of_result() {
    on_each_back_end(|io| {
        let cluster = cluster(1, 1);
        let config = config(cluster.bootstrap_servers(), io).memory_budget(64 << 10);
        for config in [config.clone(), config.acks(Acks::None).idempotence(false)] {
            let mut producer = Polled::connect(config).unwrap();
            let topic = producer.topic(TOPIC).unwrap();
            let mut ready = topic.ready();
            poll_for!(producer, ready.try_wait()).unwrap();
            for _ in 0..50 {
                let receipt = producer.try_send(Record::to(&topic)).unwrap();
                poll_for!(producer, receipt.try_wait()).unwrap();
                let mut ready = topic.ready();
                poll_for!(producer, ready.try_wait()).unwrap();
            }
            for _ in 0..50 {
                poll_for!(producer, producer.try_send(Record::to(&topic).value(&[0; 9000])).ok());
            }
        }
    });
}

#[test]
fn a_long_poll_returns_for_a_result_that_needs_no_io() {
    on_each_back_end(|io| {
        let cluster = cluster(1, 1);
        let config = config(cluster.bootstrap_servers(), io).linger(LONG / 2);
        let mut producer = PolledTransactional::connect(config, "id").unwrap();
        let topic = producer.topic(TOPIC).unwrap();
        producer.wait(topic.ready(), LONG).unwrap().unwrap();

        let empty = producer.wait(producer.begin(), LONG).unwrap().unwrap();
        let mut flush = empty.flush();
        poll_for!(producer, flush.try_wait()).unwrap();
        let mut commit = empty.commit();
        poll_for!(producer, commit.try_wait()).unwrap();

        let unsent = producer.wait(producer.begin(), LONG).unwrap().unwrap();
        let receipt = unsent.try_send(Record::to(&topic)).unwrap();
        producer.poll(Duration::ZERO).unwrap();
        let mut abort = unsent.abort();
        let failure = poll_for!(producer, receipt.try_wait()).unwrap_err();
        assert_eq!(failure.cause.kind(), ErrorKind::Aborted);
        poll_for!(producer, abort.try_wait()).unwrap();
        assert_eq!(cluster.request_count(Api::Produce), 0);
    });
}

fn is_readable(producer: &Polled, timeout: Duration) -> bool {
    let timeout = Timespec::try_from(timeout).unwrap();
    poll(&mut [PollFd::new(producer, PollFlags::IN)], Some(&timeout)) != Ok(0)
}

#[test]
fn an_idle_producer_is_neither_readable_nor_due_until_it_is_given_work() {
    on_each_back_end(|io| {
        let cluster = cluster(2, 2);
        let (mut producer, topic) = warm(config(cluster.bootstrap_servers(), io));
        let is_due = |it: &Polled| it.next_deadline().is_some_and(|due| due <= Instant::now());
        for _ in 0..3 {
            let settles = (0..20).any(|_| {
                producer.poll(Duration::ZERO).unwrap();
                !is_readable(&producer, BRIEF / 2) && !is_due(&producer)
            });
            assert!(settles, "a loop would spin");

            let receipt = producer.try_send(Record::to(&topic).partition(0)).unwrap();
            assert!(is_due(&producer));
            producer.wait(receipt, LONG).unwrap().unwrap();
            producer.poll(Duration::ZERO).unwrap();
            cluster.disconnect_broker(0).unwrap();
            assert!(is_readable(&producer, PATIENCE));
        }
    });
}

#[test]
fn a_thread_sleeps_while_its_producer_is_idle_or_waits_for_a_reply() {
    on(ALL, async |host, io| {
        let status = format!("/proc/self/task/{}/status", gettid().as_raw_nonzero());
        let sleeps = move || {
            let activity = || -> Vec<_> {
                let status = fs::read_to_string(&status).unwrap();
                let tells = |line: &&str| line.starts_with("State") || line.contains("ctxt");
                status.lines().filter(tells).map(str::to_owned).collect()
            };
            wait_until("the thread sleeps on end", || {
                let before = activity();
                sleep(3 * BRIEF);
                before[0].contains("sleeping") && activity() == before
            });
        };
        let mut it = LocalFixture::on(cluster(2, 2), host, io, |it| it.linger(BRIEF / 10)).await;
        it.deliver(0, "v").await;
        it.deliver(1, "v").await;
        it.cluster.disconnect_broker(1).unwrap();
        it.producer.beside(sleeps.clone()).await;
        it.send_and_hold("held").await;
        it.producer.beside(sleeps).await;
    });
}
