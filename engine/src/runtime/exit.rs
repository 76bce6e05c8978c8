//! Lets the process's exit wait for the records of producers that are still running.

use std::io::{self, Write};
use std::panic::catch_unwind;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use super::failures::FailureSum;
use super::flush_tracker::Barrier;
use super::hub::Hub;
use super::outcome::CommitError;
use super::scope::Scope;
use super::sync::{AtomicBool, Mutex, Ordering::Relaxed};
use crate::security::fork::{PerProcess, at_exit};
use crate::{Error, ErrorKind};

/// How long shards get to fail what is left. The thread that exits may be one of them.
const STOPPING: Duration = Duration::from_secs(1);

/// Those whose threads are running.
static PRODUCERS: PerProcess<Vec<Arc<Hub>>> = PerProcess::empty();

/// One producer's part in the exit.
#[derive(Default)]
pub struct Exit {
    has_begun: AtomicBool,
    /// The failures since it began, and those that had yet to be logged.
    left: Mutex<FailureSum>,
}

impl Exit {
    /// From then on, records for a broker that is out of reach fail at once.
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Relaxed)
    }

    pub fn note_failure(&self, failed: &FailureSum) {
        if self.has_begun() {
            self.left.lock().add(failed);
        }
    }
}

pub fn register(hub: &Arc<Hub>) {
    extern "C" fn handler() {
        // A log subscriber may panic this late, and that must not change the exit status.
        let _ = catch_unwind(wait_for_all);
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| at_exit(handler));
    PRODUCERS.lock().push(hub.clone());
}

pub fn unregister(hub: &Arc<Hub>) {
    PRODUCERS.lock().retain(|known| !Arc::ptr_eq(known, hub));
}

pub fn out_of_reach(last_cause: Option<Error>) -> Error {
    let message = "the process is exiting, and the broker is out of reach";
    Error::new(ErrorKind::Closed, message).after(last_cause)
}

fn wait_for_all() {
    let start = Instant::now();
    let all = PRODUCERS.lock().clone();
    let ours = all.into_iter().filter(|hub| hub.process.is_current());
    // They all begin before any is waited for, so that their timeouts run together.
    let begun: Vec<_> = ours.map(Exiting::begin).collect();
    for left in begun.into_iter().filter_map(|exiting| exiting.finish(start)) {
        let _ = writeln!(io::stderr(), "kring: at exit, {left}");
    }
}

struct Exiting {
    hub: Arc<Hub>,
    records: Barrier,
    /// A commit that is under way. An open transaction can only abort, so it is not waited for.
    commit: Option<Arc<Scope>>,
}

impl Exiting {
    fn begin(hub: Arc<Hub>) -> Self {
        // A log subscriber may no longer work.
        *hub.exit.left.lock() = hub.unread_failures.take_the_rest();
        hub.exit.has_begun.store(true, Relaxed);
        Self { records: hub.lanes.barrier(&hub), commit: hub.desk.committing(), hub }
    }

    /// Tells what was left.
    fn finish(mut self, start: Instant) -> Option<String> {
        let hub = self.hub.clone();
        // A close that is under way ends the wait sooner, at its own deadline.
        let timeout = hub.settings.exit_timeout;
        if !self.wait(start + timeout) {
            let message = format!("the process waited {timeout:?} for delivery, and then exited");
            hub.stop(&Error::new(ErrorKind::Closed, message));
            if !self.wait(Instant::now() + STOPPING) {
                return Some("a shard's thread is blocked, so what it holds may be lost".into());
            }
        }
        match self.commit {
            Some(scope) => scope.result()?.err().map(|error| match error {
                CommitError::Fatal { maybe_committed: true, .. } => error.to_string(),
                _ => format!("a transaction was not committed: {}", error.cause()),
            }),
            None => hub.exit.left.lock().0.as_ref().map(ToString::to_string),
        }
    }

    /// It polls, since this thread's locals, and so its waker, may be gone.
    fn wait(&mut self, deadline: Instant) -> bool {
        loop {
            let has_ended = self.commit.as_ref().is_none_or(|scope| scope.result().is_some());
            let is_done = has_ended && self.records.is_done(None);
            if is_done || Instant::now() >= deadline {
                return is_done;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
