//! A lane's lock, which threads that send flat out take in long turns.
//!
//! Two such threads would pass the lock and the batches between their cores for every record, and
//! together send fewer than one alone. So one that keeps colliding sleeps while the other runs.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{iter, ptr, thread};

use super::sync::{Mutex, MutexGuard};
use crate::security::fork::PerProcess;

/// A thread that collides this often in a row, each this soon after the last, has no other work.
const COLLISIONS: u8 = 8;
const SOON: Duration = Duration::from_micros(2);
const TURN: Duration = Duration::from_micros(200);

thread_local!(static LAST_COLLISION: Cell<Option<(Instant, u8)>> = const { Cell::new(None) });

// The address of the lock under which this thread runs a caller's code.
thread_local!(static HELD: Cell<usize> = const { Cell::new(0) });

/// For each such thread that is asking for a further lock: the one it holds, and the one it wants.
static WAITS: PerProcess<Vec<(usize, usize)>> = PerProcess::empty();

pub fn runs_callers_code() -> bool {
    HELD.get() != 0
}

pub struct LaneLock<T> {
    value: Mutex<T>,
    /// Held by the thread whose turn is next, so that the others are not woken meanwhile.
    next_turn: Mutex<()>,
}

impl<T> LaneLock<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), next_turn: Mutex::new(()) }
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        if runs_callers_code() { self.lock_in_callers_code() } else { self.value.lock() }
    }

    /// Runs code of the caller's while this thread holds the lock, and no other lane's.
    #[inline]
    pub fn run_callers_code<R>(&self, code: impl FnOnce() -> R) -> R {
        struct Release;
        impl Drop for Release {
            fn drop(&mut self) {
                HELD.set(0);
            }
        }
        HELD.set(ptr::from_ref(self).addr());
        let _release = Release;
        code()
    }

    /// Panics if the wait would never end: this is the lock that the thread holds, or its holder
    /// waits for that one, directly or through others.
    #[cold]
    fn lock_in_callers_code(&self) -> MutexGuard<'_, T> {
        let (held, wanted) = (HELD.get(), ptr::from_ref(self).addr());
        let mut waits = WAITS.lock();
        let awaited_by = |lock: &usize| waits.iter().find(|it| it.0 == *lock).map(|it| it.1);
        if iter::successors(Some(wanted), awaited_by).any(|lock| lock == held) {
            drop(waits);
            let misuse = "the encoder of a value cannot call the producer that runs it";
            panic!("{misuse}, nor one whose encoders call that producer");
        }
        waits.push((held, wanted));
        drop(waits);
        let guard = self.value.lock();
        WAITS.lock().retain(|it| it.0 != held);
        guard
    }

    #[inline(always)]
    pub fn lock_to_send(&self) -> MutexGuard<'_, T> {
        self.value.try_lock().unwrap_or_else(|| self.lock_after_collision())
    }

    #[cold]
    fn lock_after_collision(&self) -> MutexGuard<'_, T> {
        if runs_callers_code() {
            return self.lock_in_callers_code();
        }
        let last = LAST_COLLISION.get().filter(|(at, _)| at.elapsed() < SOON);
        let in_a_row = last.map_or(1, |(_, count)| (count + 1) % COLLISIONS);
        if in_a_row == 0 {
            let _next = self.next_turn.lock();
            thread::sleep(TURN);
        }
        let guard = self.value.lock();
        LAST_COLLISION.set(Some((Instant::now(), in_a_row)));
        guard
    }
}
