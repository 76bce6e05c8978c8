//! The internals of the `kring` producer. Nothing here is stable, except what `kring` exports.

mod address;
pub mod config;
pub mod error;
pub mod files;
mod health;
pub mod io;
pub mod io_event;
pub mod metadata;
pub mod metrics;
pub mod network;
pub mod producer;
pub mod protocol;
pub mod record;
pub mod runtime;
pub mod security;
pub mod sender;
pub mod sparse_vec;
mod telemetry;
pub mod time;
pub mod txn;

pub use address::Address;
pub use config::{Acks, Compression, Io, Partitioner, Settings};
pub use error::{Error, ErrorKind, Result};
pub use health::{Ownership, ProducerState};
