//! One partition on its shard: what to send next, and how its batches fail.

use std::sync::Arc;

use super::backlog::{Backlog, Collector};
use super::common::Common;
use super::in_flight::{InFlightBatches, Next, Sent};
use super::inquiry::{Inquiry, is_backdated};
use super::prefix::Cut;
use super::request_limit::RequestLimit;
use super::sequences::Numbering;
use crate::protocol::{ProduceWriter, TopicId};
use crate::record::body::{Body, Boundary};
use crate::record::header;
use crate::runtime::lane::stopped;
use crate::runtime::receipt::{DeliveryError, Fate};
use crate::runtime::sealed::Batch;
use crate::runtime::sync::Ordering::Relaxed;
use crate::runtime::topic::{self, PartitionKey, Topic};
use crate::time::Time;
use crate::{Acks, Compression, Error, ErrorKind};

pub struct Partition {
    pub key: PartitionKey,
    pub topic: Arc<Topic>,
    pub topic_id: TopicId,
    /// When the last look-up was sent that showed this id.
    pub looked_up: Time,
    pub shared: Arc<topic::Partition>,
    pub backlog: Backlog,
    pub window: InFlightBatches,
    pub numbering: Numbering,
    /// A batch was given up in doubt, and none has been accepted under a later epoch.
    pub may_land_late: bool,
    /// Where the log ended after our last batch, if the broker said.
    pub log_end: Option<i64>,
    pub inquiry: Option<Inquiry>,
    /// The serial numbers of the last transaction with a batch here, and with one acknowledged.
    pub serial: u64,
    pub acknowledged_in: u64,
    pub setback: RetryState,
}

/// The failures since the last success.
#[derive(Default)]
pub struct RetryState {
    pub count: u32,
    pub rest_until: Time,
    pub last_error: Option<Error>,
}

impl Partition {
    pub fn new(common: &mut Common, key: PartitionKey) -> Self {
        let topic = common.hub.topic_at(key.topic);
        let mut partition = Self {
            key,
            topic_id: TopicId::default(),
            looked_up: Time(0),
            shared: topic.partition(key.index),
            topic,
            backlog: Backlog::new(common.hub.batch_lifetime()),
            window: InFlightBatches::default(),
            numbering: Numbering::Sound,
            may_land_late: false,
            log_end: Some(0),
            inquiry: None,
            serial: 0,
            acknowledged_in: 0,
            setback: RetryState::default(),
        };
        partition.follow_metadata(common);
        partition
    }

    pub fn load(&self) -> usize {
        self.backlog.len() + self.window.len()
    }

    pub fn next(&self, broker: i32, now: Time) -> Option<Next> {
        match self.window.next(broker, now)? {
            Next::Fresh if self.numbering != Numbering::Sound || self.backlog.len() == 0 => None,
            Next::Repeat(_) if self.numbering >= Numbering::Refused => None,
            Next::Repeat(_) if self.needs_inquiry() => Some(Next::Inquiry),
            next => Some(next),
        }
    }

    /// Gives the size, before compression, of what `write` will add at most.
    pub fn stage(
        &mut self,
        next: Next,
        limit: &RequestLimit,
        collector: &mut Collector<'_>,
    ) -> usize {
        match next {
            Next::Repeat(at) => self.window.at(at).batch.body.span.len,
            Next::Fresh => {
                self.backlog.stage(collector, self.topic.batch_limit().min(limit.bytes()))
            }
            Next::Inquiry => unreachable!("it has a request of its own"),
        }
    }

    /// Adds the staged batch to a request. Gives the id that its answer will need, and its size.
    pub fn write(
        &mut self,
        common: &mut Common,
        (next, broker, now): (Next, i32, Time),
        limit: &RequestLimit,
        request: &mut ProduceWriter,
    ) -> (u32, usize) {
        let (at, prefix) = self.fit(common, next, limit);
        let span = prefix.as_ref().unwrap_or(&self.window.at(at).batch.body).span;
        let is_backdated = common.raises_epochs() && is_backdated(&common.hub, span.max_timestamp);
        self.inquiry = None;
        let sent = self.window.mark_sent(at, broker, is_backdated);
        (sent.prefix.count, sent.prefix.len) = (span.count, span.len);

        let compresses = common.hub.settings.compression != Compression::None;
        let compressed_prefix;
        let payload = match &prefix {
            Some(prefix) if compresses => {
                compressed_prefix = [common.compressor.compress(&prefix.parts).to_vec().into()];
                &compressed_prefix
            }
            Some(prefix) => &prefix.parts[..],
            None => {
                if compresses && !sent.batch.is_compressed() {
                    sent.batch.set_compressed(common.compressor.compress(&sent.batch.body.parts));
                }
                sent.batch.payload()
            }
        };
        let transactional = if common.scope.is_some() { header::TRANSACTIONAL } else { 0 };
        let attributes = common.compressor.attribute() | transactional;
        let header = header::encode(&span, attributes, sent.stamp, payload);
        request.partition(self.key.index as i32, &header, payload);

        if sent.attempts == 1 {
            let (raw, wire) = (span.len, payload.iter().map(|part| part.len()).sum::<usize>());
            let (capacity, queued) = (common.hub.settings.batch_size, now - sent.batch.opened);
            let [raw, wire] = [raw, wire].map(|len| len + header::HEADER_LEN);
            common.recorder().batch_sent(broker, raw, wire, capacity, queued);
        } else {
            common.recorder().retried(broker);
        }
        (sent.id, span.len)
    }

    /// Gives the batch's place in the window, and its first records if it cannot go whole.
    fn fit(
        &mut self,
        common: &mut Common,
        next: Next,
        limit: &RequestLimit,
    ) -> (usize, Option<Body>) {
        let (settings, bytes) = (&common.hub.settings, self.topic.batch_limit().min(limit.bytes()));
        // A merged batch may be a little over the size. That matters only if nothing would tell.
        let is_strict = bytes < settings.batch_size || settings.acks == Acks::None;
        let is_over = |batch: &Batch| is_strict && batch.body.span.len > bytes && batch.count() > 1;
        let Next::Repeat(at) = next else {
            let mut batch = self.backlog.pop_merged(bytes, &mut common.wakeups);
            if is_over(&batch) {
                let mut pieces = batch.split(Boundary::Every(bytes), &mut common.wakeups);
                pieces.drain(1..).rev().for_each(|piece| self.backlog.put_back(piece));
                batch = pieces.remove(0);
            }
            let stamp = self.stamp(common, &batch);
            return (self.window.push(batch, stamp), None);
        };
        let sent = self.window.at(at);
        if !sent.is_in_doubt() {
            if is_over(&sent.batch) {
                self.window.split(at, Boundary::Every(bytes), &mut common.wakeups);
            }
            return (at, None);
        }
        let body = &sent.batch.body;
        let mut pieces = match sent.prefix.choose(limit.bytes_in_doubt()) {
            Cut::Bytes(bytes) if body.span.len > bytes => body.split(Boundary::Every(bytes)),
            Cut::Records(count) if body.span.count > count => {
                body.split(Boundary::Before(&[count]))
            }
            _ => return (at, None),
        };
        // What follows would only be out of sequence.
        self.window.distrust();
        (at, Some(pieces.swap_remove(0)))
    }

    /// Fails what can no longer be sent, and mends the numbering when that is safe.
    pub fn tidy(&mut self, common: &mut Common) {
        if self.numbering != Numbering::Sound && self.window.is_quiet() {
            self.renumber(common);
        }
        if self.load() > 0
            && let Some(cause) = self.obstacle(common)
        {
            // Only a topic that was made again loses partitions.
            if self.key.index >= self.topic.count() {
                self.window.forget_old_topic();
            }
            self.fail_unsent(common, &cause);
        }
    }

    fn obstacle(&self, common: &Common) -> Option<Error> {
        let PartitionKey { index, .. } = self.key;
        let doom = common.scope.as_ref().and_then(|scope| scope.refusal());
        doom.or_else(|| self.shared.stopped.get().or(self.topic.stopped.get()).map(stopped))
            .or_else(|| (index >= self.topic.count()).then(|| self.topic.no_such_partition(index)))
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

    /// Fails the batches that are past their deadline, and tells when to look again.
    pub fn expire(&mut self, common: &mut Common, now: Time, link_error: Option<&Error>) -> Time {
        let timeout = common.hub.settings.delivery_timeout;
        let is_late = |opened: Time| opened + timeout <= now;
        if self.oldest().is_some_and(is_late) {
            let message = format!("a batch for {self} was not delivered within {timeout:?}");
            let enrolled_in = self.shared.enrolled_in.load(Relaxed);
            let last_cause = match common.scope.as_ref().filter(|scope| scope.serial != enrolled_in)
            {
                Some(scope) => scope.add_trouble.lock().clone(),
                None => {
                    let own = self.setback.last_error.as_ref();
                    own.filter(|own| own.last_cause() == link_error).or(link_error).or(own).cloned()
                }
            };
            let cause = Error::new(ErrorKind::TimedOut, message).after(last_cause);
            while let Some(sent) = self.window.remove_first(|sent| is_late(sent.batch.opened)) {
                self.give_up(common, sent, cause.clone());
            }
            while let Some(batch) = self.backlog.pop_old(is_late) {
                self.fail(common, batch, Fate::NotWritten, cause.clone());
            }
        }
        self.oldest().map_or(Time::NEVER, |oldest| oldest + timeout).min(self.backlog.seal_old(now))
    }

    fn oldest(&self) -> Option<Time> {
        self.window.batches().map(|sent| sent.batch.opened).chain(self.backlog.oldest()).min()
    }

    pub fn give_up(&mut self, common: &mut Common, sent: Sent, cause: Error) {
        self.window.distrust();
        if common.raises_epochs() {
            self.end_numbering(Numbering::Ending);
        }
        self.may_land_late |= sent.may_be_written();
        let fate = if sent.may_be_written() { Fate::MaybeWritten } else { Fate::NotWritten };
        self.fail(common, sent.batch, fate, cause);
    }

    fn fail(&self, common: &mut Common, batch: Batch, fate: Fate, cause: Error) {
        // Even if it was never sent: the abort's marker has a leader that had forgotten us expect
        // sequence 0.
        if let Some(scope) = &common.scope {
            scope.needs_new_epoch.store(true, Relaxed);
        }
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
