//! A shard: one thread's [`Sender`], fed from its inbox and lent the lanes.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Weak};
use std::task::{Poll, Wake, Waker};

use super::flush_tracker::{EndTxnBarrier, FlushBarrier};
use super::idle_topics::IdleTopics;
use super::inbox::{Inbox, Inboxes, Mail, Preconnect};
use super::lane_source::LaneSource;
use super::lifecycle::{Stage, closed};
use super::metadata_waiters::TopicWaiters;
use super::reply::ReplySender;
use super::shared::SharedProducer;
use super::sync::Ordering::Relaxed;
use super::topic::Topic;
use crate::io_event::{Action, ConnectionId, Event, Machine};
use crate::metadata::{MetadataMessage, MetadataWait, MetadataWaiters};
use crate::metrics::{Measurement, Window};
use crate::producer::message::{BatchOpened, ProduceMessage};
use crate::sender::{Message, Notice, Runtime, Sender};
use crate::time::{Now, Time};
use crate::txn::{TxnMessage, TxnStatus};
use crate::{Error, ErrorKind, Ownership, Result};

pub struct Shard {
    pub sender: Sender,
    runtime: ShardRuntime,
    mail: Vec<Mail>,
    /// Has the first shard turn.
    waker: Waker,
    end_txn_barrier: Option<EndTxnBarrier>,
    /// The batches that a close waits for.
    close_barrier: Option<FlushBarrier>,
    /// Calls of `check`, with when each began.
    checks: Vec<(Time, ReplySender<Ownership>)>,
    /// It has had an event, or mail that is not about records to be sent.
    has_news: bool,
    is_finished: bool,
}

struct ShardRuntime {
    producer: Arc<SharedProducer>,
    index: usize,
    source: LaneSource,
    waiters: BTreeMap<u32, TopicWaiters>,
    preconnects: Vec<Arc<Preconnect>>,
    idle_topics: IdleTopics,
}

impl Shard {
    pub fn new(producer: Arc<SharedProducer>, index: usize) -> Self {
        let SharedProducer { admission, settlement, seed, .. } = &*producer;
        let (now, seed) = (admission.clock.now(), seed.wrapping_add(index as u64));
        let sender = Sender::new(&admission.settings, index, now, seed);
        let waker = Waker::from(Arc::new(WakeFirstShard(Arc::downgrade(&admission.inboxes))));
        let _ = settlement.unread.reminder.set(waker.clone());
        let _ = admission.budget.reminder.set(waker.clone());
        let idle_topics = IdleTopics::new(admission.settings.metadata_max_idle, now);
        let stops = admission.settings.stop_on_failure;
        let source = LaneSource::new(settlement.clone(), admission.topics.clone(), stops);
        let (waiters, preconnects, mail, end_txn_barrier, close_barrier) = Default::default();
        let runtime = ShardRuntime { producer, index, source, waiters, preconnects, idle_topics };
        let (checks, has_news, is_finished) = Default::default();
        Self {
            sender,
            runtime,
            mail,
            waker,
            end_txn_barrier,
            close_barrier,
            checks,
            has_news,
            is_finished,
        }
    }

    /// Whether a caller may have a new result since the last call, other than by a deadline.
    pub fn take_has_results(&mut self) -> bool {
        mem::take(&mut self.has_news) | mem::take(&mut self.runtime.source.has_settled)
    }

    fn inbox(&self) -> &Inbox {
        self.runtime.producer.admission.inboxes.of(self.runtime.index)
    }

    fn read_mail(&mut self, now: Time) {
        let ShardRuntime { producer, index, source, waiters, preconnects, .. } = &mut self.runtime;
        let (topics, sender) = (&producer.admission.topics, &mut self.sender);
        producer.admission.inboxes.of(*index).collect(now, &mut self.mail);
        let mut trims = false;
        for mail in self.mail.drain(..) {
            self.has_news |= !matches!(mail, Mail::BatchOpened(..));
            let message = match mail {
                Mail::BatchOpened(lane, batch @ BatchOpened { tp, .. }) => {
                    if producer.admission.settings.stop_on_failure
                        && let Some(cause) = topics.at(tp.topic).stopped_by(Some(tp.index))
                    {
                        sender
                            .on_message(Message::Produce(ProduceMessage::StopPartition(tp, cause)));
                    }
                    let txn = lane.txn().map(|txn| txn.context);
                    Message::Produce(ProduceMessage::BatchOpened(source.add(lane, tp), batch, txn))
                }
                Mail::ForSender(message) => message,
                Mail::Parked(topic, lane) => {
                    waiters_for(waiters, &topic).add_lane(lane);
                    Message::Metadata(MetadataMessage::Await(topic.index))
                }
                Mail::AwaitTopic(topic, need, result) => {
                    waiters_for(waiters, &topic).calls.push((result, need, now));
                    Message::Metadata(MetadataMessage::Await(topic.index))
                }
                Mail::EndTxn(end, barrier) => {
                    Message::Txn(self.end_txn_barrier.insert(barrier).serial, *end)
                }
                Mail::Preconnect(call) => {
                    preconnects.push(call);
                    sender.produce.preconnect_at = Time::AT_ONCE;
                    continue;
                }
                Mail::Check(result) => {
                    self.checks.push((now, result));
                    sender.start_check(now);
                    continue;
                }
                Mail::Trim => {
                    trims = true;
                    continue;
                }
                Mail::Wake => continue,
            };
            sender.on_message(message);
        }
        if trims {
            self.mail.shrink_to_fit();
            producer.admission.inboxes.of(*index).trim();
            preconnects.shrink_to_fit();
            source.trim();
            sender.trim();
        }
    }

    /// Reads the mail, and has the sender turn. `drained` is a transaction whose barrier is done: the
    /// mail then has the report of every batch that failed.
    fn turn_sender(&mut self, now: Now, drained: Option<u64>) {
        // Before the stage, or the mail that announces a stop could be read and the stop missed.
        self.read_mail(now.monotonic);
        if let Stage::Stopping(cause) = self.runtime.producer.lifecycle.stage() {
            self.read_mail(now.monotonic);
            self.sender.abandon(now, &cause, &mut self.runtime);
            self.runtime.poll_preconnects(|_, _| Poll::Ready(Err(cause.clone())));
            self.is_finished = true;
            return;
        }
        drained
            .inspect(|serial| self.sender.on_message(Message::Txn(*serial, TxnMessage::Drained)));
        self.sender.turn(now, &mut self.runtime);
    }

    fn answer_checks(&mut self) {
        for (started, caller) in mem::take(&mut self.checks) {
            match self.sender.poll_check(started) {
                Poll::Ready(result) => _ = caller.send(result),
                Poll::Pending if caller.is_closed() => {}
                Poll::Pending => self.checks.push((started, caller)),
            }
        }
    }

    /// What the first shard does for the whole producer, from time to time.
    fn maintain(&mut self, now: Time) {
        let ShardRuntime { producer, idle_topics, .. } = &mut self.runtime;
        let net = &mut self.sender.cx.net;
        producer.settlement.unread.log_if_due(now).inspect(|due| net.wake_by(*due));
        producer.admission.budget.review_if_due(now).inspect(|due| net.wake_by(*due));
        net.wake_by(producer.admission.recorders.publish(now));
        if net.is_due(idle_topics.next_search) {
            if let Some(serial) = idle_topics.forget(producer, now) {
                let raise = Message::Txn(serial, TxnMessage::RaiseEpoch);
                producer.admission.inboxes.post_to_first(Mail::ForSender(raise));
            }
            net.wake_by(idle_topics.next_search);
        }
    }

    /// The first shard decides when a closing producer is done, since the others may need it.
    fn drain(&mut self, deadline: Time) {
        self.checks.clear();
        let producer = &self.runtime.producer;
        let barrier = self.close_barrier.get_or_insert_with(|| producer.lanes.barrier());
        if barrier.is_done(Some(&self.waker)) && producer.transactions.is_idle() {
            if self.sender.finish_telemetry() || self.sender.cx.net.is_due(deadline) {
                producer.stop(&closed());
            }
        } else if self.sender.cx.net.is_due(deadline) {
            let message = "the producer was closed, and its time to deliver ran out";
            producer.stop(&Error::new(ErrorKind::Closed, message).after(self.sender.last_error()));
        }
    }
}

impl Machine for Shard {
    fn on_event(&mut self, now: Time, id: ConnectionId, event: Event<'_>) {
        if !self.is_finished {
            self.has_news = true;
            self.sender.on_event(now, id, event);
        }
    }

    fn turn(&mut self, monotonic: Time) {
        if self.is_finished {
            return;
        }
        let clock = &self.runtime.producer.admission.clock;
        let now =
            Now { monotonic, since_boot: clock.since_boot(), wall_ms: clock.coarse_wall_ms() };
        if self.runtime.index == 0 {
            self.runtime.producer.task.poll_if_due();
        }
        self.turn_sender(now, None);
        // What that turn has ended need not wait for another pass.
        if self.runtime.index == 0 && !self.is_finished && self.runtime.producer.task.poll_if_due()
        {
            self.turn_sender(now, None);
        }
        if self.is_finished || self.runtime.index > 0 {
            return;
        }
        if let Some(done) = self.end_txn_barrier.take_if(|it| it.batches.is_done(Some(&self.waker)))
        {
            self.turn_sender(now, Some(done.serial));
        }
        self.maintain(monotonic);
        match self.runtime.producer.lifecycle.stage() {
            Stage::Running => self.answer_checks(),
            Stage::Draining(deadline) => self.drain(deadline),
            Stage::Stopping(_) => {}
        }
    }

    fn next_action(&mut self) -> Option<Action> {
        self.sender.cx.net.actions.pop_front()
    }

    fn park(&mut self, waker: &Waker) -> Option<Time> {
        if self.runtime.index == 0 && self.runtime.producer.task.is_woken() {
            return None;
        }
        let Sender { cx, produce, .. } = &self.sender;
        self.inbox().park(waker, cx.net.deadline, produce.busy_brokers())
    }

    fn has_mail(&self) -> bool {
        self.inbox().has_mail()
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }
}

impl Runtime for ShardRuntime {
    type Source = LaneSource;

    fn source(&mut self) -> &mut LaneSource {
        &mut self.source
    }

    fn post(&mut self, shard: usize, message: Message) {
        let inbox = self.producer.admission.inboxes.of(shard);
        inbox.post(Mail::ForSender(message), &mut self.source.wakeups);
    }

    fn notify(&mut self, notice: Notice) {
        let SharedProducer { admission, transactions, lifecycle, .. } = &*self.producer;
        let wakeups = &mut self.source.wakeups;
        match notice {
            Notice::Started => lifecycle.start(),
            Notice::Topic(new) => {
                let old = admission.topics.at(new.index).publish(new.clone());
                admission.budget.on_metadata([&old, &new], wakeups);
            }
            Notice::Txn(status) => {
                if let TxnStatus::Ready(next) = status {
                    self.idle_topics.on_next_txn(next);
                }
                transactions.publish(status, wakeups);
            }
            Notice::Health(report) => admission.budget.on_report(self.index, report, wakeups),
            Notice::Unreachable(cause) => {
                let transactional_id = admission.settings.shown_id();
                match &cause {
                    Some(cause) => tracing::warn!(transactional_id, "{cause}"),
                    None => tracing::info!(transactional_id, "the cluster is in reach again"),
                }
                lifecycle.set_unreachable(cause);
            }
            Notice::FatalError(cause) => self.producer.fail(&cause),
        }
    }

    fn record(&mut self, measurements: &[Measurement]) {
        self.producer.admission.recorders.record(self.index, measurements);
    }

    fn take_window(&mut self) -> Window {
        self.producer.admission.recorders.take_window()
    }

    fn poll_preconnects(&mut self, mut poll: impl FnMut(u32, Time) -> Poll<Result<()>>) {
        self.preconnects.retain(|call| {
            let Poll::Ready(result) = poll(call.topic.index, call.deadline) else {
                return call.result.lock().as_ref().is_some_and(|caller| !caller.is_closed());
            };
            if result.is_err() || call.shards_left.fetch_sub(1, Relaxed) == 1 {
                let caller = call.result.lock().take();
                let _ = caller.map(|caller| caller.send(result));
            }
            false
        });
    }
}

impl MetadataWaiters for ShardRuntime {
    fn review_waiters(&mut self, wait: &MetadataWait<'_>) -> Option<Time> {
        let SharedProducer { admission, settlement, .. } = &*self.producer;
        let oldest = self.waiters.get_mut(&wait.topic.index)?.review(wait, admission, settlement);
        if oldest.is_none() {
            self.waiters.remove(&wait.topic.index);
        }
        oldest
    }
}

fn waiters_for<'a>(
    all: &'a mut BTreeMap<u32, TopicWaiters>,
    topic: &Arc<Topic>,
) -> &'a mut TopicWaiters {
    all.entry(topic.index).or_insert_with(|| TopicWaiters::new(topic.clone()))
}

struct WakeFirstShard(Weak<Inboxes>);

impl Wake for WakeFirstShard {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().inspect(|inboxes| inboxes.post_to_first(Mail::Wake));
    }
}
