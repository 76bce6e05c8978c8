//! Sockets, timers and threads: everything that a [`Machine`](crate::io_event::Machine) leaves to
//! its driver.
//!
//! `threads` starts a `driver` per shard. The driver's `connection`s are made by `dial`, pass
//! through `tls` where it is configured, and end in a `backend`: `uring` or `epoll`.

mod backend;
mod blocking;
pub mod clock;
mod connection;
mod descriptors;
mod dial;
mod driver;
mod epoll;
mod job_limit;
mod offload;
mod operation;
mod outbox;
mod probe;
mod threads;
mod timer;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;
mod uring;
mod waker;

pub use blocking::BlockingDriver;
pub use probe::probe_uring;
pub use threads::start;
