//! A timerfd, since tokio's own timers round up to a millisecond or two.

use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::time::Time;

pub struct Timer {
    fd: AsyncFd<OwnedFd>,
    armed: Time,
}

impl Timer {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let fd = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        // SAFETY: an `OwnedFd` owns its descriptor, and this one is never replaced.
        let fd = unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?;
        Ok(Self { fd, armed: Time::NEVER })
    }

    /// Makes the timer expire no later than the deadline.
    ///
    /// Deadlines move later with every reply, and following them would cost a system call each.
    /// Not following costs one early expiry, after which an idle shard sleeps to its true deadline.
    pub fn arm_by(&mut self, deadline: Time) {
        if deadline < self.armed {
            const BILLION: u64 = 1_000_000_000;
            let at = deadline.0.max(1); // Zero would disarm it.
            let it_value = Timespec { tv_sec: (at / BILLION) as _, tv_nsec: (at % BILLION) as _ };
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            timerfd_settime(&self.fd, TimerfdTimerFlags::ABSTIME, &once)
                .expect("a timerfd takes any valid time");
            self.armed = deadline;
        }
    }

    /// Whether it has expired since the last call. Either way, its next expiry wakes the task.
    pub fn has_expired(&mut self, cx: &mut Context<'_>) -> bool {
        let mut expired = false;
        // Every expiry is a new edge for epoll, so the descriptor need not be read.
        while let Poll::Ready(Ok(mut readiness)) = self.fd.poll_read_ready(cx) {
            readiness.clear_ready();
            self.armed = Time::NEVER;
            expired = true;
        }
        expired
    }
}
