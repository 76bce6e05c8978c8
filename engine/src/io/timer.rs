//! A timerfd, since the timeouts of tokio and of epoll round up to a millisecond or two.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::task::{Context, Poll};
use std::time::Duration;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::descriptors;
use crate::Result;
use crate::time::Time;

const MAKING: &str = "cannot make a timer";

/// Deadlines move later with every reply, and following them would cost a change of the timer each,
/// which in a virtual machine takes microseconds. Not following costs one early expiry. And a caller
/// that works out its timeout twice for one deadline gives two that differ a little.
pub fn must_rearm(armed: Time, deadline: Time) -> bool {
    deadline + Duration::from_micros(2) < armed
}

/// Every expiry is a new edge for epoll, so the descriptor need not be read.
pub struct Timer {
    fd: OwnedFd,
    armed: Time,
}

impl Timer {
    pub fn new() -> Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let fd = timerfd_create(TimerfdClockId::Monotonic, flags)
            .map_err(|cause| descriptors::failure(MAKING, &cause.into()))?;
        Ok(Self { fd, armed: Time::NEVER })
    }

    /// Makes the timer expire no later than the deadline.
    pub fn arm_by(&mut self, deadline: Time) {
        if must_rearm(self.armed, deadline) {
            const BILLION: u64 = 1_000_000_000;
            let at = deadline.0.max(1); // Zero would disarm it.
            let it_value = Timespec { tv_sec: (at / BILLION) as _, tv_nsec: (at % BILLION) as _ };
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            timerfd_settime(&self.fd, TimerfdTimerFlags::ABSTIME, &once)
                .expect("a timerfd takes any valid time");
            self.armed = deadline;
        }
    }

    pub fn on_expired(&mut self) {
        self.armed = Time::NEVER;
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl AsRawFd for Timer {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}

/// One that wakes a task of tokio's.
pub struct AsyncTimer(AsyncFd<Timer>);

impl AsyncTimer {
    pub fn new() -> Result<Self> {
        // SAFETY: a `Timer` owns its descriptor, and never replaces it.
        let registered =
            unsafe { AsyncFd::register_with_interest(Timer::new()?, Interest::READABLE) };
        registered.map(Self).map_err(|cause| descriptors::failure(MAKING, &cause.into()))
    }

    pub fn arm_by(&mut self, deadline: Time) {
        self.0.get_mut().arm_by(deadline);
    }

    /// Has the next expiry wake the task. Call it whenever the task runs.
    pub fn watch(&mut self, cx: &mut Context<'_>) {
        while let Poll::Ready(Ok(mut readiness)) = self.0.poll_read_ready_mut(cx) {
            readiness.clear_ready();
            readiness.get_inner_mut().on_expired();
        }
    }
}
