//! Every interleaving of a caller with a shard, a commit or a close, explored by loom.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use loom::thread;

use super::flush::Reporter;
use super::hub::Hub;
use super::inbox::{Mail, ShardMail};
use super::lane::{Lane, Record};
use super::receipt::{Receipt, Written};
use super::scope::{Scope, Session};
use super::sync::Wakeups;
use super::topic::{Leader, Topic};
use crate::io::clock::Clock;
use crate::protocol::error_action::Mode;
use crate::protocol::{ProducerIdAndEpoch, TopicId};
use crate::record::encoding::{Content, Value};
use crate::time::Time;
use crate::{Error, ErrorKind, Settings};

const BUDGET: usize = 64 << 10;
static MOST_OF_THE_BUDGET: [u8; BUDGET * 2 / 3] = [0; BUDGET * 2 / 3];

fn model(check: impl Fn(Arc<Hub>, Arc<Topic>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    let check = Arc::new(check);
    builder.check(move || {
        let check = check.clone();
        spawn(move || {
            let settings = Settings { memory_budget: BUDGET, ..Settings::default() };
            let hub = Hub::new(settings, None, Clock::Virtual(Arc::default()), 0).unwrap();
            let topic = hub.topic("t").unwrap();
            topic.update(Time(0), TopicId::default(), &[Leader { node: 0, epoch: 0 }]);
            serve(&hub, &mut 0);
            check(hub, topic);
        })
        .join()
        .unwrap();
    });
}

/// Loom's own stacks are too small for unoptimised code.
fn spawn<T: Send + 'static>(run: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 16).spawn(run).unwrap()
}

fn record<'a>(topic: &'a Arc<Topic>, value: &'a [u8]) -> Record<'a> {
    let content = Content { value: Value::Borrowed(value), ..Content::default() };
    Record { topic, content, partition: Some(0), timestamp: None }
}

fn send_from_a_thread(
    lane: &Arc<Lane>,
    topic: &Arc<Topic>,
) -> thread::JoinHandle<Result<Receipt, Error>> {
    let (lane, topic) = (lane.clone(), topic.clone());
    spawn(move || lane.try_send(&record(&topic, b"v")))
}

/// Does as a shard and its broker would with the mail that has come.
fn serve(hub: &Hub, log_end: &mut i64) {
    let mut mail = Vec::new();
    hub.first_mailbox().collect(Time(0), &mut mail);
    for mail in mail {
        if let Mail::Shard(ShardMail::Opened(ticket)) = mail {
            let (batch, _) = ticket.lane.counter().take(&ticket);
            let written = Written { partition: 0, first_offset: Some(*log_end), append_time: None };
            *log_end += i64::from(batch.count());
            batch.settle(Ok(written), &mut Wakeups::default());
        }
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
fn an_append_that_races_the_seal_lands_once_and_in_order() {
    model(|hub, topic| {
        let (lane, mut log_end) = (hub.lane(), 0);
        let first = lane.try_send(&record(&topic, b"v")).unwrap();
        let second = send_from_a_thread(&lane, &topic);
        serve(&hub, &mut log_end);
        let second = second.join().unwrap().unwrap();
        serve(&hub, &mut log_end);
        assert_eq!((offset(&first), offset(&second), log_end), (Some(0), Some(1), 2));
        assert_eq!(hub.budget.used(), 0);
    });
}

#[test]
fn an_append_that_races_a_commit_is_refused_or_holds_the_barrier() {
    model(|hub, topic| {
        let session = Session { identity: ProducerIdAndEpoch::NONE, mode: Mode::TransactionV2 };
        let scope = Arc::new(Scope::new(&hub, 1, session, false));
        let sender = spawn({
            let (hub, scope) = (hub.clone(), scope.clone());
            move || scope.lane(&hub).try_send(&record(&topic, b"v"))
        });
        drop(scope.commit(&hub, None));
        let mut barrier = scope.lanes.barrier(&hub);
        let was_open = barrier.is_done(None);
        match sender.join().unwrap() {
            Ok(_) => assert!(!was_open, "EndTxn would have passed the record"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Closed),
        }
        serve(&hub, &mut 0);
        assert!(barrier.is_done(None) && scope.doomed_by().is_none());
    });
}

#[test]
fn an_append_that_races_a_close_is_refused_or_already_in_the_mail() {
    model(|hub, topic| {
        let sender = send_from_a_thread(&hub.lane(), &topic);
        hub.close(Duration::MAX);
        serve(&hub, &mut 0);
        match sender.join().unwrap() {
            Ok(receipt) => assert_eq!(offset(&receipt), Some(0)),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Closed),
        }
    });
}

#[test]
fn a_shard_that_parks_as_a_record_comes_is_woken() {
    model(|hub, topic| {
        let (woken, waker) = flag();
        let sender = send_from_a_thread(&hub.lane(), &topic);
        let has_parked = hub.first_mailbox().park(&waker, Time::NEVER, [].into_iter()).is_some();
        sender.join().unwrap().unwrap();
        assert_eq!(woken.0.load(SeqCst), has_parked);
        serve(&hub, &mut 0);
    });
}

#[test]
fn a_receipt_and_a_flush_that_are_polled_as_the_batch_settles_are_woken() {
    model(|hub, topic| {
        let lane = hub.lane();
        let (mut receipt, mut flush) = (
            lane.try_send(&record(&topic, b"v")).unwrap(),
            lane.flush(&Reporter::new(&lane.failures)),
        );
        let shard = spawn(move || serve(&hub, &mut 0));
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
fn a_sender_that_starts_to_wait_as_room_is_freed_or_the_lane_closes_is_woken() {
    for closes in [false, true] {
        model(move |hub, topic| {
            let (lane, large) = (hub.lane(), record(&topic, &MOST_OF_THE_BUDGET));
            lane.try_send(&large).unwrap();
            let other = spawn({
                let hub = hub.clone();
                move || if closes { hub.close(Duration::MAX) } else { serve(&hub, &mut 0) }
            });
            let ((woken, waker), mut waiting) = (flag(), None);
            let mut result = lane.poll_send(&large, None, &mut waiting, &waker);
            other.join().unwrap();
            if result.is_pending() {
                assert!(woken.0.load(SeqCst), "the sender would wait for its deadline");
                result = lane.poll_send(&large, None, &mut waiting, &waker);
            }
            assert_eq!(result.map(|result| result.is_err()), Poll::Ready(closes));
            serve(&hub, &mut 0);
        });
    }
}
