//! Keys that shared files hold, and that have no use here. A final `*` stands for any ending.

use super::dialect::Dialect;
use super::values;

const EITHER: &str = "
    auto.commit.interval.ms auto.offset.reset check.crcs enable.auto.commit fetch.max.bytes
    fetch.min.bytes group.id group.instance.id group.protocol group.remote.assignor
    heartbeat.interval.ms isolation.level max.partition.fetch.bytes max.poll.interval.ms
    max.poll.records partition.assignment.strategy session.timeout.ms share.*

    auto.register.schemas basic.auth.* bearer.auth.* key.subject.name.strategy
    latest.compatibility.strict normalize.schemas schema.registry.* specific.avro.reader
    use.latest.version value.subject.name.strategy apicurio.registry.* confluent.*

    client.dns.lookup client.rack metadata.recovery.strategy
    metadata.recovery.rebootstrap.trigger.ms ssl.client.auth";

const JAVA: &str = "
    bootstrap.controllers default.api.timeout.ms exclude.internal.topics fetch.max.wait.ms

    key.serializer key.serializer.* key.deserializer key.deserializer.*
    value.serializer value.serializer.* value.deserializer value.deserializer.*

    block.on.buffer.full metadata.fetch.timeout.ms producer.type queue.enqueue.timeout.ms
    serializer.class timeout.ms zookeeper.connect

    auto.include.jmx.reporter bootstrap.resolve.timeout.ms buffer.memory.allocation.strategy
    compression.lz4.level interceptor.classes
    metadata.cluster.check.enable metric.reporters metrics.*
    partitioner.adaptive.partitioning.enable partitioner.availability.timeout.ms
    partitioner.rack.aware socket.connection.setup.timeout.max.ms";

const LIBRDKAFKA: &str = "
    auto.commit.enable consume.callback.max.messages coordinator.query.interval.ms
    enable.auto.offset.store enable.partition.eof fetch.error.backoff.ms fetch.message.max.bytes
    fetch.queue.backoff.ms fetch.wait.max.ms group.protocol.type offset.store.*
    queued.max.messages.kbytes queued.min.messages

    api.version.fallback.ms api.version.request api.version.request.timeout.ms batch.num.messages
    broker.address.family broker.address.ttl broker.version.fallback builtin.features
    client.software.name client.software.version debug enable.sparse.connections enabled_events
    delivery.report.only.error enable.random.seed internal.termination.signal log.connection.close
    log.queue log.thread.name log_level message.copy.max.bytes plugin.library.paths
    produce.offset.report queue.buffering.backpressure.threshold queue.buffering.max.messages
    queuing.strategy receive.message.max.bytes reconnect.backoff.jitter.ms socket.blocking.max.ms
    socket.max.fails socket.nagle.disable statistics.interval.ms
    topic.blacklist topic.metadata.refresh.fast.cnt topic.metadata.refresh.fast.interval.ms
    topic.metadata.refresh.sparse";

const LISTS: [(Dialect, &str); 3] =
    [(Dialect::Either, EITHER), (Dialect::Java, JAVA), (Dialect::Librdkafka, LIBRDKAFKA)];

pub(super) fn find(key: &str) -> Option<Dialect> {
    let holds_key = |list: &str| list.split_ascii_whitespace().any(|name| matches(name, key));
    LISTS.iter().find(|(_, list)| holds_key(list)).map(|(dialect, _)| *dialect)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    LISTS.iter().flat_map(|(_, list)| list.split_ascii_whitespace())
}

pub(super) fn matches(pattern: &str, key: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => key.starts_with(prefix) && values::is_name(key),
        None => key == pattern,
    }
}
