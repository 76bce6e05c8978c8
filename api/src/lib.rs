//! A Kafka producer for Linux: idempotent, transactional, thread-per-core, on io_uring.
//!
//! Every call that waits returns a future that works on any executor. Each also has a blocking
//! `wait`, which needs no runtime.
//!
//! ```
//! use kring::{Config, Producer, Record};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let cluster = kring_mock::Cluster::start()?;
//! # let address = cluster.bootstrap_servers();
//! let producer = Producer::connect(Config::new(address)).wait()?;
//! let orders = producer.topic("orders")?;
//!
//! let receipt = producer.send(Record::to(&orders).key("42").value("paid")).wait()?;
//! assert_eq!(receipt.wait()?.offset, Some(0));
//! # Ok(())
//! # }
//! ```
//!
//! Sending has two steps. [`Producer::send`] waits only for buffer space, and fixes the record's
//! order. The [`Receipt`] that it gives tells how the record ended. To go fast, send many records
//! before waiting for a receipt, or drop the receipts and [`flush`](Producer::flush).
//!
//! For exactly-once delivery across partitions and topics, see [`TransactionalProducer`], and
//! [`AtomicWriter`] for many callers at once. For a producer that does its I/O on your own thread,
//! see [`local`].
//!
//! # Stability
//!
//! A program that follows the manual and this documentation keeps working in later releases. Where
//! users gain from a break, `CHANGELOG.md` gives the upgrade step, and the old form is removed, not
//! kept beside the new. Hidden items, `Debug` output and the wording of messages may change, and
//! types marked `non_exhaustive` may grow.

#![warn(missing_docs, missing_debug_implementations)]
#![forbid(unsafe_code)]

mod atomic;
mod config;
mod debug;
mod delegate;
mod futures;
#[doc(hidden)]
pub mod internal;
mod lane;
pub mod local;
mod owned_record;
mod pending;
mod producer;
mod record;
mod running;
mod security;
mod topic;
mod transaction;

pub use atomic::{AtomicWriter, WriteError, WriteOutcome, Writing};
pub use bytes::Bytes;
pub use config::Config;
pub use futures::{Flush, Receipt, Sending};
pub use kring_engine::metrics::{
    Percentiles, ShardStats, Stats, Traffic, TransactionStats, UnitStats,
};
pub use kring_engine::producer::delivery::{Delivery, DeliveryError, Fate};
pub use kring_engine::record::value_writer::ValueWriter;
pub use kring_engine::runtime::commit_outcome::{CommitError, CommitOutcome};
pub use kring_engine::runtime::failures::Undelivered;
pub use kring_engine::txn::offsets::{GroupMetadata, Seek, SeekTo};
pub use kring_engine::{
    Acks, Compression, Error, ErrorKind, Io, Ownership, Partitioner, ProducerState,
};
pub use lane::Lane;
pub use owned_record::OwnedRecord;
pub use pending::Pending;
pub use producer::Producer;
pub use record::Record;
pub use security::{KeyStore, MskIam, Oidc, Sasl, Tls, Token};
pub use topic::Topic;
pub use transaction::{Begin, Transaction, TransactionalProducer};
