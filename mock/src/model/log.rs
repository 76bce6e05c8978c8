//! One partition's log.

use std::collections::VecDeque;

use super::producer_id::ProducerIdAndEpoch;
use super::producers::ProducerStateManager;
use crate::wire::batch::RawBatch;
use crate::{Batch, Effect, Offsets, Record};

/// Charged to retention for each batch's bookkeeping.
const BATCH_OVERHEAD: u64 = 128;

#[derive(Default)]
pub(crate) struct Log {
    pub producers: ProducerStateManager,
    pub leader_epoch: i32,
    keeps_batches: bool,
    end: i64,
    entries: VecDeque<LogEntry>,
    aborted: VecDeque<AbortedTxn>,
    /// A batch that `ReorderBatch` keeps back until the next one is stored.
    reordered: Option<RawBatch>,
    /// What the stored batches are charged to retention.
    size: u64,
}

struct LogEntry {
    batch: RawBatch,
    aborted: bool,
}

pub(crate) struct AbortedTxn {
    pub producer_id: i64,
    pub first_offset: i64,
    marker_offset: i64,
}

impl Log {
    pub fn new(keeps_batches: bool) -> Log {
        Log { keeps_batches, ..Log::default() }
    }

    /// Appends an admitted batch, or pretends to, and returns the offset to acknowledge.
    pub fn append(&mut self, batch: &RawBatch, lie: Option<Effect>) -> i64 {
        let base_offset = self.end;
        self.producers.remember(Batch { base_offset, ..batch.header() }, batch.max_timestamp());
        match lie {
            Some(Effect::LoseBatch) => {}
            Some(Effect::ReorderBatch) if self.reordered.is_none() => {
                self.reordered = Some(batch.with_base_offset(0, 0));
            }
            _ => {
                self.store(batch);
                if lie == Some(Effect::RepeatBatch) {
                    self.store(batch);
                }
                self.store_reordered();
            }
        }
        base_offset
    }

    pub fn append_marker(&mut self, producer: ProducerIdAndEpoch, commit: bool, timestamp: i64) {
        self.store_reordered();
        let first_offset = self.producers.end_transaction(producer, timestamp);
        if let Some(first_offset) = first_offset.filter(|_| !commit && self.keeps_batches) {
            let first = self.index_of(first_offset);
            for entry in self.entries.range_mut(first..) {
                entry.aborted |= entry.batch.header().producer_id == producer.id;
            }
            let marker_offset = self.end;
            self.aborted.push_back(AbortedTxn {
                producer_id: producer.id,
                first_offset,
                marker_offset,
            });
        }
        self.store(&RawBatch::marker(producer.id, producer.epoch, commit, timestamp));
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Drops the batches that start before `offset`.
    pub fn trim(&mut self, offset: i64) {
        for entry in self.entries.drain(..self.index_of(offset)) {
            self.size -= retained_size(&entry.batch);
        }
        self.aborted.drain(..self.aborted.partition_point(|txn| txn.marker_offset < offset));
    }

    pub fn offsets(&self) -> Offsets {
        let start = self.entries.front().map_or(self.end, |entry| entry.batch.header().base_offset);
        let stable = self.producers.first_unstable_offset().unwrap_or(self.end).max(start);
        Offsets { start, stable, end: self.end }
    }

    /// The batches and markers from the one that holds `from`, up to `until`.
    pub fn batches(&self, from: i64, until: i64) -> impl Iterator<Item = &RawBatch> {
        let entries = self.entries.range(self.index_of(from)..);
        entries.map(|entry| &entry.batch).take_while(move |batch| batch.end_offset() <= until)
    }

    /// The aborted transactions that overlap a range of offsets.
    pub fn aborted(&self, from: i64, until: i64) -> impl Iterator<Item = &AbortedTxn> {
        let first = self.aborted.partition_point(|txn| txn.marker_offset < from);
        self.aborted.range(first..).filter(move |txn| txn.first_offset < until)
    }

    /// The batches that a consumer would show.
    pub fn visible(&self, committed_only: bool) -> impl Iterator<Item = &RawBatch> {
        let stable = self.offsets().stable;
        let committed =
            move |entry: &LogEntry| !entry.aborted && entry.batch.end_offset() <= stable;
        let entries = self.entries.iter().filter(move |entry| !committed_only || committed(entry));
        entries.map(|entry| &entry.batch).filter(|batch| !batch.is_marker())
    }

    /// The first record before `until` whose timestamp is at least `timestamp`.
    pub fn find_timestamp(&self, timestamp: i64, until: i64) -> Option<Record> {
        let batches = self.batches(0, until).filter(|batch| batch.max_timestamp() >= timestamp);
        batches.flat_map(RawBatch::records).find(|record| record.timestamp >= timestamp)
    }

    /// The index of the first entry that ends after `offset`.
    fn index_of(&self, offset: i64) -> usize {
        self.entries.partition_point(|entry| entry.batch.end_offset() <= offset)
    }

    fn store_reordered(&mut self) {
        if let Some(batch) = self.reordered.take() {
            self.store(&batch);
        }
    }

    fn store(&mut self, batch: &RawBatch) {
        if self.keeps_batches {
            self.size += retained_size(batch);
            let batch = batch.with_base_offset(self.end, self.leader_epoch);
            self.entries.push_back(LogEntry { batch, aborted: false });
        }
        self.end += i64::from(batch.header().records);
    }
}

fn retained_size(batch: &RawBatch) -> u64 {
    batch.bytes().len() as u64 + BATCH_OVERHEAD
}
