//! The consuming side: an rdkafka consumer that gives batches, group metadata and rewinds.

use std::collections::hash_map::{Entry, HashMap};
use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::time::Duration;

use kring::{GroupMetadata, Seek, SeekTo};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList, bindings};

const LARGEST_BATCH: usize = 500;
const POLL_TIMEOUT: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Input {
    /// Subscribe or assign through this, but poll only through [`Input::poll`].
    pub consumer: BaseConsumer<Progress>,
}

impl Input {
    /// Adds the settings that exactly-once needs to `config`, which must have a `group.id`.
    pub fn new(mut config: ClientConfig) -> KafkaResult<Self> {
        config
            .set("enable.auto.commit", "false")
            // Also makes a partition's new owner wait for offsets that are still being committed.
            .set("isolation.level", "read_committed")
            .set("auto.offset.reset", "earliest")
            // With an eager assignor, no new generation starts until `poll` has seen the revocation.
            .set("partition.assignment.strategy", "range");
        Ok(Self { consumer: config.create_with_context(Progress::default())? })
    }

    /// The records that are at hand, or none after a short wait. Partitions come and go only here.
    pub fn poll(&self) -> KafkaResult<Vec<OwnedMessage>> {
        let Progress { gathered, next } = &**self.consumer.context();
        for count in 0..LARGEST_BATCH {
            match self.consumer.poll(if count == 0 { POLL_TIMEOUT } else { Duration::ZERO }) {
                Some(Ok(record)) => gathered.lock().unwrap().push(record.detach()),
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error),
                Some(Err(error)) => eprintln!("the consumer carries on after: {error}"),
                None => break,
            }
        }
        // If a partition is revoked while librdkafka looks up its `auto.offset.reset`, that look-up
        // lives on, and fetches from the start. Those records can come with the next assignment.
        let (mut batch, mut next) = (Vec::new(), next.lock().unwrap());
        for record in gathered.lock().unwrap().drain(..) {
            let next = match next.entry((record.topic().into(), record.partition())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(self.committed(record.topic(), record.partition())?)
                }
            };
            if record.offset() >= *next {
                *next = record.offset() + 1;
                batch.push(record);
            }
        }
        Ok(batch)
    }

    /// The group's offset, or 0 if it has none.
    fn committed(&self, topic: &str, partition: i32) -> KafkaResult<i64> {
        let mut asked = TopicPartitionList::new();
        asked.add_partition(topic, partition);
        let answer = self.consumer.committed_offsets(asked, TIMEOUT)?;
        let entry = &answer.elements()[0];
        entry.error()?;
        Ok(if let Offset::Offset(offset) = entry.offset() { offset } else { 0 })
    }

    /// Whom to commit as, or `None` if the consumer has just lost its place in the group.
    pub fn group(&self) -> KafkaResult<Option<GroupMetadata>> {
        let is_subscribed = self.consumer.subscription()?.count() > 0;
        // librdkafka forgets its membership in the background. The broker would take a commit
        // without one for that of a consumer that assigns its own partitions, and not fence it.
        let is_member =
            |group: &GroupMetadata| group.generation >= 0 && !group.member_id.is_empty();
        Ok(self.group_metadata().filter(|group| is_member(group) || !is_subscribed))
    }

    /// Call it before the next `poll`: a partition that has left and come back has moved on.
    pub fn rewind(&self, rewind: &[Seek]) -> KafkaResult<()> {
        let assigned = self.consumer.assignment()?;
        for Seek { topic, partition, to, .. } in rewind {
            let SeekTo::Offset(offset) = *to else { unreachable!("`send_offsets` is not used") };
            let partition = partition.cast_signed();
            if assigned.find_partition(topic, partition).is_some() {
                self.consumer.seek(topic, partition, Offset::Offset(offset), TIMEOUT)?;
                self.consumer
                    .context()
                    .next
                    .lock()
                    .unwrap()
                    .insert((topic.clone(), partition), offset);
            }
        }
        Ok(())
    }

    /// rdkafka's own `group_metadata` has no getters, so this asks librdkafka, 2.8 or later.
    fn group_metadata(&self) -> Option<GroupMetadata> {
        // SAFETY: the client outlives this call. The metadata is ours, is checked for null, and is
        // destroyed once, after its strings, which are null or end in a zero, have been copied.
        unsafe {
            let native =
                bindings::rd_kafka_consumer_group_metadata(self.consumer.client().native_ptr());
            if native.is_null() {
                return None;
            }
            let copy = |text: *const c_char| {
                (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
            };
            let id = copy(bindings::rd_kafka_consumer_group_metadata_group_id(native));
            let member = copy(bindings::rd_kafka_consumer_group_metadata_member_id(native));
            let instance =
                copy(bindings::rd_kafka_consumer_group_metadata_group_instance_id(native));
            let generation = bindings::rd_kafka_consumer_group_metadata_generation_id(native);
            bindings::rd_kafka_consumer_group_metadata_destroy(native);

            let mut group = GroupMetadata::new(id?).member(generation, member?);
            group.instance_id = instance;
            Some(group)
        }
    }
}

/// How far the assigned partitions have been read.
#[derive(Default)]
pub struct Progress {
    /// The batch that `poll` is gathering.
    gathered: Mutex<Vec<OwnedMessage>>,
    /// For each topic and partition, the first offset that has yet to be processed.
    next: Mutex<HashMap<(String, i32), i64>>,
}

impl ClientContext for Progress {}

impl ConsumerContext for Progress {
    /// The next owner of a revoked partition reads these records again, so they must go.
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Revoke(revoked) = rebalance {
            let is_kept = |topic: &str, index| revoked.find_partition(topic, index).is_none();
            self.gathered.lock().unwrap().retain(|it| is_kept(it.topic(), it.partition()));
            self.next.lock().unwrap().retain(|(topic, index), _| is_kept(topic, *index));
        }
    }
}
