//! A Kafka cluster in a process, with faults, for testing producers.
//!
//! It speaks Kafka's protocol over real sockets, so any client can use it. It checks batches,
//! sequences and transactions as a broker does, and misbehaves only when told to.
//!
//! ```
//! use kring_mock::{Api, Cluster, Effect, Fault};
//!
//! let cluster = Cluster::builder().brokers(3).topic("orders", 6).start()?;
//! cluster.inject(Fault::new(Api::Produce, Effect::DropReply));
//!
//! // Point the code under test at this address, then look at what it wrote.
//! println!("bootstrap.servers={}", cluster.bootstrap_servers());
//! for record in cluster.committed_records("orders", 0)? {
//!     println!("{}: {:?}", record.offset, record.value);
//! }
//! # Ok::<(), kring_mock::Error>(())
//! ```
//!
//! # Stability
//!
//! A program that follows the manual and this documentation keeps working in later releases. Where
//! users gain from a break, `CHANGELOG.md` gives the upgrade step, and the old form is removed, not
//! kept beside the new. Hidden items, `Debug` output and the wording of messages may change, and
//! types marked `non_exhaustive` may grow.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod api;
mod builder;
mod cluster;
mod error;
mod fault;
mod inspection;
mod model;
mod sasl;
mod server;
#[doc(hidden)]
pub mod sim;
mod wire;

pub use api::Api;
pub use builder::Builder;
pub use bytes::Bytes;
pub use cluster::Cluster;
pub use error::Error;
pub use fault::{Effect, Fault, Resource};
pub use inspection::{Batch, Counters, Login, Offsets, Record, Request};
pub use sasl::{Mechanism, Sasl, ScramLie};
#[cfg(feature = "tls")]
pub use server::tls::Tls;
#[doc(hidden)]
pub use wire::codec::decompress;
