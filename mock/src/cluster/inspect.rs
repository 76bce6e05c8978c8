//! Looking inside the cluster.

use crate::model::brokers::CoordinatorType;
use crate::wire::batch::RawBatch;
use crate::{Api, Batch, Cluster, Counters, Error, Login, Offsets, Record, Request};

impl Cluster {
    /// What a `read_committed` consumer would see in a partition now.
    pub fn committed_records(&self, topic: &str, partition: u32) -> Result<Vec<Record>, Error> {
        Ok(self.visible(topic, partition, true)?.iter().flat_map(RawBatch::records).collect())
    }

    /// Every record kept in a partition, those of open and aborted transactions included.
    pub fn records(&self, topic: &str, partition: u32) -> Result<Vec<Record>, Error> {
        Ok(self.visible(topic, partition, false)?.iter().flat_map(RawBatch::records).collect())
    }

    /// The batches that hold [`records`](Self::records).
    pub fn batches(&self, topic: &str, partition: u32) -> Result<Vec<Batch>, Error> {
        Ok(self.visible(topic, partition, false)?.iter().map(RawBatch::header).collect())
    }

    /// A partition's start, last stable offset and end. Each transaction marker takes an offset.
    pub fn offsets(&self, topic: &str, partition: u32) -> Result<Offsets, Error> {
        self.inspect_state(|state| {
            Ok(state.topics.find_partition_mut(topic, partition)?.log.offsets())
        })
    }

    /// The offset that a group has committed for a partition, if any.
    pub fn committed_offset(&self, group: &str, topic: &str, partition: u32) -> Option<i64> {
        let key = (topic.to_owned(), i32::try_from(partition).ok()?);
        self.inspect_state(|state| Some(state.groups.get(group)?.committed.get(&key)?.offset))
    }

    /// How many partitions a topic has.
    pub fn partitions(&self, topic: &str) -> Result<u32, Error> {
        self.inspect_state(|state| Ok(state.topics.find_mut(topic)?.partitions.len() as u32))
    }

    /// A partition's leader, if it has one.
    pub fn leader(&self, topic: &str, partition: u32) -> Result<Option<i32>, Error> {
        self.inspect_state(|state| Ok(state.topics.find_partition_mut(topic, partition)?.leader))
    }

    /// The broker that coordinates every transactional id.
    pub fn transaction_coordinator(&self) -> i32 {
        self.inspect_state(|state| state.brokers.coordinator(CoordinatorType::Transaction))
    }

    /// The broker that coordinates every group.
    pub fn group_coordinator(&self) -> i32 {
        self.inspect_state(|state| state.brokers.coordinator(CoordinatorType::Group))
    }

    /// How many requests of a kind the brokers have taken up.
    pub fn request_count(&self, api: Api) -> u64 {
        self.inspect_state(|state| state.history.request_counts.get(&api).copied().unwrap_or(0))
    }

    /// The last 10,000 requests, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.inspect_state(|state| state.history.requests.iter().cloned().collect())
    }

    /// The last 10,000 successful SASL logins, oldest first.
    pub fn logins(&self) -> Vec<Login> {
        self.inspect_state(|state| state.history.logins.iter().cloned().collect())
    }

    /// Totals of connections, records, faults and transactions.
    pub fn counters(&self) -> Counters {
        self.inspect(|model| model.counters())
    }

    /// Clones the batches' handles, so that they are decoded outside the lock.
    fn visible(
        &self,
        topic: &str,
        partition: u32,
        committed_only: bool,
    ) -> Result<Vec<RawBatch>, Error> {
        self.inspect_state(|state| {
            let log = &state.topics.find_partition_mut(topic, partition)?.log;
            Ok(log.visible(committed_only).cloned().collect())
        })
    }
}
