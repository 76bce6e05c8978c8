//! Every interleaving of a caller with a shard, a commit or a close, explored by loom.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use loom::thread;

use super::flush::FailureReporter;
use super::inbox::Mail;
use super::lane::Lane;
use super::lane_group::flush_lane;
use super::lane_source::LaneSource;
use super::producer_record::ProducerRecord;
use super::receipt::Receipt;
use super::send::{Waiter, poll_send};
use super::shard::Shard;
use super::shared::SharedProducer;
use super::sync::Wakeups;
use super::topic::Topic;
use crate::io::clock::Clock;
use crate::io_event::Machine;
use crate::metadata::{Leader, TopicSnapshot};
use crate::producer::delivery::Written;
use crate::producer::message::TxnContext;
use crate::producer::source::BatchSource;
use crate::protocol::ProducerIdAndEpoch;
use crate::protocol::error_action::Mode;
use crate::record::encoding::{Content, Value};
use crate::time::Time;
use crate::txn::TxnStatus;
use crate::{Error, ErrorKind, Result, Settings};

const BUDGET: usize = 64 << 10;
static MOST_OF_THE_BUDGET: [u8; BUDGET * 2 / 3] = [0; BUDGET * 2 / 3];

/// A producer with one partition, which the test serves in place of a shard and its broker.
#[derive(Clone)]
struct Fixture {
    producer: Arc<SharedProducer>,
    topic: Arc<Topic>,
}

fn model(check: fn(Fixture)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || spawn(move || check(Fixture::new())).join().unwrap());
}

/// Loom's own stacks are too small for unoptimised code.
fn spawn<T: Send + 'static>(run: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 16).spawn(run).unwrap()
}

impl Fixture {
    fn new() -> Self {
        let settings = Settings { memory_budget: BUDGET, shards: 2, ..Settings::default() };
        let producer =
            SharedProducer::new(settings, None, Clock::Virtual(Arc::default()), 0).unwrap();
        let fixture = Self { topic: producer.admission.topics.get_or_add("t").unwrap(), producer };
        let leaders = vec![Leader { node: 0, epoch: 0 }];
        let known = TopicSnapshot { leaders, ..(*fixture.topic.snapshot()).clone() };
        fixture.topic.publish(Arc::new(known));
        fixture.serve(&mut 0);
        fixture
    }

    fn record<'a>(&'a self, value: &'a [u8]) -> ProducerRecord<'a> {
        let content = Content { value: Value::Borrowed(value), ..Content::default() };
        ProducerRecord {
            topic: &self.topic,
            topic_index: 0,
            content,
            partition: Some(0),
            timestamp: None,
        }
    }

    fn send(&self, lane: &Arc<Lane>, value: &[u8]) -> Result<Receipt> {
        self.producer.admission.try_send(lane, &self.record(value))
    }

    fn send_from_a_thread(&self, lane: &Arc<Lane>) -> thread::JoinHandle<Result<Receipt>> {
        let (fixture, lane) = (self.clone(), lane.clone());
        spawn(move || fixture.send(&lane, b"v"))
    }

    /// Writes the batches that have been opened, and gives the other mail.
    fn serve(&self, log_end: &mut i64) -> Vec<Mail> {
        let (SharedProducer { admission, settlement, .. }, mut mail) =
            (&*self.producer, Vec::new());
        admission.inboxes.first().collect(Time(0), &mut mail);
        let mut source = LaneSource::new(settlement.clone(), admission.topics.clone(), false);
        mail.retain(|mail| {
            let Mail::BatchOpened(lane, opened) = mail else { return true };
            let id = source.add(lane.clone(), opened.tp);
            let (batch, _) = source.take_ready(|take| take(id));
            let written = Written { partition: 0, first_offset: Some(*log_end), append_time: None };
            *log_end += i64::from(batch.count());
            source.settle([(batch, Ok(written))].into_iter(), 0);
            false
        });
        mail
    }
}

fn offset(receipt: &Receipt) -> Option<i64> {
    receipt.result()?.unwrap().offset
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

fn flag() -> (Arc<Flag>, Waker) {
    let flag = Arc::<Flag>::default();
    (flag.clone(), flag.into())
}

#[test]
fn an_append_that_races_the_seal_is_written_once_and_in_order() {
    model(|it| {
        let (lane, mut log_end) = (it.producer.lanes.add(), 0);
        let first = it.send(&lane, b"v").unwrap();
        let second = it.send_from_a_thread(&lane);
        it.serve(&mut log_end);
        let second = second.join().unwrap().unwrap();
        it.serve(&mut log_end);
        assert_eq!((offset(&first), offset(&second), log_end), (Some(0), Some(1), 2));
        assert_eq!(it.producer.admission.budget.used(), 0);
    });
}

#[test]
fn an_append_that_races_a_commit_is_refused_or_holds_the_barrier() {
    model(|it| {
        let (identity, mode) = (ProducerIdAndEpoch::NONE, Mode::TransactionV2);
        let ready = TxnStatus::Ready(TxnContext { serial: 1, identity, mode });
        it.producer.transactions.publish(ready, &mut Wakeups::default());
        let Poll::Ready(Ok(txn)) = it.producer.transactions.begin().poll(Waker::noop()) else {
            panic!("it did not begin");
        };
        let sender = spawn({
            let (it, txn) = (it.clone(), txn.clone());
            move || it.send(&txn.lanes.add(), b"v")
        });
        drop(txn.commit(None));
        let Some(Mail::EndTxn(_, mut barrier)) = it.serve(&mut 0).pop() else {
            panic!("a batch was opened after the end");
        };
        assert!(barrier.batches.is_done(None) && txn.txn().error.get().is_none());
        match sender.join().unwrap() {
            Ok(receipt) => assert_eq!(offset(&receipt), Some(0), "EndTxn would have passed it"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Closed),
        }
    });
}

#[test]
fn an_append_that_races_a_close_is_refused_or_already_in_the_mail() {
    model(|it| {
        let sender = it.send_from_a_thread(&it.producer.lanes.add());
        it.producer.close(Duration::MAX);
        it.serve(&mut 0);
        match sender.join().unwrap() {
            Ok(receipt) => assert_eq!(offset(&receipt), Some(0)),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Closed),
        }
    });
}

#[test]
fn a_shard_that_parks_as_a_record_comes_is_woken() {
    model(|it| {
        let (woken, waker) = flag();
        let sender = it.send_from_a_thread(&it.producer.lanes.add());
        let inbox = it.producer.admission.inboxes.first();
        let has_parked = inbox.park(&waker, Time::NEVER, [].into_iter()).is_some();
        sender.join().unwrap().unwrap();
        assert_eq!(woken.0.load(SeqCst), has_parked);
        it.serve(&mut 0);
    });
}

#[test]
fn a_shard_that_turns_as_the_producer_stops_finishes_or_turns_again() {
    model(|it| {
        let ((woken, waker), mut shard) = (flag(), Shard::new(it.producer.clone(), 1));
        let stopper = spawn(move || it.producer.stop(&Error::new(ErrorKind::Closed, "stop")));
        shard.turn(Time(0));
        let sleeps = !shard.is_finished() && shard.park(&waker).is_some();
        stopper.join().unwrap();
        assert_eq!(woken.0.load(SeqCst), sleeps);
    });
}

#[test]
fn a_receipt_and_a_flush_that_are_polled_as_the_batch_settles_are_woken() {
    model(|it| {
        let lane = it.producer.lanes.add();
        let mut receipt = it.send(&lane, b"v").unwrap();
        let mut flush =
            flush_lane(&it.producer.admission, &lane, &FailureReporter::new(&lane.failures));
        let shard = spawn(move || drop(it.serve(&mut 0)));
        let [(receipt_woken, receipt_waker), (flush_woken, flush_waker)] = [flag(), flag()];
        let is_flushed = flush.poll(Some(&flush_waker)).is_ready();
        let is_received = receipt.poll(&receipt_waker).is_ready();
        shard.join().unwrap();
        assert!(is_received || !is_flushed, "the flush ended before its record");
        assert!(is_received || receipt_woken.0.load(SeqCst));
        assert!(is_flushed || flush_woken.0.load(SeqCst));
    });
}

#[test]
fn a_send_that_starts_to_wait_as_room_is_freed_or_the_lane_closes_is_woken() {
    fn check(it: Fixture, closes: bool) {
        let (lane, large) = (it.producer.lanes.add(), it.record(&MOST_OF_THE_BUDGET));
        it.send(&lane, &MOST_OF_THE_BUDGET).unwrap();
        let other = spawn({
            let it = it.clone();
            move || if closes { it.producer.close(Duration::MAX) } else { drop(it.serve(&mut 0)) }
        });
        let ((woken, waker), mut blocked) = (flag(), None);
        let (to, waiter) = ((&it.producer.admission, &lane), Waiter::Future(&waker));
        let mut poll = || poll_send(to, &large, None, &mut blocked, waiter);
        let mut result = poll();
        other.join().unwrap();
        if result.is_pending() {
            assert!(woken.0.load(SeqCst), "the send would wait for its deadline");
            result = poll();
        }
        assert_eq!(result.map(|result| result.is_err()), Poll::Ready(closes));
        it.serve(&mut 0);
    }
    model(|it| check(it, false));
    model(|it| check(it, true));
}
