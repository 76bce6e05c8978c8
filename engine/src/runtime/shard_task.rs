//! A future that the first shard runs in its turns, so that it needs no thread and no hand-off.

use std::pin::Pin;
use std::sync::atomic::{AtomicU8, Ordering::*};
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};

use super::inbox::{Inboxes, Mail};
use super::sync::Mutex;

pub type TaskFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

const IDLE: u8 = 0;
const DUE: u8 = 1;
/// Due, and the shard must not sleep before it has polled.
const WOKEN: u8 = 2;

pub struct ShardTask {
    future: Mutex<Option<TaskFuture>>,
    pub waker: Arc<TaskWaker>,
}

pub struct TaskWaker {
    state: AtomicU8,
    inboxes: Weak<Inboxes>,
}

impl ShardTask {
    pub(super) fn new(inboxes: &Arc<Inboxes>) -> Self {
        let waker = TaskWaker { state: AtomicU8::new(IDLE), inboxes: Arc::downgrade(inboxes) };
        Self { future: Mutex::default(), waker: Arc::new(waker) }
    }

    pub(super) fn start(&self, future: TaskFuture) {
        *self.future.lock() = Some(future);
        self.waker.wake_by_ref();
    }

    /// Tells whether it was due.
    #[inline]
    pub(super) fn poll_if_due(&self) -> bool {
        let state = &self.waker.state;
        let is_due = state.load(Acquire) != IDLE && state.swap(IDLE, AcqRel) != IDLE;
        if is_due {
            self.poll().into_iter().for_each(|future| *self.future.lock() = Some(future));
        }
        is_due
    }

    /// The shard may have read the mail of that wake-up since it last polled.
    pub(super) fn is_woken(&self) -> bool {
        self.waker.state.load(Acquire) == WOKEN
    }

    /// For when every shard has ended, so that all it can await has its result.
    pub(super) fn finish(&self) {
        drop(self.poll());
    }

    /// Gives the future unless it is done. One that panics is dropped.
    fn poll(&self) -> Option<TaskFuture> {
        let mut future = self.future.lock().take()?;
        let waker = Waker::from(self.waker.clone());
        future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending().then_some(future)
    }
}

impl TaskWaker {
    /// Has the task polled when the shard next turns, before it sends anything.
    pub fn poll_at_next_turn(&self) {
        self.state.fetch_max(DUE, AcqRel);
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, AcqRel) != WOKEN {
            self.inboxes.upgrade().inspect(|inboxes| inboxes.post_to_first(Mail::Wake));
        }
    }
}
