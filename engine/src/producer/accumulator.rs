//! Open batches, into which records are encoded until their leader can take them.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::message::BatchOpened;
use super::open_batch::OpenBatch;
use super::parked::{NewPlaces, ParkedRecords};
use super::partitioner::{KeylessPartitioner, Rank, Route};
use crate::metadata::{NO_LEADER, TopicPartition, TopicSnapshot};
use crate::record::body::Body;
use crate::record::buffer::{Buffer, Entry, FreshMemory};
use crate::sparse_vec::SparseVec;
use crate::time::Time;

/// What a batch costs beyond its records: its completion, and its places in queues.
pub const BATCH_OVERHEAD: usize = 768;

/// An empty queue with room for no more full batches than this is kept, so that a send need not allocate.
const KEPT_QUEUE: usize = 8;

pub struct TopicAccumulator<C> {
    pub metadata: Arc<TopicSnapshot>,
    /// These two are the snapshot's, which would cost a cache miss among many topics.
    count: u32,
    batch_limit: usize,
    /// A send that may go to any partition is waiting, so no record takes the fast path.
    is_held_back: bool,
    pass: Option<usize>,
    /// One for each partition, made at its first record.
    queues: SparseVec<PartitionQueue<C>>,
    keyless: KeylessPartitioner,
    pub parked: ParkedRecords<C>,
}

/// One partition's batches. Its sender has had a [`BatchOpened`] for each.
///
/// Among many partitions the cache decides what a record costs. So all that it needs is in the first
/// two lines, here and in the parts.
#[repr(C, align(64))]
struct PartitionQueue<C> {
    is_held_back: bool,
    /// How large the last batch grew: the best guess at the next.
    last_len: u32,
    open: Option<OpenBatch<C>>,
    /// None until a batch is full, which among many partitions is rare.
    #[expect(clippy::box_collection, reason = "it must be small")]
    full: Option<Box<VecDeque<OpenBatch<C>>>>,
}

/// Where a record will go, and the memory that it needs there.
pub struct Placement {
    route: Route,
    /// The partition, if the topic has been seen. It may be one that the topic lacks.
    pub target: Option<u32>,
    is_parked: bool,
    pub opens_batch: bool,
    /// Whose share of the budget pays.
    pub broker: i32,
    /// Bytes of fresh chunks.
    pub shortfall: usize,
    pub needs_parts: bool,
    /// The size of chunk that would suit the batch.
    pub preferred_chunk: usize,
    /// Memory that is not in chunks.
    pub other: usize,
}

/// Whether sends wait that a record must not pass: for any partition, and for this one.
#[derive(Clone, Copy)]
pub struct HeldBack {
    pub any: bool,
    pub this: bool,
    /// A task that may pass them all the same.
    pub pass: Option<usize>,
}

/// What an append did, and so whom the runtime must tell.
pub enum Appended {
    ToOpenBatch,
    OpenedBatch(BatchOpened),
    Parked { is_first: bool },
}

impl Placement {
    /// The partition, if the record could go to no other.
    pub fn line(&self) -> Option<u32> {
        self.target.filter(|_| self.route != Route::Any)
    }
}

impl<C> TopicAccumulator<C> {
    pub fn new(metadata: Arc<TopicSnapshot>, keyless: KeylessPartitioner) -> Self {
        Self {
            count: metadata.count(),
            batch_limit: metadata.batch_limit,
            metadata,
            is_held_back: false,
            pass: None,
            queues: SparseVec::default(),
            keyless,
            parked: ParkedRecords::default(),
        }
    }

    /// Has `append` add a record of at most this size to an open batch, within a limit. That gives
    /// the record's size, or nothing if the chunk lacks room. The record then needs `place` and `append`.
    #[inline(always)]
    pub fn try_append(
        &mut self,
        (route, task): (Route, Option<usize>),
        content_len: usize,
        append: impl FnOnce(&mut Buffer, &C, usize) -> Option<usize>,
    ) -> Option<&mut OpenBatch<C>> {
        let (count, keyless) = (self.count, &mut self.keyless);
        let index = match route {
            Route::Hash(hash) => hash.checked_rem(count)?,
            Route::Partition(index) => index,
            Route::Any => keyless.peek(content_len, count)?,
        };
        let queue = self.queues.get_mut(index).filter(|_| index < count)?;
        let is_held_back = self.is_held_back | queue.is_held_back;
        let batch =
            queue.open.as_mut().filter(|_| !is_held_back || task.is_some() && task == self.pass)?;
        let appended = append(&mut batch.buffer, &batch.pending, self.batch_limit)?;
        if route == Route::Any {
            keyless.on_appended(index, appended);
        }
        Some(batch)
    }

    pub fn hold_back(&mut self, partition: Option<u32>, HeldBack { any, this, pass }: HeldBack) {
        (self.is_held_back, self.pass) = (any, pass);
        if let Some(queue) = partition.and_then(|index| self.queues.get_mut(index)) {
            queue.is_held_back = this;
        }
    }

    /// `rank` takes a partition and its leader, for a keyless record. `may_park_with` tells whether
    /// the record may share a parked batch's `C`.
    pub fn place(
        &mut self,
        (route, entry, now): (Route, Entry<'_>, Time),
        mut rank: impl FnMut(u32, i32) -> Rank,
        may_park_with: impl FnOnce(&C) -> bool,
    ) -> Placement {
        let (topic, len) = (&*self.metadata, entry.content_len);
        if route == Route::Any {
            self.keyless.leave_trouble(topic, len, &mut rank);
        }
        let partition = self.keyless.resolve(topic, route, len, rank);
        let queue = partition.and_then(|index| self.queues.get(index));
        let open = match partition {
            Some(_) => queue.and_then(|queue| queue.open.as_ref()),
            // A partition that a known topic lacks is its records' own cause of failure.
            None => (self.parked.joinable(entry, (self.count > 0).then_some(route), now))
                .filter(|batch| may_park_with(&batch.pending)),
        };
        let broker = partition.map_or(NO_LEADER, |index| topic.leader(index).node);
        // A batch that a former leader's share pays for takes no more memory.
        let growing =
            open.filter(|it| it.broker == broker && it.buffer.len_with(entry) <= self.batch_limit);
        let last_len = queue.map_or(0, |queue| queue.last_len as usize);
        // A parked record may come to need a batch of its own.
        let pays_for_batch = growing.is_none() || partition.is_none();
        let empty = Buffer::default();
        let buffer = growing.map_or(&empty, |it| &it.buffer);
        let shortfall = buffer.shortfall(entry);
        Placement {
            route,
            target: partition.or(route.partition().filter(|_| self.count > 0)),
            is_parked: partition.is_none(),
            opens_batch: growing.is_none(),
            broker,
            shortfall,
            needs_parts: buffer.needs_parts(shortfall),
            preferred_chunk: open.map_or(last_len + last_len / 2, |it| it.buffer.copied()),
            other: entry.referred_len() + if pays_for_batch { BATCH_OVERHEAD } else { 0 },
        }
    }

    /// The record was refused, so the next keyless one chooses its partition afresh.
    pub fn cancel(&mut self, placement: &Placement) {
        if placement.route == Route::Any {
            self.keyless.cancel(self.count);
        }
    }

    /// `open` gives the `C` of a new batch.
    pub fn append(
        &mut self,
        placement: &Placement,
        (entry, fresh, now): (Entry<'_>, FreshMemory, Time),
        open: impl FnOnce() -> C,
    ) -> (Appended, &mut OpenBatch<C>) {
        let &Placement { route, target, is_parked, opens_batch, broker, .. } = placement;
        let open = || OpenBatch { buffer: Buffer::default(), opened: now, broker, pending: open() };
        let (appended, batch) = match target.filter(|_| !is_parked) {
            None => {
                let is_first = self.parked.oldest().is_none();
                if opens_batch {
                    self.parked.open(open(), entry);
                }
                (Appended::Parked { is_first }, self.parked.add(route, now))
            }
            Some(index) if opens_batch => {
                let is_full = Buffer::default().len_with(entry) >= self.batch_limit;
                (Appended::OpenedBatch(self.enqueue(index, open(), is_full)), self.newest(index))
            }
            Some(index) => (Appended::ToOpenBatch, self.newest(index)),
        };
        batch.buffer.append(entry, fresh);
        (appended, batch)
    }

    fn newest(&mut self, index: u32) -> &mut OpenBatch<C> {
        let queue = self.queues.get_mut(index).expect("a partition with a batch");
        let last_full = queue.full.as_mut().and_then(|full| full.back_mut());
        queue.open.as_mut().or(last_full).expect("a partition with a batch")
    }

    #[inline]
    fn enqueue(&mut self, index: u32, batch: OpenBatch<C>, is_full: bool) -> BatchOpened {
        let queue = self.queues.slot(index);
        let is_first = queue.is_none();
        let queue = queue.get_or_insert(PartitionQueue {
            is_held_back: false,
            last_len: 0,
            open: None,
            full: None,
        });
        let (opened, filled) = (batch.opened, u8::from(queue.open.is_some()) + u8::from(is_full));
        if let Some(full) = queue.open.take() {
            queue.last_len = full.buffer.copied() as u32;
            queue.full.get_or_insert_default().push_back(full);
        }
        if is_full {
            queue.full.get_or_insert_default().push_back(batch);
        } else {
            queue.open = Some(batch);
        }
        let tp = TopicPartition { topic: self.metadata.index, index };
        BatchOpened { tp, opened, leader: self.metadata.leader(index).node, filled, is_first }
    }

    /// Gives the partition's oldest batch, and whether it was full.
    pub fn take(&mut self, index: u32) -> Option<(OpenBatch<C>, bool)> {
        let queue = self.queues.get_mut(index)?;
        if let Some(batch) = queue.full.as_mut().and_then(|full| full.pop_front()) {
            queue.full.take_if(|full| full.is_empty() && full.capacity() > KEPT_QUEUE);
            return Some((batch, true));
        }
        queue.last_len = queue.open.as_ref()?.buffer.copied() as u32;
        Some((queue.open.take()?, false))
    }

    /// Tells whether the count of partitions has changed. If so, `place_parked` is to follow.
    pub fn set_metadata(&mut self, metadata: Arc<TopicSnapshot>) -> bool {
        (self.batch_limit, self.metadata) = (metadata.batch_limit, metadata);
        mem::replace(&mut self.count, self.metadata.count()) != self.count
    }

    /// Moves parked records to the partitions that now exist. Their senders merge the batches.
    pub fn place_parked(
        &mut self,
        mut rank: impl FnMut(u32, i32) -> Rank,
        divide: impl FnMut(C, &[Body], NewPlaces) -> Vec<C>,
    ) -> Vec<BatchOpened> {
        let resolve = |route, len| self.keyless.resolve(&self.metadata, route, len, &mut rank);
        let placed = self.parked.place(resolve, divide);
        placed.into_iter().map(|(index, batch)| self.enqueue(index, batch, true)).collect()
    }

    pub fn into_batches(mut self) -> impl Iterator<Item = OpenBatch<C>> {
        let parked = self.parked.take(Time::NEVER).into_iter().map(|(_, batch)| batch);
        let queued = self.queues.into_values();
        queued
            .flat_map(|queue| queue.full.into_iter().flat_map(|full| *full).chain(queue.open))
            .chain(parked)
    }
}
