//! One partition on its shard: what to send next, and under which numbers.

use std::sync::Arc;

use super::backlog::{Backlog, Collector};
use super::common::Common;
use super::window::{Next, Sent, Window};
use crate::batch::header::{self, Sequence, Stamp};
use crate::intake::lane::stopped;
use crate::intake::mailbox::{ClusterMail, Mail};
use crate::intake::receipt::{DeliveryError, Fate};
use crate::intake::sealed::Batch;
use crate::intake::sync::Ordering::Relaxed;
use crate::intake::topic::{self, PartitionKey, Topic};
use crate::time::Time;
use crate::wire::{Identity, ProduceWriter, TopicId};
use crate::{Compression, Error, ErrorKind};

pub struct Partition {
    pub key: PartitionKey,
    pub topic: Arc<Topic>,
    pub topic_id: TopicId,
    pub shared: Arc<topic::Partition>,
    pub backlog: Backlog,
    pub window: Window,
    pub numbering: Numbering,
    /// The serial number of the last transaction with a batch here.
    pub serial: u64,
    pub setback: Setback,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Numbering {
    Sound,
    /// A numbered batch was given up. Those behind it may finish, and then the epoch must rise:
    /// its numbers can be neither reused nor skipped.
    MayHaveGap,
    /// The broker refuses the oldest batch's numbers. What it certainly lacks is numbered afresh.
    Refused,
}

/// The failures since the last success.
#[derive(Default)]
pub struct Setback {
    pub count: u32,
    pub rest_until: Time,
    pub last_error: Option<Error>,
}

impl Partition {
    pub fn new(common: &Common, key: PartitionKey) -> Self {
        let topic = common.hub.topic_at(key.topic);
        Self {
            key,
            topic_id: topic.id(),
            shared: topic.partition(key.index),
            topic,
            backlog: Backlog::default(),
            window: Window::default(),
            numbering: Numbering::Sound,
            serial: 0,
            setback: Setback::default(),
        }
    }

    pub fn load(&self) -> usize {
        self.backlog.len() + self.window.len()
    }

    pub fn next(&self, broker: i32, now: Time) -> Option<Next> {
        self.window.next(broker, now).filter(|next| match next {
            Next::Repeat(_) => self.numbering != Numbering::Refused,
            Next::Fresh => self.numbering == Numbering::Sound && self.backlog.len() > 0,
        })
    }

    /// Gives the size, before compression, of what `write` will add.
    pub fn stage(&mut self, next: Next, collector: &mut Collector<'_>) -> usize {
        match next {
            Next::Repeat(at) => self.window.at(at).batch.body.span.len,
            Next::Fresh => self.backlog.stage(collector, self.topic.batch_limit()),
        }
    }

    /// Adds the staged batch to a request, and gives the id that its answer will need.
    pub fn write(
        &mut self,
        common: &mut Common,
        (next, broker, now): (Next, i32, Time),
        request: &mut ProduceWriter,
    ) -> u32 {
        let at = match next {
            Next::Repeat(at) => at,
            Next::Fresh => {
                let batch = self.backlog.pop_merged(self.topic.batch_limit(), &mut common.wakeups);
                let stamp = self.stamp(common, &batch);
                self.window.push(batch, stamp)
            }
        };
        let Sent { id, batch, stamp, attempts, .. } = self.window.launch(at, broker);
        if common.hub.settings.compression != Compression::None && !batch.is_compressed() {
            batch.set_compressed(common.compressor.compress(&batch.body.parts));
        }
        let transactional = if common.scope.is_some() { header::TRANSACTIONAL } else { 0 };
        let attributes = common.compressor.attribute() | transactional;
        let (span, payload) = (&batch.body.span, batch.payload());
        let header = header::encode(span, attributes, *stamp, payload);
        request.partition(self.key.index as i32, &header, payload);

        if *attempts == 1 {
            let (raw, wire) = (span.len, payload.iter().map(|part| part.len()).sum::<usize>());
            let (capacity, queued) = (common.hub.settings.batch_size, now - batch.opened);
            let [raw, wire] = [raw, wire].map(|len| len + header::HEADER_LEN);
            common.recorder().batch_sent(broker, raw, wire, capacity, queued);
        } else {
            common.recorder().retried(broker);
        }
        *id
    }

    fn stamp(&mut self, common: &Common, batch: &Batch) -> Option<Stamp> {
        if !common.hub.settings.idempotence {
            return None;
        }
        let mut next = self.shared.next_stamp.lock();
        let first = |identity| Stamp { identity, sequence: Sequence(0) };
        let stamp = match &common.scope {
            None => next.unwrap_or(first(common.producer_id)),
            Some(scope) => {
                scope.bytes_sent.fetch_add(batch.body.span.len, Relaxed);
                let identity = scope.session.identity;
                next.filter(|next| next.identity == identity).unwrap_or(first(identity))
            }
        };
        *next = Some(stamp.after(batch.count()));
        Some(stamp)
    }

    /// Fails what can no longer be sent, and mends the numbering when that is safe.
    pub fn tidy(&mut self, common: &mut Common) {
        if self.numbering != Numbering::Sound && self.window.is_quiet() {
            self.renumber(common);
        }
        if self.load() > 0
            && let Some(cause) = self.obstacle(common)
        {
            self.fail_unsent(common, &cause);
        }
    }

    fn obstacle(&self, common: &Common) -> Option<Error> {
        let PartitionKey { index, .. } = self.key;
        let doom = common.scope.as_ref().and_then(|scope| scope.refusal());
        doom.or_else(|| self.shared.stopped.get().or(self.topic.stopped.get()).map(stopped))
            .or_else(|| (index >= self.topic.count()).then(|| self.topic.no_such_partition(index)))
    }

    fn renumber(&mut self, common: &mut Common) {
        if self.numbering == Numbering::Refused {
            let mut is_overtaken = false;
            while let Some((sent, overtaken)) = self.window.pop_last(is_overtaken) {
                is_overtaken = overtaken;
                // Under new numbers, the one could be written twice and the other out of order.
                if sent.is_in_doubt || is_overtaken {
                    let cause = self.setback.last_error.clone();
                    let message = format!("a batch for {self} cannot safely be sent again");
                    let cause = Error::new(ErrorKind::OutOfSequence, message).after(cause);
                    self.give_up(common, sent, cause);
                } else {
                    self.backlog.put_back(sent.batch);
                }
            }
            self.numbering = Numbering::MayHaveGap;
        }
        if self.window.len() == 0 && self.raise_epoch(common) {
            self.window.distrust();
            self.numbering = Numbering::Sound;
        }
    }

    /// Each leader judges the epoch alone, so other partitions are not touched.
    fn raise_epoch(&mut self, common: &mut Common) -> bool {
        let mut next = self.shared.next_stamp.lock();
        let Some(Stamp { identity: old, .. }) = *next else { return true };
        let identity = if old.epoch < i16::MAX - 1 {
            Identity { epoch: old.epoch + 1, ..old }
        } else if old.producer_id != common.producer_id.producer_id {
            common.producer_id
        } else {
            let mail = Mail::Cluster(ClusterMail::Exhausted(common.producer_id));
            common.hub.first_mailbox().post(mail, &mut common.wakeups);
            return false;
        };
        *next = Some(Stamp { identity, sequence: Sequence(0) });
        drop(next);
        tracing::info!(partition = %self, ?identity, "raised the epoch");
        common.recorder().epoch_bumped();
        true
    }

    /// Fails every batch but those that await an answer.
    pub fn fail_unsent(&mut self, common: &mut Common, cause: &Error) {
        while let Some(sent) = self.window.remove_first(|sent| !sent.is_in_flight) {
            self.give_up(common, sent, cause.clone());
        }
        while let Some(batch) = self.backlog.pop_old(|_| true) {
            self.fail(common, batch, Fate::NotWritten, cause.clone());
        }
    }

    pub fn give_up_sent(&mut self, common: &mut Common, cause: &Error) {
        while let Some(sent) = self.window.remove_first(|_| true) {
            self.give_up(common, sent, cause.clone());
        }
    }

    /// Fails the batches that are past their deadline, and gives the next deadline.
    pub fn expire(&mut self, common: &mut Common, now: Time, link_error: Option<&Error>) -> Time {
        let timeout = common.hub.settings.delivery_timeout;
        let is_late = |opened: Time| opened + timeout <= now;
        if self.oldest().is_some_and(is_late) {
            let message = format!("a batch for {self} was not delivered within {timeout:?}");
            let enrolled_in = self.shared.enrolled_in.load(Relaxed);
            let last_cause = match common.scope.as_ref().filter(|scope| scope.serial != enrolled_in)
            {
                Some(scope) => scope.add_trouble.lock().clone(),
                None => link_error.or(self.setback.last_error.as_ref()).cloned(),
            };
            let cause = Error::new(ErrorKind::TimedOut, message).after(last_cause);
            while let Some(sent) = self.window.remove_first(|sent| is_late(sent.batch.opened)) {
                self.give_up(common, sent, cause.clone());
            }
            while let Some(batch) = self.backlog.pop_old(is_late) {
                self.fail(common, batch, Fate::NotWritten, cause.clone());
            }
        }
        self.oldest().map_or(Time::NEVER, |oldest| oldest + timeout)
    }

    fn oldest(&self) -> Option<Time> {
        self.window.batches().map(|sent| sent.batch.opened).chain(self.backlog.oldest()).min()
    }

    /// A topic that was deleted and made again has none of what was sent to the old one.
    pub fn notice_new_topic(&mut self, common: &mut Common) {
        let old = std::mem::replace(&mut self.topic_id, self.topic.id());
        if old.is_zero() || old == self.topic_id {
            return;
        }
        let message = format!("topic {} was deleted and made again", self.topic.name);
        let cause = Error::new(ErrorKind::UnknownTopic, message);
        if let Some(scope) = common.scope.as_ref().filter(|scope| scope.serial == self.serial) {
            scope.doom(&common.hub, &cause, &mut common.wakeups);
        }
        self.give_up_sent(common, &cause);
        self.note_gap(common);
    }

    pub fn give_up(&mut self, common: &mut Common, sent: Sent, cause: Error) {
        self.note_gap(common);
        let may_be_written = sent.is_in_doubt || sent.is_in_flight;
        let fate = if may_be_written { Fate::MaybeWritten } else { Fate::NotWritten };
        self.fail(common, sent.batch, fate, cause);
    }

    fn note_gap(&mut self, common: &Common) {
        self.window.distrust();
        match &common.scope {
            Some(scope) => scope.needs_new_epoch.store(true, Relaxed),
            None if self.numbering == Numbering::Sound => self.numbering = Numbering::MayHaveGap,
            None => {}
        }
    }

    fn fail(&self, common: &mut Common, batch: Batch, fate: Fate, cause: Error) {
        if common.hub.settings.stop_on_failure {
            self.shared.stopped.get_or_init(|| cause.clone());
        }
        tracing::debug!(partition = %self, records = batch.count(), ?fate, %cause, "a batch failed");
        let leader = Some(self.shared.leader()).filter(|node| *node >= 0);
        common.recorder().failed(leader, batch.count().into(), fate == Fate::MaybeWritten, &cause);
        batch.settle(Err(DeliveryError { cause, fate }), &mut common.wakeups);
    }
}

impl std::fmt::Display for Partition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "partition {} of topic {}", self.key.index, self.topic.name)
    }
}
