//! What a seed settles before anything runs.

use std::time::Duration;

use kring::{Acks, Compression, Config, Partitioner};
use kring_mock::{Builder, Cluster, Sasl};
use kring_tests::server::{KAFKA_2_1, SERVERS, Server};
use kring_tests::sim::{Delays, LocalIo, Sim};

use super::fault_kinds::FaultKind;
use super::random::Random;

pub const TOPICS: [&str; 2] = ["orders", "audit"];
pub const INPUT: &str = "input";
pub const ID: &str = "payments";
pub const LAST_EPOCH: i16 = i16::MAX - 1;
pub const MAX_RECORD_SIZE: usize = 30_000;
/// Every value fits in a request of this size, and a batch of a few large ones does not.
const SMALL_REQUEST: usize = 26_500;
pub const LONG_TRANSACTION: Duration = Duration::from_secs(900);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Plain(Acks),
    Idempotent,
    Transactional,
}

#[derive(Debug)]
pub struct Plan {
    pub mode: Mode,
    /// Each seed has only some kinds, so that each kind often acts alone.
    pub faults: Vec<FaultKind>,
    pub brokers: u32,
    pub partitions: [u32; 2],
    /// The second topic is left for the producer's first look-up to create.
    auto_creates: bool,
    /// Whose request versions the brokers have, if not the newest.
    pub older_server: Option<&'static Server>,
    pub transaction_version: i16,
    pub first_epoch: i16,
    pub starts_near_the_wrap: bool,
    marker_delay: Duration,
    leader_hints: bool,
    record_errors: bool,
    /// The first topic is compacted and has a size limit, and some records break those rules.
    pub has_bad_records: bool,
    has_request_limit: bool,
    /// Some records are dated two days back.
    pub backdates: bool,
    /// Connections log in, and must do so again within this time.
    login_lifetime: Option<Duration>,
    pub delays: Delays,

    pub shards: u32,
    pub local: Option<LocalIo>,
    /// A local producer is dropped with work in hand.
    pub drops: bool,
    pub lanes: u32,
    /// How many share a transactional producer.
    pub callers: u32,
    pub largest_value: u32,
    pub stop_on_failure: bool,
    pub compression: Compression,
    pub batch_size: usize,
    pub memory_budget: usize,
    max_request_size: usize,
    max_in_flight: usize,
    pub retries: u32,
    explicit_add: &'static str,
    grow_limits: bool,
    keep_order: bool,
    pub has_custom_partitioner: bool,
    pub linger: Duration,
    pub delivery_timeout: Duration,
    pub request_timeout: Duration,
    pub transaction_timeout: Duration,
    metadata_max_age: Duration,
    idle_timeout: Duration,
}

impl Plan {
    pub fn new(random: &Random) -> Self {
        let mode = match random.in_range(0..20) {
            0 => Mode::Plain(Acks::None),
            1 => Mode::Plain(random.pick(&[Acks::Leader, Acks::All])),
            2..10 => Mode::Idempotent,
            _ => Mode::Transactional,
        };
        let more = if mode == Mode::Transactional { FaultKind::WITH_TRANSACTIONS } else { &[] };
        let kinds = [FaultKind::ALWAYS, more].concat();
        let count = if random.one_in(3) { random.in_range(0..2) } else { random.in_range(0..9) };
        // Other faults justify an abort, so only a successor alone shows one that should be fatal.
        let mut faults = match mode == Mode::Transactional && random.one_in(10) {
            true => vec![FaultKind::Successor],
            false => Vec::from_iter((0..count).map(|_| random.pick(&kinds))),
        };
        let shards = random.in_range(1..4);
        let manners = [None, Some(LocalIo::Ring), Some(LocalIo::Epoll)];
        let local = if shards == 1 { random.pick(&manners) } else { None };
        // A caller that polls late.
        if local.is_some() && random.one_in(3) {
            faults.push(FaultKind::StallShard);
        }
        let is_fault_free = faults.is_empty();
        let delivery_timeout = random.millis(if is_fault_free {
            &[60_000]
        } else {
            &[300, 300, 1_000, 3_000, 10_000]
        });
        let is_plain = matches!(mode, Mode::Plain(_));
        let fits = |it: &&Server| mode != Mode::Transactional || it.has_transactions();
        let older_server = SERVERS.get(random.in_range(0..32) as usize).copied().filter(fits);
        let codecs = [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
        let backdates = faults.contains(&FaultKind::Restart) || random.one_in(10);
        let micros = |choices| Duration::from_micros(random.pick(choices));
        Self {
            mode,
            faults,
            brokers: random.in_range(1..5),
            partitions: [random.in_range(1..5), random.in_range(1..3)],
            auto_creates: random.one_in(4),
            older_server,
            transaction_version: if older_server.is_some() { 0 } else { random.pick(&[1, 2, 2]) },
            first_epoch: random.pick(&[0, 0, LAST_EPOCH - 2, LAST_EPOCH]),
            starts_near_the_wrap: random.one_in(6),
            marker_delay: random.millis(&[0, 1, 15, 60]),
            leader_hints: random.one_in(2),
            record_errors: !random.one_in(3),
            // With acks=0 nothing tells of a batch or a request that is dropped.
            has_bad_records: mode != Mode::Plain(Acks::None) && random.one_in(3),
            has_request_limit: mode != Mode::Plain(Acks::None) && random.one_in(6),
            backdates,
            login_lifetime: (random.one_in(8) && older_server != Some(&KAFKA_2_1))
                .then(|| random.millis(&[3_000, 10_000])),
            delays: Delays {
                network: micros(&[50, 500, 3_000]),
                scheduling: micros(&[2, 50, 800]),
            },
            shards,
            local,
            drops: local.is_some() && random.one_in(3),
            lanes: random.in_range(1..4),
            callers: random.pick(&[1, 1, 2, 3]),
            largest_value: random.pick(&[30, 30, 300, 300, 3_000, 25_000]),
            stop_on_failure: mode != Mode::Transactional && random.one_in(5),
            compression: if random.one_in(5) { random.pick(&codecs) } else { Compression::None },
            batch_size: random.pick(&[1, 100, 100, 1_000, 16 << 10, 256 << 10]),
            memory_budget: random.pick(&[64 << 10, 64 << 10, 64 << 20]),
            max_request_size: random.pick(&[300, 1 << 20, 1 << 20]),
            max_in_flight: random.pick(&[1, 2, 5, 5, 5]),
            retries: if is_fault_free {
                u32::MAX
            } else {
                random.pick(&[if is_plain { 0 } else { 2 }, 2, u32::MAX, u32::MAX, u32::MAX])
            },
            explicit_add: random.pick(&["auto", "true", "false"]),
            grow_limits: random.one_in(4),
            keep_order: !random.one_in(3),
            has_custom_partitioner: random.one_in(8),
            linger: random.millis(&[0, 0, 1, 40]),
            delivery_timeout,
            request_timeout: random.millis(&[200, 200, 1_000, 5_000]),
            transaction_timeout: if random.one_in(6) { delivery_timeout } else { LONG_TRANSACTION },
            metadata_max_age: random.millis(&[2_000, 300_000, 300_000]),
            idle_timeout: random.millis(&[100, 180_000, 180_000]),
        }
    }

    pub fn has_only(&self, kind: FaultKind) -> bool {
        self.faults.iter().all(|other| *other == kind)
    }

    pub fn is_old(&self) -> bool {
        self.older_server.is_some()
    }

    pub fn lacks_topic_ids(&self) -> bool {
        self.older_server.is_some_and(|server| !server.has_topic_ids())
    }

    /// Before Kafka 2.5 a coordinator raises no epoch, and a group fences no member.
    pub fn is_before_2_5(&self) -> bool {
        self.older_server.is_some_and(|server| !server.raises_epochs())
    }

    pub fn keeps_order(&self) -> bool {
        match self.mode {
            Mode::Plain(Acks::None) => self.is_fault_free(),
            Mode::Plain(_) => self.keep_order || self.stop_on_failure,
            _ => true,
        }
    }

    pub fn is_fault_free(&self) -> bool {
        self.faults.is_empty()
    }

    /// The first topic's `max.message.bytes`. Every good record fits in it alone.
    pub fn message_limit(&self) -> u32 {
        if self.has_bad_records { self.largest_value + 200 } else { 1 << 20 }
    }

    pub fn configure_topic(&self, sim: &Sim) {
        let policy = if self.has_bad_records { "compact" } else { "delete" };
        sim.set_topic_config(TOPICS[0], "cleanup.policy", policy).unwrap();
        sim.set_topic_config(TOPICS[0], "max.message.bytes", &self.message_limit().to_string())
            .unwrap();
    }

    pub fn world(&self, seed: u64) -> Sim {
        let sim = Sim::seeded(self.cluster(), seed);
        sim.set_delays(self.delays);
        sim.set_local(self.local);
        self.configure_topic(&sim);
        if self.has_request_limit {
            sim.set_max_request_size(SMALL_REQUEST).unwrap();
        }
        self.older_server.inspect(|server| server.imitate(&sim));
        sim
    }

    fn cluster(&self) -> Builder {
        let cluster = Cluster::builder()
            .brokers(self.brokers)
            .topic(INPUT, 1)
            .topic(TOPICS[0], self.partitions[0])
            .default_partitions(self.partitions[1])
            .transaction_version(self.transaction_version)
            .first_epoch(self.first_epoch)
            .marker_delay(self.marker_delay)
            .record_errors(self.record_errors)
            .leader_hints(self.leader_hints);
        let login = |lifetime| Sasl::new().user("user", "password").session_lifetime(lifetime);
        let cluster = self.login_lifetime.map(login).into_iter().fold(cluster, Builder::sasl);
        if self.auto_creates { cluster } else { cluster.topic(TOPICS[1], self.partitions[1]) }
    }

    pub fn config(&self, sim: &Sim) -> Config {
        let config = match self.mode {
            Mode::Plain(acks) => sim.config().idempotence(false).acks(acks),
            Mode::Idempotent | Mode::Transactional => sim.config(),
        };
        let login = self.login_lifetime.map(|_| kring::Sasl::plain("user", "password"));
        let config = login.into_iter().fold(config, Config::sasl);
        let by_length = Partitioner::custom(|_, key, count| key.len() as u32 % count);
        config
            .partitioner(if self.has_custom_partitioner { by_length } else { Partitioner::Murmur2 })
            .shards(self.shards as usize)
            .stop_on_failure(self.stop_on_failure)
            .compression(self.compression)
            .batch_size(self.batch_size)
            .memory_budget(self.memory_budget)
            .max_record_size(MAX_RECORD_SIZE)
            .max_request_size(self.max_request_size)
            .max_in_flight(self.max_in_flight)
            .retries(self.retries)
            .grow_limits(self.grow_limits)
            .keep_order(self.keep_order)
            .linger(self.linger)
            .delivery_timeout(self.delivery_timeout)
            .request_timeout(self.request_timeout)
            .connect_timeout(self.request_timeout)
            .transaction_timeout(self.transaction_timeout)
            .metadata_max_age(self.metadata_max_age)
            .idle_timeout(self.idle_timeout)
            .set("kring.explicit.add", self.explicit_add)
            .unwrap()
    }
}
