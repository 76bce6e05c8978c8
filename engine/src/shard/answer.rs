//! What a partition does with the answer to one of its batches.

use std::time::Duration;

use super::common::Common;
use super::partition::{Numbering, Partition, Setback};
use crate::Error;
use crate::intake::receipt::Written;
use crate::link::Context;
use crate::remedy::{Remedy, may_have_written, remedy};
use crate::wire::{ApiKey, Code, ProducedPartition};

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
        let remedy = remedy(ApiKey::Produce, answer.code, common.mode());
        if remedy == Remedy::Done {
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
        let Some(at) = self.window.land(id, may_have_written(answer.code)) else { return };
        let error = match &answer.message {
            Some(message) => answer.code.error(format_args!("writing to {self} ({message})")),
            None => answer.code.error(format_args!("writing to {self}")),
        };
        let sent = self.window.at(at);
        match remedy {
            // The gap is that of an earlier batch, which will be sent again first.
            Remedy::Resequence if at > 0 => {}
            Remedy::Resequence if common.scope.is_none() => self.resequence(cx, common, error),
            // Pieces would not match the range of an attempt that did land.
            Remedy::Split if sent.batch.count() > 1 && !sent.is_in_doubt => {
                self.topic.lower_batch_limit(sent.batch.body.span.len / 4 * 3);
                tracing::debug!(partition = %self, "splitting a batch that is too large");
                self.window.split(at, &mut common.wakeups);
            }
            Remedy::Retry | Remedy::RetrySoon | Remedy::FindLeader => {
                self.retry(cx, common, at, remedy, error);
            }
            _ => {
                let sent = self.window.remove(at);
                if remedy == Remedy::Stop {
                    common.hub.stop(&error);
                }
                self.give_up(common, sent, error);
            }
        }
    }

    pub fn on_written(
        &mut self,
        cx: &Context,
        common: &mut Common,
        id: u32,
        first_offset: Option<i64>,
        append_time: Option<i64>,
    ) {
        let Some(at) = self.window.land(id, false) else { return };
        let batch = self.window.accept(at, cx.now);
        self.setback = Setback::default();
        common.recorder().acknowledged(self.window.last_broker(), batch.count().into());
        let written = Written { partition: self.key.index, first_offset, append_time };
        batch.settle(Ok(written), &mut common.wakeups);
    }

    pub fn on_lost(&mut self, cx: &mut Context, common: &mut Common, id: u32, error: &Error) {
        self.window.distrust();
        if let Some(at) = self.window.land(id, true) {
            self.retry(cx, common, at, Remedy::FindLeader, error.clone());
        }
    }

    fn retry(
        &mut self,
        cx: &mut Context,
        common: &mut Common,
        at: usize,
        remedy: Remedy,
        error: Error,
    ) {
        if remedy == Remedy::FindLeader {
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

    pub fn rest(&mut self, cx: &mut Context, remedy: Remedy, error: Error) {
        let count = self.setback.count.saturating_add(1);
        let rest_until = match remedy {
            Remedy::RetrySoon if count == 1 => cx.now,
            Remedy::RetrySoon => cx.back_off(SOON, cx.settings.retry_backoff_max, count),
            _ => cx.retry_at(count),
        };
        self.setback = Setback { count, rest_until, last_error: Some(error) };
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
        self.numbering = Numbering::Refused;
        self.rest(cx, Remedy::RetrySoon, error);
    }
}
