//! One partition on the sender that writes it: what it sends next, and how its batches fail.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::batch::ProducerBatch;
use super::context::ProduceContext;
use super::delivery::{DeliveryError, Fate};
use super::in_flight::{InFlightBatch, InFlightBatches, NextSend};
use super::log_check::LogCheck;
use super::message::TxnReport;
use super::sequences::{PartitionSequences, SequenceState};
use super::source::BatchSource;
use super::unsent::UnsentBatches;
use crate::metadata::{TopicPartition, TopicSnapshot};
use crate::metrics::Measurement;
use crate::network::Context;
use crate::protocol::error_action::ErrorAction;
use crate::time::Time;
use crate::{Error, ErrorKind};

/// The first wait after a collision that healthy clusters have.
const SOON: Duration = Duration::from_micros(100);

pub struct Partition {
    pub tp: TopicPartition,
    pub topic: Arc<TopicSnapshot>,
    /// When the last look-up was sent that confirmed the topic's id.
    pub confirmed_at: Time,
    pub unsent: UnsentBatches,
    pub in_flight: InFlightBatches,
    pub sequences: PartitionSequences,
    /// Where the log ended after our last batch, if the broker said.
    pub log_end: Option<i64>,
    pub log_check: Option<LogCheck>,
    pub last_txn: LastTxn,
    pub retry: RetryState,
    pub waits_for: WaitsFor,
    /// With `stop_on_failure`, why a record failed.
    pub stopped: Option<Error>,
}

/// Which of the scheduler's queues it is in.
#[derive(Clone, Copy, PartialEq)]
pub enum WaitsFor {
    /// A batch, an answer or a message.
    Event,
    Backoff(Time),
    /// Its leader and whether its batch is full, and since when.
    Broker((i32, bool), Time),
}

/// The last transaction with a batch here.
#[derive(Default)]
pub struct LastTxn {
    pub serial: u64,
    /// Its batches wait until the coordinator has added the partition (KIP-98).
    pub awaits_add: bool,
    pub is_acknowledged: bool,
}

/// The failures since the last success.
#[derive(Default)]
pub struct RetryState {
    pub failures: u32,
    pub not_before: Time,
    /// The leader that `not_before` applies to. Any other is tried at once.
    pub leader: i32,
    pub last_error: Option<Error>,
}

impl Partition {
    pub fn new(tp: TopicPartition, topic: Arc<TopicSnapshot>, batch_lifetime: Duration) -> Self {
        Self {
            tp,
            topic,
            confirmed_at: Time(0),
            unsent: UnsentBatches::new(batch_lifetime),
            in_flight: InFlightBatches::default(),
            sequences: PartitionSequences::default(),
            log_end: Some(0),
            log_check: None,
            last_txn: LastTxn::default(),
            retry: RetryState::default(),
            waits_for: WaitsFor::Event,
            stopped: None,
        }
    }

    pub fn leader(&self) -> i32 {
        self.topic.leader(self.tp.index).node
    }

    pub fn unsettled(&self) -> usize {
        self.unsent.len() + self.in_flight.len()
    }

    /// Frees what a burst has left, once there is no batch.
    pub fn trim(&mut self) {
        self.unsent.trim();
        self.in_flight.trim();
    }

    /// What may go to the leader now, backoff and linger apart.
    pub fn next(&self, now: Time) -> Option<NextSend> {
        let state = self.sequences.state;
        match self.in_flight.next(self.leader(), now).filter(|_| !self.last_txn.awaits_add)? {
            NextSend::Fresh if state != SequenceState::Valid || self.unsent.len() == 0 => None,
            NextSend::Resend(_) if state >= SequenceState::Refused => None,
            NextSend::Resend(_) if self.needs_log_check() => Some(NextSend::CheckLog),
            next => Some(next),
        }
    }

    /// Whether it would gain nothing by waiting for more records.
    pub fn is_full(&self, next: NextSend) -> bool {
        next != NextSend::Fresh || self.unsent.has_full()
    }

    fn needs_log_check(&self) -> bool {
        let allows_resend = |check: &LogCheck| check.allows_resend(self.log_check_subject());
        self.in_flight.is_backdated()
            && self.in_flight.at(0).is_in_doubt()
            && !self.log_check.as_ref().is_some_and(allows_resend)
    }

    pub fn log_check_subject(&self) -> (u32, i32) {
        (self.in_flight.at(0).id, self.topic.leader(self.tp.index).epoch)
    }

    pub fn invalidate_sequences(&mut self, state: SequenceState) {
        self.in_flight.stop_pipelining();
        self.sequences.state = self.sequences.state.max(state);
    }

    pub fn back_off(&mut self, cx: &mut Context, action: ErrorAction, error: Error) {
        let failures = self.retry.failures.saturating_add(1);
        let not_before = match action {
            ErrorAction::RetrySoon if failures == 1 => cx.now,
            ErrorAction::RetrySoon => cx.back_off(SOON, cx.settings.retry_backoff_max, failures),
            _ => cx.retry_at(failures),
        };
        let leader = self.in_flight.last_broker();
        self.retry = RetryState { failures, not_before, leader, last_error: Some(error) };
    }

    /// Fails the batches that are past their deadline (KIP-91), and tells when to look again.
    pub fn expire(
        &mut self,
        cx: &mut ProduceContext,
        source: &mut impl BatchSource,
        now: Time,
        connection_error: Option<&Error>,
    ) -> Time {
        let timeout = cx.settings.delivery_timeout;
        if let Some(by) = now.checked_sub(timeout).filter(|by| self.oldest() <= *by) {
            let own = self.retry.last_error.as_ref();
            let is_about_it = |own: &&Error| own.last_cause() == connection_error;
            let last_cause = match cx.txn.as_ref().filter(|_| self.last_txn.awaits_add) {
                Some(txn) => txn.add_error.as_ref(),
                None => own.filter(is_about_it).or(connection_error).or(own),
            };
            let message = format!("a batch for {self} was not delivered within {timeout:?}");
            let cause = Error::new(ErrorKind::TimedOut, message).after(last_cause.cloned());
            self.give_up_all(cx, &cause, |sent| sent.batch.opened <= by);
            while let Some(batch) = self.unsent.pop_old(source, by) {
                self.fail(cx, batch, Fate::NotWritten, cause.clone());
            }
        }
        (self.oldest() + timeout).min(self.unsent.seal_old(source, now))
    }

    fn oldest(&self) -> Time {
        let sent = self.in_flight.batches().map(|sent| sent.batch.opened);
        sent.chain(self.unsent.oldest()).min().unwrap_or(Time::NEVER)
    }

    /// Fails every batch but those that await an answer.
    pub fn fail_unsent(
        &mut self,
        cx: &mut ProduceContext,
        source: &mut impl BatchSource,
        cause: &Error,
    ) {
        self.give_up_all(cx, cause, |sent| !sent.is_in_flight);
        while let Some(batch) = self.unsent.pop_old(source, Time::NEVER) {
            self.fail(cx, batch, Fate::NotWritten, cause.clone());
        }
    }

    pub fn give_up_all(
        &mut self,
        cx: &mut ProduceContext,
        cause: &Error,
        matches: impl Fn(&InFlightBatch) -> bool,
    ) {
        while let Some(sent) = self.in_flight.remove_first(&matches) {
            self.give_up(cx, sent, cause.clone());
        }
    }

    /// Fails a batch that has been sent.
    pub fn give_up(&mut self, cx: &mut ProduceContext, sent: InFlightBatch, cause: Error) {
        self.in_flight.stop_pipelining();
        if cx.raises_epochs() {
            self.invalidate_sequences(SequenceState::NeedsNewEpoch);
            self.sequences.gap.get_or_insert_with(|| cause.clone());
        }
        if cx.txn.is_some() {
            cx.outbox.to_txn.push((cx.txn_serial(), TxnReport::SequencesSpent(cause.clone())));
        }
        self.sequences.may_arrive_late |= sent.may_be_written();
        let fate = if sent.may_be_written() { Fate::MaybeWritten } else { Fate::NotWritten };
        self.fail(cx, sent.batch, fate, cause);
    }

    fn fail(&mut self, cx: &mut ProduceContext, batch: ProducerBatch, fate: Fate, cause: Error) {
        // A new epoch is needed even if it was never sent: the abort's marker has a leader that
        // had forgotten us expect sequence 0.
        cx.fail_txn(&cause);
        if cx.settings.stop_on_failure {
            self.stopped.get_or_insert_with(|| cause.clone());
        }
        let (node, records, maybe_written) =
            (self.leader(), batch.count(), fate == Fate::MaybeWritten);
        tracing::debug!(partition = %self, records, ?fate, %cause, "a batch failed");
        cx.measure(Measurement::RecordsFailed { node, records, maybe_written, kind: cause.kind() });
        cx.outbox.settled.push((batch, Err(DeliveryError { cause, fate })));
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of topic {}", self.tp.index, self.topic.name)
    }
}
