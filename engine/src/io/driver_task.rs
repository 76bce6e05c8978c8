//! Runs a driver as one task of a tokio runtime.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::task::coop::unconstrained;

use super::backend::Backend;
use super::driver::Driver;
use super::timer::AsyncTimer;
use super::waker::DriverWaker;
use crate::io_event::Machine;
use crate::{Result, Settings};

/// Used only on the runtime that made it. On io_uring, it leaks its sockets unless it is closed.
pub struct DriverTask<B: Backend> {
    driver: Driver<B::Socket>,
    pub waker: Arc<DriverWaker>,
    timer: AsyncTimer,
}

impl<B: Backend> DriverTask<B> {
    pub fn new(settings: Arc<Settings>) -> Result<Self> {
        let (timer, waker) = (AsyncTimer::new()?, Arc::<DriverWaker>::default());
        Ok(Self { driver: Driver::new(settings, (), waker.clone().into()), waker, timer })
    }

    /// Drives the machine until it is finished.
    pub async fn run(&mut self, machine: &mut impl Machine) {
        self.waker.set_task(Some(poll_fn(|cx| Poll::Ready(cx.waker().clone())).await));
        loop {
            // A pass is bounded already, and tokio's budget would hide the last sockets from it.
            unconstrained(poll_fn(|cx| self.pass(cx, machine))).await;
            if machine.is_finished() {
                return;
            }
            B::yield_to_reactor().await;
        }
    }

    /// Closes every connection, and waits for the kernel to release their buffers.
    pub async fn close(mut self) {
        self.waker.set_task(None);
        self.driver.close();
        poll_fn(|cx| self.driver.poll_released(cx)).await;
    }

    /// `Pending` means that the thread may sleep.
    fn pass(&mut self, cx: &mut Context<'_>, machine: &mut impl Machine) -> Poll<()> {
        self.waker.arm();
        self.timer.watch(cx);
        let Some(deadline) = self.driver.pass(cx, machine) else { return Poll::Ready(()) };
        self.timer.arm_by(deadline);
        Poll::Pending
    }
}
