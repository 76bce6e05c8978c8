//! Logs records that failed with nobody reading their receipts.

use std::sync::OnceLock;
use std::task::Waker;
use std::time::Duration;

use super::failures::FailureSum;
use super::sync::{AtomicBool, Mutex, Ordering::Relaxed};
use crate::io::clock::Clock;
use crate::time::Time;

const GAP: Duration = Duration::from_secs(1);

/// It logs at most one line a second. What it holds back is summed into the next.
pub struct UnreadFailures {
    clock: Clock,
    /// What is held back, and when the next line may be logged.
    state: Mutex<(FailureSum, Time)>,
    is_holding: AtomicBool,
    /// Has the first core call `log_if_due`.
    pub reminder: OnceLock<Waker>,
}

impl UnreadFailures {
    pub fn new(clock: Clock) -> Self {
        let (state, is_holding, reminder) = Default::default();
        Self { clock, state, is_holding, reminder }
    }

    pub fn add(&self, failed: &FailureSum) {
        let was_holding = {
            let (held, _) = &mut *self.state.lock();
            held.add(failed);
            self.is_holding.swap(true, Relaxed)
        };
        if self.log_if_due(self.clock.now()).is_some() && !was_holding {
            self.reminder.get().inspect(|reminder| reminder.wake_by_ref());
        }
    }

    /// Tells when what is still held back will be due.
    pub fn log_if_due(&self, now: Time) -> Option<Time> {
        if self.is_holding.load(Relaxed) {
            let mut state = self.state.lock();
            if now < state.1 {
                return Some(state.1);
            }
            state.1 = now + GAP;
            drop(state);
            self.log_the_rest();
        }
        None
    }

    pub fn log_the_rest(&self) {
        if let FailureSum(Some(failed)) = self.take_the_rest() {
            tracing::warn!("{failed}; their receipts were dropped unread");
        }
    }

    pub fn take_the_rest(&self) -> FailureSum {
        let (held, _) = &mut *self.state.lock();
        self.is_holding.store(false, Relaxed);
        std::mem::take(held)
    }
}

impl Drop for UnreadFailures {
    fn drop(&mut self) {
        self.log_the_rest();
    }
}
