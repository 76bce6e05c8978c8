//! What a caller learns of its commit.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::blocking::{block_for, block_on, ready};
use super::txn_result::{TxnEnd, TxnResult};
use crate::Error;
use crate::txn::offsets::Seek;

/// Why a transaction did not commit, sorted by what to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommitError {
    /// It is rolled back, and none of it will be seen. Seek to `rewind`, and begin again.
    #[non_exhaustive]
    Aborted {
        /// The first thing that went wrong.
        cause: Error,
        /// For each input partition, where to read from next.
        rewind: Vec<Seek>,
    },
    /// The commit has not been answered yet. The producer keeps repeating it, and begins nothing
    /// until it knows. Await `outcome`, and do not redo the work.
    #[non_exhaustive]
    Unknown {
        /// Why there is no answer.
        cause: Error,
        /// Resolves to this commit's outcome.
        outcome: CommitOutcome,
    },
    /// The producer is finished: fenced, not authorised or closed.
    #[non_exhaustive]
    Fatal {
        /// What finished it.
        cause: Error,
        /// Whether a commit was under way and may have taken effect. If not, it never will.
        maybe_committed: bool,
    },
    /// `begin` did nothing: it waited too long for another transaction to end.
    #[non_exhaustive]
    Busy {
        /// How long it waited.
        cause: Error,
    },
    /// `begin` did nothing: a blocking wait for it on a local producer's own thread would never end.
    #[non_exhaustive]
    Misuse {
        /// What to do instead.
        cause: Error,
    },
}

impl CommitError {
    /// The cause, whichever the variant.
    pub fn cause(&self) -> &Error {
        match self {
            Self::Aborted { cause, .. }
            | Self::Unknown { cause, .. }
            | Self::Fatal { cause, .. }
            | Self::Busy { cause }
            | Self::Misuse { cause } => cause,
        }
    }
}

impl fmt::Display for CommitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aborted { rewind, .. } if rewind.is_empty() => "the transaction was aborted: ",
            Self::Aborted { .. } => "the transaction was aborted, so rewind its input: ",
            Self::Unknown { .. } => "the commit's outcome is not known yet, so await it: ",
            Self::Fatal { maybe_committed: false, .. } => "the producer is finished: ",
            Self::Fatal { .. } => "the producer is finished, and may have committed: ",
            Self::Busy { .. } | Self::Misuse { .. } => "",
        })?;
        self.cause().fmt(f)
    }
}

impl std::error::Error for CommitError {}

/// The outcome of one transaction, and of no other.
///
/// It comes with [`CommitError::Unknown`], or from `Transaction::outcome` before the commit. It
/// resolves once the outcome is known or the producer is finished, so never to `Unknown` or `Busy`.
/// That can take as long as the cluster is away. It does not keep the producer running.
///
/// Only a blocking wait on a local producer's own thread gives `Unknown`, caused by
/// [`Misuse`](crate::ErrorKind::Misuse).
#[must_use = "it tells nothing unless it is awaited, or `wait` is called"]
pub struct CommitOutcome(Arc<TxnResult>);

impl CommitOutcome {
    /// Blocks the thread until the outcome is known.
    pub fn wait(self) -> Result<(), CommitError> {
        block_on(self.0.local_thread, |waker| self.attempt(Some(waker)))
            .unwrap_or_else(|cause| Err(unknown(&self, cause)))
    }

    /// Gives the outcome if it is known yet. This may be repeated.
    pub fn try_wait(&self) -> Option<Result<(), CommitError>> {
        ready(self.attempt(None))
    }

    /// Blocks the thread until the outcome is known, or gives `None` after the timeout.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Result<(), CommitError>> {
        let waited = block_for(self.0.local_thread, timeout, |waker| self.attempt(Some(waker)))?;
        Some(waited.unwrap_or_else(|cause| Err(unknown(self, cause))))
    }

    fn attempt(&self, waker: Option<&Waker>) -> Poll<Result<(), CommitError>> {
        self.0.poll(waker).map(|(end, rewind)| match end {
            TxnEnd::Committed => Ok(()),
            TxnEnd::Aborted(cause) => Err(CommitError::Aborted { cause, rewind }),
            TxnEnd::Fatal { cause, maybe_committed } => {
                Err(CommitError::Fatal { cause, maybe_committed })
            }
        })
    }

    pub(super) fn new(result: &Arc<TxnResult>) -> Self {
        result.add_observer();
        Self(result.clone())
    }
}

/// As the outcome itself, but `Unknown` once the commit is overdue.
pub fn poll_end(outcome: &CommitOutcome, waker: Option<&Waker>) -> Poll<Result<(), CommitError>> {
    let poll = outcome.attempt(waker);
    match poll.is_pending().then(|| outcome.0.state.lock().overdue.clone()).flatten() {
        Some(cause) => Poll::Ready(Err(unknown(outcome, cause))),
        None => poll,
    }
}

pub fn unknown(outcome: &CommitOutcome, cause: Error) -> CommitError {
    CommitError::Unknown { cause, outcome: outcome.clone() }
}

pub fn misuse(cause: Error) -> CommitError {
    CommitError::Misuse { cause }
}

impl Future for CommitOutcome {
    type Output = Result<(), CommitError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.attempt(Some(cx.waker()))
    }
}

impl Clone for CommitOutcome {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for CommitOutcome {
    fn drop(&mut self) {
        self.0.remove_observer();
    }
}

/// Two are equal if they belong to the same transaction.
impl PartialEq for CommitOutcome {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for CommitOutcome {}

impl fmt::Debug for CommitOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommitOutcome").finish_non_exhaustive()
    }
}
