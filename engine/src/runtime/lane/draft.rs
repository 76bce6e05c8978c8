//! A batch that is still in its lane.

use std::sync::Arc;

use super::Lane;
use crate::Error;
use crate::record::buffer::{Buffer, Entry};
use crate::runtime::budget::{BATCH_OVERHEAD, Charge, Need};
use crate::runtime::flush_tracker::Generations;
use crate::runtime::prepaid_arc::Stock;
use crate::runtime::receipt::{Completion, DeliveryError, Fate, Receipt};
use crate::runtime::sealed::{Batch, Claim};
use crate::runtime::sync::Wakeups;
use crate::runtime::waiters::{Place, Stream};
use crate::time::Time;

/// A record that asks for memory, and where its sender stands in line.
#[derive(Clone, Copy)]
pub struct AppendRequest<'a> {
    pub entry: Entry<'a>,
    pub stream: Stream,
    pub place: Option<Place>,
    pub generation: u64,
}

pub struct OpenBatch {
    buffer: Buffer,
    completion: Stock<Completion>,
    /// Keeps the lane alive for the last sweep, should the ticket die with its shard.
    lane: Arc<Lane>,
    charge: Charge,
    /// That of the last record.
    generation: u64,
    generations: Generations,
    pub opened: Time,
}

impl OpenBatch {
    /// Opens a batch with its first record, if the budget allows.
    pub fn open(
        lane: &Arc<Lane>,
        applicant: AppendRequest<'_>,
        broker: i32,
        expected_len: usize,
    ) -> Option<(Self, Receipt)> {
        let AppendRequest { entry, stream, place, generation } = applicant;
        let (mut buffer, mut charge) = (Buffer::default(), Charge { broker, bytes: 0 });
        let need = Need {
            shortfall: buffer.shortfall(entry),
            preferred_chunk: expected_len,
            other: BATCH_OVERHEAD + entry.referred_len(),
        };
        buffer.append(entry, lane.hub.budget.take(&mut charge, need, stream, place)?);
        lane.progress.open(generation);
        let mut draft = Self {
            buffer,
            completion: Stock::new(Completion::new(lane.hub.settings.spin, lane.hub.process)),
            lane: lane.clone(),
            charge,
            generation,
            generations: Generations::new(generation),
            opened: lane.hub.clock.now(),
        };
        let receipt = draft.last_receipt(entry);
        Some((draft, receipt))
    }

    #[inline(always)]
    pub fn try_append(
        &mut self,
        entry: Entry<'_>,
        limit: usize,
        generation: u64,
    ) -> Option<Receipt> {
        let is_appended = self.generation == generation && self.buffer.try_append(entry, limit);
        is_appended.then(|| self.last_receipt(entry))
    }

    /// Appends the record in fresh chunks, if the budget allows.
    pub fn grow(&mut self, applicant: AppendRequest<'_>) -> Option<Receipt> {
        let AppendRequest { entry, stream, place, generation } = applicant;
        let need = Need {
            shortfall: self.buffer.shortfall(entry),
            preferred_chunk: self.copied_len(),
            other: entry.referred_len(),
        };
        let chunks = self.lane.hub.budget.take(&mut self.charge, need, stream, place)?;
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.generations.start(self.buffer.span().count, generation);
        }
        self.buffer.append(entry, chunks);
        Some(self.last_receipt(entry))
    }

    pub fn len(&self) -> usize {
        self.buffer.span().len
    }

    pub fn copied_len(&self) -> usize {
        self.buffer.copied()
    }

    pub fn len_with(&self, entry: Entry<'_>) -> usize {
        self.buffer.len_with(entry)
    }

    pub fn broker(&self) -> i32 {
        self.charge.broker
    }

    #[inline(always)]
    fn last_receipt(&mut self, entry: Entry<'_>) -> Receipt {
        Receipt::new(self.completion.share(), self.buffer.span().count - 1, entry.timestamp)
    }

    /// Not under the lane's lock: this drops callers' buffers, whose owners may send.
    pub fn fail(self, cause: Error, wakeups: &mut Wakeups) {
        let records = self.buffer.span().count.into();
        self.lane.hub.recorders[0].lock().failed(None, records, false, &cause);
        self.seal().settle(Err(DeliveryError { cause, fate: Fate::NotWritten }), wakeups);
    }

    pub fn seal(self) -> Batch {
        let Self { buffer, mut completion, lane, charge, generations, opened, .. } = self;
        let (count, completion) = (buffer.span().count, completion.share());
        let claim = Claim { lane, completion, generations, charge, first: 0, count, total: count };
        Batch::new(buffer.seal(), opened, claim)
    }
}
