//! Blocking on a poll function, with no runtime.

use std::cell::Cell;
use std::task::{Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use parking::Parker;

use super::lane_lock::runs_callers_code;
use crate::io::local::LocalThread;
use crate::security::fork::Process;
use crate::{Error, ErrorKind, Result};

thread_local!(static PARKER: Cell<Option<(Process, Parker)>> = const { Cell::new(None) });

thread_local!(static IS_SHARD: Cell<bool> = const { Cell::new(false) });

/// A shard runs callers' wakers and drops their buffers. If those waited for it, it would hang.
pub fn forbid_on_this_thread() {
    IS_SHARD.set(true);
}

/// This and the next fail where nothing would end the wait.
#[inline]
pub fn block_on<T>(of: LocalThread, poll: impl FnMut(&Waker) -> Poll<T>) -> Result<T> {
    block_for(of, Duration::MAX, poll).expect("the wait has no end")
}

pub fn block_for<T>(
    of: LocalThread,
    timeout: Duration,
    mut poll: impl FnMut(&Waker) -> Poll<T>,
) -> Option<Result<T>> {
    // A thread keeps its parker, so that a wait that is repeated leaves the same waker. It gets a new
    // one in a thread-local's destructor, and after a fork, since a parker has a lock.
    let kept = PARKER.try_with(Cell::take).ok().flatten().filter(|(of, _)| of.is_current());
    let (process, parker): (Process, Parker) = kept.unwrap_or_default();
    let (waker, deadline) = (parker.unparker().into(), Instant::now().checked_add(timeout));
    let value = loop {
        let value = ready(poll(&waker));
        if value.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            break value.map(Ok);
        }
        if let Err(cause) = check_may_block(of) {
            break Some(Err(cause));
        }
        let message = "a waker or a value's drop cannot wait for kring on kring's own thread";
        assert!(!IS_SHARD.get(), "{message}");
        deadline.map_or_else(|| parker.park(), |deadline| _ = parker.park_deadline(deadline));
    };
    let _ = PARKER.try_with(|kept| kept.set(Some((process, parker))));
    value
}

fn check_may_block(of: LocalThread) -> Result<()> {
    let message = if of.is_current() {
        "a blocking wait on a local producer's own thread would stop the I/O that it waits for: \
         await this, or pass it to the producer's `wait`"
    } else if runs_callers_code() {
        "the encoder of a value holds up its lane, so it cannot wait for a producer"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Misuse, message))
}

/// Looks for up to `spin`, which saves the cost of being woken.
pub fn spin_on<T>(spin: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = (!spin.is_zero()).then(Instant::now)?;
    loop {
        let value = look();
        if value.is_some() || start.elapsed() >= spin {
            return value;
        }
        // The shard may be waiting for this very core.
        thread::yield_now();
    }
}

pub fn ready<T>(poll: Poll<T>) -> Option<T> {
    match poll {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}
