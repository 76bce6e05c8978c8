//! What a flush waits for, and the failures that it reports.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Waker};

use smallvec::SmallVec;

use super::receipt::{DeliveryError, Fate};
use super::sync::{Mutex, Wakeups};
use crate::Error;

/// Records that failed, as a flush or a close reports them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Undelivered {
    /// How many are certainly not in the log.
    pub not_written: u64,
    /// How many may be in the log all the same.
    pub maybe_written: u64,
    /// Why the first of them failed.
    pub cause: Error,
}

impl fmt::Display for Undelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { not_written, maybe_written, cause } = self;
        write!(f, "records failed ({not_written} not written, {maybe_written} in doubt): {cause}")
    }
}

impl std::error::Error for Undelivered {}

/// Counts a lane's unsettled batches by generation. Each flush ends a generation.
#[derive(Default)]
pub struct Progress(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    current: u64,
    /// Oldest first. A generation leaves when it is settled, so there are no more than batches.
    unsettled: VecDeque<(u64, usize)>,
    watchers: Vec<(u64, Waker)>,
}

impl Generations {
    fn has_passed(&self, generation: u64) -> bool {
        self.unsettled.front().is_none_or(|(oldest, _)| *oldest > generation)
    }
}

impl Progress {
    pub fn open(&self) -> u64 {
        let mut state = self.0.lock();
        let current = state.current;
        match state.unsettled.back_mut() {
            Some((generation, batches)) if *generation == current => *batches += 1,
            _ => state.unsettled.push_back((current, 1)),
        }
        current
    }

    pub fn settle(&self, generation: u64, wakeups: &mut Wakeups) {
        let mut state = self.0.lock();
        let at = state.unsettled.partition_point(|(earlier, _)| *earlier < generation);
        state.unsettled[at].1 -= 1;
        if state.unsettled[at].1 == 0 {
            state.unsettled.remove(at);
            let oldest = state.unsettled.front().map_or(u64::MAX, |(oldest, _)| *oldest);
            let passed = state.watchers.extract_if(.., |(awaited, _)| *awaited < oldest);
            wakeups.add(passed.map(|(_, waker)| waker));
        }
    }

    /// Ends the generation, and gives the one to wait for, if anything is unsettled.
    pub fn mark(&self) -> Option<u64> {
        let mut state = self.0.lock();
        state.current += 1;
        state.unsettled.back().map(|(generation, _)| *generation)
    }

    fn has_passed(&self, generation: u64, waker: Option<&Waker>) -> bool {
        let mut state = self.0.lock();
        let passed = state.has_passed(generation);
        if let Some(waker) = waker.filter(|_| !passed) {
            let known = |(at, known): &(u64, Waker)| *at == generation && known.will_wake(waker);
            if !state.watchers.iter().any(known) {
                state.watchers.push((generation, waker.clone()));
            }
        }
        passed
    }
}

/// Failures in fixed space: running counts, how far they have been reported, and a first cause.
#[derive(Default)]
pub struct Failures(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    failed: Counts,
    reported: Counts,
    first_cause: Option<Error>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Counts {
    not_written: u64,
    maybe_written: u64,
}

impl Failures {
    pub fn add(&self, records: u32, error: &DeliveryError) {
        let mut tally = self.0.lock();
        if tally.failed == tally.reported {
            tally.first_cause = Some(error.cause.clone());
        }
        match error.fate {
            Fate::NotWritten => tally.failed.not_written += u64::from(records),
            Fate::MaybeWritten => tally.failed.maybe_written += u64::from(records),
        }
    }

    fn report_since(&self, since: Counts) -> Result<(), Undelivered> {
        let mut tally = self.0.lock();
        let failed = tally.failed;
        tally.reported = failed;
        match &tally.first_cause {
            Some(cause) if failed != since => Err(Undelivered {
                not_written: failed.not_written - since.not_written,
                maybe_written: failed.maybe_written - since.maybe_written,
                cause: cause.clone(),
            }),
            _ => Ok(()),
        }
    }
}

/// Waits for all that some lanes had admitted when it was made.
pub struct Flush {
    marks: SmallVec<[(Arc<Progress>, u64); 1]>,
    failures: Arc<Failures>,
    /// What had been reported when this flush began. So of two that overlap, both report.
    since: Counts,
    /// Kept, so that a second look cannot take later failures from the next flush.
    report: Option<Result<(), Undelivered>>,
}

impl Flush {
    pub fn new(lanes: impl IntoIterator<Item = Arc<Progress>>, failures: Arc<Failures>) -> Self {
        let since = failures.0.lock().reported;
        let marks = lanes.into_iter().filter_map(|lane| lane.mark().map(|mark| (lane, mark)));
        Self { marks: marks.collect(), failures, since, report: None }
    }

    /// With no waker, it only looks.
    pub fn is_done(&mut self, waker: Option<&Waker>) -> bool {
        while self.marks.last().is_some_and(|(lane, mark)| lane.has_passed(*mark, waker)) {
            self.marks.pop();
        }
        self.marks.is_empty()
    }

    pub fn poll(&mut self, waker: Option<&Waker>) -> Poll<Result<(), Undelivered>> {
        if !self.is_done(waker) {
            return Poll::Pending;
        }
        Poll::Ready(
            self.report.get_or_insert_with(|| self.failures.report_since(self.since)).clone(),
        )
    }
}
