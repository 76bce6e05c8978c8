//! The one memory budget. It counts capacity, and is charged by the chunk, not by the record.

use std::collections::BTreeMap;
use std::task::Waker;

use bytes::Bytes;

use super::sync::{AtomicBool, Mutex, Ordering::Relaxed, Wakeups};
use super::waiters::{Place, Stream, Waiters};
use crate::record::buffer::Chunks;
use crate::record::encoding::Prefix;
use crate::record::pool::{LARGEST_CHUNK, Pool, SMALLEST_CHUNK};

/// What a batch costs beyond its records: its completion, its ticket and its places in queues.
pub const BATCH_OVERHEAD: usize = 768;

/// A broker may hold this many times what is still free. So one stalled broker takes four fifths
/// at most, and however many stall, the others have room.
const SHARE_OF_FREE: usize = 4;

/// Bytes held for a broker: the leader, or none, at the time when the batch was opened.
#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub broker: i32,
    pub bytes: usize,
}

/// What a record needs.
pub struct Need {
    /// Bytes of fresh chunks.
    pub shortfall: usize,
    /// The size of chunk that would suit the batch.
    pub preferred_chunk: usize,
    /// Memory that is not in chunks.
    pub other: usize,
}

pub struct Budget {
    limit: usize,
    largest_chunk: usize,
    has_waiters: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    held: BTreeMap<i32, usize>,
    pool: Pool,
    waiters: Waiters,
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

    /// Adds the need to the charge, if there is room and nobody waits ahead of this sender.
    pub fn take(
        &self,
        charge: &mut Charge,
        need: Need,
        stream: Stream,
        place: Option<Place>,
    ) -> Option<Chunks> {
        let chunk = need.shortfall.max(need.preferred_chunk).next_power_of_two();
        let chunk = chunk.clamp(SMALLEST_CHUNK, self.largest_chunk);
        let chunks = need.shortfall.div_ceil(chunk);
        let bytes = chunks * chunk + need.other;

        let state = &mut *self.state.lock();
        if !state.waiters.is_turn_of(place, charge.broker, stream) {
            return None;
        }
        if bytes == 0 {
            return Some(Chunks::new());
        }
        let free = self.limit.checked_sub(state.used + bytes)?;
        let held = state.held.entry(charge.broker).or_default();
        if *held > 0 && *held + bytes > free.saturating_mul(SHARE_OF_FREE) {
            return None;
        }
        *held += bytes;
        state.used += bytes;
        charge.bytes += bytes;
        let chunks = (0..chunks).map(|_| state.pool.take(chunk)).collect();
        state.pool.shrink_to(free);
        Some(chunks)
    }

    /// Charges for a compressed copy, room or no room: a shard cannot wait. Only batches that have
    /// been sent have one, so the requests in flight bound the excess.
    pub fn overdraw(&self, charge: &mut Charge, bytes: usize) {
        let mut state = self.state.lock();
        *state.held.entry(charge.broker).or_default() += bytes;
        state.used += bytes;
        charge.bytes += bytes;
    }

    pub fn release(
        &self,
        charge: Charge,
        chunks: impl IntoIterator<Item = Bytes>,
        wakeups: &mut Wakeups,
    ) {
        let mut state = self.state.lock();
        state.used -= charge.bytes;
        *state.held.entry(charge.broker).or_default() -= charge.bytes;
        chunks.into_iter().for_each(|chunk| state.pool.give(chunk));
        state.waiters.wake_first(wakeups);
    }

    pub fn with_waiters<T>(&self, change: impl FnOnce(&mut Waiters, &mut Wakeups) -> T) -> T {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        let result = change(&mut state.waiters, &mut wakeups);
        self.has_waiters.store(!state.waiters.is_empty(), Relaxed);
        result
    }

    pub fn join(&self, broker: i32, stream: Stream, waker: &Waker) -> Place {
        self.with_waiters(|waiters, _| waiters.join(broker, stream, waker))
    }

    pub fn free_the_pool(&self) {
        self.state.lock().pool.shrink_to(0);
    }
}
