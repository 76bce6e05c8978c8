//! A future that the first shard runs in its turns, so that it needs no thread and no hand-off.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};

use super::inbox::{Inboxes, Mail};
use super::sync::Mutex;

pub type TaskFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

pub struct ShardTask {
    future: Mutex<Option<TaskFuture>>,
    pub waker: Arc<TaskWaker>,
}

pub struct TaskWaker {
    is_due: AtomicBool,
    has_woken_shard: AtomicBool,
    inboxes: Weak<Inboxes>,
}

impl ShardTask {
    pub(super) fn new(inboxes: &Arc<Inboxes>) -> Self {
        let (is_due, has_woken_shard) = Default::default();
        let waker = TaskWaker { is_due, has_woken_shard, inboxes: Arc::downgrade(inboxes) };
        Self { future: Mutex::default(), waker: Arc::new(waker) }
    }

    pub(super) fn start(&self, future: TaskFuture) {
        *self.future.lock() = Some(future);
        self.waker.wake_by_ref();
    }

    /// Tells whether it was due.
    #[inline]
    pub(super) fn poll_if_due(&self) -> bool {
        let is_due = self.waker.is_due.load(SeqCst);
        if is_due {
            self.waker.is_due.store(false, SeqCst);
            self.waker.has_woken_shard.store(false, SeqCst);
            self.poll().into_iter().for_each(|future| *self.future.lock() = Some(future));
        }
        is_due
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
        self.is_due.store(true, SeqCst);
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.poll_at_next_turn();
        if !self.has_woken_shard.swap(true, SeqCst) {
            self.inboxes.upgrade().inspect(|inboxes| inboxes.post_to_first(Mail::Wake));
        }
    }
}
