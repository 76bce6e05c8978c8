//! Messages to a core, and the rule for when one is worth waking it.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::lane::Lane;
use super::promise::Promise;
use super::scope::Scope;
use super::sync::{AtomicBool, AtomicUsize, Mutex, Ordering::Relaxed, Wakeups};
use super::topic::{PartitionKey, Topic};
use crate::Error;
use crate::protocol::ProducerIdAndEpoch;
use crate::time::Time;

pub enum Mail {
    Shard(ShardMail),
    /// For the first core only, as is the next.
    Cluster(ClusterMail),
    Coordinator(CoordinatorMail),
    /// Something that the core polls has changed.
    Nudge,
}

pub enum ShardMail {
    Opened(BatchOpened),
    /// Batches that are open now must not linger.
    SendNow,
    /// Leaders, addresses, topics or the producer id have changed.
    Rerouted,
    /// The cluster has asked for a fresh start from the bootstrap addresses.
    Disconnect,
    /// The coordinator has added partitions to the transaction.
    Released,
    /// The transaction will not commit.
    Doomed,
    /// Connect to the topic's leaders.
    Warm(Arc<Preconnect>),
}

pub enum ClusterMail {
    Refresh(Arc<Topic>),
    /// The lane has begun to hold records until metadata has their topic or partition.
    Parked(Arc<Topic>, Arc<Lane>),
    Ready(Arc<Topic>, Promise<Result<(), Error>>),
    /// A partition has used up the epochs of this producer id.
    Exhausted(ProducerIdAndEpoch),
}

pub enum CoordinatorMail {
    Enrol(Arc<Scope>, Vec<PartitionKey>),
    /// The transaction's lanes are closed. It commits unless it is doomed.
    End(Arc<Scope>),
}

/// A lane has opened a batch. The shard takes the lane's oldest when it can send it.
pub struct BatchOpened {
    pub lane: Arc<Lane>,
    pub key: PartitionKey,
    pub opened: Time,
    /// How many of the lane's batches for the partition have become full with this.
    pub filled: u8,
}

/// One call of `Topic::ready`. It succeeds when every shard has connected.
pub struct Preconnect {
    pub shards_left: AtomicUsize,
    pub topic: Arc<Topic>,
    pub deadline: Time,
    pub promise: Mutex<Option<Promise<Result<(), Error>>>>,
}

impl Preconnect {
    pub fn is_awaited(&self) -> bool {
        self.promise.lock().as_ref().is_some_and(Promise::is_awaited)
    }

    pub fn shard_is_ready(&self) {
        if self.shards_left.fetch_sub(1, Relaxed) == 1 {
            self.end(Ok(()));
        }
    }

    pub fn end(&self, result: Result<(), Error>) {
        let promise = self.promise.lock().take();
        if let Some(promise) = promise {
            promise.keep(result);
        }
    }
}

/// When a ticket can first lead to a request, and to which broker.
#[derive(Clone, Copy)]
pub struct Urgency {
    pub due: Time,
    /// When it must stop growing, which a throttled broker's reply may come after.
    pub expires: Time,
    pub broker: i32,
    pub is_full: bool,
}

/// A broker whose reply will wake the shard anyway.
#[derive(Clone, Copy)]
pub struct Busy {
    pub broker: i32,
    pub takes_full_batches: bool,
}

pub type AlarmId = (Time, u64);

#[derive(Default)]
pub struct Mailbox {
    has_mail: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    mail: Vec<Mail>,
    /// The core's waker while it sleeps, and until when it does.
    sleeper: Option<(Waker, Time)>,
    busy: Vec<Busy>,
    /// The deadlines of callers' futures, which have no timer of their own.
    alarms: BTreeMap<AlarmId, Waker>,
    next_alarm: u64,
    /// A ticket has come since the last `SendNow`.
    may_linger: bool,
    closed: bool,
}

impl State {
    fn wake_by(&mut self, due: Time, wakeups: &mut Wakeups) {
        wakeups.add(self.sleeper.take_if(|(_, until)| due < *until).map(|(waker, _)| waker));
    }
}

impl Mailbox {
    pub fn post(&self, mail: Mail, wakeups: &mut Wakeups) {
        self.post_with(mail, None, wakeups);
    }

    pub fn post_with(&self, mail: Mail, urgency: Option<Urgency>, wakeups: &mut Wakeups) {
        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        match mail {
            Mail::Shard(ShardMail::Opened(_)) => state.may_linger = true,
            Mail::Shard(ShardMail::SendNow) if !mem::take(&mut state.may_linger) => return,
            _ => {}
        }
        state.mail.push(mail);
        self.has_mail.store(true, Relaxed);
        let Some(Urgency { due, expires, broker, is_full }) = urgency else {
            return wakeups.add(state.sleeper.take().map(|(waker, _)| waker));
        };
        let must_wait =
            |busy: &Busy| busy.broker == broker && !(is_full && busy.takes_full_batches);
        let wake_by = if state.busy.iter().any(must_wait) { expires } else { due };
        state.wake_by(wake_by, wakeups);
    }

    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    /// Swaps the mail into an empty vector, and rings the alarms that are due.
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

    /// Gives the time until which the core may sleep, unless there is mail.
    pub fn park(
        &self,
        waker: &Waker,
        until: Time,
        busy: impl Iterator<Item = Busy>,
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

    /// From now on mail is dropped, which breaks the promises in it.
    pub fn close(&self) {
        let state =
            mem::replace(&mut *self.state.lock(), State { closed: true, ..State::default() });
        state.alarms.into_values().for_each(Waker::wake);
    }
}
