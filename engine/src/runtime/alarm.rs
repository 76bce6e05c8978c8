//! A timer for a future, which the first shard keeps. So it needs no runtime.

use std::sync::Arc;
use std::task::Waker;

use super::admission::Admission;
use super::inbox::AlarmId;
use crate::time::Time;

/// Dropping it cancels it.
pub struct Alarm {
    admission: Arc<Admission>,
    id: Option<AlarmId>,
}

impl Alarm {
    pub fn new(admission: &Arc<Admission>) -> Self {
        Self { admission: admission.clone(), id: None }
    }

    /// If the time is still to come, the waker is woken then, in place of any earlier one.
    pub fn is_due(&mut self, time: Time, waker: &Waker) -> bool {
        let is_due = self.admission.clock.now() >= time;
        if !is_due && time < Time::NEVER {
            self.admission.inboxes.first().set_alarm(&mut self.id, time, waker);
        }
        is_due
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if self.admission.process.is_current() {
            self.admission.inboxes.first().cancel_alarm(self.id);
        }
    }
}
