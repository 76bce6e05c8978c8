//! Which of a lane's batches are unsettled, and the barrier that waits for them.
//!
//! Records are numbered by generation. A flush ends the current one of each lane that it covers,
//! and the lane's next record starts a later one. So a flush is a number: it covers every record
//! of its lanes up to that generation, and no other.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use super::sync::{Mutex, Wakeups};

/// The generation of each record in one of a lane's batches, which a flush does not seal.
pub struct Generations {
    pub first: u64,
    last: u64,
    /// Each after the first, with the index of its first record.
    later: Vec<(u32, u64)>,
}

impl Generations {
    pub fn new(first: u64) -> Self {
        Self { first, last: first, later: Vec::new() }
    }

    #[inline(always)]
    pub fn add(&mut self, index: u32, generation: u64) {
        if generation != self.last {
            self.last = generation;
            self.later.push((index, generation));
        }
    }

    /// Each generation among these records, and how many of them it has.
    pub fn counts(&self, records: Range<u32>) -> impl Iterator<Item = (u64, u32)> {
        let later = &self.later;
        let begun_by = |at: u32| later.partition_point(|(index, _)| *index <= at);
        let (earlier, later) = later[..begun_by(records.end)].split_at(begun_by(records.start));
        let first = earlier.last().copied().unwrap_or((0, self.first));
        let starts = [first].into_iter().chain(later.iter().copied());
        let ends = later.iter().map(|(index, _)| *index).chain([u32::MAX]);
        let counts = starts.zip(ends).map(move |((start, generation), end)| {
            (generation, end.min(records.end).saturating_sub(start.max(records.start)))
        });
        counts.filter(|(_, count)| *count > 0)
    }
}

/// Counts a lane's unsettled batches by the generation of their first record.
#[derive(Default)]
pub struct FlushTracker(Mutex<Unsettled>);

#[derive(Default)]
struct Unsettled {
    /// Oldest first. A generation leaves when it is settled, so there are no more than batches.
    unsettled: VecDeque<(u64, usize)>,
    watchers: Vec<(u64, Waker)>,
}

impl FlushTracker {
    pub fn open(&self, generation: u64) {
        let mut state = self.0.lock();
        match state.unsettled.back_mut() {
            Some((newest, batches)) if *newest == generation => *batches += 1,
            _ => state.unsettled.push_back((generation, 1)),
        }
    }

    /// An unsettled batch of this generation has become so many more.
    pub fn add(&self, generation: u64, batches: usize) {
        let unsettled = &mut self.0.lock().unsettled;
        let at = unsettled.partition_point(|(earlier, _)| *earlier < generation);
        unsettled[at].1 += batches;
    }

    pub fn settle(&self, generations: impl Iterator<Item = u64>, wakeups: &mut Wakeups) {
        let Unsettled { unsettled, watchers } = &mut *self.0.lock();
        for generation in generations {
            let at = unsettled.partition_point(|(earlier, _)| *earlier < generation);
            unsettled[at].1 -= 1;
            if unsettled[at].1 == 0 {
                unsettled.remove(at);
            }
        }
        let oldest = unsettled.front().map_or(u64::MAX, |(oldest, _)| *oldest);
        let passed = watchers.extract_if(.., |(awaited, _)| *awaited < oldest);
        wakeups.add(passed.map(|(_, waker)| waker));
    }

    fn has_passed(&self, generation: u64, waker: Option<&Waker>) -> bool {
        let mut state = self.0.lock();
        let passed = state.unsettled.front().is_none_or(|(oldest, _)| *oldest > generation);
        if let Some(waker) = waker.filter(|_| !passed) {
            let known = |(at, known): &(u64, Waker)| *at == generation && known.will_wake(waker);
            if !state.watchers.iter().any(known) {
                state.watchers.push((generation, waker.clone()));
            }
        }
        passed
    }
}

/// Waits until some lanes have settled every record up to a generation.
pub struct FlushBarrier {
    pub(super) lanes: SmallVec<[Arc<FlushTracker>; 1]>,
    pub(super) generation: u64,
}

impl FlushBarrier {
    /// With no waker, it only looks.
    pub fn is_done(&mut self, waker: Option<&Waker>) -> bool {
        while self.lanes.last().is_some_and(|lane| lane.has_passed(self.generation, waker)) {
            self.lanes.pop();
        }
        self.lanes.is_empty()
    }
}

/// Where a commit or abort waits: EndTxn is sent only once the transaction's batches have settled.
pub struct EndTxnBarrier {
    pub serial: u64,
    pub batches: FlushBarrier,
}
