//! A Kafka producer for Linux.

#![warn(missing_docs)]

pub use kring_engine::{Acks, Compression, Error, ErrorKind, Io, Partitioner};
