//! A lock that is held for nanoseconds, once for every record, and is released by a plain store.
//!
//! The standard mutex unlocks with a locked swap, which must first wait for the record's bytes to
//! reach the cache. The price here is that an unlock can overlook a sleeper, so none sleeps long.

use std::cell::UnsafeCell;
use std::hint::spin_loop;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use rustix::thread::futex::{self, Flags, Timespec};

const FREE: u32 = 0;
const HELD: u32 = 1;
const SPINS: u32 = 200;
const LONGEST_SLEEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000 };

pub struct LaneLock<T> {
    word: AtomicU32,
    /// Someone may be asleep. The unlock that wakes them clears it.
    is_wanted: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: only the one guard reaches the value. `Acquire` and `Release` on `word` order its holders.
unsafe impl<T: Send> Sync for LaneLock<T> {}

/// The marker keeps it from being `Sync` unless `T` is.
pub struct LaneGuard<'a, T>(&'a LaneLock<T>, PhantomData<&'a mut T>);

impl<T> LaneLock<T> {
    pub fn new(value: T) -> Self {
        Self { word: FREE.into(), is_wanted: false.into(), value: value.into() }
    }

    #[inline(always)]
    pub fn lock(&self) -> LaneGuard<'_, T> {
        if !self.try_take() {
            self.wait();
        }
        LaneGuard(self, PhantomData)
    }

    #[inline(always)]
    fn try_take(&self) -> bool {
        self.word.swap(HELD, Acquire) == FREE
    }

    #[cold]
    fn wait(&self) {
        loop {
            for _ in 0..SPINS {
                if self.word.load(Relaxed) == FREE && self.try_take() {
                    return;
                }
                spin_loop();
            }
            self.is_wanted.store(true, SeqCst);
            // Whether it was woken, timed out or never slept, the next step is the same.
            let _ = futex::wait(&self.word, Flags::PRIVATE, HELD, Some(&LONGEST_SLEEP));
        }
    }

    #[cold]
    fn wake_all(&self) {
        self.is_wanted.store(false, SeqCst);
        let _ = futex::wake(&self.word, Flags::PRIVATE, i32::MAX as u32);
    }
}

impl<T> Drop for LaneGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.word.store(FREE, Release);
        if self.0.is_wanted.load(Relaxed) {
            self.0.wake_all();
        }
    }
}

impl<T> Deref for LaneGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for LaneGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is itself borrowed mutably.
        unsafe { &mut *self.0.value.get() }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn one_thread_holds_it_at_a_time_though_holders_stall_and_panic() {
        let lock = LaneLock::new(0);
        let count = || {
            for round in 0..20_000 {
                let mut guard = lock.lock();
                let before = *guard;
                if round % 100 == 0 {
                    thread::yield_now();
                }
                *guard = before + 1;
            }
        };
        thread::scope(|scope| {
            let doomed = scope.spawn(|| {
                let _guard = lock.lock();
                std::panic::resume_unwind(Box::new(()));
            });
            (0..4).for_each(|_| drop(scope.spawn(count)));
            assert!(doomed.join().is_err());
        });
        assert_eq!(*lock.lock(), 80_000);
    }
}
