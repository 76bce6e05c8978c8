//! What is known of the cluster and of each topic, at one moment.

use std::sync::Arc;
use std::time::Duration;

use crate::config::LONGEST_TOPIC_NAME;
use crate::network::Brokers;
use crate::protocol::error_action::{ErrorAction, Mode, error_action};
use crate::protocol::{ApiKey, Code, ProducerIdAndEpoch, TopicId, TopicMetadata};
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

pub const NO_LEADER: i32 = -1;
/// How long a broker may list fewer partitions than a topic has, since it has yet to hear of them.
const LONGEST_LAG: Duration = Duration::from_secs(5);

/// The topic is given by its index in its producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: u32,
    pub index: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    pub node: i32,
    pub epoch: i32,
}

const UNKNOWN_LEADER: Leader = Leader { node: NO_LEADER, epoch: -1 };

/// Its parts travel together, so that nobody pairs a new cluster's topic with an old producer id.
pub struct MetadataUpdate {
    pub cluster: Arc<ClusterSnapshot>,
    /// Idle topics that are to be dropped. A new topic may have the index of one.
    pub forgotten: Vec<u32>,
    /// Those that are new, have changed or were looked up, in the order of their indexes.
    pub topics: Vec<Arc<TopicSnapshot>>,
}

#[derive(Clone, Default, PartialEq)]
pub struct ClusterSnapshot {
    pub brokers: Brokers,
    /// For idempotence outside transactions. Each partition raises the epoch by itself.
    pub producer_id: Option<ProducerIdAndEpoch>,
    /// When the last connection that had answered a look-up ended.
    pub contact_lost: Time,
    /// How often the cluster has asked for a return to the bootstrap addresses (KIP-1102).
    pub rebootstraps: u64,
}

#[derive(Clone)]
pub struct TopicSnapshot {
    pub name: String,
    pub index: u32,
    /// The last id that the topic was seen with (KIP-516).
    pub id: TopicId,
    /// One for each partition, and none until the topic has been seen.
    pub leaders: Vec<Leader>,
    /// When the last look-up was sent, so the answer is no older than this.
    pub asked: Time,
    /// Why it gave no partitions.
    pub error: Option<Error>,
    /// The batch size. For a while it is less after the topic has refused a batch as too large, and
    /// more after a link has needed that.
    pub batch_limit: usize,
    /// Since when look-ups have listed fewer partitions.
    pub fewer_since: Option<Time>,
}

impl TopicSnapshot {
    pub fn new(name: &str, index: u32, batch_limit: usize) -> Result<Self> {
        check_name(name)?;
        let (id, leaders, asked, error, fewer_since) = Default::default();
        Ok(Self { name: name.into(), index, id, leaders, asked, error, batch_limit, fewer_since })
    }

    #[inline]
    pub fn count(&self) -> u32 {
        self.leaders.len() as u32
    }

    pub fn leader(&self, index: u32) -> Leader {
        self.leaders.get(index as usize).copied().unwrap_or(UNKNOWN_LEADER)
    }

    pub fn is_missing(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::UnknownTopic)
    }

    /// Whether waiting will not help.
    pub fn is_refused(&self) -> bool {
        let code = self.error.as_ref().and_then(Error::broker_code).map(Code);
        let action = code.map(|code| error_action(ApiKey::Metadata, code, Mode::Plain));
        action == Some(ErrorAction::FailBatch)
    }

    /// Whether the topic is there and allowed, and has the partition if one is named.
    pub fn has(&self, partition: Option<u32>) -> bool {
        partition.unwrap_or(0) < self.count() && !self.is_missing() && !self.is_refused()
    }

    pub fn no_such_partition(&self, index: u32) -> Error {
        let (name, count) = (&self.name, self.count());
        let message = format!("topic {name} has no partition {index}: it has {count}, from 0");
        Error::new(ErrorKind::UnknownPartition, message)
    }

    /// Takes in the answer to a look-up.
    pub(super) fn update(&mut self, asked: Time, answer: Option<&TopicMetadata>) {
        self.asked = asked;
        let code = match answer {
            Some(answer) if answer.code != Code::NONE => answer.code,
            Some(answer) if !answer.partitions.is_empty() => return self.set_leaders(answer),
            _ => Code::LEADER_NOT_AVAILABLE,
        };
        self.error = Some(code.error(format_args!("topic {}", self.name)));
        // Records for a deleted topic must wait: with acks=0 nothing else would keep them. The
        // epochs stay, so that no former leader is adopted.
        if self.is_missing() {
            self.leaders.iter_mut().for_each(|leader| leader.node = NO_LEADER);
        }
    }

    fn set_leaders(&mut self, answer: &TopicMetadata) {
        // Leader epochs start again with the topic, which may also have fewer partitions.
        if answer.id.replaces(self.id) || self.has_shrunk(answer) {
            self.leaders.clear();
        }
        (self.id, self.error) = (if answer.id.is_zero() { self.id } else { answer.id }, None);
        // The count is that of the entries, so that no index can ask for memory.
        let mut listed = vec![UNKNOWN_LEADER; answer.partitions.len()];
        for partition in &answer.partitions {
            if let Some(leader) = listed.get_mut(partition.index as usize) {
                let node = partition.leader.max(NO_LEADER);
                // With no id, an epoch that has started again would look stale for good.
                let epoch = if answer.id.is_zero() { -1 } else { partition.leader_epoch };
                *leader = Leader { node, epoch };
            }
        }
        self.leaders.resize(self.leaders.len().max(listed.len()), UNKNOWN_LEADER);
        for (known, listed) in self.leaders.iter_mut().zip(listed) {
            // A broker that lags may name a former leader (KIP-320).
            if listed.epoch < 0 || listed.epoch >= known.epoch {
                *known = listed;
            }
        }
    }

    /// With no id, only having fewer partitions shows that a topic was made again.
    fn has_shrunk(&mut self, answer: &TopicMetadata) -> bool {
        let has_fewer = answer.id.is_zero() && answer.partitions.len() < self.leaders.len();
        self.fewer_since = has_fewer.then(|| self.fewer_since.unwrap_or(self.asked));
        self.fewer_since.is_some_and(|since| self.is_missing() || self.asked - since >= LONGEST_LAG)
    }

    /// Whether a topic that had been seen is still there, and is the same topic. Only its id can
    /// show that.
    pub(super) fn is_confirmed_by(&self, answer: &TopicMetadata) -> bool {
        answer.code == Code::NONE && !self.id.is_zero() && answer.id == self.id
    }

    /// Whether the topic has gone since the last look-up, replaced or not.
    pub(super) fn is_deleted_in(&self, answer: &TopicMetadata) -> bool {
        let has_vanished = answer.code == Code::UNKNOWN_TOPIC_OR_PARTITION && !self.is_missing();
        self.count() > 0 && (has_vanished || answer.id.replaces(self.id))
    }
}

pub fn check_name(name: &str) -> Result<()> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if (1..=LONGEST_TOPIC_NAME).contains(&name.len())
        && name.chars().all(is_legal)
        && !matches!(name, "." | "..")
    {
        return Ok(());
    }
    let shown: String = name.chars().take(LONGEST_TOPIC_NAME + 1).collect();
    let message = format!(
        "{shown:?} is not a topic name: use 1 to {LONGEST_TOPIC_NAME} ASCII letters, digits, '.', '_' \
         and '-', other than \".\" and \"..\""
    );
    Err(Error::new(ErrorKind::InvalidTopic, message))
}
