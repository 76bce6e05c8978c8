//! The internals of the `kring` producer. Nothing here is stable, except what `kring` exports.

#[cfg(not(target_os = "linux"))]
compile_error!("kring runs on Linux only: it is built on io_uring and epoll");

pub mod batch;
pub mod cluster;
pub mod core;
pub mod error;
pub mod intake;
pub mod io;
pub mod link;
pub mod port;
pub mod remedy;
pub mod security;
pub mod settings;
pub mod shard;
pub mod stats;
pub mod time;
pub mod txn;
pub mod wire;

pub use error::{Error, ErrorKind};
pub use settings::{Acks, Address, Compression, Io, Partitioner, Settings};
