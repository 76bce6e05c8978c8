//! Failed records, counted by generation so that each flush can report its own.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

use super::sync::Mutex;
use crate::Error;
use crate::producer::delivery::{DeliveryError, Fate};
use crate::security::fork::Process;

/// Records that failed, as a flush or a close reports them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("records failed ({not_written} not written, {maybe_written} in doubt): {cause}")]
#[non_exhaustive]
pub struct Undelivered {
    /// How many are certainly not in the log.
    pub not_written: u64,
    /// How many may be in the log all the same.
    pub maybe_written: u64,
    /// Why the first of them failed.
    pub cause: Error,
}

/// A sum of failures, with the first one's cause.
#[derive(Clone, Default)]
pub struct FailureSum(pub Option<Undelivered>);

impl FailureSum {
    pub fn of(records: u32, error: &DeliveryError) -> Self {
        let count = |fate| if error.fate == fate { records.into() } else { 0 };
        Self(Some(Undelivered {
            not_written: count(Fate::NotWritten),
            maybe_written: count(Fate::MaybeWritten),
            cause: error.cause.clone(),
        }))
    }

    pub fn add(&mut self, later: &Self) {
        match (&mut self.0, &later.0) {
            (Some(sum), Some(later)) => {
                sum.not_written += later.not_written;
                sum.maybe_written += later.maybe_written;
            }
            (None, _) => *self = later.clone(),
            (_, None) => {}
        }
    }
}

/// The failures of a lane, or of a group of lanes.
///
/// Generations are told apart only where a [`GenerationMark`] lies between them, so this grows with the
/// handles and flushes that exist, and not with the failures.
#[derive(Default)]
pub struct Failures {
    sums: Mutex<FailureSpans>,
    /// Handles are cloned and dropped in a forked child too, where the lock may be held for good.
    process: Process,
}

#[derive(Default)]
struct FailureSpans {
    /// By the last generation of each. Generation 0 has no record, and needs no span.
    spans: BTreeMap<u64, FailureSpan>,
    after_the_spans: FailureSum,
    /// Some handle has reported all up to this generation. It counts as a mark.
    reported: u64,
}

struct FailureSpan {
    marks: usize,
    sum: FailureSum,
}

impl FailureSpans {
    fn sum_of(&mut self, generation: u64) -> &mut FailureSum {
        let span = self.spans.range_mut(generation..).next();
        span.map_or(&mut self.after_the_spans, |(_, span)| &mut span.sum)
    }

    /// The generation must be marked already, or be the newest.
    fn mark(&mut self, generation: u64) {
        if generation > 0 {
            let new = || FailureSpan { marks: 0, sum: std::mem::take(&mut self.after_the_spans) };
            self.spans.entry(generation).or_insert_with(new).marks += 1;
        }
    }

    fn unmark(&mut self, generation: u64) {
        let Entry::Occupied(mut span) = self.spans.entry(generation) else { return };
        span.get_mut().marks -= 1;
        if span.get().marks == 0 {
            let mut joined = span.remove().sum;
            let next = self.sum_of(generation);
            joined.add(next);
            *next = joined;
        }
    }
}

impl Failures {
    pub fn add(&self, generation: u64, failed: &FailureSum) {
        self.sums.lock().sum_of(generation).add(failed);
    }

    /// `newest` is read under the lock, so that no failure of a later generation comes first.
    pub fn mark_newest(self: &Arc<Self>, newest: impl FnOnce() -> u64) -> GenerationMark {
        self.mark(|_| newest())
    }

    /// Marks where the failures start that no handle has reported.
    pub fn mark_reported(self: &Arc<Self>) -> GenerationMark {
        self.mark(|sums| sums.reported)
    }

    fn mark(self: &Arc<Self>, generation: impl FnOnce(&FailureSpans) -> u64) -> GenerationMark {
        if !self.process.is_current() {
            return GenerationMark { failures: self.clone(), generation: 0 };
        }
        let mut sums = self.sums.lock();
        let generation = generation(&sums);
        sums.mark(generation);
        GenerationMark { failures: self.clone(), generation }
    }
}

/// The end of a generation. While it exists, failures before it and after it are kept apart.
pub struct GenerationMark {
    pub failures: Arc<Failures>,
    pub generation: u64,
}

impl GenerationMark {
    /// Sums the failures between an earlier mark and this one, and notes that they are reported.
    pub fn report_since(&self, since: &Self) -> Result<(), Undelivered> {
        let (mut sums, mut sum) = (self.failures.sums.lock(), FailureSum::default());
        let spans = sums.spans.range((Excluded(since.generation), Included(self.generation)));
        spans.for_each(|(_, span)| sum.add(&span.sum));
        if sums.reported < self.generation {
            let earlier = std::mem::replace(&mut sums.reported, self.generation);
            sums.mark(self.generation);
            sums.unmark(earlier);
        }
        sum.0.map_or(Ok(()), Err)
    }
}

impl Clone for GenerationMark {
    fn clone(&self) -> Self {
        self.failures.mark(|_| self.generation)
    }
}

impl Drop for GenerationMark {
    fn drop(&mut self) {
        if self.generation > 0 && self.failures.process.is_current() {
            self.failures.sums.lock().unmark(self.generation);
        }
    }
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn an_idle_handle_keeps_its_sum_but_not_a_span_for_each_flush() {
        let failures = Arc::<Failures>::default();
        let cause = Error::new(ErrorKind::Broker, "refused");
        let one = FailureSum::of(1, &DeliveryError { cause, fate: Fate::NotWritten });
        let (idle, mut busy) = (failures.mark_reported(), failures.mark_reported());
        for generation in 1..=1000 {
            failures.add(generation, &one);
            let until = failures.mark_newest(|| generation);
            assert_eq!(until.report_since(&busy).unwrap_err().not_written, 1);
            busy = until;
        }
        assert_eq!(failures.sums.lock().spans.len(), 1);
        assert_eq!(busy.report_since(&idle).unwrap_err().not_written, 1000);
    }
}
