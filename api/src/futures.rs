//! What a send and a flush return.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kring_engine::io::local::LocalThread;
use kring_engine::producer::delivery::in_doubt;
use kring_engine::runtime::blocking::{block_for, block_on, ready, spin_on};
use kring_engine::runtime::send::{BlockedSend, Waiter, first_attempt, poll_send};
use kring_engine::runtime::{admission::Admission, flush, lane::Lane, receipt};

use crate::{Delivery, DeliveryError, Error, Record, Undelivered};

crate::debug::debug_by_name!(Sending<'a>, Receipt, Flush);

/// A record on its way in. It resolves to a [`Receipt`] once there is room for the record.
///
/// It takes its place in line when it is first polled, and loses it if it has room and is not
/// polled. If it is dropped before it resolves, the record is not sent.
/// Polling it after it has resolved panics, and sends nothing.
#[must_use = "the record is not sent until this is awaited, or `wait` is called"]
pub struct Sending<'a> {
    to: (&'a Arc<Admission>, &'a Arc<Lane>),
    record: Record<'a>,
    timeout: Option<Duration>,
    blocked: Option<Box<BlockedSend>>,
    has_resolved: bool,
}

impl<'a> Sending<'a> {
    #[inline]
    pub(crate) fn new(to: (&'a Arc<Admission>, &'a Arc<Lane>), record: Record<'a>) -> Self {
        Self { to, record, timeout: None, blocked: None, has_resolved: false }
    }

    /// Waits at most this long for room, in place of the configured admission timeout.
    ///
    /// It then fails with [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut), which rules out a
    /// transaction's commit. To give up without that, drop the future or use `try_send`.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Blocks the thread until the record is admitted or refused.
    // Inlined so that the record is never moved in memory, which is worth 8% of its CPU.
    #[inline(always)]
    pub fn wait(mut self) -> Result<Receipt, Error> {
        match self.first_attempt(None) {
            Some(result) => result,
            None => self.block(),
        }
    }

    #[cold]
    fn block(&mut self) -> Result<Receipt, Error> {
        block_on(self.to.0.local_thread, |waker| self.retry(Waiter::Thread(waker)))
            .unwrap_or_else(|cause| Err(self.give_up(cause)))
    }

    /// The record counts as one that failed.
    pub(crate) fn give_up(&self, cause: Error) -> Error {
        let (admission, lane) = self.to;
        admission.reject(lane, cause)
    }

    #[inline(always)]
    pub(crate) fn first_attempt(
        &mut self,
        future: Option<&Waker>,
    ) -> Option<Result<Receipt, Error>> {
        assert!(!self.has_resolved, "the send has already resolved");
        if self.blocked.is_some() {
            return None;
        }
        let result = first_attempt(self.to, &self.record.0, future)?;
        self.has_resolved = true;
        Some(result.map(Receipt))
    }

    fn retry(&mut self, waiter: Waiter<'_>) -> Poll<Result<Receipt, Error>> {
        let poll = poll_send(self.to, &self.record.0, self.timeout, &mut self.blocked, waiter);
        self.has_resolved = poll.is_ready();
        poll.map_ok(Receipt)
    }
}

impl Future for Sending<'_> {
    type Output = Result<Receipt, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let send = self.get_mut();
        match send.first_attempt(Some(cx.waker())) {
            Some(result) => Poll::Ready(result),
            None => send.retry(Waiter::Future(cx.waker())),
        }
    }
}

/// Tells how one record ended, by the delivery deadline at the latest.
///
/// Dropping it cancels nothing: if the record fails, that is logged, and a flush or a close reports
/// it. In a transaction, a delivered record becomes visible only with the commit.
pub struct Receipt(pub(crate) receipt::Receipt);

impl Receipt {
    /// Blocks the thread until the record has ended.
    #[inline(always)]
    pub fn wait(mut self) -> Result<Delivery, DeliveryError> {
        loop {
            match self.try_wait() {
                Some(result) => return result,
                None => self.block().map_err(in_doubt)?,
            }
        }
    }

    #[cold]
    fn block(&mut self) -> Result<(), Error> {
        let local_thread = self.0.local_thread();
        if !local_thread.is_current() && spin_on(self.0.spin(), || self.try_wait()).is_some() {
            return Ok(());
        }
        block_on(local_thread, |waker| self.0.poll(waker).map(drop))
    }

    /// Gives the result if there is one yet. It never blocks, and may be repeated.
    #[inline]
    pub fn try_wait(&self) -> Option<Result<Delivery, DeliveryError>> {
        self.0.result()
    }

    /// Blocks the thread until the record has ended, or gives `None` after the timeout.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Result<Delivery, DeliveryError>> {
        self.try_wait().or_else(|| {
            let waited = block_for(self.0.local_thread(), timeout, |waker| {
                self.0.watch(waker);
                self.try_wait().map_or(Poll::Pending, Poll::Ready)
            });
            Some(waited?.unwrap_or_else(|cause| Err(in_doubt(cause))))
        })
    }
}

impl Future for Receipt {
    type Output = Result<Delivery, DeliveryError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().0.poll(cx.waker())
    }
}

/// Resolves when every record admitted before the call of `flush` has ended.
///
/// It fails if any of those records has failed, whether or not its receipt was read, and never for
/// a later record. A handle reports each failure once, so a run of its flushes that all succeed is
/// a watermark: everything before the last of them is written.
///
/// - One handle's flush hides nothing from another's, so give each task a clone of its own. A new
///   clone starts with the failures that no clone has reported. For a task's own records alone,
///   flush a [`Lane`](crate::Lane).
/// - A flush that is dropped, or is awaited after a later one, leaves its failures to that one. If
///   it is awaited after all, it reports them too.
/// - Two flushes with no record admitted between them are one, and give the same result while
///   neither has resolved.
#[must_use = "a flush reports failures only if it is awaited, or `wait` is called"]
pub struct Flush {
    pub(crate) flush: flush::Flush,
    local_thread: LocalThread,
}

impl Flush {
    pub(crate) fn new(flush: flush::Flush, of: &Admission) -> Self {
        Self { flush, local_thread: of.local_thread }
    }

    /// Blocks the thread until the records have ended.
    pub fn wait(mut self) -> Result<(), Undelivered> {
        block_on(self.local_thread, |waker| self.flush.poll(Some(waker)))
            .unwrap_or_else(flush::refused)
    }

    /// Gives the result if there is one yet, and the same one if it is called again.
    pub fn try_wait(&mut self) -> Option<Result<(), Undelivered>> {
        ready(self.flush.poll(None))
    }
}

impl Future for Flush {
    type Output = Result<(), Undelivered>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().flush.poll(Some(cx.waker()))
    }
}
