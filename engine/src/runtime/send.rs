//! A send that waits for room in the budget.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::admission::{Admission, ProducerRecord, Refusal};
use super::budget_waiters::{OrderKey, QueuePosition};
use super::inbox::AlarmId;
use super::lane::Lane;
use super::receipt::Receipt;
use super::topic::TopicReady;
use crate::metadata::NO_LEADER;
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

/// Dropping it leaves the queue.
pub struct BlockedSend {
    admission: Arc<Admission>,
    position: QueuePosition,
    since: Time,
    alarm: Option<AlarmId>,
    metadata: Option<TopicReady>,
}

/// `blocked` starts as `None`, and is that again when the send ends.
#[inline(always)]
pub fn poll_send(
    (admission, lane): (&Arc<Admission>, &Arc<Lane>),
    record: &ProducerRecord<'_>,
    timeout: Option<Duration>,
    blocked: &mut Option<Box<BlockedSend>>,
    waker: &Waker,
) -> Poll<Result<Receipt>> {
    let block =
        |broker| BlockedSend::new(admission.clone(), admission.order_key(record), broker, waker);
    let send = match blocked {
        Some(send) => send,
        None => match admission.admit(lane, record, None) {
            Ok(receipt) => return Poll::Ready(Ok(receipt)),
            Err(Refusal::Failed(error)) => return Poll::Ready(Err(error)),
            Err(Refusal::NoRoom(broker)) => blocked.insert(block(broker)),
            Err(Refusal::NoMetadata) => blocked.insert(block(NO_LEADER)),
        },
    };
    let result = std::task::ready!(send.retry(lane, record, timeout, waker));
    *blocked = None;
    Poll::Ready(result)
}

impl BlockedSend {
    fn new(admission: Arc<Admission>, key: OrderKey, broker: i32, waker: &Waker) -> Box<Self> {
        let position = admission.budget.with_waiters(|waiters, _| waiters.join(broker, key, waker));
        let since = admission.clock.now();
        Box::new(Self { admission, position, since, alarm: None, metadata: None })
    }

    /// Leaves the waker before it tries, so that room freed in between is not missed.
    #[cold]
    fn retry(
        &mut self,
        lane: &Arc<Lane>,
        record: &ProducerRecord<'_>,
        timeout: Option<Duration>,
        waker: &Waker,
    ) -> Poll<Result<Receipt>> {
        let Self { admission, position, since, alarm, metadata } = self;
        admission.process.check()?;
        admission.budget.with_waiters(|waiters, _| waiters.watch(*position, waker));
        let awaited = match admission.admit(lane, record, Some(*position)) {
            Ok(receipt) => return Poll::Ready(Ok(receipt)),
            Err(Refusal::Failed(error)) => return Poll::Ready(Err(error)),
            Err(Refusal::NoRoom(_)) => "room in the memory budget",
            Err(Refusal::NoMetadata) => {
                let ready = metadata.get_or_insert_with(|| admission.topics.ready(record.topic));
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
            budget.with_waiters(|waiters, wakeups| waiters.leave(self.position, wakeups));
        }
    }
}
