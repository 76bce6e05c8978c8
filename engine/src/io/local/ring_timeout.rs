//! A timeout that stands on a ring from one wait to the next.
//!
//! That of `io_uring_enter` is set and cancelled in each call, which cost a fifth more CPU at 5,000
//! requests a second in a virtual machine.

use std::{fs, mem};

use io_uring::squeue::{Entry, Flags};
use io_uring::types::{TimeoutFlags, Timespec};
use io_uring::{cqueue, opcode};

use crate::io::clock::Clock;
use crate::io::timer::must_rearm;
use crate::time::Time;

const TIMEOUT: u64 = u64::MAX;
const UPDATE: u64 = TIMEOUT - 1;
/// That its entries have.
pub const LOWEST_DATA: u64 = UPDATE;

pub struct RingTimeout {
    armed: Time,
    /// The kernel reads it when it takes the entry.
    time: Box<Timespec>,
    /// A relative time runs only from when the sends before it are done. But older kernels take an
    /// absolute one as the host's, even in a time namespace.
    is_absolute: bool,
}

impl RingTimeout {
    pub fn new() -> Self {
        let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
        let is_absolute = !offsets.contains(|digit| matches!(digit, '1'..='9'));
        Self { armed: Time::NEVER, time: Box::default(), is_absolute }
    }

    /// Gives the entry, if one is needed, that makes it end no later than the deadline.
    pub fn arm_by(&mut self, deadline: Time, can_skip_completion: bool) -> Option<Entry> {
        if !must_rearm(self.armed, deadline) {
            return None;
        }
        let (origin, flags) = match self.is_absolute {
            true => (Time(0), TimeoutFlags::ABS),
            false => (Clock::System.now(), TimeoutFlags::empty()),
        };
        *self.time = Timespec::from(deadline - origin);
        if mem::replace(&mut self.armed, deadline) == Time::NEVER {
            return Some(opcode::Timeout::new(&*self.time).flags(flags).build().user_data(TIMEOUT));
        }
        // If the timeout has just ended, this fails, and the wait ends at once.
        let update = opcode::TimeoutUpdate::new(TIMEOUT, &*self.time).flags(flags).build();
        let quiet = if can_skip_completion { Flags::SKIP_SUCCESS } else { Flags::empty() };
        Some(update.flags(quiet).user_data(UPDATE))
    }

    /// Takes every completion of the ring.
    pub fn on_completion(&mut self, completion: &cqueue::Entry) {
        if completion.user_data() == TIMEOUT {
            self.armed = Time::NEVER;
        }
    }
}
