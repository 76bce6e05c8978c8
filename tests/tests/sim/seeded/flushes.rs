//! What a handle's flushes must report: the failures before each, once.

use std::cell::Cell;
use std::ops::Range;

use kring::{Fate, Flush, Undelivered};

use super::run::{Admitted, RareCase, Run};

/// The ledger's side of one handle. Its places are indexes among the admitted records.
pub struct FlushChecker {
    run: Run,
    scope: FlushScope,
    reported: Cell<usize>,
    last_flush: Cell<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FlushScope {
    Producer(usize),
    Transaction(usize),
    Lane(u32),
}

/// A flush that has been made, and not yet awaited.
pub struct PendingFlush {
    flush: Flush,
    /// The records that no earlier flush of the handle covers.
    own: Range<usize>,
    reported_then: usize,
}

impl FlushChecker {
    /// For a handle that has just been made or cloned.
    pub fn new(run: &Run, scope: FlushScope) -> Self {
        let start =
            if matches!(scope, FlushScope::Producer(_)) { run.flushed_by_any.get() } else { 0 };
        Self { run: run.clone(), scope, reported: start.into(), last_flush: start.into() }
    }

    pub fn start(&self, flush: Flush) -> PendingFlush {
        let until = self.run.admitted.borrow().len();
        PendingFlush {
            flush,
            own: self.last_flush.replace(until)..until,
            reported_then: self.reported.get(),
        }
    }

    pub async fn finish(&self, PendingFlush { flush, own, reported_then }: PendingFlush) {
        let run = &self.run;
        run.reach(RareCase::FlushKept, own.end < self.last_flush.get());
        let report = run.timed("a flush", run.plan.delivery_timeout, flush).await;
        run.reach(RareCase::FlushFailed, report.is_err());
        let exact = self.failures(own.start.min(self.reported.get())..own.end);
        // With no record of its own, it equals the flush before it, and may report alike.
        let is_repeat = self.count(own.clone(), |_| true) == 0;
        let most = if is_repeat { self.failures(reported_then..own.end) } else { exact };
        let counts = counts(report);
        let is_right = (0..2).all(|fate| (exact[fate]..=most[fate]).contains(&counts[fate]));
        assert!(is_right, "a flush of {own:?} reports {counts:?}, not {exact:?}");
        self.note_reported(own.end);
    }

    pub async fn flush(&self, flush: Flush) {
        self.finish(self.start(flush)).await;
    }

    pub fn check_close(&self, report: Result<(), Undelivered>) {
        let until = self.run.admitted.borrow().len();
        assert_eq!(counts(report), self.failures(self.reported.get()..until), "at close");
        self.note_reported(until);
    }

    fn note_reported(&self, until: usize) {
        self.reported.set(self.reported.get().max(until));
        if let FlushScope::Producer(_) = self.scope {
            self.run.flushed_by_any.set(self.run.flushed_by_any.get().max(until));
        }
    }

    /// Every one of the records must have ended.
    fn failures(&self, records: Range<usize>) -> [u64; 2] {
        let count = |fate| {
            self.count(records.clone(), |it| it.result().is_err_and(|error| error.fate == fate))
        };
        [Fate::NotWritten, Fate::MaybeWritten].map(count)
    }

    fn count(&self, records: Range<usize>, matches: impl Fn(&Admitted) -> bool) -> u64 {
        let is_covered = |record: &&Admitted| match self.scope {
            FlushScope::Producer(producer) => record.producer == producer,
            FlushScope::Transaction(index) => record.transaction == Some(index),
            FlushScope::Lane(lane) => record.lane == lane,
        };
        self.run.admitted.borrow()[records]
            .iter()
            .filter(is_covered)
            .filter(|it| matches(it))
            .count() as u64
    }
}

fn counts(report: Result<(), Undelivered>) -> [u64; 2] {
    report.map_or_else(|failed| [failed.not_written, failed.maybe_written], |()| [0, 0])
}
