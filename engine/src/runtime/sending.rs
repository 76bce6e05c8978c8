//! A send that waits for room.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::hub::Hub;
use super::inbox::AlarmId;
use super::lane::{Lane, Record, Refusal};
use super::promise::Awaited;
use super::receipt::Receipt;
use super::topic::NO_LEADER;
use super::waiters::Place;
use crate::time::Time;
use crate::{Error, ErrorKind};

/// A sender's place in line. Dropping it leaves the line.
pub struct Waiting {
    hub: Arc<Hub>,
    place: Place,
    since: Time,
    alarm: Option<AlarmId>,
    metadata: Option<Awaited<Result<(), Error>>>,
}

impl Lane {
    /// `waiting` starts as `None`, and is that again when the send ends.
    #[inline(always)]
    pub fn poll_send(
        self: &Arc<Self>,
        record: &Record<'_>,
        timeout: Option<Duration>,
        waiting: &mut Option<Box<Waiting>>,
        waker: &Waker,
    ) -> Poll<Result<Receipt, Error>> {
        let in_line = match waiting {
            Some(in_line) => in_line,
            None => match self.admit(record, None) {
                Ok(receipt) => return Poll::Ready(Ok(receipt)),
                Err(Refusal::Failed(error)) => return Poll::Ready(Err(error)),
                Err(Refusal::NoRoom(broker)) => waiting.insert(self.join(record, broker, waker)),
                Err(Refusal::NoMetadata) => waiting.insert(self.join(record, NO_LEADER, waker)),
            },
        };
        let result = std::task::ready!(self.retry(record, timeout, in_line, waker));
        *waiting = None;
        Poll::Ready(result)
    }

    fn join(&self, record: &Record<'_>, broker: i32, waker: &Waker) -> Box<Waiting> {
        let hub = self.hub.clone();
        let place = hub.budget.join(broker, self.stream(record), waker);
        Box::new(Waiting { place, since: hub.clock.now(), hub, alarm: None, metadata: None })
    }

    /// Leaves the waker before it tries, so that room freed in between is not missed.
    #[cold]
    fn retry(
        self: &Arc<Self>,
        record: &Record<'_>,
        timeout: Option<Duration>,
        waiting: &mut Waiting,
        waker: &Waker,
    ) -> Poll<Result<Receipt, Error>> {
        let hub = &self.hub;
        hub.process.check()?;
        hub.budget.with_waiters(|waiters, _| waiters.watch(waiting.place, waker));
        let awaited = match self.admit(record, Some(waiting.place)) {
            Ok(receipt) => return Poll::Ready(Ok(receipt)),
            Err(Refusal::Failed(error)) => return Poll::Ready(Err(error)),
            Err(Refusal::NoRoom(_)) => "room in the memory budget",
            Err(Refusal::NoMetadata) => {
                let metadata = waiting.metadata.get_or_insert_with(|| hub.ready(record.topic));
                match metadata.poll(Some(waker)) {
                    Poll::Ready(Err(error)) => return Poll::Ready(Err(self.reject(error))),
                    Poll::Ready(Ok(())) => waker.wake_by_ref(),
                    Poll::Pending => {}
                }
                "the topic's metadata"
            }
        };
        let timeout = timeout.unwrap_or(hub.admission_timeout());
        if hub.clock.now() >= waiting.since + timeout {
            let topic = &record.topic.name;
            let message = format!("a record for topic {topic} waited {timeout:?} for {awaited}");
            let cause = record.topic.trouble();
            return Poll::Ready(Err(
                self.reject(Error::new(ErrorKind::TimedOut, message).after(cause))
            ));
        }
        hub.first_mailbox().set_alarm(&mut waiting.alarm, waiting.since + timeout, waker);
        Poll::Pending
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if !self.hub.process.is_current() {
            return;
        }
        self.hub.first_mailbox().cancel_alarm(self.alarm);
        self.hub.budget.with_waiters(|waiters, wakeups| waiters.leave(self.place, wakeups));
    }
}
