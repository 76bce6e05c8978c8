//! Everything that can be set, with its default. `kring::Config` builds and checks it.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::Address;
use crate::security::{Security, shown_id};

/// For one partition. A broker recognises a repeat of only this many of a producer's latest batches
/// (KIP-98).
pub const MAX_IN_FLIGHT: usize = 5;
pub const LONGEST_TOPIC_NAME: usize = 249;
/// A batch's header, its codec's, and its share of the request's framing, generously.
pub const BATCH_FRAMING: usize = 128;
const REQUEST_FRAMING: usize = 40;

#[derive(Clone, Debug)]
pub struct Settings {
    pub bootstrap: Vec<Address>,
    pub client_id: String,
    pub security: Security,
    /// Push metrics to a cluster that subscribes to them (KIP-714).
    pub push_metrics: bool,

    pub acks: Acks,
    pub idempotence: bool,
    /// How often a batch is sent again. The delivery timeout is the usual limit.
    pub retries: u32,
    /// Without idempotence, a partition that may retry has one batch in flight.
    pub keep_order: bool,
    /// After a failed record, fail every later one for its partition.
    pub stop_on_failure: bool,
    pub partitioner: Partitioner,
    /// Whether records with no key stay on a partition for a while, or take them in turn.
    pub sticky_partitioning: bool,
    /// Ask brokers to create missing topics, where they allow it.
    pub auto_create_topics: bool,

    pub compression: Compression,
    /// `None` is the codec's default here: 1 for zstd and 6 for gzip.
    pub compression_level: Option<i32>,
    pub linger: Duration,
    /// The size, before compression, at which a batch is full.
    pub batch_size: usize,
    /// The limit on a record's key, value and headers together.
    pub max_record_size: usize,
    /// A request is larger only if one record needs that.
    pub max_request_size: usize,
    /// Requests outstanding on one connection.
    pub max_in_flight: usize,
    /// Whether that and the batch size may grow, where they are too small to fill a link.
    pub grow_limits: bool,
    /// One budget for all lanes and shards.
    pub memory_budget: usize,
    /// The bytes that an atomic writer's queue may hold. Zero for other producers.
    pub unit_queue_size: usize,
    /// How long a unit waits for room there.
    pub unit_admission_timeout: Duration,

    /// From admission to the result. A transactional producer caps it at the transaction timeout.
    pub delivery_timeout: Duration,
    /// How long `send` waits for room, and `begin` for its turn. `None` is the delivery timeout.
    pub admission_timeout: Option<Duration>,
    pub request_timeout: Duration,
    /// How long a leader waits for its replicas. `None` is the request timeout.
    pub ack_timeout: Option<Duration>,
    /// For one connection, from name resolution to the end of the login; and for `connect`.
    pub connect_timeout: Duration,
    /// How long records wait for a topic that brokers say does not exist.
    pub missing_topic_timeout: Duration,
    /// How long the process's exit waits for records.
    pub exit_timeout: Duration,
    pub retry_backoff: Duration,
    pub retry_backoff_max: Duration,
    pub reconnect_backoff: Duration,
    pub reconnect_backoff_max: Duration,
    pub metadata_max_age: Duration,
    /// A topic with no handle is forgotten once it has had no record for this long.
    pub metadata_max_idle: Duration,
    /// A connection that is unused for this long is closed.
    pub idle_timeout: Duration,

    /// Set as a transactional producer connects.
    pub transactional_id: Option<String>,
    pub transaction_timeout: Duration,
    /// Send AddPartitionsToTxn under transaction protocol V2 too. `None` goes by measured times.
    pub explicit_add: Option<bool>,

    pub shards: usize,
    /// Empty, or the core of each shard.
    pub cores: Vec<usize>,
    pub io: Io,
    /// How long a shard, a local producer or `Receipt::wait` polls before it sleeps.
    pub spin: Duration,
    /// The idle time before TCP keepalive probes, or `None` for no probes.
    pub keepalive: Option<Duration>,
    /// `None` leaves the socket's buffer to the kernel.
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
    /// Stands in for the system's name resolution in tests.
    pub resolver: Option<Resolver>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            bootstrap: Vec::new(),
            client_id: "kring".into(),
            security: Security::default(),
            push_metrics: true,
            acks: Acks::All,
            idempotence: true,
            retries: u32::MAX,
            keep_order: true,
            stop_on_failure: false,
            partitioner: Partitioner::Murmur2,
            sticky_partitioning: true,
            auto_create_topics: true,
            compression: Compression::None,
            compression_level: None,
            linger: Duration::ZERO,
            batch_size: 256 << 10,
            max_record_size: 1 << 20,
            // Azure Event Hubs hangs up on a request of 1 MiB.
            max_request_size: 1_000_000,
            max_in_flight: 5,
            grow_limits: true,
            memory_budget: 64 << 20,
            unit_queue_size: 0,
            unit_admission_timeout: Duration::MAX,
            delivery_timeout: Duration::from_secs(120),
            admission_timeout: None,
            request_timeout: Duration::from_secs(30),
            ack_timeout: None,
            connect_timeout: Duration::from_secs(10),
            missing_topic_timeout: Duration::from_secs(30),
            exit_timeout: Duration::from_secs(10),
            retry_backoff: Duration::from_millis(20),
            retry_backoff_max: Duration::from_secs(1),
            reconnect_backoff: Duration::from_millis(50),
            reconnect_backoff_max: Duration::from_secs(1),
            metadata_max_age: Duration::from_secs(300),
            metadata_max_idle: Duration::from_secs(300),
            // Azure's load balancers drop idle connections, in silence, after four minutes.
            idle_timeout: Duration::from_secs(180),
            transactional_id: None,
            transaction_timeout: Duration::from_secs(60),
            explicit_add: None,
            shards: 1,
            cores: Vec::new(),
            io: Io::Auto,
            spin: Duration::ZERO,
            keepalive: Some(Duration::from_secs(60)),
            send_buffer: None,
            receive_buffer: None,
            resolver: None,
        }
    }
}

impl Settings {
    /// The transactional id, fit for a log or an error.
    pub fn shown_id(&self) -> Option<&str> {
        self.transactional_id.as_deref().map(shown_id)
    }

    /// The queue gets half of the memory, and the limit on waiting for room.
    pub fn for_atomic_writer(mut self) -> Self {
        self.unit_queue_size = self.memory_budget / 2;
        self.memory_budget -= self.unit_queue_size;
        self.unit_admission_timeout = self.admission_timeout.take().unwrap_or(Duration::MAX);
        self
    }

    pub fn admission_timeout(&self) -> Duration {
        self.admission_timeout.unwrap_or(self.delivery_timeout)
    }

    /// What a request has for batches, after its header and what a codec may add to noise.
    pub fn request_room(&self) -> usize {
        let ids = self.client_id.len() + self.transactional_id.as_ref().map_or(0, String::len);
        let growth = match (self.compression, self.compression_level) {
            (Compression::None, _) => 0,
            // At this level it takes up to nine bits for a byte.
            (Compression::Gzip, Some(1)) => self.max_request_size / 8,
            _ => self.max_request_size / 256,
        };
        self.max_request_size.saturating_sub(REQUEST_FRAMING + ids + growth)
    }

    /// The records' size in a batch that just fits a request, whatever its topic's name.
    pub fn batch_room(&self) -> usize {
        self.request_room().saturating_sub(BATCH_FRAMING + LONGEST_TOPIC_NAME).max(1)
    }

    /// What the batch size may grow to: within a request and within the default
    /// `max.message.bytes`. With no retries, a batch that turned out too large could be lost.
    pub fn largest_batch(&self) -> usize {
        let grown = self.batch_room().min((1 << 20) - (1 << 10));
        if self.grow_limits && self.retries > 0 {
            grown.max(self.batch_size)
        } else {
            self.batch_size
        }
    }

    /// How long a batch takes in records. They share its deadline (KIP-91), so this bounds how
    /// early one can time out.
    pub fn batch_lifetime(&self) -> Duration {
        (self.delivery_timeout / 8).max(self.linger)
    }
}

/// Which replicas must have a record before it counts as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Acks {
    /// None: a record counts once it is on the socket. Needs idempotence off.
    None,
    /// The leader alone. Needs idempotence off.
    Leader,
    /// Every replica that is in sync.
    All,
}

/// The codec for batches. Each is a Cargo feature, on by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    None,
    /// Small, and by far the slowest.
    Gzip,
    /// Much like lz4, and a little slower.
    Snappy,
    /// The fastest.
    Lz4,
    /// The smallest, at twice the cost of lz4.
    Zstd,
}

/// How shards and local producers wait for their sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Io {
    /// io_uring where the host allows it, and epoll elsewhere.
    Auto,
    /// io_uring, or an error.
    Uring,
    /// epoll.
    Epoll,
}

/// How a key picks a partition. By default, records with no key stay on one partition for a while,
/// and then move to another, avoiding those whose leader is down, throttled or slow.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Partitioner {
    /// As the Java client, franz-go and librdkafka's `murmur2_random` do.
    Murmur2,
    /// As librdkafka does by default (`consistent_random`). An empty key counts as none.
    Crc32,
    /// As Sarama and librdkafka's `fnv1a_random` do.
    Fnv1a,
    /// Every record is placed as if it had no key.
    IgnoreKeys,
    /// librdkafka's names without `_random`, which hash a missing key as an empty one. Not part of
    /// the API: do not match on it.
    #[doc(hidden)]
    Always(KeyHash),
    /// Made by [`Partitioner::custom`]. Not part of the API: do not match on it.
    #[doc(hidden)]
    #[non_exhaustive]
    Custom(Opaque<PartitionFn>),
}

#[derive(Clone, Copy, Debug)]
pub enum KeyHash {
    Murmur2,
    Crc32,
    Fnv1a,
}

type PartitionFn = dyn Fn(&str, &[u8], u32) -> u32 + Send + Sync;

impl Partitioner {
    /// Your own function from topic, key and partition count to a partition.
    ///
    /// It runs on the sender's thread with no lock held, for records that have a key. Since it
    /// needs the partition count, a keyed send waits for the topic's metadata, and until then
    /// `try_send` answers [`Full`](crate::ErrorKind::Full). Await `Topic::ready` first.
    pub fn custom(choose: impl Fn(&str, &[u8], u32) -> u32 + Send + Sync + 'static) -> Self {
        Self::Custom(Opaque(Arc::new(choose)))
    }
}

pub type Resolver = Opaque<dyn Fn(&Address) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

/// A shared function, in a setting that must be `Clone` and `Debug`.
pub struct Opaque<F: ?Sized>(pub Arc<F>);

impl<F: ?Sized> Clone for Opaque<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F: ?Sized> fmt::Debug for Opaque<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
