//! The queue for `begin`: one transaction is open at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::admission::Admission;
use super::commit_outcome::CommitError;
use super::inbox::AlarmId;
use super::lane::LaneTxn;
use super::lane_group::LaneGroup;
use super::settlement::Settlement;
use super::sync::{Mutex, Wakeups};
use super::transaction::TxnHandle;
use super::txn_result::{DroppedCommits, TxnEnd, TxnResult};
use crate::metrics::Measurement;
use crate::producer::message::TxnContext;
use crate::time::Time;
use crate::txn::TxnStatus;
use crate::{Error, ErrorKind, Result};

/// How long `begin` leaves a rewind to the caller that it is meant for. It cannot be for ever: that
/// caller may be the one in `begin`.
const OWNER_FIRST: Duration = Duration::from_secs(1);

pub struct BeginQueue {
    admission: Arc<Admission>,
    seed: u64,
    dropped_commits: Arc<DroppedCommits>,
    state: Mutex<BeginState>,
}

#[derive(Default)]
struct BeginState {
    /// Here while no transaction is open or ending, so that `begin` needs no other thread.
    next: Option<TxnContext>,
    last: Option<Arc<TxnHandle>>,
    /// The last transaction's caller has an answer, but its coordinator has given none.
    is_overdue: bool,
    closed: Option<Error>,
    /// What to report, if the producer stopped before the last transaction had ended.
    cut_short: Option<Error>,
    /// Calls of `begin`, in the order of their first poll.
    waiting: BTreeMap<u64, Waker>,
    next_number: u64,
}

impl BeginState {
    fn wake_first(&self, wakeups: &mut Wakeups) {
        wakeups.add(self.waiting.values().next().cloned());
    }
}

impl BeginQueue {
    pub(super) fn new(admission: Arc<Admission>, seed: u64) -> Self {
        Self { admission, seed, dropped_commits: Arc::default(), state: Mutex::default() }
    }

    pub fn begin(self: &Arc<Self>) -> BeginFuture {
        BeginFuture {
            queue: self.clone(),
            first_polled: None,
            position: None,
            takes_rewind_at: None,
            alarm: None,
        }
    }

    pub(super) fn last(&self) -> Option<Arc<TxnHandle>> {
        self.state.lock().last.clone()
    }

    /// Shows callers what the transaction manager has decided.
    pub(super) fn publish(&self, status: TxnStatus, wakeups: &mut Wakeups) {
        let last = || self.last().expect("a transaction has begun");
        let (end, is_overdue) = match status {
            TxnStatus::Ready(context) => {
                let mut state = self.state.lock();
                state.next = Some(context);
                return state.wake_first(wakeups);
            }
            TxnStatus::AbortableError(cause) => return drop(last().txn().error.set(cause)),
            TxnStatus::CommitInDoubt(is) => {
                return last().result.state.lock().is_commit_in_doubt = is;
            }
            TxnStatus::CommitOverdue(cause) => {
                let last = last();
                let mut state = last.result.state.lock();
                state.overdue = Some(cause);
                return state.wakers.wake(wakeups);
            }
            TxnStatus::AbortOverdue(cause) => (TxnEnd::Aborted(cause), true),
            TxnStatus::Ended(result) => {
                (result.map_or_else(TxnEnd::Aborted, |()| TxnEnd::Committed), false)
            }
        };
        last().result.set(end, wakeups);
        let mut state = self.state.lock();
        state.is_overdue = is_overdue;
        state.wake_first(wakeups);
    }

    /// Whether no transaction is open or ending.
    pub(super) fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.next.is_some() || state.last.is_none()
    }

    /// Refuses every later `begin`, and aborts a transaction that is still open.
    pub(super) fn close(&self, cause: &Error) {
        let mut wakeups = Wakeups::default();
        {
            let mut state = self.state.lock();
            state.closed.get_or_insert_with(|| cause.clone());
            wakeups.add(std::mem::take(&mut state.waiting).into_values());
        }
        if let Some(last) = self.last() {
            last.close(cause);
        }
    }

    /// Ends whatever the transaction manager left, when every shard has ended.
    pub(super) fn fail_last(&self, settlement: &Settlement, cause: &Error, wakeups: &mut Wakeups) {
        let Some(last) = self.last() else { return };
        settlement.fail_all(&last.lanes, cause, wakeups);
        let maybe_committed = last.result.state.lock().is_commit_in_doubt;
        let end = TxnEnd::Fatal { cause: cause.clone(), maybe_committed };
        let was_unended = last.result.set(end, wakeups);
        let mut state = self.state.lock();
        if was_unended || state.is_overdue {
            let message = match maybe_committed {
                true => "the last transaction was cut short in its commit, and may have committed",
                false => "the last transaction was cut short, so the broker will abort it",
            };
            state.cut_short =
                Some(Error::new(ErrorKind::Closed, message).after(Some(cause.clone())));
        }
    }

    /// What `close` reports, when every shard has ended.
    pub fn report(&self) -> Result<()> {
        let cut_short = self.state.lock().cut_short.clone();
        cut_short.map_or_else(|| self.dropped_commits.report(), Err)
    }

    fn open(&self, context: TxnContext, last: Option<&TxnHandle>) -> Arc<TxnHandle> {
        let is_spread = last.is_none_or(|last| last.txn().is_large());
        let (bytes_taken, error) = Default::default();
        let txn = LaneTxn { context, is_spread, bytes_taken, error };
        let seed = self.seed.wrapping_add(context.serial);
        let lanes = LaneGroup::new(self.admission.clone(), Some(txn), seed);
        let result =
            Arc::new(TxnResult::new(self.dropped_commits.clone(), self.admission.local_thread));
        Arc::new(TxnHandle { lanes, result })
    }
}

/// A call of `begin`. Dropping it leaves the queue.
pub struct BeginFuture {
    queue: Arc<BeginQueue>,
    first_polled: Option<Time>,
    /// Its number in the queue.
    position: Option<u64>,
    takes_rewind_at: Option<Time>,
    alarm: Option<AlarmId>,
}

impl BeginFuture {
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<Arc<TxnHandle>, CommitError>> {
        let result = std::task::ready!(self.attempt(waker));
        self.leave();
        Poll::Ready(result)
    }

    fn attempt(&mut self, waker: &Waker) -> Poll<Result<Arc<TxnHandle>, CommitError>> {
        let Admission { settings, clock, process, inboxes, .. } = &*self.queue.admission;
        let fatal = |cause| CommitError::Fatal { cause, maybe_committed: false };
        process.check().map_err(fatal)?;
        let (now, timeout) = (clock.now(), settings.admission_timeout());
        let deadline = *self.first_polled.get_or_insert(now) + timeout;
        let takes_rewind_at = self.takes_rewind_at.unwrap_or(now + OWNER_FIRST).min(deadline);
        let if_waiting = Some(waker).filter(|_| now < takes_rewind_at);
        let mut state = self.queue.state.lock();
        let is_held =
            match state.last.as_ref().map(|last| last.result.take_unseen_rewind(if_waiting)) {
                Some(Poll::Ready(Some((cause, rewind)))) => {
                    return Poll::Ready(Err(CommitError::Aborted { cause, rewind }));
                }
                rewind => matches!(rewind, Some(Poll::Pending)),
            };
        self.takes_rewind_at = is_held.then_some(takes_rewind_at);
        if let Some(cause) = state.closed.clone() {
            return Poll::Ready(Err(fatal(cause)));
        }
        let is_first = state.waiting.keys().next().copied() == self.position;
        if let Some(context) = state.next.take_if(|_| is_first && !is_held) {
            let opened = self.queue.open(context, state.last.as_deref());
            return Poll::Ready(Ok(state.last.insert(opened).clone()));
        }
        state.next_number += 1;
        let number = *self.position.get_or_insert(state.next_number);
        if now >= deadline {
            let message = format!("begin waited {timeout:?} for the last transaction to end");
            let cause = Error::new(ErrorKind::TimedOut, message);
            return Poll::Ready(Err(CommitError::Busy { cause }));
        }
        state.waiting.insert(number, waker.clone());
        drop(state);
        inboxes.first().set_alarm(&mut self.alarm, self.takes_rewind_at.unwrap_or(deadline), waker);
        Poll::Pending
    }

    fn leave(&mut self) {
        let Admission { process, inboxes, clock, recorders, .. } = &*self.queue.admission;
        let Some(since) = self.first_polled.take().filter(|_| process.is_current()) else { return };
        let waited = self.position.map_or(Duration::ZERO, |_| clock.now() - since);
        recorders.record(0, &[Measurement::BeginWaited(waited)]);
        let Some(number) = self.position.take() else { return };
        inboxes.first().cancel_alarm(self.alarm.take());
        let mut wakeups = Wakeups::default();
        let mut state = self.queue.state.lock();
        state.waiting.remove(&number);
        state.wake_first(&mut wakeups);
    }
}

impl Drop for BeginFuture {
    fn drop(&mut self) {
        self.leave();
    }
}
