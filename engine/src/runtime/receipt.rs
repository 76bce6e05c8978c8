//! One completion serves a whole batch, and a record's receipt is an index into it.

use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use smallvec::SmallVec;

use super::failures::FailureSum;
use super::sync::{Mutex, Wakeups};
use super::unread::UnreadFailures;
use crate::io::local::LocalThread;
use crate::producer::delivery::{BatchResult, Delivery, DeliveryError, in_doubt};
use crate::producer::parked::NewPlaces;
use crate::record::prefetch::prefetch;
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
    local_thread: LocalThread,
    outcome: OnceLock<Outcome>,
    readers: Mutex<ReceiptReaders>,
}

enum Outcome {
    Ended(Pieces),
    /// The batch was parked, and its records are now in these.
    Forwarded(Box<Forwarding>),
}

type Forwarding = (Vec<Arc<Completion>>, NewPlaces);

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
    pub fn new(spin: Duration, process: Process, local_thread: LocalThread) -> Self {
        Self { spin, process, local_thread, outcome: OnceLock::new(), readers: Mutex::default() }
    }

    /// A new one for the same producer.
    pub fn like(&self) -> Self {
        Self::new(self.spin, self.process, self.local_thread)
    }

    /// Receipts that are waiting are woken, to wait for their new batches.
    pub fn forward(&self, pieces: Vec<Arc<Self>>, places: NewPlaces, wakeups: &mut Wakeups) {
        let mut readers = self.readers.lock();
        let _ = self.outcome.set(Outcome::Forwarded(Box::new((pieces, places))));
        wakeups.add(readers.wakers.drain(..));
    }

    /// The batch that has the record now, its index there, and how that batch has ended, if it has.
    #[inline(always)]
    fn locate(&self, index: u32) -> (&Self, u32, Option<&Pieces>) {
        match self.outcome.get() {
            None => (self, index, None),
            Some(Outcome::Ended(pieces)) => (self, index, Some(pieces)),
            Some(Outcome::Forwarded(to)) => Self::follow(to, index),
        }
    }

    #[cold]
    #[inline(never)]
    fn follow((pieces, places): &Forwarding, index: u32) -> (&Self, u32, Option<&Pieces>) {
        let (piece, at) = places[index as usize];
        pieces[piece as usize].locate(at)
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
        let is_first = self.outcome.set(Outcome::Ended(pieces)).is_ok();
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
        let Some(Outcome::Ended(pieces)) = self.outcome.get() else { return };
        let mut failures =
            pieces.iter().filter_map(|it| Some((it, it.result.as_ref().err()?))).peekable();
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

#[inline(always)]
fn piece_at(pieces: &[Piece], index: u32) -> &Piece {
    match pieces {
        [only] => only,
        _ => &pieces[pieces.partition_point(|piece| piece.first <= index) - 1],
    }
}

/// For a receipt that is about to be made. An `Arc` has its two counts just before its value.
#[inline(always)]
pub fn prefetch_count(completion: &Arc<Completion>) {
    prefetch(Arc::as_ptr(completion).cast::<usize>().wrapping_sub(2));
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
        let (batch, index, pieces) = self.completion.locate(self.index);
        let Some(pieces) = pieces else {
            let cause = batch.process.check().err()?;
            return Some(Err(in_doubt(cause)));
        };
        let Piece { first, result, .. } = piece_at(pieces, index);
        Some(match result {
            Ok(written) => Ok(Delivery {
                partition: written.partition,
                offset: written.skip(index - first).first_offset,
                timestamp: written.append_time.unwrap_or(self.timestamp),
            }),
            Err(error) => Err(batch.read_failure(index, error)),
        })
    }

    #[inline]
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<Delivery, DeliveryError>> {
        if self.completion.locate(self.index).2.is_none() && self.completion.process.is_current() {
            self.waker_slot = self.watch(waker);
        }
        self.result().map_or(Poll::Pending, Poll::Ready)
    }

    /// Whether its result is about no other record.
    pub fn has_ended_alone(&self) -> bool {
        let (_, index, pieces) = self.completion.locate(self.index);
        pieces.is_some_and(|pieces| piece_at(pieces, index).count == 1)
    }

    pub fn spin(&self) -> Duration {
        self.completion.spin
    }

    pub fn local_thread(&self) -> LocalThread {
        self.completion.local_thread
    }

    /// Has the waker woken when the record is settled, unless it already is.
    pub fn watch(&self, waker: &Waker) -> u32 {
        const RECENT: usize = 8;
        let mut readers = loop {
            let batch = self.completion.locate(self.index).0;
            let readers = batch.readers.lock();
            if !matches!(batch.outcome.get(), Some(Outcome::Forwarded(_))) {
                break readers;
            }
        };
        let wakers = &mut readers.wakers;
        let recent = wakers.len().saturating_sub(RECENT)..wakers.len();
        let known = |slot: &usize| wakers.get(*slot).is_some_and(|known| known.will_wake(waker));
        let slot = [self.waker_slot as usize].into_iter().chain(recent).find(known);
        slot.unwrap_or_else(|| {
            wakers.push(waker.clone());
            wakers.len() - 1
        }) as u32
    }
}
