//! Work that may block or panic, kept away from the shards and their cores.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use rustix::process::getpid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::sync::oneshot;

use super::job_limit::{self, Permit};
use crate::{Error, ErrorKind, Result};

thread_local! {
    /// Where this thread could run before it was pinned.
    static FORMER_CORES: Cell<Option<CpuSet>> = const { Cell::new(None) };
}

/// Pins this thread, but not those that it offloads to.
pub fn pin_to(core: usize) -> Result<()> {
    let refusal = |cause: &dyn std::fmt::Display| {
        let message = format!(
            "cannot pin a shard to core {core}: {cause}; \
             choose `cores` that exist and are in this process's cpuset"
        );
        Error::new(ErrorKind::System, message)
    };
    if core >= CpuSet::MAX_CPU {
        return Err(refusal(&format_args!("the limit is {}", CpuSet::MAX_CPU - 1)));
    }
    FORMER_CORES.set(sched_getaffinity(None).ok());
    let mut only = CpuSet::new();
    only.set(core);
    sched_setaffinity(None, &only).map_err(|cause| refusal(&cause))
}

/// For a thread that its owner may have pinned: those that it offloads to may also use the cores of
/// the process's main thread.
pub fn offload_to_other_cores() {
    let (Ok(mut cores), Ok(main)) = (sched_getaffinity(None), sched_getaffinity(Some(getpid())))
    else {
        return;
    };
    (0..CpuSet::MAX_CPU).filter(|core| main.is_set(*core)).for_each(|core| cores.set(core));
    FORMER_CORES.set(Some(cores));
}

/// Runs `work` on a thread of its own, which nothing waits for once the future is dropped.
/// `what` names the work and its broker.
pub async fn offload<T: Send + 'static>(
    what: String,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let Permit { thread, waiter: _waiter } = job_limit::admit(&what)?;
    let (sender, receiver) = oneshot::channel();
    let (cores, name) = (FORMER_CORES.get(), what.clone());
    spawn("kring-job".into(), move || {
        let _thread = thread;
        if let Some(cores) = cores {
            // At worst it shares the shard's core.
            let _ = sched_setaffinity(None, &cores);
        }
        let _ = sender.send(catch(&name, work).and_then(|outcome| outcome));
    })?;
    let vanished = |_| Err(Error::new(ErrorKind::Internal, format!("{what} gave no result")));
    receiver.await.unwrap_or_else(vanished)
}

pub fn spawn<T: Send + 'static>(
    name: String,
    body: impl FnOnce() -> T + Send + 'static,
) -> Result<thread::JoinHandle<T>> {
    thread::Builder::new().name(name).spawn(body).map_err(|cause| {
        let message =
            format!("cannot start a thread: {cause}; check `ulimit -u` and the cgroup's pids.max");
        Error::new(ErrorKind::System, message)
    })
}

/// Turns a panic into an error.
pub fn catch<T>(what: &str, work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let literal = panic.downcast_ref::<&str>().copied();
        let text = literal.or(panic.downcast_ref::<String>().map(String::as_str));
        let message = format!("{what} panicked: {}", text.unwrap_or("no message"));
        Error::new(ErrorKind::Internal, message)
    })
}
