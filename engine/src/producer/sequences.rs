//! A partition's producer id, epoch and sequence numbers, and when they must start again.

use super::common::Common;
use super::partition::Partition;
use crate::protocol::ProducerIdAndEpoch;
use crate::record::header::{BatchSequence, Sequence};
use crate::runtime::inbox::{ClusterMail, Mail};
use crate::runtime::sealed::Batch;
use crate::runtime::sync::Ordering::Relaxed;
use crate::{Error, ErrorKind};

/// Each state after the first holds fresh batches back, and overrides those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Numbering {
    Sound,
    /// The batches that have numbers may finish, and then a new epoch or producer id is needed.
    /// So it is when one was given up, since its numbers can be neither reused nor skipped.
    Ending,
    /// The broker refuses the oldest batch's numbers. What it certainly lacks is numbered afresh.
    Refused,
    /// The topic was made again, so what was sent before is not repeated under its old numbers.
    NewTopic,
}

impl Partition {
    pub fn stamp(&mut self, common: &Common, batch: &Batch) -> Option<BatchSequence> {
        if !common.hub.settings.idempotence {
            return None;
        }
        let mut next = self.shared.next_stamp.lock();
        let stamp = match &common.scope {
            None => next.expect("the numbering is sound"),
            Some(scope) => {
                scope.bytes_sent.fetch_add(batch.body.span.len, Relaxed);
                let identity = scope.session.identity;
                let first = BatchSequence { identity, sequence: Sequence(0) };
                next.filter(|next| next.identity == identity).unwrap_or(first)
            }
        };
        *next = Some(stamp.after(batch.count()));
        Some(stamp)
    }

    pub fn end_numbering(&mut self, state: Numbering) {
        self.window.distrust();
        self.numbering = self.numbering.max(state);
    }

    /// Takes in the topic's last look-up, and then the producer id, which must be read after it.
    pub fn follow_metadata(&mut self, common: &mut Common) {
        let look_up = self.topic.look_up();
        if look_up.trouble.is_none() || look_up.is_refused() {
            self.looked_up = look_up.asked;
        }
        let old_id = std::mem::replace(&mut self.topic_id, look_up.id);
        if look_up.id.replaces(old_id) && common.hub.settings.idempotence {
            self.end_numbering(Numbering::NewTopic);
        }
        if common.raises_epochs() {
            common.producer_id = *common.hub.producer_id.lock();
            let ours = self.shared.next_stamp.lock().map(|stamp| stamp.identity);
            // Only a topic's id can show that a withdrawn producer id is still ours there.
            let is_withdrawn = common.producer_id.is_none() && self.topic_id.is_zero();
            if is_withdrawn
                || ours.is_none_or(|ours| self.newer_producer_id(common, ours).is_some())
            {
                self.end_numbering(Numbering::Ending);
            }
        }
    }

    /// Only a higher epoch of the same id shuts out a late attempt, so that comes first.
    fn newer_producer_id(
        &self,
        common: &Common,
        ours: ProducerIdAndEpoch,
    ) -> Option<ProducerIdAndEpoch> {
        let is_free = !self.may_land_late || is_exhausted(ours);
        common.producer_id.filter(|current| current.producer_id != ours.producer_id && is_free)
    }

    /// Mends the numbering as far as that is safe. Only while no attempt awaits an answer.
    pub fn renumber(&mut self, common: &mut Common) {
        if self.numbering == Numbering::NewTopic {
            self.window.forget_old_topic();
            let message = format!("topic {} was deleted and made again", self.topic.name);
            let cause = Error::new(ErrorKind::UnknownTopic, message);
            if !common.raises_epochs() {
                return self.abort_if_written(common, &cause);
            }
            self.take_back(common, &cause);
            // Whatever may still land, the old producer id must not be used on this topic.
            (self.may_land_late, self.log_end) = (false, Some(0));
        } else if self.numbering == Numbering::Refused || self.window.is_free_of_doubt() {
            let message = format!("a batch for {self} cannot safely be sent again");
            let cause = Error::new(ErrorKind::OutOfSequence, message);
            self.take_back(common, &cause.after(self.setback.last_error.clone()));
        }
        if self.window.len() == 0 && self.start_epoch(common) {
            self.numbering = Numbering::Sound;
        }
    }

    /// A transaction can go on in a new topic if the old one took none of its records.
    fn abort_if_written(&mut self, common: &mut Common, cause: &Error) {
        self.numbering = Numbering::Sound;
        let is_written = self.acknowledged_in == self.serial || !self.window.is_free_of_doubt();
        if let Some(scope) =
            common.scope.as_ref().filter(|it| it.serial == self.serial && is_written)
        {
            // The abort's marker will have the new topic expect this epoch from sequence 0.
            scope.needs_new_epoch.store(true, Relaxed);
            scope.doom(&common.hub, cause, &mut common.wakeups);
            self.give_up_sent(common, cause);
        }
    }

    /// Returns the batches to the backlog, to be numbered afresh, or fails those that cannot be.
    fn take_back(&mut self, common: &mut Common, cause: &Error) {
        self.numbering = Numbering::Ending;
        let mut is_overtaken = false;
        while let Some((sent, overtaken)) = self.window.pop_last(is_overtaken) {
            is_overtaken = overtaken;
            // Under new numbers, the one could be written twice and the other out of order.
            if sent.is_in_doubt() || is_overtaken {
                self.give_up(common, sent, cause.clone());
            } else {
                self.backlog.put_back(sent.batch);
            }
        }
    }

    /// Each leader judges the epoch alone, so other partitions are not touched (KIP-360).
    fn start_epoch(&mut self, common: &mut Common) -> bool {
        let Some(current) = common.producer_id else { return false };
        let old = self.shared.next_stamp.lock().map(|stamp| stamp.identity);
        let identity = match old.map(|old| (old, self.newer_producer_id(common, old))) {
            None | Some((_, Some(_))) => current,
            Some((old, None)) if !is_exhausted(old) => {
                ProducerIdAndEpoch { epoch: old.epoch + 1, ..old }
            }
            Some(_) => {
                let mail = Mail::Cluster(ClusterMail::Exhausted(current));
                common.hub.first_mailbox().post(mail, &mut common.wakeups);
                return false;
            }
        };
        *self.shared.next_stamp.lock() = Some(BatchSequence { identity, sequence: Sequence(0) });
        self.window.distrust();
        if old.is_some() {
            tracing::info!(partition = %self, ?identity, "started a new epoch");
            common.recorder().epoch_bumped();
        }
        true
    }
}

fn is_exhausted(identity: ProducerIdAndEpoch) -> bool {
    identity.epoch >= i16::MAX - 1
}
