//! The result of work that has already started.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use kring_engine::runtime::blocking::{block_on, ready};

crate::debug::debug_by_name!(Pending<T>);

type PollFn<T> = dyn FnMut(Option<&Waker>) -> Poll<T> + Send + Sync;

/// The result of work that has already started.
///
/// A commit, an abort or a close goes on if this is dropped. A `connect` is given up.
#[must_use = "the result is lost unless this is awaited, or `wait` is called"]
pub struct Pending<T>(Option<Box<PollFn<T>>>);

impl<T> Pending<T> {
    pub(crate) fn new(poll: impl FnMut(Option<&Waker>) -> Poll<T> + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(poll)))
    }

    /// Blocks the thread until the result is there.
    ///
    /// # Panics
    /// If the result has already been taken.
    pub fn wait(mut self) -> T {
        block_on(|waker| self.attempt(Some(waker)))
    }

    /// Gives the result if it is there. After it has, it gives `None`.
    pub fn try_wait(&mut self) -> Option<T> {
        self.0.as_ref()?;
        ready(self.attempt(None))
    }

    fn attempt(&mut self, waker: Option<&Waker>) -> Poll<T> {
        let poll = self.0.as_mut().expect("the result has already been taken");
        poll(waker).map(|value| {
            self.0 = None;
            value
        })
    }
}

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.get_mut().attempt(Some(cx.waker()))
    }
}
