//! Which of a lane's batches are unsettled, and the barrier that waits for them.
//!
//! Records are numbered by generation. A flush ends the current one of each lane that it covers,
//! and the lane's next record starts a later one. So a flush is a number: it covers every record
//! of its lanes up to that generation, and no other.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use super::sync::{Mutex, Wakeups};
use crate::security::fork::Process;

/// The generation of each record in one of a lane's batches, which a flush does not seal.
#[repr(C)]
pub struct Generations {
    last: u64,
    pub first: u64,
    /// Each after the first, with the index of its first record.
    #[expect(clippy::box_collection, reason = "most batches have none, and must be small")]
    later: Option<Box<Vec<(u32, u64)>>>,
}

impl Generations {
    pub fn new(first: u64) -> Self {
        Self { first, last: first, later: None }
    }

    #[inline(always)]
    pub fn add(&mut self, index: u32, generation: u64) {
        if generation != self.last {
            self.last = generation;
            self.later.get_or_insert_default().push((index, generation));
        }
    }

    /// Each generation among these records, and how many of them it has.
    pub fn counts(&self, records: Range<u32>) -> impl Iterator<Item = (u64, u32)> {
        let later = self.later.as_deref().map_or(&[][..], Vec::as_slice);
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
    /// By the generation that each waits for, and a number of its own.
    watchers: BTreeMap<(u64, u64), Waker>,
    next_watcher: u64,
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
        let Unsettled { unsettled, watchers, .. } = &mut *self.0.lock();
        for generation in generations {
            let at = unsettled.partition_point(|(earlier, _)| *earlier < generation);
            unsettled[at].1 -= 1;
            if unsettled[at].1 == 0 {
                unsettled.remove(at);
            }
        }
        let oldest = unsettled.front().map_or(u64::MAX, |(oldest, _)| *oldest);
        while let Some(passed) = watchers.first_entry().filter(|first| first.key().0 < oldest) {
            wakeups.add([passed.remove()]);
        }
    }

    /// A waker takes the place of the last that this watcher left.
    fn has_passed(
        &self,
        generation: u64,
        watcher: &mut Option<u64>,
        waker: Option<&Waker>,
    ) -> bool {
        let mut wakeups = Wakeups::default();
        let state = &mut *self.0.lock();
        let passed = state.unsettled.front().is_none_or(|(oldest, _)| *oldest > generation);
        if passed {
            *watcher = None;
        } else if let Some(waker) = waker {
            state.next_watcher += 1;
            let key = (generation, *watcher.get_or_insert(state.next_watcher));
            wakeups.discard(state.watchers.insert(key, waker.clone()));
        }
        passed
    }
}

/// Waits until some lanes have settled every record up to a generation.
pub struct FlushBarrier {
    lanes: SmallVec<[Arc<FlushTracker>; 1]>,
    generation: u64,
    /// Its number among the last lane's watchers.
    watcher: Option<u64>,
    process: Process,
}

impl FlushBarrier {
    pub(super) fn new(
        lanes: SmallVec<[Arc<FlushTracker>; 1]>,
        generation: u64,
        process: Process,
    ) -> Self {
        Self { lanes, generation, watcher: None, process }
    }

    /// With no waker, it only looks.
    pub fn is_done(&mut self, waker: Option<&Waker>) -> bool {
        let Self { lanes, generation, watcher, .. } = self;
        while lanes.last().is_some_and(|lane| lane.has_passed(*generation, watcher, waker)) {
            lanes.pop();
        }
        lanes.is_empty()
    }
}

impl Drop for FlushBarrier {
    /// Or every flush that times out in an outage would keep its task until the outage ends.
    fn drop(&mut self) {
        let watcher = self.watcher.filter(|_| self.process.is_current());
        if let Some((watcher, lane)) = watcher.zip(self.lanes.last()) {
            let _waker = lane.0.lock().watchers.remove(&(self.generation, watcher));
        }
    }
}

/// Where a commit or abort waits: EndTxn is sent only once the transaction's batches have settled.
pub struct EndTxnBarrier {
    pub serial: u64,
    pub batches: FlushBarrier,
}
