//! A Kafka producer for Linux.

#![warn(missing_docs)]

mod config;
#[doc(hidden)]
pub mod internal;

pub use config::Config;
pub use kring_engine::{Acks, Compression, Error, ErrorKind, Io, Partitioner};
