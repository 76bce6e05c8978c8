//! Whether a producer is starting, running, draining, stopping or terminated.

use std::sync::Arc;
use std::task::{Poll, Waker};

use slab::Slab;

use super::sync::{Mutex, WakerSet, Wakeups};
use crate::metrics::ProducerName;
use crate::security::fork::Process;
use crate::time::Time;
use crate::{Error, ErrorKind, ProducerState, Result, Settings};

pub struct Lifecycle {
    pub(super) process: Process,
    pub(super) name: String,
    state: Mutex<LifecycleState>,
}

#[derive(Default)]
struct LifecycleState {
    has_started: bool,
    stage: Stage,
    health: ProducerState,
    /// Until it is finished, so that the producer which replaces it has the same metrics.
    claim: Option<ProducerName>,
    /// Those of `Finished` futures, which come and go while the producer runs.
    finish_wakers: Slab<Option<Waker>>,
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
    pub fn new(settings: &Settings) -> Self {
        let claim = ProducerName::claim(settings.shown_id().unwrap_or(&settings.client_id));
        let (name, running_shards) = (claim.as_str().into(), settings.shards);
        let state = LifecycleState { running_shards, claim: Some(claim), ..Default::default() };
        Self { process: Process::current(), name, state: Mutex::new(state) }
    }

    pub fn state(&self) -> ProducerState {
        match self.process.check() {
            Ok(()) => self.state.lock().health.clone(),
            Err(cause) => ProducerState::Finished { cause },
        }
    }

    /// What has ended the producer.
    pub fn first_cause(&self) -> Error {
        match self.state() {
            ProducerState::Finished { cause } => cause,
            _ => closed(),
        }
    }

    pub fn finished(self: &Arc<Self>) -> Finished {
        Finished { lifecycle: self.clone(), key: None }
    }

    /// Tells callers that no more is taken. Gives the first cause.
    pub fn finish(&self, cause: &Error) -> Error {
        let mut wakeups = Wakeups::default();
        let LifecycleState { health, claim, finish_wakers, .. } = &mut *self.state.lock();
        if let ProducerState::Finished { cause: first } = health {
            return first.clone();
        }
        (*health, *claim) = (ProducerState::Finished { cause: cause.clone() }, None);
        wakeups.add(finish_wakers.iter_mut().filter_map(|(_, waker)| waker.take()));
        cause.clone()
    }

    pub(super) fn set_unreachable(&self, cause: Option<Error>) {
        let health = &mut self.state.lock().health;
        if !matches!(health, ProducerState::Finished { .. }) {
            *health = cause.map(|cause| ProducerState::Unreachable { cause }).unwrap_or_default();
        }
    }

    /// Mail follows each change.
    pub fn stage(&self) -> Stage {
        self.state.lock().stage.clone()
    }

    pub fn start(&self) {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        state.has_started = true;
        state.wakers.wake(&mut wakeups);
    }

    /// A stage only ever follows an earlier one, a deadline only comes nearer, and the first cause
    /// stands. Tells whether it was not yet stopping.
    pub fn advance(&self, next: Stage) -> bool {
        let stage = &mut self.state.lock().stage;
        *stage = match (&*stage, next) {
            (Stage::Stopping(_), _) => return false,
            (Stage::Draining(earlier), Stage::Draining(new)) => Stage::Draining(new.min(*earlier)),
            (_, next) => next,
        };
        true
    }

    /// Gives the cause of the stop if this was the last shard.
    pub fn on_shard_ended(&self) -> Option<Error> {
        let mut state = self.state.lock();
        state.running_shards -= 1;
        match &state.stage {
            Stage::Stopping(cause) if state.running_shards == 0 => Some(cause.clone()),
            _ => None,
        }
    }

    pub fn has_no_shards(&self) -> bool {
        self.state.lock().running_shards == 0
    }

    pub fn terminate(&self, wakeups: &mut Wakeups) {
        let mut state = self.state.lock();
        state.is_terminated = true;
        state.wakers.wake(wakeups);
    }

    /// A start that fails is reported only once the threads have ended.
    pub fn poll_started(&self, waker: Option<&Waker>) -> Poll<Result<()>> {
        let mut state = self.state.lock();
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
        let mut state = self.state.lock();
        if state.is_terminated {
            return Poll::Ready(());
        }
        state.wakers.add(waker);
        Poll::Pending
    }
}

/// A call of `finished`.
pub struct Finished {
    lifecycle: Arc<Lifecycle>,
    key: Option<usize>,
}

impl Finished {
    pub fn poll(&mut self, waker: Option<&Waker>) -> Poll<Error> {
        if let Err(forked) = self.lifecycle.process.check() {
            return Poll::Ready(forked);
        }
        let mut wakeups = Wakeups::default();
        let mut state = self.lifecycle.state.lock();
        if let ProducerState::Finished { cause } = &state.health {
            return Poll::Ready(cause.clone());
        }
        if let Some(waker) = waker {
            let key = *self.key.get_or_insert_with(|| state.finish_wakers.insert(None));
            wakeups.discard(state.finish_wakers[key].replace(waker.clone()));
        }
        Poll::Pending
    }
}

impl Drop for Finished {
    fn drop(&mut self) {
        let key = self.key.filter(|_| self.lifecycle.process.is_current());
        let _waker = key.map(|key| self.lifecycle.state.lock().finish_wakers.remove(key));
    }
}

pub fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the producer is closed")
}
