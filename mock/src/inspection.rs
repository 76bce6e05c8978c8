//! What inspection returns.

use std::time::Duration;

use bytes::Bytes;

use crate::{Api, Mechanism};

/// A stored record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its place in the partition.
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// The key, unless it is null.
    pub key: Option<Bytes>,
    /// The value, unless it is null.
    pub value: Option<Bytes>,
    /// The headers, in order.
    pub headers: Vec<(String, Option<Bytes>)>,
}

/// The header of a stored batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// The offset of its first record.
    pub base_offset: i64,
    /// How many records it holds.
    pub records: i32,
    /// Its size as sent, in bytes.
    pub size: usize,
    /// Kafka's number for its codec: 0 none, 1 gzip, 2 snappy, 3 lz4, 4 zstd.
    pub codec: u8,
    /// The producer's id, or -1 without idempotence.
    pub producer_id: i64,
    /// The producer's epoch, or -1.
    pub producer_epoch: i16,
    /// The sequence of its first record, or -1.
    pub base_sequence: i32,
    /// Whether it belongs to a transaction.
    pub transactional: bool,
}

/// The bounds of a partition's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offsets {
    /// The first offset still kept.
    pub start: i64,
    /// The last stable offset: where the oldest open transaction starts, or else `end`.
    pub stable: i64,
    /// The offset that the next record will get.
    pub end: i64,
}

/// A request that a broker received.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// Its kind.
    pub api: Api,
    /// Its version.
    pub version: i16,
    /// The broker that received it.
    pub broker: i32,
    /// Its connection; connections are numbered from 0 as they are accepted.
    pub connection: u64,
    /// The first 256 characters of its client id.
    pub client_id: String,
    /// Its size in bytes, without the length prefix.
    pub size: usize,
    /// When the broker took it up, since the cluster started.
    pub at: Duration,
}

/// A successful SASL login or re-authentication.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Login {
    /// Its connection, as in [`Request::connection`].
    pub connection: u64,
    /// The mechanism used.
    pub mechanism: Mechanism,
    /// Who logged in.
    pub user: String,
    /// OAUTHBEARER's extensions.
    pub extensions: Vec<(String, String)>,
}

/// Totals over the whole cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Connections accepted so far.
    pub accepted_connections: u64,
    /// Connections open now.
    pub open_connections: u64,
    /// Records accepted so far, recognised retries apart.
    pub records: u64,
    /// The size of their batches as sent, in bytes.
    pub bytes: u64,
    /// Batches recognised as retries, and acknowledged with their old offset.
    pub duplicate_batches: u64,
    /// Requests that a fault has struck so far.
    pub faults_fired: u64,
    /// Requests and replies held now.
    pub held: u64,
    /// Transactions committed so far, markers written.
    pub commits: u64,
    /// Transactions aborted so far, markers written.
    pub aborts: u64,
    /// Transactions that are open now, or whose markers are not yet written.
    pub open_transactions: u64,
}
