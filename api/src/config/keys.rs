//! Every property that kring knows, and what it does.

use kring_engine::Settings;
use kring_engine::config::KeyHash;

use super::check::{BUDGETS, MAX_BATCH_SIZE, MAX_BUFFER, MAX_REQUESTS};
use super::dialect::Dialect::{self, Either, Java, Librdkafka};
use super::dialect::{DIALECT, DIALECTS};
use super::fields::Config;
use super::implied::PartitionerClass;
use super::problem::Problem;
use super::providers::PROVIDERS;
use super::security::{self, ValueKind};
use super::skipped;
use super::values::{ACKS, CODECS, IO, flag_or_auto};
use super::values::{cores, count, flag, level, millis, millis_or_never, one_of, socket_buffer};
use crate::Partitioner;

pub(super) enum KeyAction {
    Set(Setter),
    Security(ValueKind),
    Provider,
    Skip,
}

type Setter = fn(Config, &str) -> Result<Config, Problem>;

/// librdkafka takes each of these after `topic.` too.
const OF_TOPICS: &str = "
    acks auto.commit.enable auto.commit.interval.ms auto.offset.reset compression.codec
    compression.level compression.type consume.callback.max.messages delivery.timeout.ms
    enable.auto.commit message.timeout.ms offset.store.* partitioner produce.offset.report
    queuing.strategy request.required.acks request.timeout.ms";
const OF_PROVIDERS: [&str; 2] = [PROVIDERS, "config.providers.*"];

pub(super) fn find(key: &str) -> Option<(Dialect, KeyAction)> {
    if let Some(key) = without_topic(key) {
        return find(key).map(|(_, action)| (Librdkafka, action));
    }
    let setting = SETTINGS.iter().find(|(name, ..)| *name == key);
    let is_providers = OF_PROVIDERS.iter().any(|name| skipped::matches(name, key));
    (setting.map(|&(_, dialect, set)| (dialect, KeyAction::Set(set))))
        .or_else(|| security::find(key).map(|(dialect, kind)| (dialect, KeyAction::Security(kind))))
        .or_else(|| is_providers.then_some((Java, KeyAction::Provider)))
        .or_else(|| skipped::find(key).map(|dialect| (dialect, KeyAction::Skip)))
}

/// Whether only that client has the key.
pub(super) fn is_of(dialect: Dialect, key: &str) -> bool {
    find(key).is_some_and(|(its, _)| its == dialect)
}

fn without_topic(key: &str) -> Option<&str> {
    let is_of_topics =
        |key: &&str| OF_TOPICS.split_whitespace().any(|it| skipped::matches(it, key));
    key.strip_prefix("topic.").filter(is_of_topics)
}

/// Of keys that are given together, those with a lower turn are applied first.
pub(super) fn turn(key: &str) -> u8 {
    match key {
        _ if key == DIALECT || key.starts_with(PROVIDERS) => 0,
        // librdkafka's topic settings override its global ones, and its interval the maximum age.
        _ if key.starts_with("topic.") => 2,
        _ => 1,
    }
}

/// Whether librdkafka would not read the key's value as a number, though it starts with a digit.
pub(super) fn is_text(key: &str) -> bool {
    key.starts_with("kring.")
        || matches!(
            key,
            "bootstrap.servers" | "metadata.broker.list" | "client.id" | "transactional.id"
        )
}

/// The keys that are not skipped.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    SETTINGS.iter().map(|(name, ..)| *name).chain(security::names()).chain(OF_PROVIDERS)
}

#[rustfmt::skip]
const SETTINGS: &[(&str, Dialect, Setter)] = &[
    (DIALECT, Either, dialect),
    ("bootstrap.servers", Either, |c, v| Ok(c.bootstrap(v))),
    ("metadata.broker.list", Librdkafka, |c, v| Ok(c.bootstrap(v))),
    ("client.id", Either, |c, v| Ok(c.client_id(v))),
    ("enable.metrics.push", Either, |c, v| Ok(c.push_metrics(flag(v)?))),

    ("acks", Either, acks),
    ("request.required.acks", Librdkafka, acks),
    ("enable.idempotence", Either, |c, v| Ok(c.idempotence(flag(v)?))),
    ("retries", Either, retries),
    ("message.send.max.retries", Librdkafka, retries),
    ("max.in.flight.requests.per.connection", Either, max_in_flight),
    ("max.in.flight", Librdkafka, max_in_flight),
    ("kring.grow.limits", Either, |c, v| Ok(c.grow_limits(flag(v)?))),
    ("kring.keep.order", Either, |c, v| Ok(c.keep_order(flag(v)?))),
    ("enable.gapless.guarantee", Librdkafka, |c, v| Ok(c.stop_on_failure(flag(v)?))),
    ("kring.stop.on.failure", Either, |c, v| Ok(c.stop_on_failure(flag(v)?))),
    ("allow.auto.create.topics", Either, |c, v| Ok(c.auto_create_topics(flag(v)?))),
    ("partitioner", Librdkafka, partitioner),
    ("partitioner.class", Java, partitioner_class),
    ("partitioner.ignore.keys", Java, ignore_keys),
    ("kring.sticky.partitioning", Either, |c, v| Ok(c.sticky_partitioning(flag(v)?))),
    ("sticky.partitioning.linger.ms", Librdkafka, |c, v| Ok(c.sticky_partitioning(!millis(v)?.is_zero()))),

    ("compression.type", Either, |c, v| Ok(c.compression(one_of(v, CODECS)?))),
    ("compression.codec", Librdkafka, codec),
    ("compression.gzip.level", Java, gzip_level),
    ("compression.zstd.level", Java, zstd_level),
    ("compression.level", Librdkafka, any_level),
    ("linger.ms", Either, |c, v| Ok(c.linger(millis(v)?))),
    ("queue.buffering.max.ms", Librdkafka, |c, v| Ok(c.linger(millis(v)?))),
    // Java's 0 turns batching off. Here and below, a size beyond ours means as much as possible.
    ("batch.size", Either, |c, v| Ok(c.batch_size(count::<usize>(v)?.clamp(1, MAX_BATCH_SIZE)))),
    ("max.request.size", Java, size_limit),
    ("message.max.bytes", Librdkafka, size_limit),
    ("kring.max.record.size", Either, |c, v| Ok(c.max_record_size(count(v)?))),
    ("buffer.memory", Java, |c, v| Ok(budget(c, count(v)?))),
    ("queue.buffering.max.kbytes", Librdkafka, |c, v| Ok(budget(c, count::<u64>(v)?.saturating_mul(1024)))),

    ("delivery.timeout.ms", Either, |c, v| Ok(c.delivery_timeout(millis_or_never(v)?))),
    ("message.timeout.ms", Librdkafka, |c, v| Ok(c.delivery_timeout(millis_or_never(v)?))),
    ("max.block.ms", Java, |c, v| Ok(c.admission_timeout(millis(v)?))),
    ("request.timeout.ms", Either, request_timeout),
    ("socket.timeout.ms", Librdkafka, socket_timeout),
    ("kring.ack.timeout.ms", Either, |c, v| Ok(c.ack_timeout(millis(v)?))),
    ("socket.connection.setup.timeout.ms", Either, |c, v| Ok(c.connect_timeout(millis(v)?))),
    ("topic.metadata.propagation.max.ms", Librdkafka, missing_topic_timeout),
    ("kring.missing.topic.timeout.ms", Either, missing_topic_timeout),
    ("kring.exit.timeout.ms", Either, |c, v| Ok(c.exit_timeout(millis(v)?))),
    ("retry.backoff.ms", Either, |c, v| Ok(c.retry_backoff(millis(v)?))),
    ("retry.backoff.max.ms", Either, |c, v| Ok(c.retry_backoff_max(millis(v)?))),
    ("reconnect.backoff.ms", Either, |c, v| Ok(c.reconnect_backoff(millis(v)?))),
    ("reconnect.backoff.max.ms", Either, |c, v| Ok(c.reconnect_backoff_max(millis(v)?))),
    ("metadata.max.age.ms", Either, |c, v| Ok(c.metadata_max_age(millis(v)?))),
    ("metadata.max.idle.ms", Java, |c, v| Ok(c.metadata_max_idle(millis(v)?))),
    ("topic.metadata.refresh.interval.ms", Librdkafka, refresh_interval),
    ("connections.max.idle.ms", Either, |c, v| Ok(c.idle_timeout(millis_or_never(v)?))),

    ("transactional.id", Either, transactional_id),
    ("transaction.timeout.ms", Either, |c, v| Ok(c.transaction_timeout(millis(v)?))),
    ("transaction.two.phase.commit.enable", Java, two_phase_commit),
    ("kring.explicit.add", Either, explicit_add),

    ("kring.shards", Either, |c, v| Ok(c.shards(count(v)?))),
    ("kring.cores", Either, |c, v| Ok(c.cores(cores(v)?))),
    ("kring.io", Either, |c, v| Ok(c.io(one_of(v, IO)?))),
    ("kring.spin.ms", Either, |c, v| Ok(c.spin(millis(v)?))),
    ("kring.keepalive.ms", Either, keepalive),
    ("socket.keepalive.enable", Librdkafka, enable_keepalive),
    ("send.buffer.bytes", Java, |c, v| Ok(c.send_buffer(socket_buffer(v)?))),
    ("socket.send.buffer.bytes", Librdkafka, |c, v| Ok(c.send_buffer(socket_buffer(v)?))),
    ("receive.buffer.bytes", Java, |c, v| Ok(c.receive_buffer(socket_buffer(v)?))),
    ("socket.receive.buffer.bytes", Librdkafka, |c, v| Ok(c.receive_buffer(socket_buffer(v)?))),
];

fn dialect(mut config: Config, value: &str) -> Result<Config, Problem> {
    config.implied.file_dialect = Some(one_of(value, DIALECTS)?);
    Ok(config)
}

fn acks(mut config: Config, value: &str) -> Result<Config, Problem> {
    config.implied.delivery_keys = true;
    Ok(config.acks(one_of(value, ACKS)?))
}

fn retries(mut config: Config, value: &str) -> Result<Config, Problem> {
    config.implied.delivery_keys = true;
    Ok(config.retries(count(value)?))
}

fn max_in_flight(mut config: Config, value: &str) -> Result<Config, Problem> {
    config.implied.delivery_keys = true;
    Ok(config.max_in_flight(count::<usize>(value)?.min(MAX_REQUESTS)))
}

fn partitioner(mut config: Config, value: &str) -> Result<Config, Problem> {
    let names = [
        ("murmur2_random", Partitioner::Murmur2),
        ("consistent_random", Partitioner::Crc32),
        ("fnv1a_random", Partitioner::Fnv1a),
        ("random", Partitioner::IgnoreKeys),
        ("murmur2", Partitioner::Always(KeyHash::Murmur2)),
        ("consistent", Partitioner::Always(KeyHash::Crc32)),
        ("fnv1a", Partitioner::Always(KeyHash::Fnv1a)),
    ];
    (config.implied.partitioner, config.implied.class) = (Some(one_of(value, &names)?), None);
    Ok(config)
}

fn partitioner_class(mut config: Config, value: &str) -> Result<Config, Problem> {
    let class = match value.strip_prefix("org.apache.kafka.clients.producer.") {
        None if value.is_empty() => return Ok(config),
        Some("internals.DefaultPartitioner") => PartitionerClass::Default,
        Some("RoundRobinPartitioner") => PartitionerClass::RoundRobin,
        Some("UniformStickyPartitioner") => PartitionerClass::UniformSticky,
        _ => return Err("names a Java class; give its logic to Partitioner::custom".into()),
    };
    config.implied.class = Some(class);
    Ok(config)
}

fn ignore_keys(mut config: Config, value: &str) -> Result<Config, Problem> {
    config.implied.ignore_keys = flag(value)?;
    Ok(config)
}

fn gzip_level(mut config: Config, value: &str) -> Result<Config, Problem> {
    config.implied.gzip_level = level(value)?;
    Ok(config)
}

/// Unlike librdkafka's, Java's -1 is a level of zstd.
fn zstd_level(mut config: Config, value: &str) -> Result<Config, Problem> {
    config.implied.zstd_level = level(value)?.or(Some(-1));
    Ok(config)
}

fn any_level(mut config: Config, value: &str) -> Result<Config, Problem> {
    (config.implied.gzip_level, config.implied.zstd_level) = (level(value)?, level(value)?);
    Ok(config)
}

fn codec(config: Config, value: &str) -> Result<Config, Problem> {
    let is_inherited = value.eq_ignore_ascii_case("inherit");
    Ok(if is_inherited { config } else { config.compression(one_of(value, CODECS)?) })
}

fn request_timeout(mut config: Config, value: &str) -> Result<Config, Problem> {
    config.implied.request_timeout_key = Some(millis(value)?);
    Ok(config)
}

fn socket_timeout(mut config: Config, value: &str) -> Result<Config, Problem> {
    config.implied.socket_timeout = Some(millis(value)?);
    Ok(config)
}

fn size_limit(mut config: Config, value: &str) -> Result<Config, Problem> {
    let limit = count::<usize>(value)?.min(MAX_BUFFER);
    config.implied.size_limit = Some(limit);
    Ok(config.max_request_size(limit))
}

fn budget(config: Config, bytes: u64) -> Config {
    let bytes = bytes.clamp(*BUDGETS.start(), *BUDGETS.end());
    config.memory_budget(bytes.try_into().unwrap_or(usize::MAX))
}

fn missing_topic_timeout(config: Config, value: &str) -> Result<Config, Problem> {
    Ok(config.missing_topic_timeout(millis(value)?))
}

fn refresh_interval(config: Config, value: &str) -> Result<Config, Problem> {
    Ok(config.metadata_max_age(millis_or_never(value)?))
}

fn transactional_id(config: Config, value: &str) -> Result<Config, Problem> {
    Ok(Config { transactional_id: (!value.is_empty()).then(|| value.into()), ..config })
}

fn explicit_add(mut config: Config, value: &str) -> Result<Config, Problem> {
    config.base.explicit_add = flag_or_auto(value)?;
    Ok(config)
}

fn two_phase_commit(config: Config, value: &str) -> Result<Config, Problem> {
    if flag(value)? {
        Err("must be false: kring has no two-phase commit".into())
    } else {
        Ok(config)
    }
}

fn keepalive(config: Config, value: &str) -> Result<Config, Problem> {
    Ok(config.keepalive(Some(millis(value)?).filter(|idle| !idle.is_zero())))
}

fn enable_keepalive(config: Config, value: &str) -> Result<Config, Problem> {
    let idle = config.base.keepalive.or(Settings::default().keepalive);
    Ok(config.keepalive(if flag(value)? { idle } else { None }))
}
