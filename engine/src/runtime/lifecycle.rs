//! A producer's life: starting, running, draining, stopping and gone.

use std::task::{Poll, Waker};
use std::time::Duration;

use super::hub::{Hub, closed};
use super::inbox::Mail;
use super::sync::{AtomicBool, Mutex, Ordering::Relaxed, Wakeups, Watchers};
use crate::Error;
use crate::time::Time;

pub struct Lifecycle {
    /// Spares the cores a lock at every turn. Mail follows each change.
    is_ending: AtomicBool,
    state: Mutex<State>,
}

struct State {
    has_started: bool,
    stage: Stage,
    running_cores: usize,
    is_gone: bool,
    watchers: Watchers,
}

#[derive(Clone)]
pub enum Stage {
    Running,
    /// Nothing is admitted, and what was is delivered until the deadline.
    Draining(Time),
    /// Whatever is left fails with this cause.
    Stopping(Error),
}

impl Lifecycle {
    pub fn new(cores: usize) -> Self {
        let state = State {
            has_started: false,
            stage: Stage::Running,
            running_cores: cores,
            is_gone: false,
            watchers: Watchers::default(),
        };
        Self { is_ending: AtomicBool::new(false), state: Mutex::new(state) }
    }

    pub fn stage(&self) -> Stage {
        if self.is_ending.load(Relaxed) { self.state.lock().stage.clone() } else { Stage::Running }
    }

    pub fn start(&self) {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        state.has_started = true;
        state.watchers.wake(&mut wakeups);
    }

    /// A start that fails is reported only once the threads have ended.
    pub fn poll_started(&self, waker: Option<&Waker>) -> Poll<Result<(), Error>> {
        let mut state = self.state.lock();
        match &state.stage {
            _ if state.has_started => return Poll::Ready(Ok(())),
            Stage::Stopping(cause) if state.is_gone => return Poll::Ready(Err(cause.clone())),
            _ => state.watchers.add(waker),
        }
        Poll::Pending
    }

    /// Ready once every thread has ended and every descriptor is closed.
    pub fn poll_gone(&self, waker: Option<&Waker>) -> Poll<()> {
        let mut state = self.state.lock();
        if state.is_gone {
            return Poll::Ready(());
        }
        state.watchers.add(waker);
        Poll::Pending
    }
}

impl Hub {
    /// Refuses new records, aborts an open transaction, and delivers the rest within the timeout.
    pub fn close(&self, timeout: Duration) {
        let deadline = self.clock.now() + timeout;
        self.move_on(&closed(), |stage| match stage {
            Stage::Running => Some(Stage::Draining(deadline)),
            Stage::Draining(earlier) => Some(Stage::Draining(deadline.min(*earlier))),
            Stage::Stopping(_) => None,
        });
    }

    /// For when the last handle is dropped. A close that is under way keeps its own deadline.
    pub fn close_in_background(&self) {
        if self.process.is_current() && matches!(self.life.stage(), Stage::Running) {
            self.close(self.settings.delivery_timeout);
        }
    }

    /// Ends the producer at once. The first cause stands.
    pub fn stop(&self, cause: &Error) {
        self.move_on(cause, |stage| match stage {
            Stage::Running | Stage::Draining(_) => Some(Stage::Stopping(cause.clone())),
            Stage::Stopping(_) => None,
        });
    }

    /// Lanes are closed first, so that a core that sees the new stage has every ticket in its mail.
    fn move_on(&self, refusal: &Error, next: impl FnOnce(&Stage) -> Option<Stage>) {
        if !self.process.is_current() {
            return;
        }
        self.lanes.close(self, refusal);
        self.desk.close(self, refusal);
        let mut wakeups = Wakeups::default();
        {
            let mut state = self.life.state.lock();
            let Some(stage) = next(&state.stage) else { return };
            state.stage = stage;
        }
        self.life.is_ending.store(true, Relaxed);
        self.hurry(&mut wakeups);
        self.mailboxes.iter().for_each(|mailbox| mailbox.post(Mail::Nudge, &mut wakeups));
    }

    /// The last call for each core, however it ended.
    pub fn core_ended(&self, core: usize, panic: Option<Error>) {
        self.stop(&panic.unwrap_or_else(closed));
        self.mailboxes[core].close();
        let cause = {
            let mut state = self.life.state.lock();
            state.running_cores -= 1;
            match &state.stage {
                Stage::Stopping(cause) if state.running_cores == 0 => cause.clone(),
                _ => return,
            }
        };
        // Woken last, so that a waker that panics leaves nobody waiting.
        let mut wakeups = Wakeups::default();
        self.lanes.sweep(&cause, &mut wakeups);
        self.desk.sweep(&cause, &mut wakeups);
        self.budget.free_the_pool();
        self.unread_failures.log_the_rest();
        let mut state = self.life.state.lock();
        state.is_gone = true;
        state.watchers.wake(&mut wakeups);
    }
}
