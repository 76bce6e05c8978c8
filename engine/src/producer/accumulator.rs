//! Open batches, into which records are encoded until their leader can take them.
//!
//! `C` is whatever the runtime keeps with a batch, such as the completion of its receipts.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::message::BatchOpened;
use super::partition_map::grow_to;
use super::partitioner::{Route, StickyPartitioner};
use crate::metadata::{NO_LEADER, TopicPartition, TopicSnapshot};
use crate::record::body::Body;
use crate::record::buffer::{Buffer, Chunks, Entry};
use crate::time::Time;

/// What a batch costs beyond its records: its completion, and its places in queues.
pub const BATCH_OVERHEAD: usize = 768;

pub struct TopicAccumulator<C> {
    pub metadata: Arc<TopicSnapshot>,
    /// One for each partition, made at its first record.
    queues: Vec<Option<Box<PartitionQueue<C>>>>,
    sticky: StickyPartitioner,
    /// Records that wait for metadata with their topic or partition, each in a batch of its own.
    parked: VecDeque<(Route, OpenBatch<C>)>,
}

/// One partition's batches. Its sender has had a [`BatchOpened`] for each.
struct PartitionQueue<C> {
    open: Option<OpenBatch<C>>,
    full: VecDeque<OpenBatch<C>>,
    /// How large the last batch grew: the best guess at the next.
    last_len: usize,
}

pub struct OpenBatch<C> {
    buffer: Buffer,
    pub opened: Time,
    /// The leader, or none, when it was opened.
    broker: i32,
    pub pending: C,
}

/// Where a record will go, and the memory that it needs there.
pub struct Placement {
    route: Route,
    /// `None` if it must be parked.
    pub partition: Option<u32>,
    opens_batch: bool,
    /// Whose share of the budget pays.
    pub broker: i32,
    /// Bytes of fresh chunks.
    pub shortfall: usize,
    /// The size of chunk that would suit the batch.
    pub preferred_chunk: usize,
    /// Memory that is not in chunks.
    pub other: usize,
}

/// What an append did, and so whom the runtime must tell.
pub enum Appended {
    ToOpenBatch,
    OpenedBatch(BatchOpened),
    Parked { is_first: bool },
}

impl<C> TopicAccumulator<C> {
    pub fn new(metadata: Arc<TopicSnapshot>, seed: u64) -> Self {
        let sticky = StickyPartitioner::new(seed);
        Self { metadata, queues: Vec::new(), sticky, parked: VecDeque::new() }
    }

    /// Appends to an open batch whose chunk has room. Any other record needs `place` and `append`.
    #[inline(always)]
    pub fn try_append(&mut self, route: Route, entry: Entry<'_>) -> Option<&mut OpenBatch<C>> {
        let (count, sticky) = (self.metadata.count(), &mut self.sticky);
        let (index, sticky_bytes) = match route {
            Route::Hash(hash) => (hash.checked_rem(count)?, sticky.bytes_left),
            Route::Partition(index) => (index, sticky.bytes_left),
            Route::Any => (sticky.partition, sticky.bytes_left.checked_sub(entry.content_len)?),
        };
        let queue = self.queues.get_mut(index as usize).filter(|_| index < count)?.as_mut()?;
        let batch = queue.open.as_mut()?;
        batch.buffer.try_append(entry, self.metadata.batch_limit).then(|| {
            sticky.bytes_left = sticky_bytes;
            batch
        })
    }

    /// `backlog` gives a partition's unsettled batches, for keyless records to avoid slow ones.
    pub fn place(
        &mut self,
        route: Route,
        entry: Entry<'_>,
        backlog: impl Fn(u32) -> u32,
    ) -> Placement {
        let partition = self.sticky.resolve(&self.metadata, route, entry.content_len, backlog);
        let queue = partition.and_then(|index| self.queues.get(index as usize)?.as_ref());
        let open = queue.and_then(|queue| queue.open.as_ref());
        let growing = open.filter(|it| it.buffer.len_with(entry) <= self.metadata.batch_limit);
        let leader = || partition.map_or(NO_LEADER, |index| self.metadata.leader(index).node);
        Placement {
            route,
            partition,
            opens_batch: growing.is_none(),
            broker: growing.map_or_else(leader, |batch| batch.broker),
            shortfall: growing.map_or(&Buffer::default(), |it| &it.buffer).shortfall(entry),
            preferred_chunk: open
                .map_or(queue.map_or(0, |it| it.last_len), |it| it.buffer.copied()),
            other: entry.referred_len() + if growing.is_none() { BATCH_OVERHEAD } else { 0 },
        }
    }

    /// The record was refused, so the next keyless one tries another partition.
    pub fn cancel(&mut self, placement: &Placement) {
        if placement.route == Route::Any {
            self.sticky.bytes_left = 0;
        }
    }

    /// The chunks must cover the shortfall. `open` gives the time and the `C` of a new batch.
    pub fn append(
        &mut self,
        placement: &Placement,
        (entry, chunks): (Entry<'_>, Chunks),
        open: impl FnOnce() -> (Time, C),
    ) -> (Appended, &mut OpenBatch<C>) {
        let &Placement { route, partition, opens_batch, broker, .. } = placement;
        if let Some(index) = partition.filter(|_| !opens_batch) {
            let batch = self.newest(index);
            batch.buffer.append(entry, chunks);
            return (Appended::ToOpenBatch, batch);
        }
        let ((opened, pending), mut buffer) = (open(), Buffer::default());
        buffer.append(entry, chunks);
        let is_full = buffer.span().len >= self.metadata.batch_limit;
        let batch = OpenBatch { buffer, opened, broker, pending };
        let Some(index) = partition else {
            let parked = Appended::Parked { is_first: self.parked.is_empty() };
            self.parked.push_back((route, batch));
            return (parked, &mut self.parked.back_mut().expect("just added").1);
        };
        (Appended::OpenedBatch(self.enqueue(index, batch, is_full)), self.newest(index))
    }

    fn newest(&mut self, index: u32) -> &mut OpenBatch<C> {
        let queue = self.queues[index as usize].as_mut().expect("a partition with a batch");
        queue.open.as_mut().or(queue.full.back_mut()).expect("a partition with a batch")
    }

    fn enqueue(&mut self, index: u32, batch: OpenBatch<C>, is_full: bool) -> BatchOpened {
        let queue = grow_to(&mut self.queues, index);
        let is_first = queue.is_none();
        let queue = queue.get_or_insert_with(|| {
            Box::new(PartitionQueue { open: None, full: VecDeque::new(), last_len: 0 })
        });
        let (opened, filled) = (batch.opened, u8::from(queue.open.is_some()) + u8::from(is_full));
        if let Some(full) = queue.open.take() {
            queue.last_len = full.buffer.copied();
            queue.full.push_back(full);
        }
        if is_full {
            queue.full.push_back(batch);
        } else {
            queue.open = Some(batch);
        }
        let tp = TopicPartition { topic: self.metadata.index, index };
        BatchOpened { tp, opened, leader: self.metadata.leader(index).node, filled, is_first }
    }

    /// Gives the partition's oldest batch, and whether it was full.
    pub fn take(&mut self, index: u32) -> Option<(OpenBatch<C>, bool)> {
        let queue = self.queues.get_mut(index as usize)?.as_mut()?;
        if let Some(batch) = queue.full.pop_front() {
            return Some((batch, true));
        }
        queue.last_len = queue.open.as_ref()?.buffer.copied();
        Some((queue.open.take()?, false))
    }

    /// Moves parked records to the partitions that now exist. Their senders merge them.
    pub fn set_metadata(
        &mut self,
        metadata: Arc<TopicSnapshot>,
        backlog: impl Fn(u32) -> u32,
        mut on_opened: impl FnMut(BatchOpened),
    ) {
        if mem::replace(&mut self.metadata, metadata).count() == self.metadata.count() {
            return;
        }
        for (route, batch) in mem::take(&mut self.parked) {
            match self.sticky.resolve(&self.metadata, route, batch.buffer.span().len, &backlog) {
                Some(index) => on_opened(self.enqueue(index, batch, true)),
                None => self.parked.push_back((route, batch)),
            }
        }
    }

    pub fn oldest_parked(&self) -> Option<Time> {
        self.parked.front().map(|(_, batch)| batch.opened)
    }

    /// Takes the records that were parked by this time.
    pub fn take_parked(&mut self, by: Time) -> impl Iterator<Item = (Route, OpenBatch<C>)> {
        self.parked.drain(..self.parked.partition_point(|(_, batch)| batch.opened <= by))
    }

    pub fn into_batches(self) -> impl Iterator<Item = OpenBatch<C>> {
        let queued = self.queues.into_iter().flatten();
        let parked = self.parked.into_iter().map(|(_, batch)| batch);
        queued.flat_map(|queue| queue.full.into_iter().chain(queue.open)).chain(parked)
    }
}

impl<C> OpenBatch<C> {
    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.buffer.span().count
    }

    pub fn seal(self) -> (Body, C) {
        (self.buffer.seal(), self.pending)
    }
}
