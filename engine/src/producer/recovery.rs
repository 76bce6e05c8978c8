//! How a partition goes on after a failed batch, a lost leader, a new topic or a new producer id.

use std::sync::Arc;

use super::context::ProduceContext;
use super::delivery::{aborted, stopped, unreachable_at_exit};
use super::partition::Partition;
use super::sequences::SequenceState;
use super::source::BatchSource;
use crate::metadata::{MetadataMessage, NO_LEADER, TopicSnapshot};
use crate::metrics::Measurement;
use crate::protocol::Code;
use crate::protocol::error_action::ErrorAction;
use crate::{Error, ErrorKind};

/// How often a process that is exiting looks for a leader: enough for an election.
const LOOK_UPS_AT_EXIT: u32 = 6;

impl Partition {
    pub fn on_metadata(&mut self, cx: &mut ProduceContext, topic: &Arc<TopicSnapshot>) {
        if topic.error.is_none() || topic.is_refused() {
            self.confirmed_at = topic.asked;
        }
        if topic.id.replaces(self.topic.id) && cx.settings.idempotence {
            self.invalidate_sequences(SequenceState::NewTopic);
        }
        self.topic = topic.clone();
        // Only a topic's id can show that a withdrawn producer id is still ours there.
        let is_withdrawn = cx.cluster.producer_id.is_none() && topic.id.is_zero();
        if !cx.raises_epochs() {
            // Its transaction must hear of a new topic, though the partition may have no batch.
            self.reset_sequences(cx);
        } else if is_withdrawn || self.sequences.should_adopt(cx.cluster.producer_id) {
            self.invalidate_sequences(SequenceState::NeedsNewEpoch);
        }
    }

    /// Starts the sequences again when that is safe, and fails what can no longer be sent.
    pub fn recover(&mut self, cx: &mut ProduceContext, source: &mut impl BatchSource) {
        self.reset_sequences(cx);
        if self.unsettled() == 0 {
            return;
        }
        // Only a topic that was made again loses partitions.
        let is_gone = self.tp.index >= self.topic.count();
        let cause =
            cx.abortable_error().map(aborted).or_else(|| self.stopped.as_ref().map(stopped));
        if is_gone {
            self.in_flight.forget_old_topic();
        }
        let gone = || is_gone.then(|| self.topic.no_such_partition(self.tp.index));
        if let Some(cause) = cause.or_else(gone) {
            self.fail_unsent(cx, source, &cause);
        }
    }

    /// It has a batch to send, and no leader with an address.
    pub fn find_leader(&mut self, cx: &mut ProduceContext, source: &mut impl BatchSource) {
        cx.refresh_metadata(self.tp.topic, true);
        let no_leader = || Code::LEADER_NOT_AVAILABLE.error(&*self);
        let error = self.topic.error.clone().unwrap_or_else(no_leader);
        // A topic with an error may be one that a broker is creating.
        if cx.is_exiting && self.retry.failures >= LOOK_UPS_AT_EXIT && self.topic.error.is_none() {
            self.fail_unsent(cx, source, &unreachable_at_exit(Some(error)));
        } else {
            self.back_off(&mut cx.net, ErrorAction::FindLeader, error);
            self.retry.leader = NO_LEADER;
        }
    }

    fn reset_sequences(&mut self, cx: &mut ProduceContext) {
        let state = self.sequences.state;
        if state == SequenceState::Valid || !self.in_flight.awaits_no_answer() {
            return;
        }
        if state == SequenceState::NewTopic {
            self.in_flight.forget_old_topic();
            let message = format!("topic {} was deleted and made again", self.topic.name);
            let cause = Error::new(ErrorKind::UnknownTopic, message);
            if !cx.raises_epochs() {
                return self.abort_if_written(cx, &cause);
            }
            self.requeue(cx, &cause);
            // Whatever may still arrive, the old producer id must not be used on this topic.
            (self.sequences.may_arrive_late, self.log_end) = (false, Some(0));
        } else if state == SequenceState::Refused || self.in_flight.is_free_of_doubt() {
            let (why, cause) = match &self.sequences.gap {
                Some(cause) => (", since an earlier one failed", Some(cause.clone())),
                None => ("", self.retry.last_error.clone()),
            };
            let message = format!("a batch for {self} cannot safely be sent again{why}");
            self.requeue(cx, &Error::new(ErrorKind::OutOfSequence, message).after(cause));
        }
        if self.in_flight.len() == 0 {
            self.bump_epoch(cx);
        }
    }

    /// A transaction can go on in a new topic if the old one took none of its records.
    fn abort_if_written(&mut self, cx: &mut ProduceContext, cause: &Error) {
        self.sequences.state = SequenceState::Valid;
        let is_written = self.last_txn.is_acknowledged || !self.in_flight.is_free_of_doubt();
        if is_written && self.last_txn.serial == cx.txn_serial() {
            // The abort's marker will have the new topic expect this epoch from sequence 0.
            cx.fail_txn(cause);
            self.give_up_all(cx, cause, |_| true);
        }
    }

    /// Makes the batches unsent again, to be numbered afresh, or fails those that cannot be.
    fn requeue(&mut self, cx: &mut ProduceContext, cause: &Error) {
        self.sequences.state = SequenceState::NeedsNewEpoch;
        let mut is_overtaken = false;
        while let Some((sent, overtaken)) = self.in_flight.pop_last(is_overtaken) {
            is_overtaken = overtaken;
            // Under new numbers, the one could be written twice and the other out of order.
            if sent.is_in_doubt() || is_overtaken {
                self.give_up(cx, sent, cause.clone());
            } else {
                self.unsent.taken.push_front(sent.batch);
            }
        }
    }

    fn bump_epoch(&mut self, cx: &mut ProduceContext) {
        // In a transaction only a leader that has forgotten us leads here, and the epoch may stay.
        if !cx.raises_epochs() {
            (self.sequences.next, self.sequences.state) = (None, SequenceState::Valid);
            return;
        }
        let Some(current) = cx.cluster.producer_id else { return };
        let is_first = self.sequences.next.is_none();
        let identity = self.sequences.restart(current);
        if let Some(next) = self.sequences.next.filter(|_| identity != Some(current)) {
            cx.outbox.to_metadata.push(MetadataMessage::EpochUsed(next.identity));
        }
        let Some(identity) = identity else { return };
        self.in_flight.stop_pipelining();
        if !is_first {
            tracing::info!(partition = %self, ?identity, "started a new epoch");
            cx.measure(Measurement::EpochBumped);
        }
    }
}
