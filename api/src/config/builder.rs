//! One method for each setting. Their limits are checked when the producer connects.

use std::time::Duration;

use super::check::MAX_SHARDS;
use super::fields::Config;
use super::security::SecurityLayer;
use crate::{Acks, Compression, Io, Partitioner, Sasl, Tls};

impl Config {
    /// Replaces the brokers given to [`Config::new`] or found in a file.
    pub fn bootstrap(mut self, brokers: impl Into<String>) -> Self {
        self.bootstrap = brokers.into();
        self
    }

    /// The name that brokers use in their logs and quotas. Default `kring`.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.base.client_id = id.into();
        self
    }

    /// Whether to push metrics to a cluster that subscribes to them (KIP-714). On by default.
    pub fn push_metrics(mut self, on: bool) -> Self {
        self.base.push_metrics = on;
        self
    }

    /// Encrypts every connection. It takes the place of the `ssl.*` keys given so far.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.security_keys.replace(SecurityLayer::Tls);
        self.base.security.tls = Some(tls);
        self
    }

    /// Logs every connection in. It takes the place of the `sasl.*` keys given so far.
    pub fn sasl(mut self, sasl: Sasl) -> Self {
        self.security_keys.replace(SecurityLayer::Sasl);
        self.base.security.sasl = Some(sasl);
        self
    }

    /// Which replicas must have a record before it counts as written. Default [`Acks::All`].
    pub fn acks(mut self, acks: Acks) -> Self {
        self.base.acks = acks;
        self
    }

    /// Whether brokers drop the duplicates that retries would make (KIP-98). On by default.
    ///
    /// It needs [`Acks::All`], at least one retry, and at most five requests in flight.
    pub fn idempotence(mut self, on: bool) -> Self {
        self.implied.idempotence = Some(on);
        self
    }

    /// How often a batch is sent again. By default only the delivery timeout limits that.
    pub fn retries(mut self, count: u32) -> Self {
        self.base.retries = count;
        self
    }

    /// Whether a partition's records stay in order without idempotence. On by default, which
    /// allows a partition one batch in flight unless [`Config::retries`] is 0.
    ///
    /// Off, it has five, and a batch that is sent again may follow later ones into the log. With
    /// idempotence or [`Config::stop_on_failure`], order is kept whatever this says.
    pub fn keep_order(mut self, on: bool) -> Self {
        self.implied.keep_order = Some(on);
        self
    }

    /// After a record fails, fails every later one for its partition. Off by default.
    pub fn stop_on_failure(mut self, on: bool) -> Self {
        self.base.stop_on_failure = on;
        self
    }

    /// How a key picks a partition. Default [`Partitioner::Murmur2`], as in Java.
    pub fn partitioner(mut self, partitioner: Partitioner) -> Self {
        self.implied.partitioner = Some(partitioner);
        (self.implied.class, self.implied.ignore_keys) = (None, false);
        self
    }

    /// Whether records that no key places stay on a partition for a while, which makes for large
    /// batches. On by default. Off, a lane's records take the partitions in turn.
    pub fn sticky_partitioning(mut self, on: bool) -> Self {
        self.implied.sticky_partitioning = Some(on);
        self
    }

    /// Whether to ask brokers to create missing topics, where they allow it. On by default.
    pub fn auto_create_topics(mut self, on: bool) -> Self {
        self.base.auto_create_topics = on;
        self
    }

    /// The codec for batches. Default [`Compression::None`].
    pub fn compression(mut self, codec: Compression) -> Self {
        self.base.compression = codec;
        self
    }

    /// The codec's level. Default 1 for zstd and 6 for gzip.
    pub fn compression_level(mut self, level: i32) -> Self {
        self.base.compression_level = Some(level);
        (self.implied.gzip_level, self.implied.zstd_level) = (None, None);
        self
    }

    /// How long a batch waits for more records. By default it leaves at once on an idle
    /// connection, and otherwise grows until the broker could serve another request.
    pub fn linger(mut self, time: Duration) -> Self {
        self.base.linger = time;
        self
    }

    /// The size, before compression, at which a batch is full. Default 256 KiB; at most 64 MiB.
    /// See also [`Config::grow_limits`].
    ///
    /// With [`Acks::None`], no reply says that a batch was too large, so by default a whole batch
    /// stays within 16 KiB, as in Java.
    pub fn batch_size(mut self, bytes: usize) -> Self {
        self.implied.batch_size = Some(bytes);
        self
    }

    /// The limit on a record's key, value and headers together. Default 1 MiB; at most 512 MiB.
    pub fn max_record_size(mut self, bytes: usize) -> Self {
        self.implied.max_record_size = Some(bytes);
        self
    }

    /// The limit on a request, and so on a batch, unless one record needs more. Default 1,000,000
    /// bytes; at most 1 GiB.
    pub fn max_request_size(mut self, bytes: usize) -> Self {
        self.base.max_request_size = bytes;
        self
    }

    /// How many requests may be outstanding on one connection. Default 5. See also
    /// [`Config::grow_limits`].
    pub fn max_in_flight(mut self, requests: usize) -> Self {
        (self.base.max_in_flight, self.implied.has_max_in_flight) = (requests, true);
        self
    }

    /// Whether batches may grow to about 1 MB, and requests in flight to 64, where a distant broker
    /// would otherwise stand idle. On, unless you set [`Config::batch_size`] or
    /// [`Config::max_in_flight`]. A partition never has more than five batches in flight.
    pub fn grow_limits(mut self, on: bool) -> Self {
        self.implied.grow_limits = Some(on);
        self
    }

    /// The memory for unacknowledged records, over all lanes and shards. Default 64 MiB; at least
    /// 64 KiB.
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.base.memory_budget = bytes;
        self
    }

    /// The time from a record's admission to its result (KIP-91). Default 120 s, or the linger plus
    /// the request timeout if that is longer.
    ///
    /// A transactional producer caps it at the transaction timeout.
    pub fn delivery_timeout(mut self, time: Duration) -> Self {
        self.implied.delivery_timeout = Some(time);
        self
    }

    /// How long `send` waits for room, and `begin` for its turn. By default, the delivery timeout.
    pub fn admission_timeout(mut self, time: Duration) -> Self {
        self.base.admission_timeout = Some(time);
        self
    }

    /// How long a broker may take to answer one request. Default 30 s.
    pub fn request_timeout(mut self, time: Duration) -> Self {
        self.base.request_timeout = time;
        (self.implied.request_timeout_key, self.implied.socket_timeout) = (None, None);
        self
    }

    /// How long a leader may wait for its replicas. By default, the request timeout.
    pub fn ack_timeout(mut self, time: Duration) -> Self {
        self.base.ack_timeout = Some(time);
        self
    }

    /// The time for each connection, from name resolution to the end of the login. Default 10 s.
    ///
    /// `connect` fails once this has passed and every bootstrap address has failed. Having reached
    /// a broker, it waits for a producer id until the longer of this and the delivery timeout.
    pub fn connect_timeout(mut self, time: Duration) -> Self {
        self.base.connect_timeout = time;
        self
    }

    /// How long records wait for a topic that brokers say does not exist. Default 30 s.
    pub fn missing_topic_timeout(mut self, time: Duration) -> Self {
        self.base.missing_topic_timeout = time;
        self
    }

    /// How long the process's exit waits for the records of a producer that is still running,
    /// while their leaders can be reached. It says on stderr what was left. Default 10 s; zero
    /// means no wait.
    pub fn exit_timeout(mut self, time: Duration) -> Self {
        self.base.exit_timeout = time;
        self
    }

    /// The pause before a request's first retry. It grows from there. Default 20 ms.
    pub fn retry_backoff(mut self, time: Duration) -> Self {
        self.base.retry_backoff = time;
        self
    }

    /// The longest pause between retries. Default 1 s, and never less than the first pause.
    pub fn retry_backoff_max(mut self, time: Duration) -> Self {
        self.base.retry_backoff_max = time;
        self
    }

    /// The pause before the first attempt to reconnect. It grows from there. Default 50 ms.
    pub fn reconnect_backoff(mut self, time: Duration) -> Self {
        self.base.reconnect_backoff = time;
        self
    }

    /// The longest pause between attempts to reconnect. Default 1 s, and never less than the
    /// first pause.
    pub fn reconnect_backoff_max(mut self, time: Duration) -> Self {
        self.base.reconnect_backoff_max = time;
        self
    }

    /// The age at which metadata is refreshed though nothing has failed. Default 5 minutes.
    pub fn metadata_max_age(mut self, time: Duration) -> Self {
        self.base.metadata_max_age = time;
        self
    }

    /// How long a topic is remembered after its last record. One whose handle is kept always is.
    /// Default 5 minutes.
    pub fn metadata_max_idle(mut self, time: Duration) -> Self {
        self.base.metadata_max_idle = time;
        self
    }

    /// How long an unused connection stays open. Default 3 minutes, which is less than cloud load
    /// balancers allow.
    pub fn idle_timeout(mut self, time: Duration) -> Self {
        self.base.idle_timeout = time;
        self
    }

    /// How long a transaction may stay open before the broker aborts it. Default 60 s.
    pub fn transaction_timeout(mut self, time: Duration) -> Self {
        self.base.transaction_timeout = time;
        self
    }

    /// Whether to send AddPartitionsToTxn under transaction protocol V2 (KIP-890) too. By
    /// default the producer measures both ways, and takes the faster.
    pub fn explicit_add(mut self, on: bool) -> Self {
        self.base.explicit_add = Some(on);
        self
    }

    /// The number of I/O threads, from 1 to 256. Default 1, or one for each of [`Config::cores`].
    pub fn shards(mut self, count: usize) -> Self {
        self.implied.shards = Some(count);
        self
    }

    /// Runs one shard on each of these cores, pinned to it. By default shards are not pinned.
    pub fn cores(mut self, cores: impl IntoIterator<Item = usize>) -> Self {
        // One too many is enough to refuse, and the iterator may never end.
        self.base.cores = cores.into_iter().take(MAX_SHARDS + 1).collect();
        self
    }

    /// How shards wait for their sockets. Default [`Io::Auto`].
    pub fn io(mut self, io: Io) -> Self {
        self.base.io = io;
        self
    }

    /// How long a shard, or `Receipt::wait`, polls before it sleeps. Default zero.
    pub fn spin(mut self, time: Duration) -> Self {
        self.base.spin = time;
        self
    }

    /// The idle time before TCP keepalive probes, or `None` for no probes. Default 60 s.
    pub fn keepalive(mut self, idle: impl Into<Option<Duration>>) -> Self {
        self.base.keepalive = idle.into();
        self
    }

    /// The size of each socket's send buffer. The default, `None`, leaves it to the kernel.
    pub fn send_buffer(mut self, bytes: impl Into<Option<usize>>) -> Self {
        self.base.send_buffer = bytes.into();
        self
    }

    /// The size of each socket's receive buffer. The default, `None`, leaves it to the kernel.
    pub fn receive_buffer(mut self, bytes: impl Into<Option<usize>>) -> Self {
        self.base.receive_buffer = bytes.into();
        self
    }
}
