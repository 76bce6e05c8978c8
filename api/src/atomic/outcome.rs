//! What a caller learns of its unit.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kring_engine::io::local::LocalThread;
use kring_engine::runtime::blocking::{block_for, block_on, ready};
use kring_engine::runtime::sync::{Mutex, WakerSet, Wakeups};
use kring_engine::security::fork::Process;
use kring_engine::time::Time;

use crate::{Delivery, Error};

crate::debug::debug_by_name!(WriteOutcome);

pub type WriteResult = Result<Vec<Delivery>, WriteError>;

/// Why a unit is not known to have committed, sorted by what to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteError {
    /// None of it will ever be seen by a `read_committed` consumer, so it is safe to write it again.
    /// The writer goes on.
    #[non_exhaustive]
    NotWritten {
        /// Why: the unit was refused, there was no room, or its time ran out.
        cause: Error,
    },
    /// It is in a transaction that has not ended yet. Await `outcome`, and do not write it again.
    #[non_exhaustive]
    Unknown {
        /// Why there is no answer.
        cause: Error,
        /// Resolves to this unit's outcome.
        outcome: WriteOutcome,
    },
    /// The writer is finished: fenced, not authorised or closed.
    #[non_exhaustive]
    Fatal {
        /// What finished it.
        cause: Error,
        /// Whether the unit's commit was under way and may have taken effect. If not, it never will.
        maybe_committed: bool,
    },
}

impl WriteError {
    /// The cause, whichever the variant.
    pub fn cause(&self) -> &Error {
        match self {
            Self::NotWritten { cause }
            | Self::Unknown { cause, .. }
            | Self::Fatal { cause, .. } => cause,
        }
    }

    /// Whether the unit may be committed all the same, so that writing it again could duplicate it.
    pub fn maybe_committed(&self) -> bool {
        matches!(self, Self::Unknown { .. } | Self::Fatal { maybe_committed: true, .. })
    }
}

impl fmt::Display for WriteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotWritten { .. } => "the unit was not written: ",
            Self::Unknown { .. } => "the unit's outcome is not known yet: ",
            Self::Fatal { maybe_committed: false, .. } => {
                "the writer is finished, and the unit was not written: "
            }
            Self::Fatal { .. } => "the writer is finished, and the unit may have committed: ",
        })?;
        self.cause().fmt(f)
    }
}

impl std::error::Error for WriteError {}

/// The outcome of one unit, and of no other.
///
/// It comes with [`WriteError::Unknown`], or from [`Writing::outcome`](crate::Writing::outcome). It
/// resolves once the outcome is known or the writer is finished, which can take as long as the
/// cluster is away. It keeps neither the unit queued nor the writer running.
#[derive(Clone)]
#[must_use = "it tells nothing unless it is awaited, or `wait` is called"]
pub struct WriteOutcome(Arc<(Process, Mutex<UnitState>)>);

pub struct UnitState {
    result: Option<WriteResult>,
    /// Why its commit has had no answer in time.
    pub overdue: Option<Error>,
    /// It joins no transaction from then on.
    pub deadline: Time,
    /// Why its caller has stopped waiting. Nor does it join one then.
    pub given_up: Option<Error>,
    wakers: WakerSet,
}

impl WriteOutcome {
    /// Blocks the thread until the outcome is known.
    pub fn wait(self) -> Result<Vec<Delivery>, WriteError> {
        block_on(LocalThread::NONE, |waker| self.attempt(Some(waker)))
            .unwrap_or_else(|cause| Err(self.unknown(cause)))
    }

    /// Gives the outcome if it is known yet. This may be repeated.
    pub fn try_wait(&self) -> Option<Result<Vec<Delivery>, WriteError>> {
        ready(self.attempt(None))
    }

    /// Blocks the thread until the outcome is known, or gives `None` after the timeout.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Result<Vec<Delivery>, WriteError>> {
        let waited = block_for(LocalThread::NONE, timeout, |waker| self.attempt(Some(waker)))?;
        Some(waited.unwrap_or_else(|cause| Err(self.unknown(cause))))
    }

    pub(super) fn new(process: Process, deadline: Time) -> Self {
        let (result, overdue, given_up, wakers) = Default::default();
        let state = UnitState { result, overdue, deadline, given_up, wakers };
        Self(Arc::new((process, Mutex::new(state))))
    }

    /// Not in a forked child.
    pub(super) fn with<T>(&self, access: impl FnOnce(&mut UnitState) -> T) -> T {
        access(&mut self.0.1.lock())
    }

    pub(super) fn attempt(&self, waker: Option<&Waker>) -> Poll<WriteResult> {
        if let Err(cause) = self.0.0.check() {
            return Poll::Ready(Err(WriteError::Fatal { cause, maybe_committed: true }));
        }
        self.with(|state| {
            state.wakers.add(waker.filter(|_| state.result.is_none()));
            state.result.clone().map_or(Poll::Pending, Poll::Ready)
        })
    }

    pub(super) fn unknown(&self, cause: Error) -> WriteError {
        WriteError::Unknown { cause, outcome: self.clone() }
    }

    /// The first result stands.
    pub(super) fn set(&self, result: impl FnOnce() -> WriteResult, wakeups: &mut Wakeups) {
        self.with(|state| {
            state.result.get_or_insert_with(result);
            state.wakers.wake(wakeups);
        });
    }

    pub(super) fn set_overdue(&self, cause: &Error, wakeups: &mut Wakeups) {
        self.with(|state| {
            state.overdue = Some(cause.clone());
            state.wakers.wake(wakeups);
        });
    }
}

impl Future for WriteOutcome {
    type Output = Result<Vec<Delivery>, WriteError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.attempt(Some(cx.waker()))
    }
}

/// Two are equal if they belong to the same unit.
impl PartialEq for WriteOutcome {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for WriteOutcome {}
