//! What a partition does with the answer to one of its batches.

use std::collections::BTreeMap;
use std::time::Duration;

use super::common::Common;
use super::in_flight::Doubt;
use super::partition::{Partition, RetryState};
use super::sequences::Numbering;
use crate::Error;
use crate::network::Context;
use crate::protocol::error_action::{ErrorAction, FEW_TIMES, error_action};
use crate::protocol::{ApiKey, Code, ProducedPartition};
use crate::record::body::Boundary;
use crate::runtime::receipt::Written;

/// The first wait after a collision that healthy clusters have.
const SOON: Duration = Duration::from_micros(100);

impl Partition {
    pub fn on_answer(
        &mut self,
        cx: &mut Context,
        common: &mut Common,
        id: u32,
        answer: &ProducedPartition,
    ) {
        let remedy = error_action(ApiKey::Produce, answer.code, common.mode());
        if remedy == ErrorAction::Done {
            let known = |value: i64| (answer.code == Code::NONE && value >= 0).then_some(value);
            return self.on_written(
                cx,
                common,
                id,
                known(answer.base_offset),
                known(answer.append_time),
            );
        }
        self.window.distrust();
        let Some(at) = self.window.mark_answered(id, Doubt::after(answer.code)) else { return };
        let of_record = answer.record_errors.iter().find_map(|error| error.message.as_ref());
        let error = self.refusal(answer.code, of_record.or(answer.message.as_ref()));
        let sent = self.window.at_mut(at);
        let is_dealt_with = match remedy {
            // The gap is that of an earlier batch, which will be sent again first.
            ErrorAction::Resequence if at > 0 || sent.prefix.try_another() => true,
            ErrorAction::Resequence if common.scope.is_none() => {
                return self.resequence(cx, common, error);
            }
            // The gap is that of the batch that doomed the transaction, and this one fails with it.
            ErrorAction::Resequence
                if common.scope.as_ref().is_some_and(|it| it.doomed_by().is_some()) =>
            {
                true
            }
            ErrorAction::Split => self.shrink(cx, common, at),
            ErrorAction::RetryFewTimes
                if sent.corruptions < FEW_TIMES && !sent.batch.is_suspect =>
            {
                sent.corruptions += 1;
                return self.retry(cx, common, at, ErrorAction::Retry, error);
            }
            ErrorAction::RetryFewTimes | ErrorAction::FailRecords => {
                self.isolate(common, at, answer)
            }
            ErrorAction::Retry | ErrorAction::RetrySoon | ErrorAction::FindLeader => {
                return self.retry(cx, common, at, remedy, error);
            }
            _ => false,
        };
        if !is_dealt_with {
            let sent = self.window.remove(at);
            if remedy == ErrorAction::Stop {
                common.hub.stop(&error);
            }
            self.give_up(common, sent, error);
        }
    }

    fn refusal(&self, code: Code, message: Option<&String>) -> Error {
        match message {
            Some(message) => code.error(format_args!("writing to {self} ({message})")),
            None => code.error(format_args!("writing to {self}")),
        }
    }

    /// Tells whether less than the attempt that was too large can be sent.
    fn shrink(&mut self, cx: &Context, common: &mut Common, at: usize) -> bool {
        let sent = self.window.at_mut(at);
        let (count, len) = (sent.prefix.count, sent.prefix.len);
        if !sent.prefix.shorten() {
            return false;
        }
        if !sent.is_in_doubt() {
            self.window.split(at, Boundary::Before(&[count / 2]), &mut common.wakeups);
        }
        tracing::debug!(partition = %self, "splitting a batch that is too large");
        self.topic.lower_batch_limit(len / 4 * 3, cx.now);
        true
    }

    /// Fails just the records that the reply names, or halves the batch if it names none. Tells
    /// whether it could: the others will need new numbers, which no batch in doubt may get.
    fn isolate(&mut self, common: &mut Common, at: usize, answer: &ProducedPartition) -> bool {
        let sent = self.window.at_mut(at);
        let count = sent.batch.count();
        if count == 1 || sent.is_in_doubt() || common.hub.settings.stop_on_failure {
            return false;
        }
        let named = answer.record_errors.iter().map(|error| (error.index as u32, &error.message));
        let culprits: BTreeMap<_, _> = named.filter(|(index, _)| *index < count).collect();
        sent.batch.is_suspect = culprits.is_empty();
        let mut starts: Vec<_> = culprits.keys().flat_map(|index| [*index, index + 1]).collect();
        starts.extend(culprits.is_empty().then_some(count / 2));
        let pieces = self.window.split(at, Boundary::Before(&starts), &mut common.wakeups);

        let (mut at, mut first) = (pieces.start, 0);
        for _ in pieces {
            let count = self.window.at(at).batch.count();
            if let Some(message) = culprits.get(&first) {
                let error = self.refusal(answer.code, message.as_ref().or(answer.message.as_ref()));
                let culprit = self.window.remove(at);
                self.give_up(common, culprit, error);
            } else {
                at += 1;
            }
            first += count;
        }
        true
    }

    pub fn on_written(
        &mut self,
        cx: &Context,
        common: &mut Common,
        id: u32,
        first_offset: Option<i64>,
        append_time: Option<i64>,
    ) {
        let Some(at) = self.window.mark_answered(id, Doubt::None) else { return };
        self.accept(cx, common, (at, self.window.at(at).prefix.count), first_offset, append_time);
    }

    /// Settles the first `count` records of a batch as written.
    pub fn accept(
        &mut self,
        cx: &Context,
        common: &mut Common,
        (at, count): (usize, u32),
        first_offset: Option<i64>,
        append_time: Option<i64>,
    ) {
        let batch = self.window.accept(at, count, cx.now, &mut common.wakeups);
        (self.setback, self.acknowledged_in) = (RetryState::default(), self.serial);
        self.may_land_late &= self.numbering != Numbering::Sound;
        common.recorder().acknowledged(self.window.last_broker(), count.into());
        let written = Written { partition: self.key.index, first_offset, append_time };
        self.log_end = written.skip(count).first_offset;
        batch.settle(Ok(written), &mut common.wakeups);
    }

    pub fn on_lost(&mut self, cx: &mut Context, common: &mut Common, id: u32, error: &Error) {
        self.window.distrust();
        if let Some(at) = self.window.mark_answered(id, Doubt::Unanswered) {
            self.retry(cx, common, at, ErrorAction::FindLeader, error.clone());
        }
    }

    fn retry(
        &mut self,
        cx: &mut Context,
        common: &mut Common,
        at: usize,
        remedy: ErrorAction,
        error: Error,
    ) {
        if remedy == ErrorAction::FindLeader {
            common.hub.ask_refresh(&self.topic, &mut common.wakeups);
        }
        if self.window.at(at).attempts > cx.settings.retries {
            let sent = self.window.remove(at);
            return self.give_up(common, sent, error);
        }
        common.recorder().error(Some(self.window.last_broker()), error.kind());
        // Batches behind the first fail with it, and must not lengthen the wait.
        if at == 0 || self.setback.count == 0 {
            self.rest(cx, remedy, error);
        }
    }

    pub fn rest(&mut self, cx: &mut Context, remedy: ErrorAction, error: Error) {
        let count = self.setback.count.saturating_add(1);
        let rest_until = match remedy {
            ErrorAction::RetrySoon if count == 1 => cx.now,
            ErrorAction::RetrySoon => cx.back_off(SOON, cx.settings.retry_backoff_max, count),
            _ => cx.retry_at(count),
        };
        self.setback = RetryState { count, rest_until, last_error: Some(error) };
    }

    /// The oldest batch is out of sequence. Unless we gave one up, the broker has lost something.
    fn resequence(&mut self, cx: &mut Context, common: &mut Common, error: Error) {
        if self.numbering == Numbering::Sound {
            tracing::warn!(%error, "the broker has forgotten this producer or lost its records");
            common.recorder().error(Some(self.window.last_broker()), error.kind());
            if common.hub.settings.stop_on_failure {
                let sent = self.window.remove(0);
                return self.give_up(common, sent, error);
            }
        }
        self.end_numbering(Numbering::Refused);
        self.rest(cx, ErrorAction::RetrySoon, error);
    }
}
