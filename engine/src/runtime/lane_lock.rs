//! A lane's lock, which threads that send flat out take in long turns.
//!
//! Two such threads would pass the lock and the batches between their cores for every record, and
//! together send fewer than one alone. So one that keeps colliding sleeps while the other runs.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

use super::sync::{Mutex, MutexGuard};

/// A thread that collides this often in a row, each this soon after the last, has no other work.
const COLLISIONS: u8 = 8;
const SOON: Duration = Duration::from_micros(2);
const TURN: Duration = Duration::from_micros(200);

thread_local!(static LAST_COLLISION: Cell<Option<(Instant, u8)>> = const { Cell::new(None) });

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
        self.value.lock()
    }

    #[inline(always)]
    pub fn lock_to_send(&self) -> MutexGuard<'_, T> {
        self.value.try_lock().unwrap_or_else(|| self.lock_after_collision())
    }

    #[cold]
    fn lock_after_collision(&self) -> MutexGuard<'_, T> {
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
