//! A batch that has left its lane, with the claims of those who wait for it.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};

use super::budget::Charge;
use super::flush_tracker::Generations;
use super::hub::died;
use super::lane::Lane;
use super::prepaid_arc::Share;
use super::receipt::{Completion, DeliveryError, Fate, Outcome};
use super::sync::Wakeups;
use crate::ErrorKind;
use crate::record::body::{Body, Boundary, Rewrite};
use crate::time::Time;

/// Records of one completion, and all that must be given back when they end.
///
/// If it is dropped unsettled, as when its shard panics, it settles itself.
#[derive(Clone)]
pub struct Claim {
    pub lane: Arc<Lane>,
    pub completion: Share<Completion>,
    pub generations: Generations,
    /// Of the whole completion: the last piece to settle releases it.
    pub charge: Charge,
    pub first: u32,
    pub count: u32,
    pub total: u32,
}

impl Claim {
    fn settle(
        &mut self,
        outcome: Outcome,
        chunks: impl IntoIterator<Item = Bytes>,
        wakeups: &mut Wakeups,
    ) {
        let count = std::mem::take(&mut self.count);
        // A commit looks for failures once nothing is unsettled, so they are noted first.
        if let Err(error) = &outcome {
            let counts = self.generations.counts(self.first..self.first + count);
            self.lane.note_failure(counts, error, wakeups);
            // An abort was asked for, or has a cause that is reported in its own right.
            if error.cause.kind() != ErrorKind::Aborted {
                self.completion.log_if_unread(&self.lane.hub.unread_failures, self.total);
            }
        }
        if self.completion.settle((self.first, count, self.total), outcome, wakeups) {
            self.lane.hub.budget.release(self.charge, chunks, wakeups);
            self.lane.progress.settle(self.generations.first, wakeups);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.count > 0 {
            let error = DeliveryError { cause: died(), fate: Fate::MaybeWritten };
            self.settle(Err(error), [], &mut Wakeups::default());
        }
    }
}

pub struct Batch {
    pub body: Body,
    /// When its oldest record was admitted.
    pub opened: Time,
    /// A half of a batch that was refused for a record that the broker did not name.
    pub is_suspect: bool,
    compressed: Option<(Bytes, Charge)>,
    /// In the order of the records.
    claims: SmallVec<[Claim; 1]>,
}

impl Batch {
    pub fn new(body: Body, opened: Time, claim: Claim) -> Self {
        Self { body, opened, is_suspect: false, compressed: None, claims: smallvec![claim] }
    }

    pub fn count(&self) -> u32 {
        self.body.span.count
    }

    /// The records as they are sent.
    pub fn payload(&self) -> &[Bytes] {
        self.compressed.as_ref().map_or(&self.body.parts, |(bytes, _)| std::slice::from_ref(bytes))
    }

    pub fn is_compressed(&self) -> bool {
        self.compressed.is_some()
    }

    /// The records are kept too, in case the batch must be split.
    pub fn set_compressed(&mut self, bytes: &[u8]) {
        let claim = &self.claims[0];
        let mut charge = Charge { broker: claim.charge.broker, bytes: 0 };
        claim.lane.hub.budget.overdraw(&mut charge, bytes.len());
        self.compressed = Some((Bytes::copy_from_slice(bytes), charge));
    }

    fn drop_compressed(&mut self, wakeups: &mut Wakeups) {
        if let Some((_, charge)) = self.compressed.take() {
            self.claims[0].lane.hub.budget.release(charge, [], wakeups);
        }
    }

    /// The copy takes the place of the chunks, and is covered by what was charged for them.
    pub fn merge(batches: impl Iterator<Item = Self>, wakeups: &mut Wakeups) -> Self {
        let (mut records, mut claims, mut opened) = (Rewrite::default(), smallvec![], Time::NEVER);
        for mut batch in batches {
            batch.drop_compressed(wakeups);
            records.add(&batch.body);
            opened = opened.min(batch.opened);
            SmallVec::append(&mut claims, &mut batch.claims);
        }
        Self { body: records.finish(), opened, is_suspect: false, compressed: None, claims }
    }

    pub fn split(mut self, boundary: Boundary<'_>, wakeups: &mut Wakeups) -> Vec<Self> {
        self.drop_compressed(wakeups);
        let mut claims = self.claims.into_iter().peekable();
        let piece = |body: Body| {
            let (mut own, mut missing) = (SmallVec::new(), body.span.count);
            while let Some(claim) = claims.next_if(|claim| claim.count <= missing) {
                missing -= claim.count;
                own.push(claim);
            }
            if let Some(claim) = claims.peek_mut().filter(|_| missing > 0) {
                let mut front = claim.clone();
                front.count = missing;
                own.push(front);
                (claim.first, claim.count) = (claim.first + missing, claim.count - missing);
            }
            let (opened, is_suspect) = (self.opened, self.is_suspect);
            Self { body, opened, is_suspect, compressed: None, claims: own }
        };
        self.body.split(boundary).into_iter().map(piece).collect()
    }

    pub fn settle(mut self, mut outcome: Outcome, wakeups: &mut Wakeups) {
        self.drop_compressed(wakeups);
        // The parts must go first, or the pool finds the chunks still in use.
        self.body.parts.clear();
        for claim in &mut self.claims {
            let count = claim.count;
            claim.settle(outcome.clone(), self.body.chunks.drain(..), wakeups);
            outcome = outcome.map(|written| written.skip(count));
        }
    }
}
