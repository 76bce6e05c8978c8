//! The root of all that one producer's threads share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::budget::Budget;
use super::desk::Desk;
use super::exit::Exit;
use super::inbox::{ClusterMail, Mail, Mailbox, ShardMail};
use super::lane::{Lane, group::Group};
use super::lifecycle::Lifecycle;
use super::promise::{Awaited, promise};
use super::scope::Scope;
use super::sync::{AtomicU64, Mutex, Ordering::Relaxed, Wakeups};
use super::topic::{PartitionKey, Topic};
use super::unread::UnreadFailures;
use crate::io::clock::Clock;
use crate::metrics::{Recorder, Stats, TransactionRecorder};
use crate::protocol::ProducerIdAndEpoch;
use crate::security::fork::Process;
use crate::security::holds_secret;
use crate::time::Time;
use crate::{Address, Error, ErrorKind, Settings};

const LONGEST_TRANSACTIONAL_ID: usize = i16::MAX as usize;

pub struct Hub {
    pub settings: Arc<Settings>,
    pub transactional_id: Option<String>,
    pub clock: Clock,
    pub process: Process,
    pub budget: Budget,
    /// One for each shard, as are the recorders.
    pub mailboxes: Vec<Mailbox>,
    pub recorders: Vec<Mutex<Recorder>>,
    pub transaction_recorder: Mutex<TransactionRecorder>,
    /// The lanes outside transactions.
    pub lanes: Group,
    pub desk: Desk,
    pub life: Lifecycle,
    pub exit: Exit,
    pub unread_failures: Arc<UnreadFailures>,
    pub brokers: Mutex<BTreeMap<i32, Address>>,
    /// Outside transactions. It is withdrawn before a topic's new id is published, so whoever
    /// reads that id first and this second never pairs a new cluster's topic with an old producer.
    pub producer_id: Mutex<Option<ProducerIdAndEpoch>>,
    /// When the last connection that had answered a look-up ended.
    pub contact_lost: Mutex<Time>,
    /// Made once, since a caller may get it for every record.
    pub full: Error,
    topics: Mutex<Topics>,
    next_seed: AtomicU64,
}

#[derive(Default)]
struct Topics {
    by_index: Vec<Arc<Topic>>,
    by_name: BTreeMap<String, usize>,
}

impl Hub {
    pub fn new(
        mut settings: Settings,
        transactional_id: Option<&str>,
        clock: Clock,
        seed: u64,
    ) -> Result<Arc<Self>, Error> {
        if let Some(id) = transactional_id {
            check_transactional(id, &settings)?;
            settings.delivery_timeout = settings.delivery_timeout.min(settings.transaction_timeout);
            // A transaction stops at its first failure anyway, and the next must be free to go on.
            settings.stop_on_failure = false;
        }
        let full = "the memory budget has no room for the record now: try again, or use send";
        Ok(Arc::new(Self {
            transactional_id: transactional_id.map(Into::into),
            unread_failures: Arc::new(UnreadFailures::new(clock.clone())),
            clock,
            process: Process::current(),
            budget: Budget::new(settings.memory_budget),
            mailboxes: (0..settings.shards).map(|_| Mailbox::default()).collect(),
            recorders: (0..settings.shards).map(|_| Mutex::default()).collect(),
            transaction_recorder: Mutex::default(),
            lanes: Group::default(),
            desk: Desk::default(),
            life: Lifecycle::new(settings.shards),
            exit: Exit::default(),
            brokers: Mutex::default(),
            producer_id: Mutex::default(),
            contact_lost: Mutex::default(),
            full: Error::new(ErrorKind::Full, full),
            topics: Mutex::default(),
            next_seed: AtomicU64::new(seed),
            settings: Arc::new(settings),
        }))
    }

    /// Every random source descends from the hub's seed, so that a simulation replays.
    pub fn seed(&self) -> u64 {
        fastrand::Rng::with_seed(self.next_seed.fetch_add(1, Relaxed)).u64(..)
    }

    pub fn admission_timeout(&self) -> Duration {
        self.settings.admission_timeout.unwrap_or(self.settings.delivery_timeout)
    }

    /// How long a batch takes in records. They share its deadline, so this bounds how early one
    /// can time out.
    pub fn batch_lifetime(&self) -> Duration {
        (self.settings.delivery_timeout / 8).max(self.settings.linger)
    }

    pub fn lane(self: &Arc<Self>) -> Arc<Lane> {
        self.lanes.add(self, None)
    }

    pub fn topic(&self, name: &str) -> Result<Arc<Topic>, Error> {
        self.process.check()?;
        let mut wakeups = Wakeups::default();
        let mut topics = self.topics.lock();
        if let Some(index) = topics.by_name.get(name) {
            return Ok(topics.by_index[*index].clone());
        }
        let index = topics.by_index.len();
        let topic = Arc::new(Topic::new(name, index as u32, self.settings.batch_size)?);
        topics.by_name.insert(name.into(), index);
        topics.by_index.push(topic.clone());
        self.ask_refresh(&topic, &mut wakeups);
        Ok(topic)
    }

    pub fn topic_at(&self, index: u32) -> Arc<Topic> {
        self.topics.lock().by_index[index as usize].clone()
    }

    pub fn topics(&self) -> Vec<Arc<Topic>> {
        self.topics.lock().by_index.clone()
    }

    pub fn check_owns(&self, topic: &Arc<Topic>) -> Result<(), Error> {
        let topics = self.topics.lock();
        if topics.by_index.get(topic.index as usize).is_some_and(|own| Arc::ptr_eq(own, topic)) {
            return Ok(());
        }
        let name = &topic.name;
        let message = format!("the handle of topic {name} is another producer's: ask this one");
        Err(Error::new(ErrorKind::Misuse, message))
    }

    pub fn ask_refresh(&self, topic: &Arc<Topic>, wakeups: &mut Wakeups) {
        if !topic.refresh_asked.swap(true, Relaxed) {
            self.first_mailbox().post(Mail::Cluster(ClusterMail::Refresh(topic.clone())), wakeups);
        }
    }

    /// Loads the topic's metadata and connects to its leaders.
    pub fn ready(&self, topic: &Arc<Topic>) -> Awaited<Result<(), Error>> {
        let (promise, awaited) = promise(|| Err(closed()));
        if self.process.is_current() {
            let mail = Mail::Cluster(ClusterMail::Ready(topic.clone(), promise));
            self.first_mailbox().post(mail, &mut Wakeups::default());
        }
        awaited
    }

    /// The first core also runs the metadata and coordinator tasks, and callers' alarms.
    pub fn first_mailbox(&self) -> &Mailbox {
        &self.mailboxes[0]
    }

    /// The shard that sends for the partition.
    pub fn owner(&self, key: PartitionKey, scope: Option<&Scope>) -> usize {
        if scope.is_some_and(|scope| !scope.is_spread) {
            return 0;
        }
        (key.topic as usize + key.index as usize) % self.mailboxes.len()
    }

    pub fn tell_shards(&self, mail: impl Fn() -> ShardMail, wakeups: &mut Wakeups) {
        self.mailboxes.iter().for_each(|mailbox| mailbox.post(Mail::Shard(mail()), wakeups));
    }

    /// Ends the linger of every open batch.
    pub fn hurry(&self, wakeups: &mut Wakeups) {
        if !self.settings.linger.is_zero() {
            self.tell_shards(|| ShardMail::SendNow, wakeups);
        }
    }

    pub fn stats(&self) -> Stats {
        if !self.process.is_current() {
            return Stats::collect(&[], &Default::default(), 0, self.settings.memory_budget);
        }
        let shards: Vec<_> = self.recorders.iter().map(|shard| shard.lock().clone()).collect();
        let used = self.budget.used();
        Stats::collect(
            &shards,
            &self.transaction_recorder.lock(),
            used,
            self.settings.memory_budget,
        )
    }
}

fn check_transactional(id: &str, settings: &Settings) -> Result<(), Error> {
    let fault = if id.trim().is_empty() {
        "the transactional id is empty: choose one that this instance keeps across restarts"
    } else if id.len() > LONGEST_TRANSACTIONAL_ID {
        "the transactional id is longer than 32,767 bytes"
    } else if holds_secret(id) {
        "the transactional id runs on into a secret property: give each on a line of its own"
    } else if settings.linger >= settings.transaction_timeout {
        "linger must be shorter than transaction_timeout, or records expire unsent"
    } else if !settings.idempotence {
        "transactions need idempotence: leave it on, with acks=all"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Config, fault))
}

pub fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the producer is closed")
}

pub fn died() -> Error {
    Error::new(ErrorKind::Internal, "a thread of the producer died: make a new producer")
}
