//! A transaction's result and consumed offsets, and who has been told of them.

use std::sync::Arc;
use std::task::{Poll, Waker};

use super::sync::{Mutex, MutexGuard, WakerSet, Wakeups};
use crate::io::local::LocalThread;
use crate::security::fork::Process;
use crate::txn::offsets::{ConsumedOffsets, Seek};
use crate::{Error, ErrorKind, Result};

pub struct TxnResult {
    process: Process,
    pub local_thread: LocalThread,
    dropped_commits: Arc<DroppedCommits>,
    pub state: Mutex<TxnResultState>,
}

#[derive(Clone)]
pub enum TxnEnd {
    Committed,
    Aborted(Error),
    /// The producer stopped first.
    Fatal {
        cause: Error,
        maybe_committed: bool,
    },
}

#[derive(Default)]
pub struct TxnResultState {
    pub offsets: ConsumedOffsets,
    /// A commit or an abort has begun.
    pub is_ending: bool,
    /// Its caller wants it committed, and must learn if it is not.
    pub is_commit: bool,
    pub is_commit_in_doubt: bool,
    pub end: Option<TxnEnd>,
    /// Why a commit that may have been written has had no answer in time.
    pub overdue: Option<Error>,
    /// The handles that could still read the result.
    observers: usize,
    /// A handle has read the result, or it has been logged.
    is_reported: bool,
    is_rewind_seen: bool,
    pub wakers: WakerSet,
}

/// Commits that failed after their callers had stopped listening: how many, and the first's cause.
#[derive(Default)]
pub struct DroppedCommits(Mutex<Option<(u64, Error)>>);

impl DroppedCommits {
    pub fn report(&self) -> Result<()> {
        let Some((count, cause)) = self.0.lock().clone() else { return Ok(()) };
        let message = format!("commits failed that nobody was waiting for ({count} in all)");
        Err(Error::new(ErrorKind::Aborted, message).after(Some(cause)))
    }
}

impl TxnResult {
    pub fn new(dropped_commits: Arc<DroppedCommits>, local_thread: LocalThread) -> Self {
        Self { process: Process::current(), local_thread, dropped_commits, state: Mutex::default() }
    }

    /// The first end stands. Tells whether this one was taken.
    pub fn set(&self, end: TxnEnd, wakeups: &mut Wakeups) -> bool {
        let mut state = self.state.lock();
        if state.end.is_some() {
            return false;
        }
        state.end = Some(end);
        state.wakers.wake(wakeups);
        self.report_if_dropped(state);
        true
    }

    /// An abort gets its rewind as it is read, since input may be noted after the end.
    pub fn poll(&self, waker: Option<&Waker>) -> Poll<(TxnEnd, Vec<Seek>)> {
        if let Err(cause) = self.process.check() {
            return Poll::Ready((TxnEnd::Fatal { cause, maybe_committed: true }, Vec::new()));
        }
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        let Some(end) = state.end.clone() else {
            state.wakers.add(waker);
            return Poll::Pending;
        };
        (state.is_reported, state.is_rewind_seen) = (true, true);
        state.wakers.wake(&mut wakeups);
        let rewind = if let TxnEnd::Aborted(_) = end { state.offsets.rewind() } else { Vec::new() };
        Poll::Ready((end, rewind))
    }

    /// What `begin` must report, once, before it may go on. With a waker, it waits for a handle
    /// that could still read the rewind to do so, or to be dropped.
    pub fn take_unseen_rewind(&self, waker: Option<&Waker>) -> Poll<Option<(Error, Vec<Seek>)>> {
        let state = &mut *self.state.lock();
        let (Some(TxnEnd::Aborted(cause)), false) = (&state.end, state.is_rewind_seen) else {
            return Poll::Ready(None);
        };
        let rewind = state.offsets.rewind();
        if !rewind.is_empty() && state.observers > 0 && waker.is_some() {
            state.wakers.add(waker);
            return Poll::Pending;
        }
        state.is_rewind_seen = true;
        Poll::Ready((!rewind.is_empty()).then(|| (cause.clone(), rewind)))
    }

    pub fn add_observer(&self) {
        if self.process.is_current() {
            self.state.lock().observers += 1;
        }
    }

    pub fn remove_observer(&self) {
        if self.process.is_current() {
            let mut wakeups = Wakeups::default();
            let mut state = self.state.lock();
            state.observers -= 1;
            if state.observers == 0 {
                state.wakers.wake(&mut wakeups);
            }
            self.report_if_dropped(state);
        }
    }

    fn report_if_dropped(&self, mut state: MutexGuard<'_, TxnResultState>) {
        let is_dropped = state.is_commit && state.observers == 0 && !state.is_reported;
        let (cause, maybe_committed) = match state.end.clone().filter(|_| is_dropped) {
            Some(TxnEnd::Aborted(cause)) => (cause, false),
            Some(TxnEnd::Fatal { cause, maybe_committed }) => (cause, maybe_committed),
            Some(TxnEnd::Committed) | None => return,
        };
        state.is_reported = true;
        self.dropped_commits.0.lock().get_or_insert_with(|| (0, cause.clone())).0 += 1;
        drop(state);
        let message = "a commit failed, and its caller had dropped it";
        let _ = std::panic::catch_unwind(|| tracing::warn!(%cause, maybe_committed, "{message}"));
    }
}
