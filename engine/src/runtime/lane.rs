//! A lane: record accumulators behind one short lock, and what is kept with each of their batches.

use std::sync::{Arc, OnceLock};

use super::budget_waiters::Line;
use super::failures::Failures;
use super::flush_tracker::{FlushTracker, Generations};
use super::lane_lock::LaneLock;
use super::receipt::{Completion, Receipt};
use super::shares::Charge;
use super::sync::{AtomicU64, AtomicUsize, Ordering::Relaxed, Wakeups};
use super::topic::Topic;
use crate::Error;
use crate::producer::accumulator::{BATCH_OVERHEAD, TopicAccumulator};
use crate::producer::delivery::aborted;
use crate::producer::message::TxnContext;
use crate::producer::open_batch::OpenBatch;
use crate::producer::parked::NewPlaces;
use crate::record::body::Body;
use crate::sparse_vec::SparseVec;

/// In place of a generation, from a flush or a close until the next record.
pub const FLUSHED: u64 = 0;

/// Aligned so that shards, which count references to it, do not share the lock's cache line.
#[repr(align(64))]
pub struct Lane {
    pub(super) state: LaneLock<LaneState>,
    pub(super) group: Arc<SharedByLanes>,
    pub(super) flush_tracker: Arc<FlushTracker>,
    pub failures: Arc<Failures>,
}

pub struct LaneState {
    /// By the topic's index.
    pub topics: SparseVec<TopicAccumulator<PendingBatch>>,
    pub closed: Option<Error>,
    pub generation: u64,
    /// The wall clock as last read. It is read precisely only off the fast path.
    pub wall_ms: i64,
    /// It also tells the lane from others among those who wait for memory.
    pub seed: u64,
}

/// What the lanes of a producer, or of one transaction, have in common.
pub struct SharedByLanes {
    pub failures: Arc<Failures>,
    pub newest_generation: AtomicU64,
    pub txn: Option<LaneTxn>,
}

/// What lanes know of their transaction. The transaction manager decides how it ends.
pub struct LaneTxn {
    pub context: TxnContext,
    /// Whether every shard writes for it, or only the first.
    pub is_spread: bool,
    pub bytes_taken: AtomicUsize,
    /// Once it cannot commit, its records are refused for this cause.
    pub error: OnceLock<Error>,
}

pub type LaneBatch = OpenBatch<PendingBatch>;

/// All that must be completed or given back when a batch ends. What each record needs comes first.
#[repr(C)]
pub struct PendingBatch {
    pub completion: Arc<Completion>,
    pub generations: Generations,
    /// Also keeps the lane alive, so that the batch is failed even if its shard dies.
    pub lane: Arc<Lane>,
    pub charge: Charge,
}

impl Lane {
    pub(super) fn new(group: Arc<SharedByLanes>, closed: Option<Error>, seed: u64) -> Self {
        let state = LaneState {
            topics: SparseVec::default(),
            closed,
            generation: FLUSHED,
            wall_ms: 0,
            seed,
        };
        let (flush_tracker, failures) = Default::default();
        Self { state: LaneLock::new(state), group, flush_tracker, failures }
    }

    pub(super) fn txn(&self) -> Option<&LaneTxn> {
        self.group.txn.as_ref()
    }

    /// What a record fails with if the lane's transaction cannot commit.
    pub(super) fn txn_refusal(&self) -> Option<Error> {
        self.txn()?.error.get().map(aborted)
    }
}

impl LaneState {
    /// Where the lane's sends for any partition of the topic wait.
    pub fn line(&self, topic: &Topic) -> Line {
        Line { topic: topic.index, lane: self.seed, partition: None }
    }

    #[inline(always)]
    pub fn topic(&mut self, index: u32) -> Option<&mut TopicAccumulator<PendingBatch>> {
        self.topics.get_mut(index)
    }
}

impl PendingBatch {
    /// For a parked batch whose records go to several partitions. They are of one generation, and
    /// each has paid for a batch.
    pub fn divide(self, pieces: &[Body], places: NewPlaces, wakeups: &mut Wakeups) -> Vec<Self> {
        let (generation, mut left) = (self.generations.first, self.charge.bytes);
        let piece = |body: &Body| {
            let bytes = left.min(body.span.len + body.span.count as usize * BATCH_OVERHEAD);
            left -= bytes;
            Self {
                completion: Arc::new(self.completion.like()),
                lane: self.lane.clone(),
                charge: Charge { bytes, ..self.charge },
                generations: Generations::new(generation),
            }
        };
        let mut pieces = Vec::from_iter(pieces.iter().map(piece));
        pieces[0].charge.bytes += left;
        self.lane.flush_tracker.add(generation, pieces.len() - 1);
        let completions = pieces.iter().map(|piece| piece.completion.clone()).collect();
        self.completion.forward(completions, places, wakeups);
        pieces
    }
}

impl SharedByLanes {
    pub fn newest_generation(&self) -> u64 {
        self.newest_generation.load(Relaxed)
    }
}

impl LaneTxn {
    /// Whether the next transaction should be spread. Spreading little over shards costs more, in
    /// refused first writes, than it gains.
    pub fn is_large(&self) -> bool {
        self.bytes_taken.load(Relaxed) >= 64 << 10
    }
}

/// The receipt of the record that was just appended.
#[inline(always)]
pub fn last_receipt(batch: &mut LaneBatch, generation: u64, timestamp: i64) -> Receipt {
    let index = batch.count() - 1;
    batch.pending.generations.add(index, generation);
    Receipt::new(batch.pending.completion.clone(), index, timestamp)
}
