//! What every thread may know of a topic and its partitions.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::sync::Ordering::{Acquire, Relaxed, Release};
use super::sync::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Mutex};
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{ApiKey, Code, TopicId};
use crate::record::header::BatchSequence;
use crate::time::Time;
use crate::{Error, ErrorKind};

pub const NO_LEADER: i32 = -1;
const LONGEST_NAME: usize = 249;

/// A partition, by the topic's index in its producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionKey {
    pub topic: u32,
    pub index: u32,
}

pub struct Topic {
    pub name: String,
    pub index: u32,
    /// Zero until the metadata is known.
    count: AtomicU32,
    /// The batch size, or less for a while after the topic has refused a batch as too large.
    batch_limit: AtomicUsize,
    /// A request for its metadata is in the mail.
    pub refresh_asked: AtomicBool,
    /// A shard waits for the next look-up, whether or not it changes anything.
    pub look_up_awaited: AtomicBool,
    /// With `stop_on_failure`, why a record failed before its partition was known.
    pub stopped: OnceLock<Error>,
    layout: Mutex<Layout>,
}

#[derive(Default)]
struct Layout {
    look_up: LookUp,
    /// Never shrinks, though a topic that is made again may have fewer.
    partitions: Vec<Arc<Partition>>,
    /// With `stop_on_failure`, why records failed for partitions that have never existed.
    stopped: BTreeMap<u32, Error>,
    limit_lowered: Time,
}

/// What the last look-up found.
#[derive(Clone, Default)]
pub struct LookUp {
    /// When it was sent, so the answer is no older than this.
    pub asked: Time,
    /// The last id that the topic was seen with.
    pub id: TopicId,
    /// Why it gave no partitions.
    pub trouble: Option<Error>,
}

impl LookUp {
    pub fn is_missing(&self) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.kind() == ErrorKind::UnknownTopic)
    }

    /// Whether waiting will not help.
    pub fn is_refused(&self) -> bool {
        let code = self.trouble.as_ref().and_then(Error::broker_code).map(Code);
        code.is_some_and(|code| {
            error_action(ApiKey::Metadata, code, Mode::Plain) == ErrorAction::FailBatch
        })
    }
}

pub struct Partition {
    /// The leader's epoch above its node id.
    leader: AtomicU64,
    /// Batches that its shard holds, so that keyless records can avoid slow partitions.
    pub backlog: AtomicU32,
    /// With `stop_on_failure`, why a record failed.
    pub stopped: OnceLock<Error>,
    /// The serial number of the last transaction that may write here.
    pub enrolled_in: AtomicU64,
    /// Kept here because the next transaction may give the partition to another shard.
    pub next_stamp: Mutex<Option<BatchSequence>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    pub node: i32,
    pub epoch: i32,
}

impl Topic {
    pub fn new(name: &str, index: u32, batch_size: usize) -> Result<Self, Error> {
        check_name(name)?;
        Ok(Self {
            name: name.into(),
            index,
            count: AtomicU32::new(0),
            batch_limit: AtomicUsize::new(batch_size),
            refresh_asked: AtomicBool::new(false),
            look_up_awaited: AtomicBool::new(false),
            stopped: OnceLock::new(),
            layout: Mutex::default(),
        })
    }

    #[inline]
    pub fn count(&self) -> u32 {
        self.count.load(Acquire)
    }

    #[inline]
    pub fn batch_limit(&self) -> usize {
        self.batch_limit.load(Relaxed)
    }

    pub fn lower_batch_limit(&self, limit: usize, now: Time) {
        self.layout.lock().limit_lowered = now;
        self.batch_limit.fetch_min(limit, Relaxed);
    }

    /// Tries the full size again once the last refusal is old: the topic's limit may have risen.
    pub fn restore_batch_limit(&self, batch_size: usize, after: Duration, now: Time) {
        if self.batch_limit() < batch_size && self.layout.lock().limit_lowered + after <= now {
            self.batch_limit.store(batch_size, Relaxed);
        }
    }

    pub fn look_up(&self) -> LookUp {
        self.layout.lock().look_up.clone()
    }

    /// The index must be below a count that was once read.
    pub fn partition(&self, index: u32) -> Arc<Partition> {
        self.layout.lock().partitions[index as usize].clone()
    }

    pub fn leader(&self, index: u32) -> Option<i32> {
        (index < self.count()).then(|| self.partition(index).leader()).filter(|node| *node >= 0)
    }

    pub fn trouble(&self) -> Option<Error> {
        self.look_up().trouble
    }

    /// Takes in a look-up that gave no partitions. Tells whether a leader changed.
    pub fn set_trouble(&self, asked: Time, trouble: Error) -> bool {
        let mut layout = self.layout.lock();
        (layout.look_up.asked, layout.look_up.trouble) = (asked, Some(trouble));
        // Records for a deleted topic must wait: with acks=0 nothing else would keep them.
        let gone = layout.partitions.iter().filter(|_| layout.look_up.is_missing());
        gone.filter(|partition| partition.forget_leader()).count() > 0
    }

    /// Takes in metadata, with a leader for each partition. Tells whether anything changed.
    pub fn update(&self, asked: Time, id: TopicId, leaders: &[Leader]) -> bool {
        let layout = &mut *self.layout.lock();
        let known_id = layout.look_up.id;
        let made_again = id.replaces(known_id);
        layout.look_up =
            LookUp { asked, id: if id.is_zero() { known_id } else { id }, trouble: None };
        for index in layout.partitions.len()..leaders.len() {
            let stopped = layout.stopped.remove(&(index as u32));
            layout.partitions.push(Arc::new(Partition::new(stopped)));
        }
        if made_again {
            // Epochs start again with the topic, also in partitions that it gains later.
            let none = Leader { node: NO_LEADER, epoch: -1 };
            layout.partitions.iter().for_each(|partition| _ = partition.follow(none, |_| true));
        }
        let mut changed = made_again;
        for (partition, leader) in layout.partitions.iter().zip(leaders) {
            // A broker that lags may name a former leader.
            changed |= partition.follow(*leader, |known| leader.epoch < 0 || leader.epoch >= known);
        }
        let (count, known) = (leaders.len() as u32, self.count());
        if made_again || count > known {
            self.count.store(count, Release);
        }
        changed || count > known
    }

    /// Follows a Produce reply's hint (KIP-951), unless the topic has been made again since.
    pub fn follow_hint(&self, id: TopicId, index: u32, leader: Leader) -> bool {
        let layout = self.layout.lock();
        layout.look_up.id == id
            && layout.partitions[index as usize].follow(leader, |known| leader.epoch > known)
    }

    /// Whether a shard holds a batch for it.
    pub fn has_backlog(&self) -> bool {
        self.layout.lock().partitions.iter().any(|partition| partition.backlog.load(Relaxed) > 0)
    }

    pub fn stop_partition(&self, index: u32, cause: &Error) {
        let layout = &mut *self.layout.lock();
        match layout.partitions.get(index as usize) {
            Some(partition) => partition.stopped.get_or_init(|| cause.clone()),
            None => layout.stopped.entry(index).or_insert_with(|| cause.clone()),
        };
    }

    pub fn partition_stopped_by(&self, index: u32) -> Option<Error> {
        let layout = self.layout.lock();
        match layout.partitions.get(index as usize) {
            Some(partition) => partition.stopped.get().cloned(),
            None => layout.stopped.get(&index).cloned(),
        }
    }

    pub fn no_such_partition(&self, index: u32) -> Error {
        let (name, count) = (&self.name, self.count());
        let message = format!("topic {name} has no partition {index}: it has {count}, from 0");
        Error::new(ErrorKind::UnknownPartition, message)
    }

    /// Two random partitions compete, and the one with a leader and less backlog wins.
    pub fn pick(&self, count: u32, random: &mut fastrand::Rng) -> u32 {
        let layout = self.layout.lock();
        let partition = |index: u32| &layout.partitions[index as usize];
        let mut candidate = || {
            let start = random.u32(..count);
            let mut ring = (start..count).chain(0..start);
            ring.find(|index| partition(*index).leader() >= 0).unwrap_or(start)
        };
        let backlog = |index: &u32| partition(*index).backlog.load(Relaxed);
        std::cmp::min_by_key(candidate(), candidate(), backlog)
    }
}

impl Partition {
    fn new(stopped: Option<Error>) -> Self {
        Self {
            leader: AtomicU64::new(u64::MAX),
            backlog: AtomicU32::new(0),
            stopped: stopped.map_or_else(OnceLock::new, OnceLock::from),
            enrolled_in: AtomicU64::new(0),
            next_stamp: Mutex::default(),
        }
    }

    pub fn leader(&self) -> i32 {
        self.leader.load(Acquire) as i32
    }

    pub fn leader_with_epoch(&self) -> Leader {
        let packed = self.leader.load(Acquire);
        Leader { node: packed as i32, epoch: (packed >> 32) as i32 }
    }

    /// Keeps the epoch, so that no former leader is adopted. Tells whether there was a leader.
    fn forget_leader(&self) -> bool {
        self.leader.fetch_or(u64::from(NO_LEADER as u32), Release) as i32 != NO_LEADER
    }

    /// Adopts the leader if `is_news` says so of the known epoch. Tells whether the node changed;
    /// if so, the caller must tell every shard.
    fn follow(&self, leader: Leader, is_news: impl Fn(i32) -> bool) -> bool {
        let node = leader.node.max(NO_LEADER);
        let packed = u64::from(leader.epoch as u32) << 32 | u64::from(node as u32);
        let adopt = |known: u64| is_news((known >> 32) as i32).then_some(packed);
        self.leader.fetch_update(Release, Acquire, adopt).is_ok_and(|known| known as i32 != node)
    }
}

pub fn check_name(name: &str) -> Result<(), Error> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if (1..=LONGEST_NAME).contains(&name.len())
        && name.chars().all(is_legal)
        && !matches!(name, "." | "..")
    {
        return Ok(());
    }
    let shown: String = name.chars().take(LONGEST_NAME + 1).collect();
    let message = format!(
        "{shown:?} is not a topic name: use 1 to {LONGEST_NAME} ASCII letters, digits, '.', '_' \
         and '-', other than \".\" and \"..\""
    );
    Err(Error::new(ErrorKind::InvalidTopic, message))
}
