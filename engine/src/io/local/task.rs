//! Has tokio wake a task for a local producer's descriptor and deadline.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::Result;
use crate::io::descriptors;
use crate::io::timer::AsyncTimer;
use crate::time::Time;

pub struct TaskEvents {
    descriptor: AsyncFd<Arc<OwnedFd>>,
    timer: AsyncTimer,
    /// Since the task last slept.
    pub was_readable: bool,
}

impl TaskEvents {
    /// It panics outside a runtime that has I/O turned on.
    pub fn new(descriptor: Arc<OwnedFd>) -> Result<Self> {
        // SAFETY: the `Arc` keeps the descriptor open, and nothing can replace it there.
        let descriptor = unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }
            .map_err(|cause| descriptors::failure("cannot register with tokio", &cause.into()))?;
        Ok(Self { descriptor, timer: AsyncTimer::new()?, was_readable: false })
    }

    /// Has whatever comes later wake the task. Call it before looking for work.
    pub fn watch(&mut self, cx: &mut Context<'_>) {
        self.timer.watch(cx);
        while let Poll::Ready(Ok(mut readiness)) = self.descriptor.poll_read_ready(cx) {
            readiness.clear_ready();
            self.was_readable = true;
        }
    }

    pub fn sleep_until(&mut self, deadline: Time) {
        self.was_readable = false;
        self.timer.arm_by(deadline);
    }
}
