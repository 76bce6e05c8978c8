//! Locks, atomics and wakers, in forms that loom can watch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::TryLockError;
use std::task::Waker;

#[cfg(all(test, feature = "loom"))]
use loom::sync as chosen;
use smallvec::SmallVec;
#[cfg(not(all(test, feature = "loom")))]
use std::sync as chosen;

pub use chosen::MutexGuard;
pub use chosen::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};

/// A mutex that outlives a panic, so that a dead shard's waiters can still be told.
#[derive(Default)]
pub struct Mutex<T>(chosen::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(chosen::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

/// Wakes its wakers when it is dropped. Declare it before the guard of a lock.
#[derive(Default)]
pub struct Wakeups(SmallVec<[(Waker, bool); 2]>);

impl Wakeups {
    #[inline]
    pub fn add(&mut self, wakers: impl IntoIterator<Item = Waker>) {
        wakers.into_iter().for_each(|waker| self.0.push((waker, true)));
    }

    /// Only drops it, which may drop a task and the sends in it.
    pub fn discard(&mut self, waker: Option<Waker>) {
        self.0.extend(waker.map(|waker| (waker, false)));
    }

    pub fn wake(&mut self) {
        // One at a time, so that if one panics, `drop` still wakes the rest.
        self.0.reverse();
        while let Some((waker, wakes)) = self.0.pop() {
            if wakes {
                waker.wake();
            }
        }
    }
}

impl Drop for Wakeups {
    fn drop(&mut self) {
        // A waker that panics must not stop a close halfway, or abort a thread that is unwinding.
        while !self.0.is_empty() {
            let _ = catch_unwind(AssertUnwindSafe(|| self.wake()));
        }
    }
}

/// The wakers of those who wait for one thing, each once. `event-listener` would wake them under its
/// own lock, where one that polls or drops its future at once would deadlock.
#[derive(Default)]
pub struct WakerSet(SmallVec<[Waker; 1]>);

impl WakerSet {
    pub fn add(&mut self, waker: Option<&Waker>) {
        let is_new = |waker: &&Waker| !self.0.iter().any(|known| known.will_wake(waker));
        self.0.extend(waker.filter(is_new).cloned());
    }

    pub fn wake(&mut self, wakeups: &mut Wakeups) {
        wakeups.add(self.0.drain(..));
    }
}
