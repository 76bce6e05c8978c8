//! Sockets, timers and threads: everything that a [`Machine`](crate::io_event::Machine) leaves to
//! its driver.
//!
//! A `driver`'s `connection`s are made by `dial`, pass through `tls` where it is configured, and end
//! in a socket of some `backend`. `threads` starts a `driver_task` for each shard, on tokio, with the
//! sockets of `uring` or `epoll`. `local` has the same two kinds for a caller's thread, with no tokio.

mod backend;
mod blocking;
pub mod clock;
mod connection;
mod descriptors;
mod dial;
mod driver;
mod driver_task;
mod epoll;
mod job_limit;
pub mod local;
mod offload;
mod operation;
mod outbox;
mod probe;
mod send_message;
mod threads;
mod timer;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;
mod uring;
mod waker;

pub use blocking::BlockingDriver;
pub use offload::catch;
pub use probe::probe_uring;
pub use threads::start;
