//! How a transaction ends, and the futures that tell it.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::hub::Hub;
use super::inputs::Seek;
use super::mailbox::AlarmId;
use super::scope::Scope;
use crate::time::Time;
use crate::{Error, ErrorKind};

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
    /// until it knows. Call `resolve` to wait for the answer.
    #[non_exhaustive]
    Unknown {
        /// Why there is no answer.
        cause: Error,
    },
    /// The producer is finished: fenced, not authorised or closed.
    #[non_exhaustive]
    Fatal {
        /// What finished it.
        cause: Error,
        /// Whether a commit was under way and may have taken effect. If not, it never will.
        maybe_committed: bool,
    },
    /// The call did nothing: `begin` waited too long for another transaction to end, or `resolve`
    /// had no commit to ask about.
    #[non_exhaustive]
    Busy {
        /// Which of the two it was.
        cause: Error,
    },
}

impl CommitError {
    /// The cause, whichever the variant.
    pub fn cause(&self) -> &Error {
        match self {
            Self::Aborted { cause, .. }
            | Self::Unknown { cause }
            | Self::Fatal { cause, .. }
            | Self::Busy { cause } => cause,
        }
    }
}

impl fmt::Display for CommitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aborted { rewind, .. } if rewind.is_empty() => "the transaction was aborted: ",
            Self::Aborted { .. } => "the transaction was aborted, so rewind its input: ",
            Self::Unknown { .. } => "the commit's outcome is not known yet, so call resolve: ",
            Self::Fatal { maybe_committed: false, .. } => "the producer is finished: ",
            Self::Fatal { .. } => "the producer is finished, and may have committed: ",
            Self::Busy { .. } => "",
        })?;
        self.cause().fmt(f)
    }
}

impl std::error::Error for CommitError {}

/// Waits for a transaction's end.
pub struct Ending {
    hub: Arc<Hub>,
    scope: Option<Arc<Scope>>,
    /// Until then, an unknown outcome is no answer.
    patient_until: Time,
    alarm: Option<AlarmId>,
    /// If this is dropped now, `resolve` must tell the outcome.
    is_owed: bool,
}

impl Ending {
    pub fn of_commit(hub: Arc<Hub>, scope: Option<Arc<Scope>>, patient_until: Time) -> Self {
        Self { hub, scope, patient_until, alarm: None, is_owed: true }
    }

    pub fn of_abort(hub: Arc<Hub>, scope: Arc<Scope>) -> Self {
        Self { hub, scope: Some(scope), patient_until: Time(0), alarm: None, is_owed: false }
    }

    pub fn poll(&mut self, waker: Option<&Waker>) -> Poll<Result<(), CommitError>> {
        let Some(scope) = &self.scope else {
            let message = "no commit was left unanswered, so there is nothing to resolve";
            let cause = Error::new(ErrorKind::Misuse, message);
            return Poll::Ready(Err(CommitError::Busy { cause }));
        };
        let result = std::task::ready!(scope.poll_result(waker));
        if let Err(CommitError::Unknown { .. }) = result
            && self.hub.clock.now() < self.patient_until
        {
            if let Some(waker) = waker {
                self.hub.first_mailbox().set_alarm(&mut self.alarm, self.patient_until, waker);
            }
            return Poll::Pending;
        }
        self.is_owed = false;
        Poll::Ready(result)
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.hub.first_mailbox().cancel_alarm(self.alarm);
        if let Some(scope) = self.scope.take().filter(|_| self.is_owed) {
            self.hub.desk.leave_for_resolve(scope);
        }
    }
}
