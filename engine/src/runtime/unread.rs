//! Logs records that failed with nobody reading their receipts.

use std::panic::catch_unwind;
use std::sync::OnceLock;
use std::task::Waker;
use std::time::Duration;

use super::failures::FailureSum;
use super::sync::Mutex;
use crate::io::clock::Clock;
use crate::time::Time;

const GAP: Duration = Duration::from_secs(1);

/// It logs at most one line a second. What it holds back is summed into the next.
pub struct UnreadFailures {
    clock: Clock,
    /// What is held back, and when the next line may be logged.
    state: Mutex<(FailureSum, Time)>,
    /// Has the first shard call `log_if_due`.
    pub reminder: OnceLock<Waker>,
    /// Once the process is exiting, or a local producer is dropped: every failure since, read or not.
    pub last_report: Mutex<Option<FailureSum>>,
}

impl UnreadFailures {
    pub fn new(clock: Clock) -> Self {
        let (state, reminder, last_report) = Default::default();
        Self { clock, state, reminder, last_report }
    }

    pub fn add(&self, failed: &FailureSum) {
        let was_holding = {
            let (held, _) = &mut *self.state.lock();
            let was_holding = held.0.is_some();
            held.add(failed);
            was_holding
        };
        if self.log_if_due(self.clock.now()).is_some() && !was_holding {
            self.reminder.get().inspect(|reminder| reminder.wake_by_ref());
        }
    }

    /// Tells when what is still held back will be due.
    pub fn log_if_due(&self, now: Time) -> Option<Time> {
        match &mut *self.state.lock() {
            (FailureSum(None), _) => return None,
            (_, next) if now < *next => return Some(*next),
            (_, next) => *next = now + GAP,
        }
        self.log_the_rest();
        None
    }

    pub fn log_the_rest(&self) {
        if let FailureSum(Some(failed)) = self.take_the_rest() {
            // A subscriber that panics must not keep others from being told.
            let _ = catch_unwind(|| tracing::warn!("{failed}; their receipts were dropped unread"));
        }
    }

    pub fn take_the_rest(&self) -> FailureSum {
        std::mem::take(&mut self.state.lock().0)
    }
}

impl Drop for UnreadFailures {
    fn drop(&mut self) {
        self.log_the_rest();
    }
}
