//! The waker of a local producer. On the producer's own thread it makes no system call.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel, Ordering::Acquire};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

use rustix::event::{EventfdFlags, eventfd};

use super::thread::LocalThread;

pub struct LocalWaker {
    is_woken: AtomicBool,
    thread: LocalThread,
    /// What another thread writes to, since the producer's may be asleep. A simulation has none.
    eventfd: Option<Arc<OwnedFd>>,
    /// What the producer's own thread wakes, if a task polls the producer.
    task: Mutex<Option<Waker>>,
}

/// The waker of a local task panics on a thread whose locals are being destroyed, as at exit.
fn has_locals() -> bool {
    // It is first used after tokio's, and so is destroyed before them.
    thread_local!(static LAST: Box<()> = Box::new(()));
    LAST.try_with(|_| ()).is_ok()
}

pub fn new_eventfd() -> io::Result<Arc<OwnedFd>> {
    Ok(Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
}

impl LocalWaker {
    /// For a producer on this thread.
    pub fn new(eventfd: Option<Arc<OwnedFd>>) -> Arc<Self> {
        let (is_woken, task) = Default::default();
        Arc::new(Self { is_woken, thread: LocalThread::current(), eventfd, task })
    }

    pub fn set_task(&self, task: Option<Waker>) {
        let task = task.filter(|_| has_locals());
        // Dropped with no lock held, since it may be all that keeps a task.
        let _former = std::mem::replace(&mut *self.task(), task);
    }

    #[inline]
    pub fn is_woken(&self) -> bool {
        self.is_woken.load(Acquire)
    }

    /// Lets one more wake-up through. Call it before looking for work.
    pub fn arm(&self) {
        // A swap, to see the work of those whose wake-up was held back.
        self.is_woken.swap(false, AcqRel);
    }

    /// Unlike a wake-up, this is never held back. Call it on the producer's thread.
    pub fn wake_task(&self) {
        let task = self.task().clone();
        task.filter(|_| has_locals()).into_iter().for_each(Waker::wake);
    }

    fn task(&self) -> MutexGuard<'_, Option<Waker>> {
        self.task.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for LocalWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.is_woken.swap(true, AcqRel) {
            return;
        }
        if self.thread.is_current() {
            self.wake_task();
        } else {
            // It fails only if the count is full, and so readable.
            self.eventfd.iter().for_each(|fd| _ = rustix::io::write(fd, &1_u64.to_ne_bytes()));
        }
    }
}
