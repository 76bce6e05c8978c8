//! A flush, and what its handle has reported so far.

use std::cmp::{max_by_key, min_by_key};
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::failures::{Failures, GenerationMark, Undelivered};
use super::flush_tracker::FlushBarrier;
use super::sync::Mutex;
use crate::Error;
use crate::security::fork::Process;

/// One handle's place among the failures. A clone starts with those that nobody has reported.
pub struct FailureReporter {
    failures: Arc<Failures>,
    cursor: Arc<Mutex<ReportedFailures>>,
}

struct ReportedFailures {
    reported: GenerationMark,
    /// The generations that the handle's last flush was the first to cover.
    last_flush: Option<[GenerationMark; 2]>,
}

fn generation(mark: &&GenerationMark) -> u64 {
    mark.generation
}

/// For a flush that cannot tell how its records have ended.
pub fn refused(cause: Error) -> Result<(), Undelivered> {
    Err(Undelivered { not_written: 0, maybe_written: 0, cause })
}

impl FailureReporter {
    pub fn new(failures: &Arc<Failures>) -> Self {
        let cursor = ReportedFailures { reported: failures.mark_reported(), last_flush: None };
        Self { failures: failures.clone(), cursor: Arc::new(Mutex::new(cursor)) }
    }

    /// `newest` gives the newest generation, and `barrier` ends it in each lane.
    pub fn flush(
        &self,
        process: Process,
        newest: impl FnOnce() -> u64,
        barrier: impl FnOnce(u64) -> FlushBarrier,
    ) -> Flush {
        if let Err(cause) = process.check() {
            return Flush(FlushState::Ended(refused(cause)));
        }
        let [since, until] = {
            let cursor = &mut *self.cursor.lock();
            let until = self.failures.mark_newest(newest);
            let since = match &cursor.last_flush {
                // With no record between them, two flushes are one, and both report.
                Some([since, last]) if last.generation == until.generation => since,
                Some([_, last]) => last,
                None => &cursor.reported,
            };
            let since = max_by_key(since, &cursor.reported, generation).clone();
            cursor.last_flush.insert([since, until]).clone()
        };
        let (barrier, cursor) = (barrier(until.generation), self.cursor.clone());
        Flush(FlushState::Waiting { process, barrier, cursor, since, until })
    }
}

impl Clone for FailureReporter {
    fn clone(&self) -> Self {
        Self::new(&self.failures)
    }
}

/// Waits for all that some lanes had admitted when it was made.
///
/// It reports the generations since its handle's last flush, and earlier ones that are still
/// unreported by then, as when that flush was dropped.
pub struct Flush(FlushState);

enum FlushState {
    Waiting {
        process: Process,
        barrier: FlushBarrier,
        cursor: Arc<Mutex<ReportedFailures>>,
        since: GenerationMark,
        until: GenerationMark,
    },
    Ended(Result<(), Undelivered>),
}

impl Flush {
    /// With no waker, it only looks.
    pub fn poll(&mut self, waker: Option<&Waker>) -> Poll<Result<(), Undelivered>> {
        let report = match &mut self.0 {
            FlushState::Ended(report) => return Poll::Ready(report.clone()),
            FlushState::Waiting { process, barrier, cursor, since, until } => match process.check()
            {
                Err(cause) => refused(cause),
                Ok(()) if !barrier.is_done(waker) => return Poll::Pending,
                Ok(()) => {
                    let reported = &mut cursor.lock().reported;
                    let report = until.report_since(min_by_key(&*since, &*reported, generation));
                    if reported.generation < until.generation {
                        std::mem::swap(reported, until);
                    }
                    report
                }
            },
        };
        self.0 = FlushState::Ended(report.clone());
        Poll::Ready(report)
    }
}
