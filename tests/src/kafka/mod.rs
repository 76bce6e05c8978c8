//! Real Apache Kafka for tests, with Apache's Java clients to check the results.
//!
//! A test that uses it is marked `#[ignore = "needs Kafka: run scripts/test kafka"]`, so that plain
//! `cargo test` passes without Java. CI leaves out those in a module named `long`.
//!
//! Take a shared cluster ([`Cluster::v2`]) unless the test harms it or needs settings of its own
//! ([`Cluster::builder`]), and name topics, groups and transactional ids with [`unique`].

mod cluster;
mod java;
mod kfake;
mod oracle;
mod proxy;
mod support;
mod version;

pub use cluster::{Cluster, ClusterBuilder};
pub use java::{Isolation, Java, JavaProducer, Member, Outgoing, Stored, TransactionState};
pub use kfake::Kfake;
pub use proxy::{Proxy, Request, Verdict};
pub use support::{PATIENCE, eventually, output, repository, unique};
pub use version::Version;
