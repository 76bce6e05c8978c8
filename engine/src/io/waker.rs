//! The waker that other threads get.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::task::{Poll, Wake, Waker};

/// Stands between other threads and the task's own waker, for two reasons. That waker keeps the
/// runtime's descriptors open for as long as anyone holds it. And a task that is woken all the
/// time never parks, which is when tokio-uring submits.
#[derive(Default)]
pub struct DriverWaker {
    wakers: RwLock<Wakers>,
    is_armed: AtomicBool,
    /// A wake-up has come that `relay` has yet to pass on.
    is_pending: AtomicBool,
}

#[derive(Default)]
struct Wakers {
    task: Option<Waker>,
    relay: Option<Waker>,
}

impl DriverWaker {
    pub fn set_task(&self, task: Option<Waker>) {
        self.wakers_mut().task = task;
    }

    /// Lets one more wake-up through. Call it before looking for work.
    pub fn arm(&self) {
        // A swap, to see the work of those whose wake-up was held back.
        self.is_armed.swap(true, AcqRel);
    }

    /// Awaits the task as a runtime's main future, and passes wake-ups on to it. The waker of a local
    /// task panics on a thread whose locals are being destroyed, as at exit. The main one does not.
    pub async fn relay<T>(&self, task: impl Future<Output = T>) -> T {
        let own = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        self.wakers_mut().relay = Some(own);
        let mut task = pin!(task);
        let outcome = poll_fn(|cx| {
            if self.is_pending.load(Acquire) && self.is_pending.swap(false, AcqRel) {
                self.wakers().task.iter().for_each(Waker::wake_by_ref);
            }
            task.as_mut().poll(cx)
        })
        .await;
        self.wakers_mut().relay = None;
        outcome
    }

    fn wakers(&self) -> RwLockReadGuard<'_, Wakers> {
        self.wakers.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn wakers_mut(&self) -> RwLockWriteGuard<'_, Wakers> {
        self.wakers.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for DriverWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.is_armed.swap(false, AcqRel) {
            self.is_pending.store(true, Release);
            let wakers = self.wakers();
            if let Some(waker) = wakers.relay.as_ref().or(wakers.task.as_ref()) {
                waker.wake_by_ref();
            }
        }
    }
}
