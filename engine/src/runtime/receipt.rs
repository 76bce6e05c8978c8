//! One completion serves a whole batch, and a record's receipt is an index into it.

use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use smallvec::SmallVec;

use super::failures::FailureSum;
use super::sync::{Mutex, Wakeups};
use super::unread::UnreadFailures;
use crate::producer::delivery::{BatchResult, Delivery, DeliveryError, Fate};
use crate::security::fork::Process;

/// How runs of a batch's records ended. Only a batch that was split has several.
pub type Pieces = SmallVec<[Piece; 1]>;

pub struct Piece {
    pub first: u32,
    pub count: u32,
    pub result: BatchResult,
}

pub struct Completion {
    /// How long a blocking wait polls before it sleeps.
    spin: Duration,
    process: Process,
    pieces: OnceLock<Pieces>,
    readers: Mutex<ReceiptReaders>,
}

#[derive(Default)]
struct ReceiptReaders {
    wakers: SmallVec<[Waker; 1]>,
    failed: Option<Box<ReadFailures>>,
}

/// Which failures the receipts have shown. The others are logged when the last receipt is gone.
struct ReadFailures {
    log: Arc<UnreadFailures>,
    /// For each record.
    is_read: Vec<bool>,
}

impl Completion {
    pub fn new(spin: Duration, process: Process) -> Self {
        Self { spin, process, pieces: OnceLock::new(), readers: Mutex::default() }
    }

    /// The pieces cover every record, in order. Failures that nobody reads go to the log.
    pub fn complete(
        &self,
        pieces: Pieces,
        log: Option<Arc<UnreadFailures>>,
        wakeups: &mut Wakeups,
    ) {
        let mut readers = self.readers.lock();
        if let Some(log) = log {
            let is_read = vec![false; pieces.iter().map(|piece| piece.count as usize).sum()];
            readers.failed = Some(Box::new(ReadFailures { log, is_read }));
        }
        let is_first = self.pieces.set(pieces).is_ok();
        debug_assert!(is_first, "each record is settled once");
        wakeups.add(readers.wakers.drain(..));
    }

    #[cold]
    fn read_failure(&self, index: u32, error: &DeliveryError) -> DeliveryError {
        if self.process.is_current()
            && let Some(failed) = &mut self.readers.lock().failed
        {
            failed.is_read[index as usize] = true;
        }
        error.clone()
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        let pieces = self.pieces.get().into_iter().flatten();
        let mut failures = pieces.filter_map(|it| Some((it, it.result.as_ref().err()?))).peekable();
        // A forked child leaves the log to its parent.
        if failures.peek().is_none() || !self.process.is_current() {
            return;
        }
        let Some(failed) = self.readers.lock().failed.take() else { return };
        for (piece, error) in failures {
            let is_read = &failed.is_read[piece.first as usize..][..piece.count as usize];
            if let unread @ 1.. = is_read.iter().filter(|it| !**it).count() {
                failed.log.add(&FailureSum::of(unread as u32, error));
            }
        }
    }
}

pub struct Receipt {
    completion: Arc<Completion>,
    timestamp: i64,
    index: u32,
    /// Where this receipt last left a waker, so that polling again leaves no second one.
    waker_slot: u32,
}

impl Receipt {
    #[inline]
    pub fn new(completion: Arc<Completion>, index: u32, timestamp: i64) -> Self {
        Self { completion, timestamp, index, waker_slot: 0 }
    }

    #[inline(always)]
    pub fn result(&self) -> Option<Result<Delivery, DeliveryError>> {
        let Some(pieces) = self.completion.pieces.get() else {
            let cause = self.completion.process.check().err()?;
            return Some(Err(DeliveryError { cause, fate: Fate::MaybeWritten }));
        };
        let Piece { first, result, .. } = match &pieces[..] {
            [only] => only,
            _ => &pieces[pieces.partition_point(|piece| piece.first <= self.index) - 1],
        };
        Some(match result {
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
        if self.completion.pieces.get().is_none() && self.completion.process.is_current() {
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
        let wakers = &mut self.completion.readers.lock().wakers;
        let recent = wakers.len().saturating_sub(RECENT)..wakers.len();
        let known = |slot: &usize| wakers.get(*slot).is_some_and(|known| known.will_wake(waker));
        let slot = [self.waker_slot as usize].into_iter().chain(recent).find(known);
        slot.unwrap_or_else(|| {
            wakers.push(waker.clone());
            wakers.len() - 1
        }) as u32
    }
}
