//! What differs between io_uring and epoll, for a caller's thread.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use crate::io::backend::Socket;
use crate::time::Time;

/// A handle that its sockets share. They wake nobody: instead, each call that may find an event
/// tells whether it has, and so whether the driver needs a pass.
///
/// `awaits_send` says that the end of a send is an event even if it took all its bytes.
pub trait Reactor: Clone + 'static {
    type Socket: Socket<Reactor = Self>;

    /// Readable when `wait` would find an event.
    fn descriptor(&self) -> Arc<OwnedFd>;

    /// A write to this ends a wait, here or on the descriptor.
    fn eventfd(&self) -> Arc<OwnedFd>;

    /// Starts what the sockets have queued, and waits for an event until then, or not at all.
    fn wait(&self, until: Option<Time>, awaits_send: bool) -> io::Result<bool>;

    /// Only starts what the sockets have queued.
    fn submit(&self, _awaits_send: bool) -> io::Result<bool> {
        Ok(false)
    }

    /// Whether the descriptor has shown an event that `wait` has yet to find. A caller that waits for
    /// its edges would not be told again.
    fn is_behind(&self) -> io::Result<bool> {
        Ok(false)
    }
}
