//! What a handle's flushes must report: the failures before each, once.

use std::cell::Cell;
use std::ops::Range;

use kring::{Fate, Flush, Undelivered};

use super::run::{Admitted, Rare, Run};

/// The ledger's side of one handle. Its places are indexes among the admitted records.
pub struct Flusher {
    run: Run,
    covers: Covers,
    reported: Cell<usize>,
    last_flush: Cell<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Covers {
    Producer(usize),
    Transaction(usize),
    Lane(u32),
}

/// A flush that has been made, and not yet awaited.
pub struct Started {
    flush: Flush,
    /// The records that no earlier flush of the handle covers.
    own: Range<usize>,
    reported_then: usize,
}

impl Flusher {
    /// For a handle that has just been made or cloned.
    pub fn new(run: &Run, covers: Covers) -> Self {
        let start =
            if matches!(covers, Covers::Producer(_)) { run.flushed_by_any.get() } else { 0 };
        Self { run: run.clone(), covers, reported: start.into(), last_flush: start.into() }
    }

    pub fn start(&self, flush: Flush) -> Started {
        let until = self.run.admitted.borrow().len();
        Started {
            flush,
            own: self.last_flush.replace(until)..until,
            reported_then: self.reported.get(),
        }
    }

    pub async fn finish(&self, Started { flush, own, reported_then }: Started) {
        let run = &self.run;
        run.reach(Rare::FlushKept, own.end < self.last_flush.get());
        let report = run.timed("a flush", run.plan.delivery_timeout, flush).await;
        run.reach(Rare::FlushFailed, report.is_err());
        let exact = self.failures(own.start.min(self.reported.get())..own.end);
        // With no record of its own, it is one with the flush before it, and may report alike.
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
        if let Covers::Producer(_) = self.covers {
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
        let is_covered = |record: &&Admitted| match self.covers {
            Covers::Producer(producer) => record.producer == producer,
            Covers::Transaction(index) => record.transaction == Some(index),
            Covers::Lane(lane) => record.lane == lane,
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
