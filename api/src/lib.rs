//! A Kafka producer for Linux.

#![warn(missing_docs)]

mod config;
#[doc(hidden)]
pub mod internal;
mod security;

pub use config::Config;
pub use kring_engine::{Acks, Compression, Error, ErrorKind, Io, Partitioner};
pub use security::{KeyStore, Sasl, Tls, Token};
