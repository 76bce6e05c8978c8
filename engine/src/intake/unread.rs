//! Logs records that failed with nobody reading their receipts.

use std::time::Duration;

use super::failures::FailureSum;
use super::sync::Mutex;
use crate::time::{Clock, Time};

const GAP: Duration = Duration::from_secs(1);

/// It logs at most one line a second. What it holds back is summed into the next.
pub struct UnreadFailures {
    clock: Clock,
    /// What is held back, and when the next line may be logged.
    state: Mutex<(FailureSum, Time)>,
}

impl UnreadFailures {
    pub fn new(clock: Clock) -> Self {
        Self { clock, state: Mutex::default() }
    }

    pub fn add(&self, failed: &FailureSum) {
        let now = self.clock.now();
        {
            let (held, due) = &mut *self.state.lock();
            held.add(failed);
            if now < *due {
                return;
            }
            *due = now + GAP;
        }
        self.log_the_rest();
    }

    pub fn log_the_rest(&self) {
        let held = std::mem::take(&mut self.state.lock().0);
        if let FailureSum(Some(failed)) = held {
            tracing::warn!("{failed}; their receipts were dropped unread");
        }
    }
}

impl Drop for UnreadFailures {
    fn drop(&mut self) {
        self.log_the_rest();
    }
}
