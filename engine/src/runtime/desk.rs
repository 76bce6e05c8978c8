//! Where transactions begin, one at a time, and where the coordinator task leaves their ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::ending::DroppedCommits;
use super::hub::Hub;
use super::inbox::AlarmId;
use super::outcome::CommitError;
use super::scope::{Scope, Session};
use super::sync::{Mutex, Ordering::Relaxed, Wakeups};
use crate::time::Time;
use crate::{Error, ErrorKind};

/// How long `begin` leaves a rewind to the caller that it is meant for. It cannot be for ever: that
/// caller may be the one in `begin`.
const OWNER_FIRST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Desk {
    state: Mutex<State>,
    pub dropped_commits: Arc<DroppedCommits>,
}

#[derive(Default)]
struct State {
    /// Here while no transaction is open or ending, so that `begin` needs no other thread.
    session: Option<Session>,
    last: Option<Arc<Scope>>,
    /// The last transaction's caller has an answer, but its coordinator has given none.
    is_overdue: bool,
    closed: Option<Error>,
    /// Why the producer stopped before the last transaction had ended.
    cut_short: Option<Error>,
    /// Calls of `begin`, in the order of their first poll.
    line: BTreeMap<u64, Waker>,
    next_number: u64,
}

impl State {
    fn wake_line(&self, wakeups: &mut Wakeups) {
        wakeups.add(self.line.values().cloned());
    }

    fn wake_first(&self, wakeups: &mut Wakeups) {
        wakeups.add(self.line.values().next().cloned());
    }
}

impl Desk {
    /// Publishes a transaction's result, the session for the next, or both at once.
    pub fn publish(&self, result: Option<Result<(), CommitError>>, session: Option<Session>) {
        let mut wakeups = Wakeups::default();
        let last = self.state.lock().last.clone();
        if let (Some(result), Some(scope)) = (result, last) {
            scope.set_result(result, &mut wakeups);
        }
        let mut state = self.state.lock();
        (state.session, state.is_overdue) = (session, false);
        state.wake_first(&mut wakeups);
    }

    /// Answers the caller of a transaction that will abort, but has yet to end.
    pub fn publish_overdue(&self, result: Result<(), CommitError>) {
        self.publish(Some(result), None);
        self.state.lock().is_overdue = true;
    }

    /// The transaction whose commit is under way.
    pub fn committing(&self) -> Option<Arc<Scope>> {
        let last = self.state.lock().last.clone();
        last.filter(|scope| scope.result().is_none() && scope.end.lock().is_commit)
    }

    /// Whether no transaction is open or ending.
    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.session.is_some() || state.last.is_none()
    }

    /// Refuses every later `begin`, and aborts a transaction that is still open.
    pub fn close(&self, hub: &Hub, cause: &Error) {
        let mut wakeups = Wakeups::default();
        let last = {
            let mut state = self.state.lock();
            state.closed.get_or_insert_with(|| cause.clone());
            state.wake_line(&mut wakeups);
            state.last.clone()
        };
        if let Some(scope) = last {
            scope.abort(hub, || cause.clone());
            // Another thread may be ending it, and not have closed every lane yet.
            scope.lanes.close(hub, cause);
        }
    }

    /// Ends whatever the coordinator task left, when every core has gone.
    pub fn sweep(&self, cause: &Error, wakeups: &mut Wakeups) {
        let Some(scope) = self.state.lock().last.clone() else { return };
        scope.lanes.sweep(cause, wakeups);
        let maybe_committed = scope.commit_in_doubt.load(Relaxed);
        let result = Err(CommitError::Fatal { cause: cause.clone(), maybe_committed });
        let was_unended = scope.set_result(result, wakeups);
        let mut state = self.state.lock();
        if was_unended || state.is_overdue {
            state.cut_short = Some(cause.clone());
        }
    }

    /// What `close` reports, when every core has gone.
    pub fn report(&self) -> Result<(), Error> {
        let Some(cause) = self.state.lock().cut_short.clone() else {
            return self.dropped_commits.report();
        };
        let message = "the last transaction was cut short, so the broker will end it";
        Err(Error::new(ErrorKind::Closed, message).after(Some(cause)))
    }
}

impl Hub {
    pub fn begin(self: &Arc<Self>) -> BeginFuture {
        BeginFuture { hub: self.clone(), place: None, takes_rewind_at: None, alarm: None }
    }
}

/// A call of `begin`. Dropping it leaves the line.
pub struct BeginFuture {
    hub: Arc<Hub>,
    /// Its number in the line, and its deadline.
    place: Option<(u64, Time)>,
    takes_rewind_at: Option<Time>,
    alarm: Option<AlarmId>,
}

impl BeginFuture {
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<Arc<Scope>, CommitError>> {
        let result = std::task::ready!(self.attempt(waker));
        self.leave();
        Poll::Ready(result)
    }

    fn attempt(&mut self, waker: &Waker) -> Poll<Result<Arc<Scope>, CommitError>> {
        let (hub, now) = (&self.hub, self.hub.clock.now());
        hub.process
            .check()
            .map_err(|cause| CommitError::Fatal { cause, maybe_committed: false })?;
        let timeout = hub.admission_timeout();
        let deadline = self.place.map_or(now + timeout, |(_, deadline)| deadline);
        let takes_rewind_at = self.takes_rewind_at.unwrap_or(now + OWNER_FIRST).min(deadline);
        let patient = Some(waker).filter(|_| now < takes_rewind_at);
        let mut state = hub.desk.state.lock();
        let is_held = match state.last.as_ref().map(|last| last.take_unseen_rewind(patient)) {
            Some(Poll::Ready(Some(error))) => return Poll::Ready(Err(error)),
            rewind => matches!(rewind, Some(Poll::Pending)),
        };
        self.takes_rewind_at = is_held.then_some(takes_rewind_at);
        if let Some(cause) = state.closed.clone() {
            return Poll::Ready(Err(CommitError::Fatal { cause, maybe_committed: false }));
        }
        let is_first = state.line.keys().next().copied() == self.place.map(|(number, _)| number);
        if let Some(session) = state.session.take_if(|_| is_first && !is_held) {
            let last = state.last.as_ref();
            let serial = last.map_or(0, |last| last.serial) + 1;
            let is_spread = last.is_none_or(|last| !last.is_small());
            let scope = Arc::new(Scope::new(hub, serial, session, is_spread));
            return Poll::Ready(Ok(state.last.insert(scope).clone()));
        }
        state.next_number += 1;
        let (number, _) = *self.place.get_or_insert((state.next_number, deadline));
        if now >= deadline {
            let message = format!("begin waited {timeout:?} for the last transaction to end");
            let cause = Error::new(ErrorKind::TimedOut, message);
            return Poll::Ready(Err(CommitError::Busy { cause }));
        }
        state.line.insert(number, waker.clone());
        drop(state);
        let wake_at = self.takes_rewind_at.unwrap_or(deadline);
        hub.first_mailbox().set_alarm(&mut self.alarm, wake_at, waker);
        Poll::Pending
    }

    fn leave(&mut self) {
        let Some((number, _)) = self.place.take().filter(|_| self.hub.process.is_current()) else {
            return;
        };
        self.hub.first_mailbox().cancel_alarm(self.alarm.take());
        let mut wakeups = Wakeups::default();
        let mut state = self.hub.desk.state.lock();
        state.line.remove(&number);
        state.wake_first(&mut wakeups);
    }
}

impl Drop for BeginFuture {
    fn drop(&mut self) {
        self.leave();
    }
}
