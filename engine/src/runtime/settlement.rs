//! Ends batches: counts their failures, completes their receipts, and returns their memory.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::smallvec;

use super::budget::Budget;
use super::failures::FailureSum;
use super::inbox::Inboxes;
use super::lane::{LaneBatch, PendingBatch};
use super::lane_group::LaneGroup;
use super::receipt::{Piece, Pieces};
use super::recorders::Recorders;
use super::sync::Wakeups;
use super::unread::UnreadFailures;
use crate::metadata::NO_LEADER;
use crate::metrics::Measurement;
use crate::producer::delivery::{DeliveryError, Fate};
use crate::{Error, ErrorKind};

pub struct Settlement {
    pub budget: Arc<Budget>,
    pub inboxes: Arc<Inboxes>,
    pub unread: Arc<UnreadFailures>,
    pub recorders: Arc<Recorders>,
}

/// A batch that has left its lane, and how its records have ended so far.
pub struct TakenBatch {
    pub pending: PendingBatch,
    pub pieces: Pieces,
    pub unsettled: u32,
}

impl TakenBatch {
    /// Gives all its records this result, whatever some had before.
    pub fn failed(self, cause: Error, fate: Fate) -> Self {
        let count = self.unsettled + self.pieces.iter().map(|piece| piece.count).sum::<u32>();
        let piece = Piece { first: 0, count, result: Err(DeliveryError { cause, fate }) };
        Self { pending: self.pending, pieces: smallvec![piece], unsettled: 0 }
    }
}

impl Settlement {
    /// The flush trackers come last, so whoever finds a batch settled finds all the rest done.
    pub fn settle(
        &self,
        batches: &mut Vec<TakenBatch>,
        chunks: &mut Vec<Bytes>,
        wakeups: &mut Wakeups,
    ) {
        for TakenBatch { pending, pieces, .. } in batches.iter_mut() {
            let mut log = None;
            for piece in pieces.iter() {
                let Err(error) = &piece.result else { continue };
                self.count_failure(pending, piece, error, wakeups);
                // An abort was asked for, or has a cause that is reported in its own right.
                let is_reported = error.cause.kind() == ErrorKind::Aborted
                    || self.unread.last_report.lock().is_some();
                log = log.or((!is_reported).then_some(&self.unread));
            }
            pieces.sort_unstable_by_key(|piece| piece.first);
            pending.completion.complete(mem::take(pieces), log.cloned(), wakeups);
        }
        self.budget.release(batches.iter().map(|it| it.pending.charge), chunks.drain(..), wakeups);
        for of_lane in batches.chunk_by(|a, b| Arc::ptr_eq(&a.pending.lane, &b.pending.lane)) {
            let generations = of_lane.iter().map(|batch| batch.pending.generations.first);
            of_lane[0].pending.lane.flush_tracker.settle(generations, wakeups);
        }
        batches.clear();
    }

    #[cold]
    fn count_failure(
        &self,
        PendingBatch { lane, generations, .. }: &PendingBatch,
        piece: &Piece,
        error: &DeliveryError,
        wakeups: &mut Wakeups,
    ) {
        for (generation, records) in generations.counts(piece.first..piece.first + piece.count) {
            let failed = FailureSum::of(records, error);
            lane.group.failures.add(generation, &failed);
            lane.failures.add(generation, &failed);
            self.unread.last_report.lock().iter_mut().for_each(|sum| sum.add(&failed));
        }
        self.inboxes.fail_txn(lane.txn(), &error.cause, wakeups);
    }

    /// Fails a batch that no shard has taken. Not under a lane's lock: this drops callers' buffers,
    /// whose owners may send.
    pub fn fail(&self, batch: LaneBatch, cause: Error, wakeups: &mut Wakeups) {
        let (records, kind) = (batch.count(), cause.kind());
        let failed =
            Measurement::RecordsFailed { node: NO_LEADER, records, maybe_written: false, kind };
        self.recorders.record(0, &[failed]);
        let (_, pending) = batch.seal();
        let batch = TakenBatch { pending, pieces: Pieces::new(), unsettled: records };
        self.settle(&mut vec![batch.failed(cause, Fate::NotWritten)], &mut Vec::new(), wakeups);
    }

    /// Fails whatever is left in the lanes, when no shard will come for it.
    pub fn fail_all(&self, group: &LaneGroup, cause: &Error, wakeups: &mut Wakeups) {
        for lane in group.lanes() {
            let topics = mem::take(&mut lane.state.lock().topics);
            let batches = topics.into_values().flat_map(|topic| topic.into_batches());
            batches.for_each(|batch| self.fail(batch, cause.clone(), wakeups));
        }
    }
}
