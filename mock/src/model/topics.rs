//! Topics, their partitions, and the retention that they share.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use uuid::Uuid;

use super::brokers::Brokers;
use super::log::Log;
use super::output::ConnectionId;
use super::topic_config::TopicConfig;
use crate::Error;
use crate::wire::Code;

/// The most partitions in the whole cluster.
const MAX_PARTITIONS: usize = 200_000;
/// The high half of every topic id; Kafka reserves ids whose high half is zero.
const ID_PREFIX: u64 = u64::from_be_bytes(*b"kringmck");

pub(crate) struct Topics {
    ids: BTreeMap<String, Uuid>,
    by_id: BTreeMap<Uuid, Topic>,
    /// The low half of the last id. It starts from the time, so that no two clusters share an id.
    created: u64,
    partitions: usize,
    retention_bytes: u64,
    retained_bytes: u64,
    /// Each write's topic, partition and end offset, oldest first.
    writes: VecDeque<(Uuid, i32, i64)>,
    /// The connections whose Fetch waited for a log that has since been written to.
    pub woken_fetches: Vec<ConnectionId>,
}

pub(crate) struct Topic {
    pub name: String,
    pub id: Uuid,
    pub replication: usize,
    pub config: TopicConfig,
    pub partitions: Vec<Partition>,
}

pub(crate) struct Partition {
    pub leader: Option<i32>,
    /// It has no leader only because every broker stopped, so it takes the first that starts.
    pub orphaned: bool,
    pub log: Log,
    /// The connections whose Fetch waits for this log, and until when.
    waiting_fetches: Vec<(ConnectionId, Duration)>,
}

/// Why a topic cannot be created or grown.
pub(crate) struct TopicError(pub Code, pub String);

impl From<TopicError> for Error {
    fn from(refusal: TopicError) -> Error {
        Error::Invalid(refusal.1)
    }
}

impl Partition {
    pub fn set_leader(&mut self, leader: Option<i32>) {
        self.leader = leader;
        self.orphaned = false;
        self.log.leader_epoch += 1;
    }

    /// Has the next write wake this connection's Fetch.
    pub fn add_waiting_fetch(&mut self, connection: ConnectionId, now: Duration, until: Duration) {
        self.waiting_fetches.retain(|&(other, until)| other != connection && until > now);
        self.waiting_fetches.push((connection, until));
    }
}

impl Topic {
    pub fn partition(&self, index: i32) -> Result<&Partition, Code> {
        self.partitions.get(index as usize).ok_or(Code::UnknownTopicOrPartition)
    }
}

impl Topics {
    pub fn new(retention_bytes: u64, start: Duration) -> Topics {
        Topics {
            ids: BTreeMap::new(),
            by_id: BTreeMap::new(),
            created: start.as_nanos() as u64,
            partitions: 0,
            retention_bytes,
            retained_bytes: 0,
            writes: VecDeque::new(),
            woken_fetches: Vec::new(),
        }
    }

    pub fn clear(&mut self) {
        *self =
            Topics { created: self.created, ..Topics::new(self.retention_bytes, Duration::ZERO) };
    }

    pub fn get(&self, name: &str) -> Result<&Topic, Code> {
        self.ids.get(name).and_then(|id| self.by_id.get(id)).ok_or(Code::UnknownTopicOrPartition)
    }

    pub fn get_by_id(&self, id: Uuid) -> Result<&Topic, Code> {
        self.by_id.get(&id).ok_or(Code::UnknownTopicId)
    }

    /// Looks a topic up as Produce and Fetch name it: by id from version 13.
    pub fn resolve(&self, version: i16, name: &str, id: Uuid) -> Result<&Topic, Code> {
        if version >= 13 { self.get_by_id(id) } else { self.get(name) }
    }

    pub fn find_mut(&mut self, name: &str) -> Result<&mut Topic, Error> {
        let topic = self.ids.get(name).and_then(|id| self.by_id.get_mut(id));
        topic.ok_or_else(|| Error::UnknownTopic(name.to_owned()))
    }

    pub fn find_partition_mut(&mut self, name: &str, index: u32) -> Result<&mut Partition, Error> {
        let partition = self.find_mut(name)?.partitions.get_mut(index as usize);
        partition.ok_or_else(|| Error::UnknownPartition(name.to_owned(), index))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Topic> {
        self.by_id.values()
    }

    pub fn partitions_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.by_id.values_mut().flat_map(|topic| &mut topic.partitions)
    }

    pub fn check_new(&self, name: &str, partitions: u32) -> Result<(), TopicError> {
        if !is_valid_name(name) {
            let rule = "a topic name is 1 to 249 ASCII letters, digits, '.', '_' and '-'";
            return Err(TopicError(Code::InvalidTopicException, rule.to_owned()));
        }
        if self.ids.contains_key(name) {
            return Err(TopicError(
                Code::TopicAlreadyExists,
                format!("topic {name:?} already exists"),
            ));
        }
        self.check_room(partitions)
    }

    /// Creates a topic with the default configuration and up to three replicas.
    pub fn create(
        &mut self,
        name: &str,
        partitions: u32,
        brokers: &Brokers,
    ) -> Result<&mut Topic, TopicError> {
        self.check_new(name, partitions)?;
        self.created += 1;
        let id = Uuid::from_u64_pair(ID_PREFIX, self.created);
        let partitions = self.new_partitions(0, partitions, brokers);
        self.ids.insert(name.to_owned(), id);
        let (name, config) = (name.to_owned(), TopicConfig::default());
        let replication = brokers.default_replication();
        Ok(self.by_id.entry(id).or_insert(Topic { name, id, replication, config, partitions }))
    }

    pub fn grow(&mut self, name: &str, more: u32, brokers: &Brokers) -> Result<(), Error> {
        let first = self.find_mut(name)?.partitions.len();
        self.check_room(more)?;
        let partitions = self.new_partitions(first, more, brokers);
        self.find_mut(name)?.partitions.extend(partitions);
        Ok(())
    }

    pub fn delete(&mut self, name: &str) -> Result<(), Error> {
        let topic = self.ids.remove(name).and_then(|id| self.by_id.remove(&id));
        let topic = topic.ok_or_else(|| Error::UnknownTopic(name.to_owned()))?;
        self.partitions -= topic.partitions.len();
        self.retained_bytes -= topic.partitions.iter().map(|p| p.log.size()).sum::<u64>();
        self.writes.retain(|(id, ..)| *id != topic.id);
        Ok(())
    }

    /// Writes to a log, then drops the cluster's oldest batches until it is within its retention.
    pub fn write<T>(
        &mut self,
        id: Uuid,
        index: i32,
        write: impl FnOnce(&mut Log) -> T,
    ) -> Result<T, Code> {
        let Partition { log, waiting_fetches, .. } =
            self.partition_mut(id, index).ok_or(Code::UnknownTopicOrPartition)?;
        let before = log.size();
        let result = write(log);
        let (growth, end) = (log.size() - before, log.offsets().end);
        let woken = std::mem::take(waiting_fetches);
        self.woken_fetches.extend(woken.into_iter().map(|(connection, _)| connection));
        if growth > 0 {
            self.retained_bytes += growth;
            self.writes.push_back((id, index, end));
        }
        while self.retained_bytes > self.retention_bytes
            && let Some((id, index, end)) = self.writes.pop_front()
            && let Some(Partition { log, .. }) = self.partition_mut(id, index)
        {
            let before = log.size();
            log.trim(end);
            self.retained_bytes -= before - log.size();
        }
        Ok(result)
    }

    pub fn partition_mut(&mut self, id: Uuid, index: i32) -> Option<&mut Partition> {
        self.by_id.get_mut(&id)?.partitions.get_mut(index as usize)
    }

    fn check_room(&self, more: u32) -> Result<(), TopicError> {
        if (1..=MAX_PARTITIONS - self.partitions).contains(&(more as usize)) {
            return Ok(());
        }
        let rule =
            format!("ask for at least 1 partition, and at most {MAX_PARTITIONS} in the cluster");
        Err(TopicError(Code::InvalidPartitions, rule))
    }

    /// Partition `p` is led by broker `p` modulo the broker count, or the next one that runs.
    fn new_partitions(&mut self, first: usize, count: u32, brokers: &Brokers) -> Vec<Partition> {
        self.partitions += count as usize;
        let partition = |index: usize| {
            let leader = brokers.listed_from(index as i32).next();
            Partition {
                waiting_fetches: Vec::new(),
                leader,
                orphaned: leader.is_none(),
                log: Log::new(self.retention_bytes > 0),
            }
        };
        (first..first + count as usize).map(partition).collect()
    }
}

pub(crate) fn is_valid_name(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
