//! Back-pressure: the one memory budget. It counts capacity, and is charged by the chunk.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::budget_waiters::{BudgetWaiters, OrderKey, QueuePosition};
use super::sync::{AtomicBool, Mutex, Ordering::Relaxed, Wakeups};
use crate::producer::accumulator::{BATCH_OVERHEAD, Placement};
use crate::record::buffer::Chunks;
use crate::record::encoding::Prefix;
use crate::record::pool::{LARGEST_CHUNK, Pool, SMALLEST_CHUNK};

/// A broker may hold this many times what is still free. So one stalled broker takes four fifths
/// at most, and however many stall, the others have room.
const SHARE_OF_FREE: usize = 4;

/// Bytes held for a broker: the leader, or none, at the time when the batch was opened.
#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub broker: i32,
    pub bytes: usize,
}

pub struct Budget {
    limit: usize,
    largest_chunk: usize,
    has_waiters: AtomicBool,
    state: Mutex<BudgetState>,
}

#[derive(Default)]
struct BudgetState {
    used: usize,
    held: BTreeMap<i32, usize>,
    pool: Pool,
    waiters: BudgetWaiters,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            largest_chunk: 1 << (limit / 64).clamp(SMALLEST_CHUNK, LARGEST_CHUNK).ilog2(),
            has_waiters: AtomicBool::new(false),
            state: Mutex::default(),
        }
    }

    pub fn used(&self) -> usize {
        self.state.lock().used
    }

    /// The most encoded content that an empty budget admits.
    pub fn largest_record(&self) -> usize {
        self.limit.saturating_sub(self.largest_chunk + BATCH_OVERHEAD + Prefix::MAX_LEN)
    }

    #[inline]
    pub fn has_waiters(&self) -> bool {
        self.has_waiters.load(Relaxed)
    }

    /// Gives chunks and the bytes charged, if there is room and no other send waits ahead.
    pub fn take(
        &self,
        need: &Placement,
        key: OrderKey,
        position: Option<QueuePosition>,
    ) -> Option<(Chunks, usize)> {
        let chunk = need.shortfall.max(need.preferred_chunk).next_power_of_two();
        let chunk = chunk.clamp(SMALLEST_CHUNK, self.largest_chunk);
        let chunks = need.shortfall.div_ceil(chunk);
        let bytes = chunks * chunk + need.other;

        let state = &mut *self.state.lock();
        if !state.waiters.is_turn_of(position, need.broker, key) {
            return None;
        }
        if bytes == 0 {
            return Some((Chunks::new(), 0));
        }
        let free = self.limit.checked_sub(state.used + bytes)?;
        let held = state.held.entry(need.broker).or_default();
        if *held > 0 && *held + bytes > free.saturating_mul(SHARE_OF_FREE) {
            return None;
        }
        *held += bytes;
        state.used += bytes;
        let chunks = (0..chunks).map(|_| state.pool.take(chunk)).collect();
        state.pool.shrink_to(free);
        Some((chunks, bytes))
    }

    /// Charges for compressed copies, room or no room: a shard cannot wait. Only batches that have
    /// been sent have one, so the requests in flight bound the excess.
    pub fn replace_copies(&self, old: usize, new: usize, wakeups: &mut Wakeups) {
        let mut state = self.state.lock();
        state.used = state.used + new - old;
        if new < old {
            state.waiters.wake_first(wakeups);
        }
    }

    pub fn release(
        &self,
        charges: impl Iterator<Item = Charge>,
        chunks: impl Iterator<Item = Bytes>,
        wakeups: &mut Wakeups,
    ) {
        let mut state = self.state.lock();
        for charge in charges {
            state.used -= charge.bytes;
            *state.held.entry(charge.broker).or_default() -= charge.bytes;
        }
        chunks.for_each(|chunk| state.pool.give(chunk));
        state.waiters.wake_first(wakeups);
    }

    pub fn with_waiters<T>(&self, change: impl FnOnce(&mut BudgetWaiters, &mut Wakeups) -> T) -> T {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        let result = change(&mut state.waiters, &mut wakeups);
        self.has_waiters.store(!state.waiters.is_empty(), Relaxed);
        result
    }

    pub fn free_pool(&self) {
        self.state.lock().pool.shrink_to(0);
    }
}
