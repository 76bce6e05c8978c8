//! A lane's batches for one topic.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Lane;
use super::draft::{AppendRequest, OpenBatch};
use crate::producer::partitioner::Route;
use crate::record::buffer::Entry;
use crate::runtime::inbox::{BatchOpened, ClusterMail, Mail, ShardMail, Urgency};
use crate::runtime::receipt::Receipt;
use crate::runtime::sync::{Ordering::Acquire, Wakeups};
use crate::runtime::topic::{NO_LEADER, Partition, PartitionKey, Topic};
use crate::time::Time;
use crate::{Error, ErrorKind};

/// Keyless records stay on a partition for this many bytes, or for a batch if that is less.
const STICKY_BYTES: usize = 64 << 10;

/// Why a record was not admitted.
pub enum Refusal {
    /// It may be later: the sender can wait in this broker's line.
    NoRoom(i32),
    /// A custom partitioner needs the partition count.
    NoMetadata,
    Failed(Error),
}

pub struct TopicAccumulator {
    pub topic: Arc<Topic>,
    /// The topic's partition count, when parked records were last compared with it.
    count: u32,
    /// One for each partition, made at its first record.
    slots: Vec<Option<Box<PartitionQueue>>>,
    /// The partition for keyless records, and how many more bytes it is to get.
    sticky: (u32, usize),
    /// Records that wait for metadata with their topic or partition, each in a batch of its own.
    parked: VecDeque<(Route, OpenBatch)>,
    random: fastrand::Rng,
}

/// A lane's batches for one partition. The shard has a ticket for each.
struct PartitionQueue {
    open: Option<OpenBatch>,
    full: VecDeque<OpenBatch>,
    /// How large the last batch grew: the best guess at the next.
    last_len: usize,
    partition: Arc<Partition>,
}

impl TopicAccumulator {
    pub fn new(topic: Arc<Topic>, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { topic, count: 0, slots: Vec::new(), sticky: (0, 0), parked: VecDeque::new(), random }
    }

    /// Appends to an open batch that has room. Everything else is left to `admit`.
    #[inline(always)]
    pub fn try_append(
        &mut self,
        route: Route,
        entry: Entry<'_>,
        generation: u64,
    ) -> Option<Receipt> {
        let count = Some(self.topic.count()).filter(|count| *count == self.count)?;
        let (index, sticky_bytes) = match route {
            Route::Hash(hash) => (hash.checked_rem(count)?, self.sticky.1),
            Route::Partition(index) => (index, self.sticky.1),
            Route::Any => (self.sticky.0, self.sticky.1.checked_sub(entry.content_len)?),
        };
        let slot = self.slots.get_mut(index as usize).filter(|_| index < count)?.as_mut()?;
        let receipt =
            slot.open.as_mut()?.try_append(entry, self.topic.batch_limit(), generation)?;
        self.sticky.1 = sticky_bytes;
        Some(receipt)
    }

    pub fn admit(
        &mut self,
        lane: &Arc<Lane>,
        route: Route,
        applicant: AppendRequest<'_>,
        wakeups: &mut Wakeups,
    ) -> Result<Receipt, Refusal> {
        self.unpark(lane, wakeups);
        if let Some(cause) = self.topic.stopped.get() {
            return Err(Refusal::Failed(stopped(cause)));
        }
        let Some(index) = self.resolve(route, applicant.entry.content_len) else {
            return self.park(lane, route, applicant, wakeups);
        };
        let admitted = self.append(lane, index, applicant, wakeups);
        if admitted.is_err() && route == Route::Any {
            self.sticky.1 = 0;
        }
        admitted
    }

    fn append(
        &mut self,
        lane: &Arc<Lane>,
        index: u32,
        applicant: AppendRequest<'_>,
        wakeups: &mut Wakeups,
    ) -> Result<Receipt, Refusal> {
        let (key, limit) =
            (PartitionKey { topic: self.topic.index, index }, self.topic.batch_limit());
        let slot = self.slot(index);
        if let Some(cause) = slot.partition.stopped.get() {
            return Err(Refusal::Failed(stopped(cause)));
        }
        if let Some(open) = &mut slot.open {
            if open.len_with(applicant.entry) <= limit {
                return open.grow(applicant).ok_or(Refusal::NoRoom(open.broker()));
            }
            slot.last_len = open.copied_len();
        }
        let broker = slot.partition.leader();
        let (draft, receipt) = OpenBatch::open(lane, applicant, broker, slot.last_len)
            .ok_or(Refusal::NoRoom(broker))?;
        let is_full = draft.len() >= limit;
        slot.add(lane, key, draft, is_full, wakeups);
        Ok(receipt)
    }

    /// Gives no partition if the topic has no such one, as far as is known.
    fn resolve(&mut self, route: Route, len: usize) -> Option<u32> {
        let count = Some(self.count).filter(|count| *count > 0)?;
        match route {
            Route::Hash(hash) => Some(hash % count),
            Route::Partition(index) => (index < count).then_some(index),
            Route::Any => {
                let (index, bytes) = self.sticky;
                if bytes < len || self.topic.leader(index).is_none() {
                    let bytes = STICKY_BYTES.min(self.topic.batch_limit());
                    self.sticky = (self.topic.pick(count, &mut self.random), bytes);
                }
                self.sticky.1 = self.sticky.1.saturating_sub(len);
                Some(self.sticky.0)
            }
        }
    }

    fn slot(&mut self, index: u32) -> &mut PartitionQueue {
        if self.slots.len() <= index as usize {
            self.slots.resize_with(index as usize + 1, || None);
        }
        self.slots[index as usize].get_or_insert_with(|| {
            let partition = self.topic.partition(index);
            Box::new(PartitionQueue { open: None, full: VecDeque::new(), last_len: 0, partition })
        })
    }

    /// Gives the partition's oldest batch, and whether it was full.
    pub fn take(&mut self, index: u32) -> Option<(OpenBatch, bool)> {
        let slot = self.slots.get_mut(index as usize)?.as_mut()?;
        if let Some(draft) = slot.full.pop_front() {
            return Some((draft, true));
        }
        let draft = slot.open.take()?;
        slot.last_len = draft.copied_len();
        Some((draft, false))
    }

    pub fn into_drafts(self) -> impl Iterator<Item = OpenBatch> {
        let slots = self.slots.into_iter().flatten();
        let parked = self.parked.into_iter().map(|(_, draft)| draft);
        slots.flat_map(|slot| slot.full.into_iter().chain(slot.open)).chain(parked)
    }

    fn park(
        &mut self,
        lane: &Arc<Lane>,
        route: Route,
        applicant: AppendRequest<'_>,
        wakeups: &mut Wakeups,
    ) -> Result<Receipt, Refusal> {
        if let Route::Partition(index) = route {
            if i32::try_from(index).is_err() {
                return Err(Refusal::Failed(self.topic.no_such_partition(index)));
            }
            if let Some(cause) = self.topic.partition_stopped_by(index) {
                return Err(Refusal::Failed(stopped(&cause)));
            }
        }
        let (draft, receipt) =
            OpenBatch::open(lane, applicant, NO_LEADER, 0).ok_or(Refusal::NoRoom(NO_LEADER))?;
        if self.parked.is_empty() {
            let mail = ClusterMail::Parked(self.topic.clone(), lane.clone());
            lane.hub.first_mailbox().post(Mail::Cluster(mail), wakeups);
        }
        self.parked.push_back((route, draft));
        Ok(receipt)
    }

    /// Sends parked records to their partitions, if the count has changed. Shards merge them.
    pub fn unpark(&mut self, lane: &Arc<Lane>, wakeups: &mut Wakeups) {
        let count = self.topic.count();
        if std::mem::replace(&mut self.count, count) == count {
            return;
        }
        for (route, draft) in std::mem::take(&mut self.parked) {
            match self.resolve(route, draft.len()) {
                Some(index) => {
                    let key = PartitionKey { topic: self.topic.index, index };
                    self.slot(index).add(lane, key, draft, true, wakeups);
                }
                None => self.parked.push_back((route, draft)),
            }
        }
    }

    pub fn oldest_parked(&self) -> Option<Time> {
        self.parked.front().map(|(_, draft)| draft.opened)
    }

    /// Takes the records that were parked by this time, each with the cause of its failure.
    /// With `stops`, later ones for the same partition fail too, here or on their shard.
    pub fn take_parked(
        &mut self,
        parked_by: Time,
        cause: impl Fn(Time, Route) -> Error,
        stops: bool,
    ) -> Vec<(OpenBatch, Error)> {
        let count = self.parked.partition_point(|(_, draft)| draft.opened <= parked_by);
        let mut failed = Vec::new();
        for (route, draft) in self.parked.drain(..count) {
            let cause = cause(draft.opened, route);
            match route {
                _ if !stops => {}
                Route::Partition(index) if self.count > 0 => {
                    self.topic.stop_partition(index, &cause)
                }
                _ => _ = self.topic.stopped.get_or_init(|| cause.clone()),
            }
            failed.push((draft, cause));
        }
        if let Some(cause) = self.topic.stopped.get() {
            failed.extend(self.parked.drain(..).map(|(_, draft)| (draft, stopped(cause))));
        }
        failed
    }
}

impl PartitionQueue {
    /// Puts the batch behind the others, and posts its ticket. That happens under the lane's lock,
    /// so whoever closes the lane finds every ticket already in the mail.
    fn add(
        &mut self,
        lane: &Arc<Lane>,
        key: PartitionKey,
        draft: OpenBatch,
        is_full: bool,
        wakeups: &mut Wakeups,
    ) {
        let (opened, filled) = (draft.opened, u8::from(self.open.is_some()) + u8::from(is_full));
        self.full.extend(self.open.take());
        if is_full {
            self.full.push_back(draft);
        } else {
            self.open = Some(draft);
        }
        let enrolled_in = self.partition.enrolled_in.load(Acquire);
        let needs_enrolling = lane.scope.as_ref().is_some_and(|scope| scope.serial != enrolled_in);
        let urgency = Urgency {
            due: if filled > 0 { opened } else { opened + lane.hub.settings.linger },
            expires: opened + lane.hub.batch_lifetime(),
            broker: self.partition.leader(),
            is_full: filled > 0,
        };
        let mail =
            Mail::Shard(ShardMail::Opened(BatchOpened { lane: lane.clone(), key, opened, filled }));
        let shard = lane.hub.owner(key, lane.scope.as_deref());
        lane.hub.mailboxes[shard].post_with(mail, (!needs_enrolling).then_some(urgency), wakeups);
    }
}

pub fn stopped(cause: &Error) -> Error {
    let message = "stop_on_failure is set, and an earlier record for this partition failed";
    Error::new(ErrorKind::Stopped, message).after(Some(cause.clone()))
}
