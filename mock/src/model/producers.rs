//! A partition's state for each producer: its epoch, last batches and open transaction.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use kafka_protocol::messages::describe_producers_response::ProducerState;

use super::producer_id::ProducerIdAndEpoch;
use crate::Batch;
use crate::wire::Code;

const REMEMBERED_BATCHES: usize = 5;
/// Beyond this many producers, a partition forgets the oldest.
const MAX_PRODUCERS: usize = 10_000;

#[derive(Default)]
pub(crate) struct ProducerStateManager {
    states: BTreeMap<i64, ProducerEntry>,
    /// Where each producer's open transaction starts.
    open: BTreeMap<i64, i64>,
}

#[derive(Default)]
struct ProducerEntry {
    epoch: i16,
    batches: VecDeque<Batch>,
    /// That of its last batch or marker, from which its age is counted.
    timestamp: i64,
}

pub(crate) enum SequenceCheck {
    New,
    Duplicate { base_offset: i64 },
}

impl ProducerStateManager {
    /// Checks a batch's epoch and sequence (KIP-98).
    /// Under transaction protocol V2 (KIP-890) an unknown producer must start at 0.
    pub fn check_sequence(&self, batch: &Batch, v2: bool) -> Result<SequenceCheck, Code> {
        let expected = match self.states.get(&batch.producer_id) {
            None if v2 && batch.transactional => 0,
            None => return Ok(SequenceCheck::New),
            Some(state) => match batch.producer_epoch.cmp(&state.epoch) {
                Ordering::Less => return Err(Code::InvalidProducerEpoch),
                Ordering::Greater => 0,
                Ordering::Equal => {
                    let range = |batch: &Batch| (batch.base_sequence, batch.records);
                    if let Some(old) = state.batches.iter().find(|old| range(old) == range(batch)) {
                        return Ok(SequenceCheck::Duplicate { base_offset: old.base_offset });
                    }
                    state.batches.back().map_or(0, next_sequence)
                }
            },
        };
        if batch.base_sequence != expected {
            return Err(Code::OutOfOrderSequenceNumber);
        }
        if !batch.transactional && self.open.contains_key(&batch.producer_id) {
            return Err(Code::InvalidTxnState);
        }
        Ok(SequenceCheck::New)
    }

    /// Notes an admitted batch, whose base offset is filled in.
    pub fn remember(&mut self, batch: Batch, timestamp: i64) {
        if batch.producer_id < 0 {
            return;
        }
        if batch.transactional {
            self.open.entry(batch.producer_id).or_insert(batch.base_offset);
        }
        let batches = &mut self.note_write(ProducerIdAndEpoch::of(&batch), timestamp).batches;
        if batches.len() == REMEMBERED_BATCHES {
            batches.pop_front();
        }
        batches.push_back(batch);
    }

    /// Notes a marker, and returns where its transaction started if it wrote here.
    pub fn end_transaction(&mut self, producer: ProducerIdAndEpoch, timestamp: i64) -> Option<i64> {
        self.note_write(producer, timestamp);
        self.open.remove(&producer.id)
    }

    pub fn in_transaction(&self, producer: ProducerIdAndEpoch) -> bool {
        self.open.contains_key(&producer.id)
            && self.states.get(&producer.id).is_some_and(|state| state.epoch == producer.epoch)
    }

    pub fn first_unstable_offset(&self) -> Option<i64> {
        self.open.values().copied().min()
    }

    pub fn describe(&self) -> impl Iterator<Item = ProducerState> {
        self.states.iter().map(|(id, state)| {
            let last = |batch| next_sequence(batch).wrapping_sub(1) & i32::MAX;
            ProducerState::default()
                .with_producer_id((*id).into())
                .with_producer_epoch(state.epoch.into())
                .with_last_sequence(state.batches.back().map_or(-1, last))
                .with_last_timestamp(state.timestamp)
                .with_coordinator_epoch(-1)
                .with_current_txn_start_offset(self.open.get(id).copied().unwrap_or(-1))
        })
    }

    /// Forgets every producer whose last write is dated no later, unless it has a transaction open.
    pub fn expire(&mut self, until: i64) {
        self.states.retain(|id, state| state.timestamp > until || self.open.contains_key(id));
    }

    fn note_write(&mut self, producer: ProducerIdAndEpoch, timestamp: i64) -> &mut ProducerEntry {
        if self.states.len() >= MAX_PRODUCERS && !self.states.contains_key(&producer.id) {
            let oldest = self.states.keys().copied().find(|id| !self.open.contains_key(id));
            oldest.and_then(|id| self.states.remove(&id));
        }
        let state = self.states.entry(producer.id).or_default();
        state.timestamp = timestamp;
        if producer.epoch > state.epoch {
            state.epoch = producer.epoch;
            state.batches.clear();
        }
        state
    }
}

fn next_sequence(batch: &Batch) -> i32 {
    batch.base_sequence.wrapping_add(batch.records) & i32::MAX
}
