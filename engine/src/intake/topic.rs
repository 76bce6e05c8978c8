//! What every thread may know of a topic and its partitions.

use std::sync::{Arc, OnceLock};

use super::sync::Ordering::{Acquire, Relaxed, Release};
use super::sync::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Mutex};
use crate::batch::header::Stamp;
use crate::wire::TopicId;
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
    /// The batch size, or less once the topic has refused a batch as too large.
    batch_limit: AtomicUsize,
    /// A request for its metadata is in the mail.
    pub refresh_asked: AtomicBool,
    /// With `stop_on_failure`, why a record failed before its partition was known.
    pub stopped: OnceLock<Error>,
    layout: Mutex<Layout>,
}

#[derive(Default)]
struct Layout {
    id: TopicId,
    /// Never shrinks, though a topic that is made again may have fewer.
    partitions: Vec<Arc<Partition>>,
    /// Why the last look-up gave no partitions.
    trouble: Option<Error>,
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
    pub next_stamp: Mutex<Option<Stamp>>,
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

    pub fn lower_batch_limit(&self, limit: usize) {
        self.batch_limit.fetch_min(limit, Relaxed);
    }

    pub fn id(&self) -> TopicId {
        self.layout.lock().id
    }

    /// The index must be below a count that was once read.
    pub fn partition(&self, index: u32) -> Arc<Partition> {
        self.layout.lock().partitions[index as usize].clone()
    }

    pub fn leader(&self, index: u32) -> Option<i32> {
        (index < self.count()).then(|| self.partition(index).leader()).filter(|node| *node >= 0)
    }

    pub fn trouble(&self) -> Option<Error> {
        self.layout.lock().trouble.clone()
    }

    pub fn set_trouble(&self, trouble: Error) {
        self.layout.lock().trouble = Some(trouble);
    }

    /// Takes in metadata, with a leader for each partition. Tells whether anything changed.
    pub fn update(&self, id: TopicId, leaders: &[Leader]) -> bool {
        let mut layout = self.layout.lock();
        let made_again = !id.is_zero() && !layout.id.is_zero() && id != layout.id;
        if !id.is_zero() {
            layout.id = id;
        }
        layout.trouble = None;
        while layout.partitions.len() < leaders.len() {
            layout.partitions.push(Arc::new(Partition::new()));
        }
        let mut changed = made_again;
        for (partition, leader) in layout.partitions.iter().zip(leaders) {
            // A broker that lags may name a former leader. Epochs start again with the topic.
            let is_news = |known: i32| made_again || leader.epoch < 0 || leader.epoch >= known;
            changed |= partition.follow(*leader, is_news);
        }
        let (count, known) = (leaders.len() as u32, self.count());
        if made_again || count > known {
            self.count.store(count, Release);
        }
        changed || count > known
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
    fn new() -> Self {
        Self {
            leader: AtomicU64::new(u64::MAX),
            backlog: AtomicU32::new(0),
            stopped: OnceLock::new(),
            enrolled_in: AtomicU64::new(0),
            next_stamp: Mutex::default(),
        }
    }

    pub fn leader(&self) -> i32 {
        self.leader.load(Acquire) as i32
    }

    /// Adopts the leader if `is_news` says so of the known epoch. Tells whether the node changed;
    /// if so, the caller must tell every shard.
    pub fn follow(&self, leader: Leader, is_news: impl Fn(i32) -> bool) -> bool {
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
