//! The internals of the `kring` producer. Nothing here is stable, except what `kring` exports.

pub mod batch;
pub mod cluster;
pub mod core;
pub mod error;
pub mod intake;
pub mod io;
pub mod link;
pub mod port;
pub mod process;
pub mod remedy;
pub mod security;
pub mod settings;
pub mod shard;
pub mod stats;
pub mod time;
pub mod txn;
pub mod wire;

// Named only to turn on one of its features.
#[cfg(feature = "tls")]
use pkcs5 as _;

pub use error::{Error, ErrorKind};
pub use settings::{Acks, Address, Compression, Io, Partitioner, Settings};
