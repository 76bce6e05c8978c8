//! A send that waits for room in the budget.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::admission::{Admission, Refusal};
use super::budget_waiters::{Caller, NEWCOMER, Turn};
use super::convoy::task_id;
use super::inbox::{AlarmId, TopicNeed};
use super::lane::Lane;
use super::producer_record::ProducerRecord;
use super::receipt::Receipt;
use super::reply::ShardReply;
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

/// Dropping it leaves the line.
pub struct BlockedSend {
    admission: Arc<Admission>,
    turn: Turn,
    since: Time,
    alarm: Option<AlarmId>,
    metadata: Option<ShardReply<()>>,
}

/// How a send waits.
#[derive(Clone, Copy)]
pub enum Waiter<'a> {
    Future(&'a Waker),
    Thread(&'a Waker),
}

/// Gives nothing if the send must wait. `poll_send` is then to be called at once.
#[inline(always)]
pub fn first_attempt(
    (admission, lane): (&Arc<Admission>, &Arc<Lane>),
    record: &ProducerRecord<'_>,
    future: Option<&Waker>,
) -> Option<Result<Receipt>> {
    match admission.admit(lane, record, Caller::FirstAttempt(future.map(task_id))) {
        Ok(receipt) => Some(Ok(receipt)),
        Err(Refusal::Failed(error)) => Some(Err(error)),
        Err(Refusal::NoRoom | Refusal::NoMetadata) => None,
    }
}

/// `blocked` starts as `None`, and is that again when the send ends.
#[cold]
pub fn poll_send(
    (admission, lane): (&Arc<Admission>, &Arc<Lane>),
    record: &ProducerRecord<'_>,
    timeout: Option<Duration>,
    blocked: &mut Option<Box<BlockedSend>>,
    waiter: Waiter<'_>,
) -> Poll<Result<Receipt>> {
    let send = blocked.get_or_insert_with(|| {
        let (admission, since) = (admission.clone(), admission.clock.now());
        Box::new(BlockedSend { admission, turn: Turn::new(), since, alarm: None, metadata: None })
    });
    let result = std::task::ready!(send.retry(lane, record, timeout, waiter));
    *blocked = None;
    Poll::Ready(result)
}

impl BlockedSend {
    fn retry(
        &mut self,
        lane: &Arc<Lane>,
        record: &ProducerRecord<'_>,
        timeout: Option<Duration>,
        waiter: Waiter<'_>,
    ) -> Poll<Result<Receipt>> {
        let Self { admission, turn, since, alarm, metadata } = self;
        let (Waiter::Future(waker) | Waiter::Thread(waker)) = waiter;
        turn.is_future = matches!(waiter, Waiter::Future(_));
        let awaited = match admission.admit(lane, record, Caller::Waiting(turn, waker)) {
            Ok(receipt) => return Poll::Ready(Ok(receipt)),
            Err(Refusal::Failed(error)) => return Poll::Ready(Err(error)),
            Err(Refusal::NoRoom) => "room in the memory budget",
            Err(Refusal::NoMetadata) => {
                let ready = metadata.get_or_insert_with(|| {
                    admission.topics.wait_for(record.topic, TopicNeed::Partition(None))
                });
                if let Poll::Ready(result) = ready.poll(Some(waker)) {
                    *metadata = None;
                    result.map_err(|error| admission.reject(lane, error))?;
                    waker.wake_by_ref();
                }
                "the topic's metadata"
            }
        };
        let timeout = timeout.unwrap_or(admission.settings.admission_timeout());
        if admission.clock.now() >= *since + timeout {
            let topic = record.topic.snapshot();
            let message =
                format!("a record for topic {} waited {timeout:?} for {awaited}", topic.name);
            let error = Error::new(ErrorKind::TimedOut, message).after(topic.error.clone());
            return Poll::Ready(Err(admission.reject(lane, error)));
        }
        admission.inboxes.first().set_alarm(alarm, *since + timeout, waker);
        Poll::Pending
    }
}

impl Drop for BlockedSend {
    fn drop(&mut self) {
        let Admission { process, inboxes, budget, .. } = &*self.admission;
        if process.is_current() {
            inboxes.first().cancel_alarm(self.alarm);
            if self.turn.number != NEWCOMER {
                budget.leave(self.turn.number);
            }
        }
    }
}
