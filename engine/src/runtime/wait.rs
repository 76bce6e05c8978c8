//! Blocking on a poll function, with no runtime.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}

fn unparker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}

thread_local!(static UNPARKER: Waker = unparker());

thread_local!(static IS_SHARD: Cell<bool> = const { Cell::new(false) });

/// A shard runs callers' wakers and drops their buffers. If those waited for it, it would hang.
pub fn forbid_on_this_thread() {
    IS_SHARD.set(true);
}

fn assert_may_block() {
    let message = "a waker or a value's drop cannot wait for kring on kring's own thread";
    assert!(!IS_SHARD.get(), "{message}");
}

/// Works in a thread-local's destructor too, where ours may be gone.
fn with_unparker<T>(mut wait: impl FnMut(&Waker) -> T) -> T {
    UNPARKER.try_with(&mut wait).unwrap_or_else(|_| wait(&unparker()))
}

#[inline]
pub fn block_on<T>(mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
    with_unparker(|waker| {
        loop {
            match poll(waker) {
                Poll::Ready(value) => return value,
                Poll::Pending => assert_may_block(),
            }
            thread::park();
        }
    })
}

pub fn block_for<T>(timeout: Duration, mut poll: impl FnMut(&Waker) -> Poll<T>) -> Option<T> {
    let start = Instant::now();
    with_unparker(|waker| {
        loop {
            let (value, left) = (ready(poll(waker)), timeout.saturating_sub(start.elapsed()));
            if value.is_some() || left.is_zero() {
                return value;
            }
            assert_may_block();
            thread::park_timeout(left);
        }
    })
}

/// Looks for up to `spin`, which saves the cost of being woken.
pub fn spin_on<T>(spin: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = (!spin.is_zero()).then(Instant::now)?;
    loop {
        let value = look();
        if value.is_some() || start.elapsed() >= spin {
            return value;
        }
        // The shard may be waiting for this very core.
        thread::yield_now();
    }
}

pub fn ready<T>(poll: Poll<T>) -> Option<T> {
    match poll {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}
