//! The result of work that has already started.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use kring_engine::io::local::LocalThread;
use kring_engine::runtime::blocking::{block_on, ready};

use crate::Error;

crate::debug::debug_by_name!(Pending<T>);

/// It is given a waker unless it is only to look. Given an error, it makes its result of that.
type PollFn<T> = dyn FnMut(Result<Option<&Waker>, Error>) -> Poll<T> + Send + Sync;

/// The result of work that has already started.
///
/// A commit, an abort or a close goes on if this is dropped. A `connect` is given up.
#[must_use = "the result is lost unless this is awaited, or `wait` is called"]
pub struct Pending<T> {
    poll: Option<Box<PollFn<T>>>,
    local_thread: LocalThread,
}

impl<T> Pending<T> {
    pub(crate) fn new(
        local_thread: LocalThread,
        poll: impl FnMut(Result<Option<&Waker>, Error>) -> Poll<T> + Send + Sync + 'static,
    ) -> Self {
        Self { poll: Some(Box::new(poll)), local_thread }
    }

    /// Blocks the thread until the result is there.
    ///
    /// # Panics
    /// If the result has already been taken.
    pub fn wait(mut self) -> T {
        block_on(self.local_thread, |waker| self.attempt(Ok(Some(waker))))
            .unwrap_or_else(|cause| ready(self.attempt(Err(cause))).expect("an error is a result"))
    }

    /// Gives the result if it is there. After it has, it gives `None`.
    pub fn try_wait(&mut self) -> Option<T> {
        self.poll.as_ref()?;
        ready(self.attempt(Ok(None)))
    }

    fn attempt(&mut self, waker: Result<Option<&Waker>, Error>) -> Poll<T> {
        let poll = self.poll.as_mut().expect("the result has already been taken");
        poll(waker).map(|value| {
            self.poll = None;
            value
        })
    }
}

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.get_mut().attempt(Ok(Some(cx.waker())))
    }
}
