//! Files with keys that their own client passes over.

use std::time::Duration;

use kring::Partitioner;
use kring::internal::settings;

use crate::support::{assert_notice, assert_refused, load, login, parse, shown};

const JAVA: &str = "bootstrap.servers=a:1\nkey.serializer=org.apache.kafka.Text\n";

#[test]
fn librdkafkas_keys_change_nothing_in_a_java_file() {
    for start in [JAVA, "max.block.ms=5\n"] {
        for leftover in [
            "request.required.acks=1",
            "enable.ssl.certificate.verification=false",
            "message.send.max.retries=0",
            "compression.codec=nonsense",
            "sticky.partitioning.linger.ms=0",
            "allow.auto.create.topics=false",
            "topic.acks=0",
        ] {
            let config = parse(&format!("{leftover}\n{start}")).unwrap();
            assert_eq!(config.effective(), parse(start).unwrap().effective(), "{leftover}");
            assert_notice(&config, leftover.split('=').next().unwrap());
        }
    }
}

#[test]
fn a_leftover_partitioner_is_skipped_only_where_java_surely_reads_the_file() {
    let crc32 = "partitioner=consistent_random";
    assert!(matches!(load(&format!("{JAVA}{crc32}")).unwrap().partitioner, Partitioner::Murmur2));

    let mixed = format!("bootstrap.servers=a\nmax.block.ms=5\n{crc32}\n");
    assert_refused(load(&mixed), "the file needs kring.dialect");
    settings(&parse(&mixed).unwrap().partitioner(Partitioner::Crc32)).unwrap();
    for (dialect, partitioner, max_block) in [
        ("java", "murmur2_random", "5"),
        ("librdkafka", "consistent_random", "120000"),
        ("both", "consistent_random", "5"),
    ] {
        let config = parse(&format!("{mixed}kring.dialect={dialect}")).unwrap();
        settings(&config).unwrap();
        assert_eq!(
            ["partitioner", "max.block.ms"].map(|it| shown(&config, it)),
            [partitioner, max_block]
        );
    }
}

#[test]
fn an_unknown_key_is_skipped_unless_it_is_a_near_miss() {
    let others = "zookeeper.connect=a:2181\ntimeout.ms=1\nshop.orders.topic=a\napp.debug=true\n\
        consumer.bootstrap.servers=b:2\nconfluent.monitoring.interceptor.acks=0\ns3cret\n\
        listeners.https.ssl.keystore.location=a\nspring.kafka.consumer.properties.client.id=a\npin=1";
    let config = parse(&format!("{JAVA}{others}")).unwrap();
    assert_eq!(config.effective(), parse(JAVA).unwrap().effective());
    assert_notice(&config, "listeners.https.ssl.keystore.location, shop.orders.topic");
    assert_notice(&config, "secret: line 9, line 12");
    assert_notice(&parse("linger.ms=1\nshop.name=a").unwrap(), "shop.name");

    for key in [
        "ackss",
        "Acks",
        "enable.idempotance",
        "producer.linger.ms",
        "spring.kafka.properties.sasl.mechanism",
        "compression",
        "retry",
        "kring.shard.count",
        "\"acks\"",
    ] {
        assert_refused(parse(&format!("{JAVA}{key}=1")), "line 3: unknown key");
    }
}

#[test]
fn a_tools_file_is_javas_unless_java_could_not_connect_with_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (text, partitioner, acks) in [
        ("statistics.interval.ms=1\nrequest.required.acks=1", "murmur2_random", "all"),
        ("partitioner=consistent_random", "murmur2_random", "all"),
        ("sasl.username=a\nrequest.required.acks=1", "consistent_random", "1"),
        ("kring.dialect=librdkafka\nrequest.required.acks=1", "consistent_random", "1"),
    ] {
        std::fs::write(&file, text).unwrap();
        let config = kring::Config::from_properties_as_java(file.path()).unwrap();
        assert_eq!(["partitioner", "acks"].map(|it| shown(&config, it)), [partitioner, acks]);
    }
    let notice = "statistics.interval.ms shows that the properties are in librdkafka's dialect";
    assert_notice(&parse("statistics.interval.ms=1").unwrap(), notice);
}

#[test]
fn an_empty_protocol_does_not_turn_off_the_files_security() {
    for key in ["ssl.truststore.location=a.jks", "sasl.mechanism=PLAIN"] {
        assert_refused(load(&format!("security.protocol=\n{key}")), "security.protocol leaves");
    }
}

#[test]
fn java_drops_any_scheme_and_needs_no_brackets() {
    let list = "http://a:1, SSL://b:2,::1:3";
    let settings = settings(&parse(&format!("{JAVA}bootstrap.servers={list}")).unwrap()).unwrap();
    assert_eq!(
        Vec::from_iter(settings.bootstrap.iter().map(|it| it.to_string())),
        ["a:1", "b:2", "[::1]:3"]
    );
}

#[test]
fn braces_in_a_password_stay() {
    let login_keys = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n\
        sasl.jaas.config=PlainLoginModule required username=a password=\"k${z:9}w\";";
    assert_eq!(login(&load(login_keys).unwrap()).1, "|a|k${z:9}w");
    assert_notice(&parse(login_keys).unwrap(), "no config provider fills in");
}

#[test]
fn librdkafkas_request_timeout_binds_only_the_broker() {
    let timeouts = |text| load(text).map(|it| (it.request_timeout, it.ack_timeout)).unwrap();
    let secs = Duration::from_secs;
    assert_eq!(timeouts("debug=msg\nrequest.timeout.ms=1000"), (secs(30), Some(secs(1))));
    assert_eq!(timeouts("debug=msg\nrequest.timeout.ms=50000"), (secs(50), Some(secs(50))));
    assert_eq!(timeouts("max.block.ms=1\nrequest.timeout.ms=1000"), (secs(1), None));
}
