//! What the server's thread shares with its handle.

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::ports::Ports;

pub(super) struct ServerState {
    pub start: Instant,
    /// Never locked before the model.
    pub ports: Mutex<Ports>,
    pub stopping: AtomicBool,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
