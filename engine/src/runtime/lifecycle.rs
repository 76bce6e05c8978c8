//! Whether a producer is starting, running, draining, stopping or terminated.

use std::task::{Poll, Waker};

use super::sync::{Mutex, WakerSet, Wakeups};
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

pub struct Lifecycle(Mutex<LifecycleState>);

#[derive(Default)]
struct LifecycleState {
    has_started: bool,
    stage: Stage,
    running_shards: usize,
    is_terminated: bool,
    wakers: WakerSet,
}

#[derive(Clone, Default)]
pub enum Stage {
    #[default]
    Running,
    /// Nothing is admitted, and what was is delivered until the deadline.
    Draining(Time),
    /// Whatever is left fails with this cause.
    Stopping(Error),
}

impl Lifecycle {
    pub fn new(running_shards: usize) -> Self {
        Self(Mutex::new(LifecycleState { running_shards, ..Default::default() }))
    }

    /// Mail follows each change.
    pub fn stage(&self) -> Stage {
        self.0.lock().stage.clone()
    }

    pub fn start(&self) {
        let mut wakeups = Wakeups::default();
        let mut state = self.0.lock();
        state.has_started = true;
        state.wakers.wake(&mut wakeups);
    }

    /// A stage only ever follows an earlier one, a deadline only comes nearer, and the first cause
    /// stands. Tells whether it was not yet stopping.
    pub fn advance(&self, next: Stage) -> bool {
        let stage = &mut self.0.lock().stage;
        *stage = match (&*stage, next) {
            (Stage::Stopping(_), _) => return false,
            (Stage::Draining(earlier), Stage::Draining(new)) => Stage::Draining(new.min(*earlier)),
            (_, next) => next,
        };
        true
    }

    /// Gives the cause of the stop if this was the last shard.
    pub fn on_shard_ended(&self) -> Option<Error> {
        let mut state = self.0.lock();
        state.running_shards -= 1;
        match &state.stage {
            Stage::Stopping(cause) if state.running_shards == 0 => Some(cause.clone()),
            _ => None,
        }
    }

    pub fn terminate(&self, wakeups: &mut Wakeups) {
        let mut state = self.0.lock();
        state.is_terminated = true;
        state.wakers.wake(wakeups);
    }

    /// A start that fails is reported only once the threads have ended.
    pub fn poll_started(&self, waker: Option<&Waker>) -> Poll<Result<()>> {
        let mut state = self.0.lock();
        match &state.stage {
            _ if state.has_started => return Poll::Ready(Ok(())),
            Stage::Stopping(cause) if state.is_terminated => {
                return Poll::Ready(Err(cause.clone()));
            }
            _ => state.wakers.add(waker),
        }
        Poll::Pending
    }

    /// Ready once every thread has ended and every descriptor is closed.
    pub fn poll_terminated(&self, waker: Option<&Waker>) -> Poll<()> {
        let mut state = self.0.lock();
        if state.is_terminated {
            return Poll::Ready(());
        }
        state.wakers.add(waker);
        Poll::Pending
    }
}

pub fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the producer is closed")
}
