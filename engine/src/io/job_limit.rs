//! Bounds the threads that stay blocked after their connection has given up on them.

use std::sync::{Arc, Weak};

use crate::security::fork::{PerProcess, Process};
use crate::{Error, ErrorKind, Result};

/// For each kind of job and address, so that one bad name holds up no other.
const LIMIT: usize = 8;

/// It serves the whole process, since such threads outlive their producer.
static JOBS: PerProcess<Vec<RunningJob>> = PerProcess::empty();

struct RunningJob {
    what: String,
    /// A forked child has none of its parent's threads.
    process: Process,
    thread: Weak<()>,
    waiter: Weak<()>,
}

/// A job is abandoned while `thread` is kept and `waiter` is not.
pub struct Permit {
    pub thread: Arc<()>,
    pub waiter: Arc<()>,
}

/// Refuses a job while too many like it are abandoned.
pub fn admit(what: &str) -> Result<Permit> {
    let mut jobs = JOBS.lock();
    jobs.retain(|job| job.process.is_current() && job.thread.strong_count() > 0);
    let abandoned =
        jobs.iter().filter(|job| job.what == what && job.waiter.strong_count() == 0).count();
    if abandoned >= LIMIT {
        let message = format!(
            "{what} is blocked: {abandoned} earlier attempts have not returned, \
             and no more start until they do"
        );
        return Err(Error::new(ErrorKind::Connection, message));
    }
    let permit = Permit { thread: Arc::default(), waiter: Arc::default() };
    let [thread, waiter] = [&permit.thread, &permit.waiter].map(Arc::downgrade);
    jobs.push(RunningJob { what: what.into(), process: Process::current(), thread, waiter });
    Ok(permit)
}
