//! The consuming side: an rdkafka consumer that gives batches, group metadata and rewinds.

use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::time::Duration;

use kring::{GroupMetadata, Seek, SeekTo};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientConfig, ClientContext, Message, Offset, bindings};

const LARGEST_BATCH: usize = 500;
const POLL_TIMEOUT: Duration = Duration::from_millis(100);
const SEEK_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Input {
    /// Subscribe or assign through this, but poll only through [`Input::poll`].
    pub consumer: BaseConsumer<Gathered>,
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
        Ok(Self { consumer: config.create_with_context(Gathered::default())? })
    }

    /// The records that are at hand, or none after a short wait. Partitions come and go only here.
    pub fn poll(&self) -> KafkaResult<Vec<OwnedMessage>> {
        let Gathered(gathered) = &**self.consumer.context();
        for count in 0..LARGEST_BATCH {
            match self.consumer.poll(if count == 0 { POLL_TIMEOUT } else { Duration::ZERO }) {
                Some(Ok(record)) => gathered.lock().unwrap().push(record.detach()),
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error),
                Some(Err(error)) => eprintln!("the consumer carries on after: {error}"),
                None => break,
            }
        }
        Ok(std::mem::take(&mut gathered.lock().unwrap()))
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
                self.consumer.seek(topic, partition, Offset::Offset(offset), SEEK_TIMEOUT)?;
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

/// The batch that `poll` is gathering.
#[derive(Default)]
pub struct Gathered(Mutex<Vec<OwnedMessage>>);

impl ClientContext for Gathered {}

impl ConsumerContext for Gathered {
    /// The next owner of a revoked partition reads these records again, so they must go.
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Revoke(revoked) = rebalance {
            let mut gathered = self.0.lock().unwrap();
            gathered.retain(|record| {
                revoked.find_partition(record.topic(), record.partition()).is_none()
            });
        }
    }
}
