//! The waker that other threads get.

use std::sync::atomic::{AtomicBool, Ordering::AcqRel};
use std::sync::{Arc, PoisonError, RwLock};
use std::task::{Wake, Waker};

/// Stands between other threads and the task's own waker, for two reasons. That waker keeps the
/// runtime's descriptors open for as long as anyone holds it. And a task that is woken all the
/// time never parks, which is when tokio-uring submits.
#[derive(Default)]
pub struct Doorbell {
    task: RwLock<Option<Waker>>,
    listening: AtomicBool,
}

impl Doorbell {
    pub fn connect(&self, task: Option<Waker>) {
        *self.task.write().unwrap_or_else(PoisonError::into_inner) = task;
    }

    /// Lets one more ring through. Call it before looking for work.
    pub fn listen(&self) {
        // A swap, to see the work of those whose ring was held back.
        self.listening.swap(true, AcqRel);
    }
}

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.listening.swap(false, AcqRel)
            && let Some(task) = &*self.task.read().unwrap_or_else(PoisonError::into_inner)
        {
            task.wake_by_ref();
        }
    }
}
