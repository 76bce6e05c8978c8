//! How each record ends. One completion serves a whole batch, and a receipt is an index into it.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use smallvec::SmallVec;

use super::failures::FailureSum;
use super::prepaid_arc::Share;
use super::sync::{Mutex, Wakeups};
use super::unread::UnreadFailures;
use crate::Error;
use crate::security::fork::Process;

/// Where a record was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// The partition that holds the record.
    pub partition: u32,
    /// Its offset. `None` with `Acks::None`, or if the broker did not say.
    pub offset: Option<i64>,
    /// Its timestamp in milliseconds: the broker's, if the topic uses log append time.
    pub timestamp: i64,
}

/// Why a record was not acknowledged, and whether it may be in the log all the same.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeliveryError {
    /// What went wrong.
    pub cause: Error,
    /// Whether sending the record again could duplicate it.
    pub fate: Fate,
}

/// What is known of a record that failed. It will gain no variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is not in the log, and never will be. It is safe to send again.
    NotWritten,
    /// An attempt had no clear answer, so it may be in the log. Sending it again may duplicate it.
    MaybeWritten,
}

impl fmt::Display for DeliveryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fate {
            Fate::NotWritten => write!(f, "the record was not written: {}", self.cause),
            Fate::MaybeWritten => write!(f, "the record may have been written: {}", self.cause),
        }
    }
}

impl std::error::Error for DeliveryError {}

/// Where a run of records was written.
#[derive(Clone, Copy, Debug)]
pub struct Written {
    pub partition: u32,
    pub first_offset: Option<i64>,
    pub append_time: Option<i64>,
}

impl Written {
    #[inline]
    pub fn skip(self, records: u32) -> Self {
        let first_offset = self.first_offset.and_then(|first| first.checked_add(records.into()));
        Self { first_offset, ..self }
    }
}

pub type Outcome = Result<Written, DeliveryError>;

/// The outcome of the records from an index on. Only a batch that was split has several.
type Pieces = SmallVec<[(u32, Outcome); 1]>;

pub struct Completion {
    /// How long a blocking wait polls before it sleeps.
    spin: Duration,
    process: Process,
    whole: OnceLock<Pieces>,
    partial: Mutex<Partial>,
}

#[derive(Default)]
struct Partial {
    pieces: Pieces,
    settled: u32,
    wakers: SmallVec<[Waker; 1]>,
    failed: Option<Box<Failed>>,
}

/// Which failures the receipts have shown. The others are logged when the last receipt is gone.
struct Failed {
    log: Arc<UnreadFailures>,
    /// For each record.
    is_read: Vec<bool>,
}

impl Completion {
    pub fn new(spin: Duration, process: Process) -> Self {
        Self { spin, process, whole: OnceLock::new(), partial: Mutex::default() }
    }

    /// Call it before a failure is settled.
    pub fn log_if_unread(&self, log: &Arc<UnreadFailures>, total: u32) {
        let new = || Box::new(Failed { log: log.clone(), is_read: vec![false; total as usize] });
        self.partial.lock().failed.get_or_insert_with(new);
    }

    #[cold]
    fn read_failure(&self, index: u32, error: &DeliveryError) -> DeliveryError {
        if self.process.is_current()
            && let Some(failed) = &mut self.partial.lock().failed
        {
            failed.is_read[index as usize] = true;
        }
        error.clone()
    }

    /// Settles `count` of the `total` records, from `first`. Tells whether they were the last.
    pub fn settle(
        &self,
        (first, count, total): (u32, u32, u32),
        outcome: Outcome,
        wakeups: &mut Wakeups,
    ) -> bool {
        let mut partial = self.partial.lock();
        partial.pieces.push((first, outcome));
        partial.settled += count;
        if partial.settled < total {
            return false;
        }
        partial.pieces.sort_unstable_by_key(|(first, _)| *first);
        let fresh = self.whole.set(std::mem::take(&mut partial.pieces)).is_ok();
        debug_assert!(fresh, "each record is settled once");
        wakeups.add(partial.wakers.drain(..));
        true
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        let Some(pieces) = self.whole.get().filter(|all| all.iter().any(|it| it.1.is_err())) else {
            return;
        };
        // A forked child leaves the log to its parent.
        let failed = self.partial.lock().failed.take().filter(|_| self.process.is_current());
        let Some(failed) = failed else { return };
        let ends = pieces.iter().skip(1).map(|(first, _)| *first as usize);
        for ((first, outcome), end) in pieces.iter().zip(ends.chain([failed.is_read.len()])) {
            let unread = failed.is_read[*first as usize..end].iter().filter(|it| !**it).count();
            if let (Err(error), 1..) = (outcome, unread) {
                failed.log.add(&FailureSum::of(unread as u32, error));
            }
        }
    }
}

pub struct Receipt {
    completion: Share<Completion>,
    timestamp: i64,
    index: u32,
    /// Where this receipt last left a waker, so that polling again leaves no second one.
    waker_slot: u32,
}

impl Receipt {
    #[inline]
    pub fn new(completion: Share<Completion>, index: u32, timestamp: i64) -> Self {
        Self { completion, timestamp, index, waker_slot: 0 }
    }

    #[inline(always)]
    pub fn result(&self) -> Option<Result<Delivery, DeliveryError>> {
        let Some(pieces) = self.completion.whole.get() else {
            let cause = self.completion.process.check().err()?;
            return Some(Err(DeliveryError { cause, fate: Fate::MaybeWritten }));
        };
        let (first, outcome) = match &pieces[..] {
            [only] => only,
            _ => &pieces[pieces.partition_point(|(first, _)| *first <= self.index) - 1],
        };
        Some(match outcome {
            Ok(written) => Ok(Delivery {
                partition: written.partition,
                offset: written.skip(self.index - first).first_offset,
                timestamp: written.append_time.unwrap_or(self.timestamp),
            }),
            Err(error) => Err(self.completion.read_failure(self.index, error)),
        })
    }

    #[inline]
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<Delivery, DeliveryError>> {
        if self.completion.whole.get().is_none() && self.completion.process.is_current() {
            self.waker_slot = self.watch(waker);
        }
        self.result().map_or(Poll::Pending, Poll::Ready)
    }

    pub fn spin(&self) -> Duration {
        self.completion.spin
    }

    /// Has the waker woken when the record is settled, unless it already is.
    pub fn watch(&self, waker: &Waker) -> u32 {
        const RECENT: usize = 8;
        let wakers = &mut self.completion.partial.lock().wakers;
        let recent = wakers.len().saturating_sub(RECENT)..wakers.len();
        let known = |slot: &usize| wakers.get(*slot).is_some_and(|known| known.will_wake(waker));
        let slot = [self.waker_slot as usize].into_iter().chain(recent).find(known);
        slot.unwrap_or_else(|| {
            wakers.push(waker.clone());
            wakers.len() - 1
        }) as u32
    }
}
