//! One shard's [`BatchSource`]: it takes batches out of lanes, under their locks.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use slab::Slab;

use super::lane::{Lane, LaneState};
use super::receipt::{Piece, Pieces};
use super::settlement::{Settlement, TakenBatch};
use super::sync::{MutexGuard, Ordering::Relaxed, Wakeups};
use super::topics::Topics;
use crate::metadata::TopicPartition;
use crate::producer::batch::{BatchId, ProducerBatch, Segment};
use crate::producer::delivery::{BatchResult, DeliveryError, Fate};
use crate::producer::source::{BatchSource, EndedBatch, TakeBatch};
use crate::sparse_vec::SparseVec;
use crate::{Error, ErrorKind};

/// If it is dropped with batches unsettled, as when its shard panics, it fails those that it took.
pub struct LaneSource {
    settlement: Arc<Settlement>,
    topics: Arc<Topics>,
    stop_on_failure: bool,
    /// By `BatchId`, as is the next.
    origins: Slab<(Arc<Lane>, TopicPartition)>,
    taken: SparseVec<TakenBatch>,
    copies: usize,
    /// Whether a batch has ended since this was last cleared.
    pub has_settled: bool,
    /// Kept between calls only for their memory.
    ended: (Vec<TakenBatch>, Vec<Bytes>),
    /// Gathered, so that a caller is woken once for a reply and not once for each batch.
    pub wakeups: Wakeups,
}

impl LaneSource {
    pub fn new(settlement: Arc<Settlement>, topics: Arc<Topics>, stop_on_failure: bool) -> Self {
        let (origins, taken, copies, has_settled, ended, wakeups) = Default::default();
        Self {
            settlement,
            topics,
            stop_on_failure,
            origins,
            taken,
            copies,
            has_settled,
            ended,
            wakeups,
        }
    }

    pub fn trim(&mut self) {
        self.origins.shrink_to_fit();
        self.ended = Default::default();
        if self.origins.is_empty() {
            self.taken = SparseVec::default();
        }
    }

    /// Notes a batch that the lane has opened.
    #[inline]
    pub fn add(&mut self, lane: Arc<Lane>, tp: TopicPartition) -> BatchId {
        BatchId(self.origins.insert((lane, tp)))
    }

    #[inline]
    fn end_segment(&mut self, segment: Segment, result: BatchResult) {
        let Segment { id: BatchId(id), first, count } = segment;
        if let Err(error) = &result {
            self.note_failure(self.origins[id].1, error);
        }
        let taken = self.taken.slot(id as u32);
        let batch = taken.as_mut().expect("the batch was taken");
        batch.pieces.push(Piece { first, count, result });
        batch.unsettled -= count;
        if batch.unsettled == 0 {
            self.ended.0.extend(taken.take());
            self.origins.remove(id);
        }
    }

    #[cold]
    fn note_failure(&self, tp: TopicPartition, error: &DeliveryError) {
        let topic = self.topics.at(tp.topic);
        if self.stop_on_failure {
            topic.stop(Some(tp.index), &error.cause);
        } else if error.fate == Fate::MaybeWritten {
            topic.is_kept.store(true, Relaxed);
        }
    }
}

impl BatchSource for LaneSource {
    fn take_ready<T>(&mut self, choose: impl FnOnce(&mut TakeBatch<'_>) -> T) -> T {
        // A lane stays locked from one of its batches to the next.
        let mut locked: Option<(&Arc<Lane>, MutexGuard<'_, LaneState>)> = None;
        choose(&mut |id| {
            let (lane, tp) = &self.origins[id.0];
            // Two shards that each held two lanes could deadlock.
            drop(locked.take_if(|(held, _)| !Arc::ptr_eq(held, lane)));
            let (_, state) = locked.get_or_insert_with(|| (lane, lane.state.lock()));
            let taken = state.topic(tp.topic).and_then(|topic| topic.take(tp.index));
            let (batch, was_full) = taken.expect("there is a batch for each id");
            let (opened, (body, pending)) = (batch.opened, batch.seal());
            lane.txn().inspect(|txn| _ = txn.bytes_taken.fetch_add(body.span.len, Relaxed));
            let taken = TakenBatch { pending, pieces: Pieces::new(), unsettled: body.span.count };
            *self.taken.slot(id.0 as u32) = Some(taken);
            (ProducerBatch::new(id, body, opened), was_full)
        })
    }

    fn recycle(&mut self, chunks: &mut Vec<Bytes>) {
        if !chunks.is_empty() {
            self.settlement.budget.release([].into_iter(), chunks.drain(..), &mut self.wakeups);
        }
    }

    fn settle(&mut self, batches: impl Iterator<Item = EndedBatch>, copies: usize) {
        for (mut batch, mut result) in batches {
            // The rest of the batch is dropped before the pool gets these, and finds them unused.
            self.ended.1.extend(batch.body.chunks.drain(..));
            for segment in &batch.segments {
                self.end_segment(*segment, result.clone());
                result = result.map(|written| written.skip(segment.count));
            }
        }
        if copies != self.copies {
            let old = mem::replace(&mut self.copies, copies);
            self.settlement.budget.replace_copies(old, copies, &mut self.wakeups);
        }
        let (batches, chunks) = &mut self.ended;
        if !batches.is_empty() {
            self.has_settled = true;
            self.settlement.settle(batches, chunks, &mut self.wakeups);
        }
        self.wakeups.wake();
    }
}

impl Drop for LaneSource {
    fn drop(&mut self) {
        let message = "a thread of the producer died: make a new producer";
        let fail = |it: TakenBatch| {
            it.failed(Error::new(ErrorKind::Internal, message), Fate::MaybeWritten)
        };
        let (batches, chunks) = &mut self.ended;
        batches.extend(mem::take(&mut self.taken).into_values().map(fail));
        self.settlement.budget.replace_copies(self.copies, 0, &mut self.wakeups);
        self.settlement.settle(batches, chunks, &mut self.wakeups);
    }
}
