//! Mail for each shard, and the rule for when it is worth waking the shard.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::flush_tracker::EndTxnBarrier;
use super::lane::{Lane, LaneTxn};
use super::reply::ReplySender;
use super::sync::{AtomicBool, AtomicUsize, Mutex, Ordering::Relaxed, Wakeups};
use super::topic::Topic;
use crate::producer::BusyBroker;
use crate::producer::message::{BatchOpened, ProduceMessage};
use crate::producer::partitioner::home_shard;
use crate::sender::Message;
use crate::time::Time;
use crate::txn::TxnMessage;
use crate::{Error, Ownership, Settings};

pub enum Mail {
    BatchOpened(Arc<Lane>, BatchOpened),
    ForSender(Message),
    Preconnect(Arc<Preconnect>),
    /// Something that the shard polls has changed.
    Wake,
    /// Topics were forgotten, so buffers that grew with their batches are to be freed.
    Trim,
    /// The lane has begun to park records for this topic. For the first shard only, as are the rest.
    Parked(Arc<Topic>, Arc<Lane>),
    AwaitTopic(Arc<Topic>, TopicNeed, ReplySender<()>),
    Check(ReplySender<Ownership>),
    EndTxn(Box<TxnMessage>, EndTxnBarrier),
}

#[derive(Clone, Copy)]
pub enum TopicNeed {
    /// Its metadata, and connections to its leaders.
    Leaders,
    /// Only that it is there, with this partition or with any.
    Partition(Option<u32>),
}

/// A call of `Topic::ready` that has its metadata. It succeeds when every shard has connected.
pub struct Preconnect {
    pub topic: Arc<Topic>,
    pub deadline: Time,
    pub shards_left: AtomicUsize,
    pub result: Mutex<Option<ReplySender<()>>>,
}

/// One for each shard.
pub struct Inboxes {
    all: Vec<Inbox>,
    linger: Duration,
    batch_lifetime: Duration,
}

pub type AlarmId = (Time, u64);

#[derive(Default)]
pub struct Inbox {
    has_mail: AtomicBool,
    state: Mutex<InboxState>,
}

#[derive(Default)]
struct InboxState {
    mail: Vec<Mail>,
    /// The shard's waker while it sleeps, and until when it does.
    sleeper: Option<(Waker, Time)>,
    /// Their replies will wake the shard anyway.
    busy: Vec<BusyBroker>,
    /// The deadlines of callers' futures, which have no timer of their own.
    alarms: BTreeMap<AlarmId, Waker>,
    next_alarm: u64,
    /// A batch has been opened since the last `SendNow`.
    may_linger: bool,
    is_closed: bool,
}

impl Inboxes {
    pub fn new(settings: &Settings) -> Self {
        let all = (0..settings.shards).map(|_| Inbox::default()).collect();
        Self { all, linger: settings.linger, batch_lifetime: settings.batch_lifetime() }
    }

    pub fn of(&self, shard: usize) -> &Inbox {
        &self.all[shard]
    }

    /// The first shard also runs the metadata task, the transaction manager and callers' alarms.
    pub fn first(&self) -> &Inbox {
        self.of(0)
    }

    /// Not under a lock, as is the next.
    pub fn post_to_first(&self, mail: Mail) {
        self.first().post(mail, &mut Wakeups::default());
    }

    pub fn post_to_all(&self, mail: impl Fn() -> Mail) {
        self.all.iter().for_each(|inbox| inbox.post(mail(), &mut Wakeups::default()));
    }

    /// Call it under the lane's lock, so that whoever closes the lane finds it posted.
    pub fn post_opened(&self, lane: &Arc<Lane>, batch: BatchOpened, wakeups: &mut Wakeups) {
        let is_spread = lane.txn().is_none_or(|txn| txn.is_spread);
        let inbox = self.of(if is_spread { home_shard(batch.tp, self.all.len()) } else { 0 });
        inbox.push(Mail::BatchOpened(lane.clone(), batch), wakeups, |state| {
            state.may_linger = true;
            let (is_full, lingers_until) = (batch.filled > 0, batch.opened + self.linger);
            match state.busy.iter().find(|busy| busy.node == batch.leader) {
                // Its partition must be added to the transaction.
                _ if batch.is_first && lane.txn().is_some() => Time::AT_ONCE,
                busy if is_full && busy.is_none_or(|busy| busy.takes_full) => batch.opened,
                // It must stop growing at the end of its lifetime, which a throttled broker's
                // reply may come after.
                Some(busy) => {
                    busy.growing_from.clamp(lingers_until, batch.opened + self.batch_lifetime)
                }
                None => lingers_until,
            }
        });
    }

    /// Ends the linger of every open batch.
    pub fn send_now(&self, wakeups: &mut Wakeups) {
        for inbox in self.all.iter().filter(|_| !self.linger.is_zero()) {
            let mut state = inbox.state.lock();
            if mem::take(&mut state.may_linger) {
                state.mail.push(Mail::ForSender(Message::Produce(ProduceMessage::SendNow)));
                inbox.has_mail.store(true, Relaxed);
                state.wake_by(Time::AT_ONCE, wakeups);
            }
        }
    }

    /// Takes shards, each with a broker that it has lost.
    #[inline]
    pub fn reconnect(&self, lost: impl Iterator<Item = (usize, i32)>, wakeups: &mut Wakeups) {
        for (shard, node) in lost {
            let message = Message::Produce(ProduceMessage::Reconnect(node));
            self.of(shard).post(Mail::ForSender(message), wakeups);
        }
    }

    /// Has the transaction's lanes refuse further records, and tells the manager.
    pub fn fail_txn(&self, txn: Option<&LaneTxn>, cause: &Error, wakeups: &mut Wakeups) {
        if let Some(txn) = txn.filter(|txn| txn.error.set(cause.clone()).is_ok()) {
            let message = TxnMessage::AbortableError(cause.clone());
            self.first().post(Mail::ForSender(Message::Txn(txn.context.serial, message)), wakeups);
        }
    }
}

impl InboxState {
    fn wake_by(&mut self, due: Time, wakeups: &mut Wakeups) {
        wakeups.add(self.sleeper.take_if(|(_, until)| due < *until).map(|(waker, _)| waker));
    }
}

impl Inbox {
    pub fn post(&self, mail: Mail, wakeups: &mut Wakeups) {
        self.push(mail, wakeups, |_| Time::AT_ONCE);
    }

    /// `by` tells by when the shard must have read it.
    #[inline]
    fn push(&self, mail: Mail, wakeups: &mut Wakeups, by: impl FnOnce(&mut InboxState) -> Time) {
        let state = &mut *self.state.lock();
        if !state.is_closed {
            state.mail.push(mail);
            self.has_mail.store(true, Relaxed);
            let due = by(state);
            state.wake_by(due, wakeups);
        }
    }

    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    /// Swaps the mail into an empty vector, and wakes for the alarms that are due.
    pub fn collect(&self, now: Time, into: &mut Vec<Mail>) {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        mem::swap(&mut state.mail, into);
        self.has_mail.store(false, Relaxed);
        state.sleeper = None;
        while let Some(alarm) = state.alarms.first_entry().filter(|alarm| alarm.key().0 <= now) {
            wakeups.add([alarm.remove()]);
        }
    }

    pub fn trim(&self) {
        self.state.lock().mail.shrink_to_fit();
    }

    /// Gives the time until which the shard may sleep, unless there is mail.
    pub fn park(
        &self,
        waker: &Waker,
        until: Time,
        busy: impl Iterator<Item = BusyBroker>,
    ) -> Option<Time> {
        let mut state = self.state.lock();
        if !state.mail.is_empty() {
            return None;
        }
        let until = state.alarms.keys().next().map_or(until, |(alarm, _)| until.min(*alarm));
        state.sleeper = Some((waker.clone(), until));
        state.busy.clear();
        state.busy.extend(busy);
        Some(until)
    }

    /// Has the waker woken at the deadline, in place of what the same alarm would have woken.
    pub fn set_alarm(&self, alarm: &mut Option<AlarmId>, deadline: Time, waker: &Waker) {
        self.cancel_alarm(alarm.take_if(|(at, _)| *at != deadline));
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        state.next_alarm += 1;
        let id = *alarm.get_or_insert((deadline, state.next_alarm));
        state.alarms.insert(id, waker.clone());
        state.wake_by(deadline, &mut wakeups);
    }

    pub fn cancel_alarm(&self, alarm: Option<AlarmId>) {
        let _waker = alarm.and_then(|id| self.state.lock().alarms.remove(&id));
    }

    /// From now on mail is dropped, which ends the calls that wait for it. Gives what was unread.
    pub fn close(&self) -> Vec<Mail> {
        let closed = InboxState { is_closed: true, ..InboxState::default() };
        let state = mem::replace(&mut *self.state.lock(), closed);
        Wakeups::default().add(state.alarms.into_values());
        state.mail
    }
}
