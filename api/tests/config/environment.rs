//! `Config::from_env`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use kring::{Config, Error, internal};

use crate::support::{SECRET, assert_notice, assert_refused, login, parse, shown};

const BROKERS: &str = "KAFKA_BOOTSTRAP_SERVERS=localhost";

/// Takes `NAME=value` words.
fn read(prefix: &str, variables: &str) -> Result<Config, Error> {
    let pairs = variables.split(' ').map(|word| word.split_once('=').unwrap());
    internal::parse_variables(prefix, pairs.map(|(name, value)| (name.into(), value.into())))
}

fn with(variables: &str) -> Result<Config, Error> {
    read("KAFKA", &format!("{BROKERS} {variables}"))
}

#[test]
fn variables_give_what_a_file_of_the_same_keys_gives() {
    for properties in [
        "linger.ms=5 compression.type=lz4 kring.shards=2 transactional.id=a_b",
        "buffer.memory=1000000 acks=1",
        "queue.buffering.max.ms=7 request.timeout.ms=1 socket.timeout.ms=9000",
        "kring.dialect=both queue.buffering.max.ms=7 max.block.ms=5",
        "group.id=readers",
    ] {
        let variable = |word: &str| {
            let (key, value) = word.split_once('=').unwrap();
            format!("KAFKA_{}={value}", key.to_uppercase().replace('.', "_"))
        };
        let variables = Vec::from_iter(properties.split(' ').map(variable)).join(" ");
        let file = format!("bootstrap.servers=localhost {properties}").replace(' ', "\n");
        let (ours, files) = (with(&variables).unwrap(), parse(&file).unwrap());
        assert_eq!((ours.effective(), ours.notices()), (files.effective(), files.notices()));
    }
}

#[test]
fn every_key_has_a_variable() {
    for key in internal::property_names().filter(|key| !key.ends_with('*')) {
        let result = with(&format!("KAFKA_{}=1", key.to_uppercase().replace('.', "_")));
        assert!(!result.is_err_and(|error| error.to_string().contains("unknown")), "{key}");
    }
}

#[test]
fn librdkafkas_names_keep_its_partitioner() {
    let config = with(
        "KAFKA_SECURITY_PROTOCOL=sasl_plaintext KAFKA_SASL_MECHANISM=PLAIN \
                       KAFKA_SASL_USERNAME=me KAFKA_SASL_PASSWORD=a\\b_c\n",
    )
    .unwrap();
    assert_eq!(shown(&config, "partitioner"), "consistent_random");
    assert_notice(&config, "librdkafka's dialect");
    assert_eq!(login(&internal::settings(&config).unwrap()).1, "|me|a\\b_c");
}

#[test]
fn a_variable_that_any_program_might_have_moves_no_key() {
    for name in ["KAFKA_DEBUG", "KAFKA_LOG_LEVEL"] {
        let config = with(&format!("{name}=1")).unwrap();
        assert_refused(internal::settings(&config), &format!("{name} is librdkafka's key"));
        let javas = with(&format!("{name}=1 KAFKA_MAX_BLOCK_MS=5")).unwrap();
        assert_eq!(shown(&javas, "partitioner"), "murmur2_random");
        internal::settings(&javas).unwrap();
    }
}

#[test]
fn what_kubernetes_and_kafkas_scripts_set_changes_nothing() {
    let plain = with("OTHER=1").unwrap();
    for service in ["KAFKA", "KAFKA_0_EXTERNAL", "KAFKA_METRICS", "KAFKA_SCHEMA_REGISTRY"] {
        let links = "_SERVICE_HOST=10.0.0.1 _SERVICE_PORT=9092 _SERVICE_PORT_TCP_CLIENT=9092 \
                     _PORT=tcp://10.0.0.1:9092 _PORT_9092_TCP=tcp://10.0.0.1:9092 \
                     _PORT_9092_TCP_PROTO=tcp _PORT_9092_TCP_PORT=9092 _PORT_53_UDP_ADDR=10.0.0.1";
        let links = Vec::from_iter(links.split(' ').map(|link| format!("{service}{link}")));
        let scripts = "KAFKA_HEAP_OPTS=-Xmx1g KAFKA_OPTS= KAFKA_HOME=/opt";
        for variables in links.iter().cloned().chain([links.join(" "), scripts.into()]) {
            let config = with(&variables).unwrap();
            assert_eq!(
                (config.effective(), config.notices()),
                (plain.effective(), plain.notices())
            );
        }
    }
}

#[test]
fn a_mistake_is_refused_by_the_variables_name_and_shows_no_value() {
    for (variable, words) in [
        ("KAFKA_LINGR_MS", "unknown variable KAFKA_LINGR_MS; did you mean KAFKA_LINGER_MS?"),
        ("KAFKA_SASL_PASWORD", "did you mean KAFKA_SASL_PASSWORD?"),
        ("KAFKA_SHARDS", "did you mean KAFKA_KRING_SHARDS?"),
        ("KAFKA_ORDERS_TOPIC", "another prefix"),
        ("KAFKA_PORT", "unknown variable KAFKA_PORT"),
    ] {
        assert_refused(with(&format!("{variable}={SECRET}")), words);
    }
    assert_refused(with("KAFKA_LINGER_MS=soon"), "KAFKA_LINGER_MS: linger.ms must be");
    for id in ["orders-$(POD_NAME)", "${POD_NAME}"] {
        assert_refused(with(&format!("KAFKA_TRANSACTIONAL_ID={id}")), "was not filled in");
    }
    drop(with("KAFKA_CLIENT_ID=a$b KAFKA_SASL_PASSWORD=$(any)").unwrap());
    let latin_1 = [("KAFKA_SASL_PASSWORD".into(), OsString::from_vec(b"s3cret\xe9".into()))];
    assert_refused(internal::parse_variables("KAFKA", latin_1), "KAFKA_SASL_PASSWORD is not text");
}

#[test]
fn the_prefix_is_a_whole_word_with_or_without_its_underscore() {
    for prefix in ["APP_KAFKA", "APP_KAFKA_", "app_kafka"] {
        let config = read(prefix, "APP_KAFKA_CLIENT_ID=a APP_KAFKAS=1 KAFKA_NONSENSE=1").unwrap();
        assert_eq!(shown(&config, "client.id"), "a");
    }
    assert_refused(Config::from_env(""), "such as KAFKA");
    // Cargo sets variables with this prefix for a test, and none is a property.
    assert_refused(Config::from_env("CARGO_PKG"), "unknown variable CARGO_PKG_AUTHORS");
}
