//! The batches of one partition that have never been sent.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use super::batch::{BatchId, ProducerBatch};
use super::message::BatchOpened;
use super::source::{BatchSource, TakeBatch};
use crate::record::body::Boundary;
use crate::sparse_vec::trim;
use crate::time::Time;

/// The most that a record gains in a merged batch, where its deltas and its length are larger.
const MERGE_GROWTH: usize = 13;

pub struct UnsentBatches {
    /// Batches that were opened further apart than this are not merged.
    lifetime: Duration,
    /// Already out of their accumulators, and the first to be sent.
    pub taken: VecDeque<ProducerBatch>,
    /// Still with the source, and when each was opened. Oldest first.
    open: VecDeque<(Time, BatchId)>,
    /// How many of those are full. Below zero while the message that says so is on its way.
    full: i32,
}

impl UnsentBatches {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, taken: VecDeque::new(), open: VecDeque::new(), full: 0 }
    }

    pub fn len(&self) -> usize {
        self.taken.len() + self.open.len()
    }

    pub fn trim(&mut self) {
        trim(&mut self.taken);
        trim(&mut self.open);
    }

    pub fn has_full(&self) -> bool {
        self.full > 0 || !self.taken.is_empty()
    }

    pub fn oldest(&self) -> Option<Time> {
        self.taken.iter().map(|batch| batch.opened).chain(self.oldest_open()).min()
    }

    fn oldest_open(&self) -> Option<Time> {
        self.open.front().map(|(opened, _)| *opened)
    }

    /// A batch that waited for metadata can be older than those of other lanes that are here.
    pub fn push(&mut self, id: BatchId, batch: BatchOpened) {
        self.full += i32::from(batch.filled);
        let at = self.open.partition_point(|(opened, _)| *opened <= batch.opened);
        self.open.insert(at, (batch.opened, id));
    }

    /// Takes enough for one good batch from the source, and gives the room that it needs.
    pub fn stage(&mut self, take: &mut TakeBatch<'_>, limit: usize) -> usize {
        let (mut count, mut len) = self.mergeable(limit);
        while count == self.taken.len() && len <= limit / 4 * 3 && self.take_next(take) {
            if self.joins(count, len, limit) {
                (count, len) = (count + 1, len + self.taken[count].body.span.len);
            }
        }
        let renumbered = self.taken.iter().take(count).skip(1).map(|batch| batch.count() as usize);
        len + MERGE_GROWTH * renumbered.sum::<usize>()
    }

    fn take_next(&mut self, take: &mut TakeBatch<'_>) -> bool {
        let Some((_, id)) = self.open.pop_front() else { return false };
        let (batch, was_full) = take(id);
        self.full -= i32::from(was_full);
        self.taken.push_back(batch);
        true
    }

    /// How many of the taken batches make one, and its size.
    fn mergeable(&self, limit: usize) -> (usize, usize) {
        let (mut count, mut len) = (0, 0);
        while count < self.taken.len() && self.joins(count, len, limit) {
            (count, len) = (count + 1, len + self.taken[count].body.span.len);
        }
        (count, len)
    }

    /// Whether the taken batch at this place may be merged with those before it, of this size.
    fn joins(&self, at: usize, len: usize, limit: usize) -> bool {
        let (first, next) = (&self.taken[0], &self.taken[at]);
        at == 0
            || len + next.body.span.len <= limit
                && next.opened - first.opened < self.lifetime
                && !first.is_suspect
                && !next.is_suspect
    }

    /// Stops batches growing at the end of their lifetime, and tells when the next must.
    pub fn seal_old(&mut self, source: &mut impl BatchSource, now: Time) -> Time {
        loop {
            match self.oldest_open().map_or(Time::NEVER, |opened| opened + self.lifetime) {
                end if end > now => return end,
                _ => source.take_ready(|take| self.take_next(take)),
            };
        }
    }

    /// Gives what was staged, as one batch.
    pub fn pop_merged(&mut self, limit: usize, freed: &mut Vec<Bytes>) -> ProducerBatch {
        match self.mergeable(limit) {
            (..=1, _) => self.taken.pop_front().expect("a batch was staged"),
            (count, len) => ProducerBatch::merge(self.taken.drain(..count), len, freed),
        }
    }

    /// Gives the first piece of a batch that was just popped, and puts the others back.
    pub fn keep_first(&mut self, batch: ProducerBatch, boundary: Boundary<'_>) -> ProducerBatch {
        let mut pieces = batch.split(boundary);
        pieces.drain(1..).rev().for_each(|piece| self.taken.push_front(piece));
        pieces.remove(0)
    }

    /// Gives a batch that was opened by this time, if there is one.
    pub fn pop_old(&mut self, source: &mut impl BatchSource, by: Time) -> Option<ProducerBatch> {
        if let Some(at) = self.taken.iter().position(|batch| batch.opened <= by) {
            return self.taken.remove(at);
        }
        self.oldest_open().filter(|opened| *opened <= by)?;
        source.take_ready(|take| self.take_next(take));
        self.taken.pop_back()
    }
}
