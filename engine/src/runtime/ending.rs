//! A transaction's result, and who has been told of it.

use std::task::{Poll, Waker};

use super::outcome::CommitError;
use super::scope::Scope;
use super::sync::{Mutex, MutexGuard, Wakeups, Watchers};
use crate::{Error, ErrorKind};

#[derive(Default)]
pub struct End {
    /// A commit or an abort has begun.
    pub is_asked: bool,
    /// Its caller wants it committed, and must learn if it is not.
    pub is_commit: bool,
    /// Never `Unknown`. An `Aborted` gets its rewind when it is read, since input may still be noted.
    result: Option<Result<(), CommitError>>,
    /// Why a commit that may have landed has had no answer in time.
    overdue: Option<Error>,
    /// The handles that could still read the result.
    observers: usize,
    /// A handle has read the result, or it has been logged.
    is_reported: bool,
    is_rewind_seen: bool,
    watchers: Watchers,
}

/// Commits that failed after their callers had stopped listening: how many, and the first's cause.
#[derive(Default)]
pub struct DroppedCommits(Mutex<Option<(u64, Error)>>);

impl DroppedCommits {
    pub fn report(&self) -> Result<(), Error> {
        let Some((count, cause)) = self.0.lock().clone() else { return Ok(()) };
        let message = format!("commits failed that nobody was waiting for ({count} in all)");
        Err(Error::new(ErrorKind::Aborted, message).after(Some(cause)))
    }
}

impl Scope {
    /// The first result stands. Tells whether this one was taken.
    pub fn set_result(&self, result: Result<(), CommitError>, wakeups: &mut Wakeups) -> bool {
        let mut end = self.end.lock();
        if end.result.is_some() {
            return false;
        }
        end.result = Some(result);
        end.watchers.wake(wakeups);
        self.report_if_dropped(end);
        true
    }

    pub fn set_overdue(&self, cause: Error) {
        let mut wakeups = Wakeups::default();
        let mut end = self.end.lock();
        end.overdue = Some(cause);
        end.watchers.wake(&mut wakeups);
    }

    pub fn overdue(&self) -> Option<Error> {
        self.end.lock().overdue.clone()
    }

    /// Looks, without counting as a caller that was told.
    pub fn result(&self) -> Option<Result<(), CommitError>> {
        self.end.lock().result.clone()
    }

    pub(super) fn poll_result(&self, waker: Option<&Waker>) -> Poll<Result<(), CommitError>> {
        if let Err(cause) = self.process.check() {
            return Poll::Ready(Err(CommitError::Fatal { cause, maybe_committed: true }));
        }
        let mut wakeups = Wakeups::default();
        let mut end = self.end.lock();
        let Some(result) = end.result.clone() else {
            end.watchers.add(waker);
            return Poll::Pending;
        };
        (end.is_reported, end.is_rewind_seen) = (true, true);
        end.watchers.wake(&mut wakeups);
        Poll::Ready(result.map_err(|error| match error {
            CommitError::Aborted { cause, .. } => {
                CommitError::Aborted { cause, rewind: self.inputs.lock().rewind() }
            }
            other => other,
        }))
    }

    /// What `begin` must report, once, before it may go on. With a waker, it waits for a handle
    /// that could still read the rewind to do so, or to be dropped.
    pub fn take_unseen_rewind(&self, waker: Option<&Waker>) -> Poll<Option<CommitError>> {
        let end = &mut *self.end.lock();
        let (Some(Err(CommitError::Aborted { cause, .. })), false) =
            (&end.result, end.is_rewind_seen)
        else {
            return Poll::Ready(None);
        };
        let rewind = self.inputs.lock().rewind();
        if !rewind.is_empty() && end.observers > 0 && waker.is_some() {
            end.watchers.add(waker);
            return Poll::Pending;
        }
        end.is_rewind_seen = true;
        Poll::Ready(
            (!rewind.is_empty()).then(|| CommitError::Aborted { cause: cause.clone(), rewind }),
        )
    }

    pub(super) fn add_observer(&self) {
        if self.process.is_current() {
            self.end.lock().observers += 1;
        }
    }

    pub(super) fn remove_observer(&self) {
        if self.process.is_current() {
            let mut wakeups = Wakeups::default();
            let mut end = self.end.lock();
            end.observers -= 1;
            if end.observers == 0 {
                end.watchers.wake(&mut wakeups);
            }
            self.report_if_dropped(end);
        }
    }

    fn report_if_dropped(&self, mut end: MutexGuard<'_, End>) {
        let is_dropped = end.is_commit && end.observers == 0 && !end.is_reported;
        let Some(Err(error)) = end.result.as_ref().filter(|_| is_dropped).cloned() else { return };
        end.is_reported = true;
        self.dropped_commits.0.lock().get_or_insert_with(|| (0, error.cause().clone())).0 += 1;
        drop(end);
        tracing::warn!(%error, "a commit failed, and its caller had dropped it");
    }
}
