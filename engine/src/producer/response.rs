//! What a partition does with the answer to one of its requests.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use super::context::ProduceContext;
use super::delivery::Written;
use super::in_flight::{Doubt, Order};
use super::log_check::LogFinding;
use super::message::HealthReport;
use super::partition::{Partition, RetryState};
use super::request_limit::{explain, too_large};
use super::sequences::SequenceState;
use crate::metadata::MetadataMessage;
use crate::metrics::Measurement;
use crate::protocol::error_action::{ErrorAction, FEW_TIMES, error_action};
use crate::protocol::{ApiKey, Code, ProducedPartition};
use crate::record::body::Boundary;
use crate::{Error, Result};

impl Partition {
    pub fn on_answer(&mut self, cx: &mut ProduceContext, id: u32, answer: &ProducedPartition) {
        let action = error_action(ApiKey::Produce, answer.code, cx.mode());
        if action == ErrorAction::Done {
            let known = |value: i64| (answer.code == Code::NONE && value >= 0).then_some(value);
            return self.on_written(cx, id, [answer.base_offset, answer.append_time].map(known));
        }
        self.in_flight.stop_pipelining();
        let Some(at) = self.in_flight.mark_answered(id, Doubt::after(answer.code)) else { return };
        let of_record = answer.record_errors.iter().find_map(|error| error.message.as_ref());
        let error = self.refusal(answer.code, of_record.or(answer.message.as_ref()));
        let may_resend = cx.order != Order::ByNoResend || !self.in_flight.may_be_overtaken(at);
        let is_expired = self.has_expired_with_its_records(cx, answer);
        let sent = self.in_flight.at_mut(at);
        sent.hang_ups = 0;
        let is_dealt_with = match action {
            // The gap is that of an earlier batch, which will be sent again first.
            ErrorAction::Resequence if at > 0 || sent.partial.try_another() => true,
            ErrorAction::Resequence if is_expired => {
                self.log_end = None;
                self.invalidate_sequences(SequenceState::Refused);
                true
            }
            ErrorAction::Resequence if cx.txn.is_none() => return self.resequence(cx, error),
            // The gap is that of the batch that failed the transaction, and this one fails with it.
            ErrorAction::Resequence if cx.abortable_error().is_some() => true,
            ErrorAction::Split => self.shrink(cx, at, may_resend),
            ErrorAction::RetryFewTimes
                if sent.corruptions < FEW_TIMES && !sent.batch.is_suspect =>
            {
                sent.corruptions += 1;
                return self.retry(cx, at, ErrorAction::Retry, error);
            }
            ErrorAction::RetryFewTimes | ErrorAction::FailRecords => {
                may_resend && self.isolate(cx, at, answer)
            }
            ErrorAction::Retry | ErrorAction::RetrySoon | ErrorAction::FindLeader => {
                let report = HealthReport::Refused(self.tp, self.in_flight.last_broker());
                cx.outbox.health.extend((action != ErrorAction::RetrySoon).then_some(report));
                return self.retry(cx, at, action, error);
            }
            _ => false,
        };
        if !is_dealt_with {
            if action == ErrorAction::Stop {
                cx.outbox.fatal_error.get_or_insert_with(|| error.clone());
            }
            self.give_up_at(cx, at, error);
        }
    }

    /// Before KIP-360 a broker forgets a producer once retention has deleted its last record.
    /// Nothing is lost then, and the sequences may start again.
    fn has_expired_with_its_records(
        &self,
        cx: &ProduceContext,
        answer: &ProducedPartition,
    ) -> bool {
        answer.code == Code::UNKNOWN_PRODUCER_ID
            && self.log_end.is_some_and(|end| (1..=answer.log_start).contains(&end))
            && !(cx.txn.is_some() && self.last_txn.is_acknowledged)
    }

    fn refusal(&self, code: Code, message: Option<&String>) -> Error {
        let error = match message {
            Some(message) => code.error(format_args!("writing to {self} ({message})")),
            None => code.error(format_args!("writing to {self}")),
        };
        error.about(Some(&self.topic.name))
    }

    fn give_up_at(&mut self, cx: &mut ProduceContext, at: usize, error: Error) {
        let sent = self.in_flight.remove(at);
        self.give_up(cx, sent, error);
    }

    /// Tells whether less than the attempt that was too large can be sent (KIP-126).
    fn shrink(&mut self, cx: &mut ProduceContext, at: usize, may_resend: bool) -> bool {
        let sent = self.in_flight.at_mut(at);
        let (count, bytes) = (sent.partial.count, sent.partial.len / 4 * 3);
        if !sent.partial.shorten() {
            return false;
        }
        if may_resend && !sent.is_in_doubt() {
            self.in_flight.split(at, Boundary::Before(&[count / 2]));
        }
        tracing::debug!(partition = %self, "splitting a batch that is too large");
        cx.outbox
            .to_metadata
            .push(MetadataMessage::LowerBatchLimit { topic: self.tp.topic, bytes });
        may_resend
    }

    /// Fails just the records that the reply names (KIP-467), or halves the batch if it names none.
    /// Tells whether it could: the others will need new numbers, which no batch in doubt may get.
    fn isolate(&mut self, cx: &mut ProduceContext, at: usize, answer: &ProducedPartition) -> bool {
        let sent = self.in_flight.at_mut(at);
        let count = sent.batch.count();
        if count == 1 || sent.is_in_doubt() || cx.settings.stop_on_failure {
            return false;
        }
        let named = answer.record_errors.iter().map(|error| (error.index as u32, &error.message));
        let refused: BTreeMap<_, _> = named.filter(|(index, _)| *index < count).collect();
        sent.batch.is_suspect = refused.is_empty();
        let mut starts: Vec<_> = refused.keys().flat_map(|index| [*index, index + 1]).collect();
        starts.extend(refused.is_empty().then_some(count / 2));
        let pieces = self.in_flight.split(at, Boundary::Before(&starts));

        let (mut at, mut first) = (pieces.start, 0);
        for _ in pieces {
            let count = self.in_flight.at(at).batch.count();
            if let Some(message) = refused.get(&first) {
                let error = self.refusal(answer.code, message.as_ref().or(answer.message.as_ref()));
                self.give_up_at(cx, at, error);
            } else {
                at += 1;
            }
            first += count;
        }
        true
    }

    /// `at_time` is the first offset and the log append time, where they are known.
    pub fn on_written(&mut self, cx: &mut ProduceContext, id: u32, at_time: [Option<i64>; 2]) {
        let Some(at) = self.in_flight.mark_answered(id, Doubt::None) else { return };
        self.accept(cx, (at, self.in_flight.at(at).partial.count), at_time);
    }

    /// Settles the first records of a batch as written.
    fn accept(
        &mut self,
        cx: &mut ProduceContext,
        (at, records): (usize, u32),
        [first_offset, append_time]: [Option<i64>; 2],
    ) {
        let batch = self.in_flight.accept((at, records), cx.order, cx.net.now);
        if self.retry.failures > 0 {
            tracing::debug!(partition = %self, "a partition takes batches again");
            cx.outbox.health.push(HealthReport::Recovered(self.tp));
        }
        self.retry = RetryState::default();
        if !mem::replace(&mut self.last_txn.is_acknowledged, true) && cx.txn.is_some() {
            cx.report_first_batch(self.last_txn.serial);
        }
        self.sequences.may_arrive_late &= self.sequences.state != SequenceState::Valid;
        if cx.raises_epochs() && self.sequences.should_adopt(cx.cluster.producer_id) {
            self.invalidate_sequences(SequenceState::NeedsNewEpoch);
        }
        cx.measure(Measurement::Acknowledged { node: self.in_flight.last_broker(), records });
        let written = Written { partition: self.tp.index, first_offset, append_time };
        // An earlier batch that is still in doubt may lie before this end.
        self.log_end = written.skip(records).first_offset.filter(|_| at == 0);
        cx.outbox.settled.push((batch, Ok(written)));
    }

    pub fn on_lost(&mut self, cx: &mut ProduceContext, id: u32, error: &Error) {
        self.in_flight.stop_pipelining();
        if let Some(at) = self.in_flight.mark_answered(id, Doubt::Unanswered) {
            self.in_flight.at_mut(at).hang_ups = 0;
            self.retry(cx, at, ErrorAction::FindLeader, error.clone());
        }
    }

    /// As `on_lost`, for a batch of this size that was alone in its request.
    pub fn on_hang_up(&mut self, cx: &mut ProduceContext, (id, len): (u32, usize), error: Error) {
        self.in_flight.stop_pipelining();
        let Some(at) = self.in_flight.mark_answered(id, Doubt::Unanswered) else { return };
        let sent = self.in_flight.at_mut(at);
        sent.hang_ups += u8::from(sent.batch.count() == 1);
        match too_large(len, sent.hang_ups, &error) {
            Some(cause) => self.give_up_at(cx, at, cause),
            None => self.retry(cx, at, ErrorAction::FindLeader, explain(len, error)),
        }
    }

    fn retry(&mut self, cx: &mut ProduceContext, at: usize, action: ErrorAction, error: Error) {
        if action == ErrorAction::FindLeader {
            cx.refresh_metadata(self.tp.topic, true);
        }
        let sent = self.in_flight.at_mut(at);
        sent.busy_attempts += u32::from(action == ErrorAction::RetrySoon && cx.txn.is_some());
        if sent.attempts - sent.busy_attempts > cx.settings.retries {
            return self.give_up_at(cx, at, error);
        }
        cx.measure(Measurement::RequestFailed(self.in_flight.last_broker(), error.kind()));
        // Batches behind the first fail with it, and must not lengthen the wait.
        if at == 0 || self.retry.failures == 0 {
            self.back_off(&mut cx.net, action, error);
        }
    }

    /// The oldest batch is out of sequence. Unless we gave one up, the broker has lost something.
    fn resequence(&mut self, cx: &mut ProduceContext, error: Error) {
        if self.sequences.state == SequenceState::Valid {
            tracing::warn!(%error, "the broker has forgotten this producer or lost its records");
            cx.measure(Measurement::RequestFailed(self.in_flight.last_broker(), error.kind()));
            if cx.settings.stop_on_failure {
                return self.give_up_at(cx, 0, error);
            }
        }
        self.invalidate_sequences(SequenceState::Refused);
        self.back_off(&mut cx.net, ErrorAction::RetrySoon, error);
    }

    /// Gives the throttle time. An error means that the reply could not be read.
    pub fn on_log_check_reply(
        &mut self,
        cx: &mut ProduceContext,
        id: u32,
        reply: (i16, &[u8]),
    ) -> Result<Duration> {
        let at = self.in_flight.mark_answered(id, Doubt::None);
        let (Some(_), Some(mut check)) = (at, self.log_check.take()) else {
            return Ok(Duration::ZERO);
        };
        let refusal = |code: Code| code.error(format_args!("asking what {self} has"));
        let (finding, throttle) =
            check.on_reply((self.in_flight.at(0), self.log_end), reply, refusal)?;
        self.log_check = Some(check);
        match finding {
            LogFinding::Continue => {}
            LogFinding::Refused(action, error) => {
                cx.refresh_metadata(self.tp.topic, true);
                self.back_off(&mut cx.net, action, error);
            }
            LogFinding::NotReplicatedYet => {
                let error = Code::NOT_ENOUGH_REPLICAS_AFTER_APPEND.error(&*self);
                self.back_off(&mut cx.net, ErrorAction::Retry, error);
            }
            LogFinding::Written(count) => self.accept(cx, (0, count), [None; 2]),
            LogFinding::CannotTell(cause) => self.give_up_log_check(cx, cause),
        }
        Ok(throttle)
    }

    pub fn give_up_log_check(&mut self, cx: &mut ProduceContext, cause: Error) {
        let message = format!(
            "a batch for {self} is dated too far back to be repeated safely, and the leader cannot \
             tell whether it has it"
        );
        self.give_up_at(cx, 0, Error::new(cause.kind(), message).after(Some(cause)));
    }
}
