//! What keys mean.

use std::time::Duration;

use kring::internal::settings;
use kring::{Acks, Config, Partitioner, Producer, TransactionalProducer};
use kring_mock::Cluster;

use crate::support::{assert_notice, assert_refused, load, local, parse, shown};

const DEFAULT_CLASS: &str =
    "partitioner.class=org.apache.kafka.clients.producer.internals.DefaultPartitioner";
const NEVER: &str = "2147483647";

#[test]
fn every_printed_setting_reads_back_as_itself() {
    let text = "kring.dialect=both\nbootstrap.servers=a:1\nclient.id=me\nenable.metrics.push=false\n\
        acks=1\nenable.idempotence=false\nretries=3\n\
        max.in.flight.requests.per.connection=9\nkring.grow.limits=true\n\
        kring.keep.order=true\nkring.stop.on.failure=true\n\
        partitioner=fnv1a\nkring.sticky.partitioning=false\n\
        allow.auto.create.topics=false\ncompression.type=zstd\n\
        compression.level=7\nlinger.ms=0.25\nbatch.size=1001\nmax.request.size=1002\n\
        kring.max.record.size=1003\nbuffer.memory=100004\ndelivery.timeout.ms=1005\n\
        max.block.ms=1006\nrequest.timeout.ms=1007\nkring.ack.timeout.ms=1021\n\
        socket.connection.setup.timeout.ms=1008\n\
        kring.missing.topic.timeout.ms=1009\nkring.exit.timeout.ms=1019\n\
        retry.backoff.ms=1010\nretry.backoff.max.ms=1011\n\
        reconnect.backoff.ms=1012\nreconnect.backoff.max.ms=1013\nmetadata.max.age.ms=1014\n\
        metadata.max.idle.ms=1020\n\
        connections.max.idle.ms=1015\ntransactional.id=t\ntransaction.timeout.ms=1016\n\
        kring.explicit.add=false\nkring.shards=2\nkring.cores=4,5\nkring.io=epoll\n\
        kring.spin.ms=0.05\nkring.keepalive.ms=2000\nsend.buffer.bytes=1017\n\
        receive.buffer.bytes=1018\nsecurity.protocol=PLAINTEXT\n";
    let config = parse(text).unwrap();
    assert_eq!(config.to_string(), text);
    assert_eq!(config.transactional_id(), Some("t"));
    assert_eq!(settings(&config).unwrap().linger, Duration::from_micros(250));
    assert_eq!(parse(&local().to_string()).unwrap().effective(), local().effective());
}

#[test]
fn other_names_and_units_reach_the_same_settings() {
    for (key, value, same_key, same_value) in [
        ("metadata.broker.list", "b:2", "bootstrap.servers", "b:2"),
        ("request.required.acks", "0", "acks", "0"),
        ("acks", "-1", "acks", "all"),
        ("message.send.max.retries", "4", "retries", "4"),
        ("max.in.flight", "2", "max.in.flight.requests.per.connection", "2"),
        ("enable.gapless.guarantee", "TRUE", "kring.stop.on.failure", "true"),
        ("compression.codec", " LZ4 ", "compression.type", "lz4"),
        ("queue.buffering.max.ms", "0.2", "linger.ms", "0.2"),
        ("queue.buffering.max.kbytes", "2048", "buffer.memory", "2097152"),
        ("batch.size", "0", "batch.size", "1"),
        ("message.max.bytes", "5000", "max.request.size", "5000"),
        ("message.max.bytes", "5000", "batch.size", "5000"),
        ("max.request.size", "5000000", "kring.max.record.size", "5000000"),
        ("message.timeout.ms", "0", "delivery.timeout.ms", NEVER),
        ("max.block.ms", "9223372036854775807", "max.block.ms", NEVER),
        ("connections.max.idle.ms", "-1", "connections.max.idle.ms", NEVER),
        ("socket.timeout.ms", "700", "request.timeout.ms", "700"),
        ("topic.metadata.refresh.interval.ms", "800", "metadata.max.age.ms", "800"),
        ("topic.metadata.propagation.max.ms", "900", "kring.missing.topic.timeout.ms", "900"),
        ("socket.keepalive.enable", "false", "kring.keepalive.ms", "0"),
        ("socket.keepalive.enable", "true", "kring.keepalive.ms", "60000"),
        ("socket.send.buffer.bytes", "0", "send.buffer.bytes", "-1"),
        ("socket.receive.buffer.bytes", "4096", "receive.buffer.bytes", "4096"),
        ("sticky.partitioning.linger.ms", "0", "kring.sticky.partitioning", "false"),
        ("topic.request.required.acks", "1", "acks", "1"),
        ("metadata.max.age.ms", "0", "metadata.max.age.ms", "0"),
        ("max.request.size", "2147483647", "max.request.size", "1073741824"),
        ("batch.size", "2147483647", "batch.size", "67108864"),
        ("buffer.memory", "1", "buffer.memory", "65536"),
        ("kring.cores", "1, 4-6", "kring.cores", "1,4,5,6"),
    ] {
        let config = local().set(key, value).unwrap();
        assert_eq!(shown(&config, same_key), same_value, "{key}={value}");
        settings(&config.partitioner(Partitioner::Murmur2)).unwrap();
    }
}

#[test]
fn keys_that_touch_one_another_work_in_any_order() {
    for (one, other, key, value) in [
        ("compression.gzip.level=3", "compression.type=gzip", "compression.level", "3"),
        ("compression.gzip.level=3", "compression.type=zstd", "compression.level", "-1"),
        ("compression.level=9", "compression.codec=lz4", "compression.level", "-1"),
        ("kring.max.record.size=7", "max.request.size=9000", "kring.max.record.size", "7"),
        ("socket.timeout.ms=600", "request.timeout.ms=5", "request.timeout.ms", "600"),
        ("socket.timeout.ms=600", "request.timeout.ms=5", "kring.ack.timeout.ms", "5"),
        (
            "topic.metadata.refresh.interval.ms=7",
            "metadata.max.age.ms=9",
            "metadata.max.age.ms",
            "7",
        ),
        ("topic.compression.codec=lz4", "compression.codec=gzip", "compression.type", "lz4"),
        ("topic.compression.codec=inherit", "compression.codec=gzip", "compression.type", "gzip"),
        (DEFAULT_CLASS, "partitioner.ignore.keys=true", "partitioner", "murmur2_random"),
    ] {
        for text in [format!("{one}\n{other}"), format!("{other}\n{one}")] {
            assert_eq!(shown(&parse(&text).unwrap(), key), value, "{text}");
        }
    }
}

#[test]
fn idempotence_gives_way_to_a_key_unless_it_was_asked_for() {
    for weak in ["acks=1", "retries=0"] {
        assert!(!load(weak).unwrap().idempotence);
        assert_notice(&parse(weak).unwrap(), "idempotence is off");
        assert_refused(load(&format!("enable.idempotence=true\n{weak}")), "idempotence needs");
        assert_refused(load(&format!("{weak}\ntransactional.id=t")), "idempotence needs");
    }
    let restored = settings(&local().set("acks", "1").unwrap().acks(Acks::All)).unwrap();
    assert!(restored.idempotence);

    let many = parse("max.in.flight=100").unwrap().bootstrap("a");
    assert_notice(&many, "capped at 5");
    assert_eq!(settings(&many).map(|s| (s.idempotence, s.max_in_flight)), Ok((true, 5)));
    assert_refused(settings(&many.idempotence(true)), "at most 5");
}

#[test]
fn the_dialect_picks_the_partitioner_and_says_so() {
    let class = "partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner";
    for (text, partitioner, notice) in [
        ("buffer.memory=100000", "murmur2_random", None),
        ("compression.codec=lz4", "consistent_random", Some("CRC32")),
        ("compression.codec: lz4", "consistent_random", Some("CRC32")),
        ("linger.ms=5", "murmur2_random", Some("murmur2")),
        ("buffer.memory=100000\ncompression.codec=lz4", "murmur2_random", Some("for Java")),
        ("compression.codec=lz4\npartitioner=murmur2_random", "murmur2_random", None),
        ("partitioner=consistent", "consistent", None),
        (class, "random", None),
    ] {
        let config = parse(text).unwrap();
        assert_eq!(shown(&config, "partitioner"), partitioner, "{text}");
        match notice {
            Some(words) => assert_notice(&config, words),
            None => assert_eq!(config.notices(), [""; 0], "{text}"),
        }
    }
    let chosen = parse("compression.codec=lz4").unwrap().partitioner(Partitioner::Fnv1a);
    assert_eq!(
        (shown(&chosen, "partitioner").as_str(), chosen.notices().len()),
        ("fnv1a_random", 0)
    );
}

#[test]
fn after_a_key_of_librdkafkas_connect_asks_for_a_partitioner() {
    let cluster = Cluster::start().unwrap();
    let either = ["linger.ms=5", "kring.dialect=both"].map(parse);
    let java_key = local().set("buffer.memory", "100000");
    for start in either.into_iter().chain([Ok(local()), java_key]) {
        let start = start.unwrap().bootstrap(cluster.bootstrap_servers());
        for (key, value) in [("compression.codec", "lz4"), ("queue.buffering.max.messages", "9")] {
            let config = start.clone().set(key, value).unwrap();
            for words in [
                key,
                "murmur2_random keeps kring's placement",
                "consistent_random is librdkafka's default",
            ] {
                assert_refused(Producer::connect(&config).wait(), words);
                assert_refused(TransactionalProducer::connect(&config, "id").wait(), words);
            }
        }
    }
    assert_eq!(cluster.counters().accepted_connections, 0);
}

#[test]
fn a_choice_or_a_files_dialect_answers_for_the_partitioner() {
    let class = "org.apache.kafka.clients.producer.internals.DefaultPartitioner";
    for (start, partitioner) in [
        (local().set("partitioner", "murmur2_random"), "Murmur2"),
        (local().set("partitioner", "consistent_random"), "Crc32"),
        (local().set("partitioner.class", class), "Murmur2"),
        (local().set("partitioner.ignore.keys", "true"), "IgnoreKeys"),
        (Ok(local().partitioner(Partitioner::Fnv1a)), "Fnv1a"),
        (parse("buffer.memory=100000"), "Murmur2"),
        (parse("max.in.flight=2"), "Crc32"),
    ] {
        let config = start.unwrap().bootstrap("a").set("compression.codec", "lz4").unwrap();
        assert_eq!(format!("{:?}", settings(&config).unwrap().partitioner), partitioner);
    }
    let shared_key = local().set("linger.ms", "1").unwrap();
    assert!(matches!(settings(&shared_key).unwrap().partitioner, Partitioner::Murmur2));
    assert!(shared_key.notices().is_empty());
}

#[test]
fn skipped_keys_share_one_notice() {
    let text = "group.id=g\nkey.serializer=a.B\nschema.registry.ssl.key.password=${file:/a:b}";
    assert_notice(&parse(text).unwrap(), "group.id, key.serializer, schema.registry.ssl.key");
}

#[test]
fn a_typo_gets_its_line_and_the_nearest_key() {
    for (typo, key) in [
        ("lingr.ms", "linger.ms"),
        ("linger", "linger.ms"),
        ("ack", "acks"),
        ("shards", "kring.shards"),
        ("bootstrap.server", "bootstrap.servers"),
        ("BOOTSTRAP_SERVERS", "bootstrap.servers"),
        ("spring.kafka.bootstrap-servers", "bootstrap.servers"),
        ("sasl.pasword", "sasl.password"),
        ("ssl.trustore.location", "ssl.truststore.location"),
        ("groop.id", "group.id"),
    ] {
        let words = format!("unknown key \"{typo}\"; did you mean {key}?");
        assert_refused(parse(&format!("# a\n\n{typo}=s3cret")), &format!("line 3: {words}"));
        assert_refused(local().set(typo, "s3cret"), &words);
    }
    assert_refused(parse("max.in.flight=1\nmy.own.setting=1"), "\"my.own.setting\"");
    assert_refused(Config::new("a").set("bogus", "1"), "\"bogus\"");
}

#[test]
fn a_bad_value_gets_its_line_and_the_form_it_should_have() {
    for (text, words) in [
        ("acks=2", "line 1: acks must be one of all, -1, 1, 0, not \"2\""),
        ("acks=all # safest", "a comment needs a line of its own"),
        ("acks=\"all\"", "remove the quotes"),
        ("acks", "is empty"),
        ("linger.ms=5ms", "milliseconds"),
        ("linger.ms=-1", "milliseconds"),
        ("linger.ms=NaN", "milliseconds"),
        ("batch.size=16,384", "whole number"),
        ("retries=99999999999", "in range"),
        ("enable.idempotence=yes", "true or false"),
        ("kring.cores=0-99999999999", "0 to 1023"),
        ("partitioner.class=com.shop.ByRegion", "Partitioner::custom"),
        ("transaction.two.phase.commit.enable=true", "two-phase"),
    ] {
        assert_refused(parse(text), words);
    }
}
