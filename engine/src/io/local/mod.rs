//! I/O on a caller's own thread, with no runtime: a driver, and the `reactor` that it waits on.
//!
//! That is `epoll`, or `uring`, which has its sockets' operations on a `ring`.

mod buffers;
mod epoll;
mod polled_io;
mod reactor;
mod ring;
mod ring_timeout;
mod task;
mod thread;
mod uring;
mod uring_slot;
mod waker;
mod watcher;

pub use polled_io::{PolledIo, open};
pub use task::TaskEvents;
pub use thread::LocalThread;
pub use waker::LocalWaker;
