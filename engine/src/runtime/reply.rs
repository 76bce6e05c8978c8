//! A shard's answer to a call.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::task::coop::unconstrained;

use super::lifecycle::Lifecycle;
use crate::Result;

pub type ReplySender<T> = oneshot::Sender<Result<T>>;

/// If the shard ends without answering, it gives what ended the producer.
pub struct ShardReply<T>(Arc<Lifecycle>, oneshot::Receiver<Result<T>>);

impl<T> ShardReply<T> {
    /// A forked child has no shard, so there `post` is not called.
    pub(super) fn new(lifecycle: &Arc<Lifecycle>, post: impl FnOnce(ReplySender<T>)) -> Self {
        let (sender, receiver) = oneshot::channel();
        if lifecycle.process.is_current() {
            post(sender);
        }
        Self(lifecycle.clone(), receiver)
    }

    /// It must not be polled once it has resolved. With no waker, it only looks.
    pub fn poll(&mut self, waker: Option<&Waker>) -> Poll<Result<T>> {
        self.0.process.check()?;
        let received = match waker {
            // Inside a tokio task that has used up its budget, a blocking wait would never be woken.
            Some(waker) => {
                ready!(pin!(unconstrained(&mut self.1)).poll(&mut Context::from_waker(waker))).ok()
            }
            None => match self.1.try_recv() {
                Err(TryRecvError::Empty) => return Poll::Pending,
                received => received.ok(),
            },
        };
        Poll::Ready(received.unwrap_or_else(|| Err(self.0.first_cause())))
    }
}
