//! A unit on its way from its caller to a commit.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kring_engine::io::local::LocalThread;
use kring_engine::runtime::{alarm::Alarm, blocking::block_on, inbox::TopicNeed};
use kring_engine::runtime::{lifecycle::closed, reply::ShardReply};
use kring_engine::time::Time;

use super::outcome::{WriteError, WriteOutcome, WriteResult};
use super::queue::{UnitQueue, late};
use super::unit::Unit;
use crate::{Delivery, Error, ErrorKind, OwnedRecord, ProducerState};

crate::debug::debug_by_name!(Writing);

/// The callers' side of a queue. Dropping the last closes the writer.
pub struct OpenQueue(pub Arc<UnitQueue>);

impl OpenQueue {
    pub fn close(&self, timeout: Duration) {
        let producer = &self.0.producer;
        if producer.admission.process.is_current() {
            let cause = producer.lifecycle.finish(&closed());
            self.0.close(cause, producer.admission.clock.now() + timeout);
        }
    }
}

impl Drop for OpenQueue {
    fn drop(&mut self) {
        self.close(self.0.producer.admission.settings.delivery_timeout);
    }
}

/// Resolves once the unit has committed, to where each of its records was written, in their order.
///
/// If it is dropped before the unit joins a transaction, the unit is never written. If it is dropped
/// later, that transaction goes on, and [`outcome`](Self::outcome) tells how it ends.
#[must_use = "a unit whose future is dropped before it joins a transaction is not written"]
pub struct Writing {
    queue: Arc<OpenQueue>,
    stage: Stage,
    outcome: WriteOutcome,
    written_at: Time,
    timeout: Option<Duration>,
    alarm: Alarm,
}

enum Stage {
    /// With a wait for a topic's metadata, once it has been polled.
    Unqueued(Unit, Option<ShardReply<()>>),
    Queued(u64),
    Ended,
}

impl Writing {
    pub(super) fn new(
        queue: &Arc<OpenQueue>,
        given: impl IntoIterator<Item = OwnedRecord>,
    ) -> Self {
        let admission = &queue.0.producer.admission;
        let unit = Unit::new(admission, given);
        let (outcome, written_at) = (unit.outcome.clone(), unit.written_at);
        let (stage, alarm) = (Stage::Unqueued(unit, None), Alarm::new(admission));
        Self { queue: queue.clone(), stage, outcome, written_at, timeout: None, alarm }
    }

    /// Resolves within this time of the call of `write`.
    ///
    /// A unit that has not joined a transaction by then is never written, and fails as
    /// [`NotWritten`](WriteError::NotWritten). One whose transaction is still under way gives
    /// [`Unknown`](WriteError::Unknown), and joins no other.
    ///
    /// Without this, a unit has the delivery timeout to join, and then waits for its transaction, which
    /// gives `Unknown` only if its commit has no answer in as long again.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        if self.queue.0.producer.admission.process.is_current() {
            self.outcome.with(|unit| unit.deadline = self.written_at + timeout);
        }
        self.timeout = Some(timeout);
        self
    }

    /// Gives a handle to this unit's outcome. Take it first if this future may be dropped.
    pub fn outcome(&self) -> WriteOutcome {
        self.outcome.clone()
    }

    /// Blocks the thread until the unit has committed or failed.
    pub fn wait(mut self) -> Result<Vec<Delivery>, WriteError> {
        block_on(LocalThread::NONE, |waker| self.attempt(waker))
            .unwrap_or_else(|cause| self.give_up(cause))
    }

    pub(super) fn admit_now(mut self) -> Result<Self, WriteError> {
        self.enqueue(None);
        match self.stage {
            Stage::Queued(_) => Ok(self),
            _ => Err(self.outcome.try_wait().and_then(Result::err).expect("it was refused")),
        }
    }

    /// With no waker, a unit that would have to wait is refused.
    fn enqueue(&mut self, waker: Option<&Waker>) {
        if !self.queue.0.producer.admission.process.is_current() {
            return;
        }
        let Poll::Ready(prepared) = self.prepare(waker) else { return };
        let Stage::Unqueued(unit, _) = std::mem::replace(&mut self.stage, Stage::Ended) else {
            unreachable!("only such a unit is prepared")
        };
        let queue = &self.queue.0;
        match prepared {
            Ok(()) => {
                self.stage = queue.push(unit, waker.is_some()).map_or(Stage::Ended, Stage::Queued);
            }
            Err(cause) => queue.refuse(unit, self.refusal(cause)),
        }
    }

    /// Does, on the caller's thread and time, all that could fail or hold up a transaction.
    fn prepare(&mut self, waker: Option<&Waker>) -> Poll<Result<(), Error>> {
        let Stage::Unqueued(unit, metadata) = &mut self.stage else { return Poll::Pending };
        let admission = &self.queue.0.producer.admission;
        if metadata.is_none() {
            unit.check(admission)?;
        }
        loop {
            if let Some(reply) = metadata {
                std::task::ready!(reply.poll(waker))?;
                *metadata = None;
            }
            let Some(OwnedRecord { topic, partition, .. }) = unit.unplaced() else {
                return Poll::Ready(unit.choose_partitions(admission));
            };
            if waker.is_none() {
                return Poll::Ready(Err(admission.topics.not_known_yet(topic, *partition)));
            }
            *metadata = Some(admission.topics.wait_for(topic, TopicNeed::Partition(*partition)));
        }
    }

    fn refusal(&self, cause: Error) -> WriteError {
        match self.queue.0.producer.lifecycle.state() {
            ProducerState::Finished { cause, .. } => {
                WriteError::Fatal { cause, maybe_committed: false }
            }
            _ => WriteError::NotWritten { cause },
        }
    }

    fn attempt(&mut self, waker: &Waker) -> Poll<WriteResult> {
        self.enqueue(Some(waker));
        if let Poll::Ready(result) = self.outcome.attempt(Some(waker)) {
            self.stage = Stage::Ended;
            return Poll::Ready(result);
        }
        let (overdue, deadline) = self.outcome.with(|unit| (unit.overdue.clone(), unit.deadline));
        let queue = &self.queue.0;
        let room_by = self.written_at + queue.producer.admission.settings.unit_admission_timeout;
        let lacks_room = room_by < deadline
            && matches!(self.stage, Stage::Queued(number) if queue.waits_for_room(number));
        if let Some(cause) = overdue {
            return Poll::Ready(self.give_up(cause));
        }
        if !self.alarm.is_due(if lacks_room { room_by } else { deadline }, waker) {
            return Poll::Pending;
        }
        let cause = match &self.stage {
            _ if lacks_room => Error::new(ErrorKind::TimedOut, "the queue had no room in time"),
            Stage::Unqueued(unit, _) => late().after(unit.lost_topic()),
            _ => late().after(queue.producer.lifecycle.state().cause().cloned()),
        };
        match self.give_up(cause) {
            // With no timeout of its own, it waits for the answer of the transaction that it is in.
            Err(WriteError::Unknown { .. }) if self.timeout.is_none() => Poll::Pending,
            result => Poll::Ready(result),
        }
    }

    /// The unit joins no transaction from now on.
    fn give_up(&mut self, cause: Error) -> WriteResult {
        let queue = &self.queue.0;
        match std::mem::replace(&mut self.stage, Stage::Ended) {
            _ if !queue.producer.admission.process.is_current() => {}
            Stage::Unqueued(unit, _) => queue.refuse(unit, self.refusal(cause.clone())),
            Stage::Queued(number) => queue.withdraw(number, &self.outcome, cause.clone()),
            Stage::Ended => {}
        }
        self.outcome.try_wait().unwrap_or_else(|| Err(self.outcome.unknown(cause)))
    }
}

impl Future for Writing {
    type Output = Result<Vec<Delivery>, WriteError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().attempt(cx.waker())
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Ended) {
            let _ = self.give_up(Error::new(ErrorKind::Aborted, "the unit's future was dropped"));
        }
    }
}
