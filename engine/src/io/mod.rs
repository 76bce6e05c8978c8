//! Sockets, timers and threads: everything that a [`Machine`](crate::port::Machine) leaves to
//! its driver.
//!
//! `threads` starts a `driver` per shard. The driver's `connection`s are made by `dial`, pass
//! through `tls` where it is configured, and end in a `backend`: `uring` or `epoll`.

mod backend;
mod borrowed;
mod connection;
mod descriptors;
mod dial;
mod doorbell;
mod driver;
mod epoll;
mod offload;
mod operation;
mod outbox;
mod probe;
mod stuck;
mod threads;
mod timer;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;
mod uring;

pub use borrowed::Borrowed;
pub use probe::probe_uring;
pub use threads::start;
