//! Keeps a forked child from using what its parent's threads held.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use crate::{Error, ErrorKind, Result};

/// How many forks lie between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that made something. A forked child has a copy of it, but none of its threads.
#[derive(Clone, Copy)]
pub struct Process(u32);

impl Default for Process {
    fn default() -> Self {
        Self::current()
    }
}

impl Process {
    pub fn current() -> Self {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        static HOOK: Once = Once::new();
        // SAFETY: the handler only changes an atomic, which is allowed in a forked child.
        HOOK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        Self(FORKS.load(Relaxed))
    }

    #[inline(always)]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    /// Call it before taking a lock: one that a thread held at the fork is never released.
    #[inline(always)]
    pub fn check(self) -> Result<()> {
        if self.is_current() { Ok(()) } else { Err(forked()) }
    }
}

#[cold]
fn forked() -> Error {
    let message = "the producer was made before a fork, and its threads stayed in the parent: \
                   connect a new one in this process";
    Error::new(ErrorKind::Misuse, message)
}

/// A mutex of which a forked child has its own, since its parent's may be locked at the fork.
/// They are used in turn, so a distant descendant finds an ancestor's value.
#[derive(Default)]
pub struct PerProcess<T>([Mutex<T>; 8]);

impl<T> PerProcess<Vec<T>> {
    pub const fn empty() -> Self {
        Self([const { Mutex::new(Vec::new()) }; _])
    }
}

impl<T> PerProcess<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let own = &self.0[Process::current().0 as usize % self.0.len()];
        own.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
