//! The batches of one partition that have been sent and are not yet settled, in sequence order.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::batch::ProducerBatch;
use super::partial_resend::PartialResend;
use crate::config::{MAX_IN_FLIGHT, Settings};
use crate::protocol::Code;
use crate::protocol::error_action::may_have_written;
use crate::record::body::Boundary;
use crate::record::header::BatchSequence;
use crate::sparse_vec::trim;
use crate::time::Time;

/// After this long the broker may have forgotten us, and would take any sequence number.
const PIPELINING_LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct InFlightBatches {
    /// A batch that ends out of turn, and may be in the log, leaves a gap that still counts.
    entries: VecDeque<Option<InFlightBatch>>,
    /// Attempts that await an answer, those of batches that were given up included.
    in_flight: usize,
    /// Where the last attempt went.
    broker: i32,
    /// When that broker last accepted a batch, if it has refused none since.
    accepted_at: Option<Time>,
    /// One of these batches is dated so far back that the broker may forget us at any time.
    is_backdated: bool,
    /// Under [`Order::ByNoResend`], the size on the wire of the largest batch that has been written.
    pub largest_accepted: usize,
    next_id: u32,
}

/// What keeps a partition's batches in order.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// The broker refuses a batch that has passed another (KIP-98).
    BySequence,
    /// Nothing is sent again once a later batch has been sent.
    ByNoResend,
    /// One batch is in flight at a time.
    ByWaiting,
    NotKept,
}

impl Order {
    pub fn of(settings: &Settings) -> Self {
        match settings {
            Settings { idempotence: true, .. } => Self::BySequence,
            Settings { stop_on_failure: true, .. } => Self::ByWaiting,
            Settings { keep_order: false, .. } => Self::NotKept,
            Settings { retries: 0, .. } => Self::ByNoResend,
            _ => Self::ByWaiting,
        }
    }
}

/// Its records and sequence numbers never change, since a broker knows a repeat by its range alone.
pub struct InFlightBatch {
    pub id: u32,
    pub batch: ProducerBatch,
    pub sequence: Option<BatchSequence>,
    pub attempts: u32,
    /// Those that only met a busy coordinator, which use up no retry.
    pub busy_attempts: u32,
    pub is_in_flight: bool,
    pub doubt: Doubt,
    pub partial: PartialResend,
    /// How often the broker has found it corrupt.
    pub corruptions: u8,
    /// How often in a row the broker has hung up on it, if it is one large record.
    pub hang_ups: u8,
    /// It may be too large for the broker, and a batch behind it would then end in doubt too.
    pub goes_last: bool,
}

/// Whether an earlier attempt may have been written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    None,
    /// Only to a topic that the broker no longer knew when it answered.
    TopicUnknown,
    /// If so, it is in the log by now.
    Answered,
    /// It may yet be.
    Unanswered,
}

impl Doubt {
    pub fn after(code: Code) -> Self {
        match code {
            Code::UNKNOWN_TOPIC_OR_PARTITION | Code::UNKNOWN_TOPIC_ID => Self::TopicUnknown,
            _ if may_have_written(code) => Self::Answered,
            _ => Self::None,
        }
    }
}

impl InFlightBatch {
    pub fn is_in_doubt(&self) -> bool {
        self.doubt != Doubt::None
    }

    pub fn may_be_written(&self) -> bool {
        self.is_in_doubt() || self.is_in_flight
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum NextSend {
    Resend(usize),
    Fresh,
    /// Ask the leader whether it has the oldest batch.
    CheckLog,
}

impl InFlightBatches {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn trim(&mut self) {
        trim(&mut self.entries);
    }

    pub fn awaits_no_answer(&self) -> bool {
        self.in_flight == 0
    }

    pub fn last_broker(&self) -> i32 {
        self.broker
    }

    pub fn is_backdated(&self) -> bool {
        self.is_backdated
    }

    /// Whether every batch is certainly not written, and none behind one may be.
    pub fn is_free_of_doubt(&self) -> bool {
        self.entries.iter().all(|entry| entry.as_ref().is_some_and(|sent| !sent.may_be_written()))
    }

    /// Whether a later batch than this may be in the log.
    pub fn may_be_overtaken(&self, at: usize) -> bool {
        let mut later = self.entries.iter().skip(at + 1);
        later.any(|entry| entry.as_ref().is_none_or(InFlightBatch::may_be_written))
    }

    pub fn batches(&self) -> impl Iterator<Item = &InFlightBatch> {
        self.entries.iter().flatten()
    }

    /// A broker that knows nothing of us takes any sequence number, so a second batch could pass
    /// a refused first. Batches therefore go one at a time until this broker has accepted one.
    pub fn next(&self, broker: i32, now: Time) -> Option<NextSend> {
        let may_pipeline =
            broker == self.broker && self.accepted_at.is_some_and(|at| now < at + PIPELINING_LASTS);
        if !may_pipeline && self.in_flight > 0 {
            return None;
        }
        let width = if may_pipeline { MAX_IN_FLIGHT } else { 1 };
        let waits =
            |entry: &Option<InFlightBatch>| entry.as_ref().is_some_and(|sent| !sent.is_in_flight);
        match self.entries.iter().position(waits) {
            Some(at) => (at < width).then_some(NextSend::Resend(at)),
            None if matches!(self.entries.back(), Some(Some(last)) if last.goes_last) => None,
            None => (self.entries.len() < width).then_some(NextSend::Fresh),
        }
    }

    pub fn at(&self, at: usize) -> &InFlightBatch {
        self.entries[at].as_ref().expect("an unsettled batch")
    }

    pub fn at_mut(&mut self, at: usize) -> &mut InFlightBatch {
        self.entries[at].as_mut().expect("an unsettled batch")
    }

    pub fn push(&mut self, batch: ProducerBatch, sequence: Option<BatchSequence>) -> usize {
        self.is_backdated &= !self.entries.is_empty();
        let sent = self.entry(batch, sequence);
        self.entries.push_back(Some(sent));
        self.entries.len() - 1
    }

    fn entry(&mut self, batch: ProducerBatch, sequence: Option<BatchSequence>) -> InFlightBatch {
        self.next_id = self.next_id.wrapping_add(1);
        InFlightBatch {
            id: self.next_id,
            batch,
            sequence,
            attempts: 0,
            busy_attempts: 0,
            is_in_flight: false,
            doubt: Doubt::None,
            partial: PartialResend::default(),
            corruptions: 0,
            hang_ups: 0,
            goes_last: false,
        }
    }

    pub fn mark_sent(&mut self, at: usize, broker: i32, is_backdated: bool) -> &mut InFlightBatch {
        self.is_backdated |= is_backdated;
        if std::mem::replace(&mut self.broker, broker) != broker || is_backdated {
            self.accepted_at = None;
        }
        let sent = self.mark_awaited(at);
        sent.attempts = sent.attempts.saturating_add(1);
        sent
    }

    /// Holds the batch as an attempt does, until `mark_answered`.
    pub fn mark_awaited(&mut self, at: usize) -> &mut InFlightBatch {
        self.in_flight += 1;
        let sent = self.at_mut(at);
        sent.is_in_flight = true;
        sent
    }

    /// Ends an attempt, and gives the batch's place unless it was given up meanwhile.
    pub fn mark_answered(&mut self, id: u32, doubt: Doubt) -> Option<usize> {
        self.in_flight -= 1;
        let at =
            self.entries.iter().position(|entry| entry.as_ref().is_some_and(|s| s.id == id))?;
        let sent = self.at_mut(at);
        sent.is_in_flight = false;
        if doubt != Doubt::None {
            sent.doubt = sent.doubt.max(doubt);
            sent.partial.note_doubt();
        }
        Some(at)
    }

    /// Takes the first `count` records of a batch, which the broker has.
    pub fn accept(&mut self, (at, count): (usize, u32), order: Order, now: Time) -> ProducerBatch {
        let InFlightBatch { batch, sequence, doubt, .. } = self.at(at);
        if count < batch.count() {
            let doubt = if sequence.is_some() { Doubt::None } else { *doubt };
            self.split(at, Boundary::Before(&[count]));
            self.at_mut(at + 1).doubt = doubt;
        }
        let sent = self.entries[at].take().expect("an unsettled batch");
        self.drop_leading_gaps();
        let may_pipeline = match order {
            Order::BySequence | Order::NotKept => !self.is_backdated,
            Order::ByNoResend => {
                let wire_len = sent.batch.payload().iter().map(|part| part.len()).sum();
                self.largest_accepted = self.largest_accepted.max(wire_len);
                // The pieces of a split batch go one at a time, as any may need splitting again.
                self.batches().all(|sent| sent.is_in_flight)
            }
            Order::ByWaiting => false,
        };
        self.accepted_at = may_pipeline.then_some(now);
        sent.batch
    }

    pub fn stop_pipelining(&mut self) {
        self.accepted_at = None;
    }

    /// Takes a batch that is given up.
    pub fn remove(&mut self, at: usize) -> InFlightBatch {
        let sent = self.entries[at].take().expect("an unsettled batch");
        if !sent.may_be_written() {
            self.entries.remove(at);
        }
        self.drop_leading_gaps();
        sent
    }

    fn drop_leading_gaps(&mut self) {
        while let Some(None) = self.entries.front() {
            self.entries.pop_front();
        }
    }

    /// What was written to a topic that has been deleted is in no log.
    pub fn forget_old_topic(&mut self) {
        for sent in self.entries.iter_mut().flatten().filter(|it| it.doubt == Doubt::TopicUnknown) {
            (sent.doubt, sent.partial) = (Doubt::None, PartialResend::default());
        }
    }

    pub fn remove_first(&mut self, is: impl Fn(&InFlightBatch) -> bool) -> Option<InFlightBatch> {
        let at = self.entries.iter().position(|entry| entry.as_ref().is_some_and(&is))?;
        Some(self.remove(at))
    }

    /// Takes the last batch, and tells whether a later one may be in the log.
    pub fn pop_last(&mut self, mut is_overtaken: bool) -> Option<(InFlightBatch, bool)> {
        loop {
            match self.entries.pop_back()? {
                Some(sent) => return Some((sent, is_overtaken)),
                None => is_overtaken = true,
            }
        }
    }

    /// The pieces share the batch's range, so the batches behind it keep theirs. Gives their places.
    pub fn split(&mut self, at: usize, boundary: Boundary<'_>) -> Range<usize> {
        let InFlightBatch { batch, mut sequence, .. } =
            self.entries[at].take().expect("an unsettled batch");
        let mut behind = self.entries.split_off(at + 1);
        self.entries.pop_back();
        for piece in batch.split(boundary) {
            let next = sequence.map(|sequence| sequence.after(piece.count()));
            let sent = self.entry(piece, std::mem::replace(&mut sequence, next));
            self.entries.push_back(Some(sent));
        }
        let pieces = at..self.entries.len();
        self.entries.append(&mut behind);
        pieces
    }
}
