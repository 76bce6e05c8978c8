//! Tells a local producer's thread from all others.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The thread that does a producer's I/O, if that is a caller's.
///
/// std's own id cannot be read while a thread's locals are destroyed, or as the process exits.
#[derive(Clone, Copy, Default)]
pub struct LocalThread(u64);

thread_local!(static CURRENT: Cell<u64> = const { Cell::new(0) });

impl LocalThread {
    /// For a producer that has threads of its own.
    pub const NONE: Self = Self(0);

    pub fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        if CURRENT.get() == 0 {
            CURRENT.set(NEXT.fetch_add(1, Relaxed));
        }
        Self(CURRENT.get())
    }

    pub fn is_some(self) -> bool {
        self.0 != 0
    }

    pub fn is_current(self) -> bool {
        self.is_some() && self.0 == CURRENT.get()
    }
}
