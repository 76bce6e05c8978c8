//! Producers for the tests that use sockets.

use std::thread;
use std::time::{Duration, SystemTime};

use kring::{Config, Error, Io, Producer, Record, Sasl, Token};
use kring_mock::{Builder, Cluster};
use kring_tests::kafka::eventually;

use crate::pki::KeyAndChain;

pub const HOUR: Duration = Duration::from_secs(3600);
pub const TOPIC: &str = "t";

pub fn on_both_back_ends(test: impl Fn(Io) + Sync) {
    thread::scope(|scope| {
        for io in [Io::Uring, Io::Epoll] {
            let (thread, test) = (thread::Builder::new().name(format!("{io:?}")), &test);
            thread.spawn_scoped(scope, move || test(io)).unwrap();
        }
    });
}

pub fn mock() -> Builder {
    Cluster::builder().topic(TOPIC, 1)
}

pub fn serving(identity: &KeyAndChain) -> kring_mock::Tls {
    kring_mock::Tls::new(identity.chain_pem(), identity.key.serialize_pem())
}

pub fn alice(secret: &str) -> kring_mock::Sasl {
    kring_mock::Sasl::new().user("alice", secret).token("alice", secret)
}

/// Alice's secret, by each mechanism.
pub fn mechanisms(secret: &'static str) -> [Sasl; 4] {
    [
        Sasl::plain("alice", secret),
        Sasl::scram_sha_256("alice", secret),
        Sasl::scram_sha_512("alice", secret),
        Sasl::oauth(move || async move { Ok(token(secret)) }).provider_timeout(HOUR),
    ]
}

pub fn token(value: &str) -> Token {
    Token::new(value, SystemTime::now() + HOUR).extension("pool", "p-1")
}

/// No deadline passes within a test, so an error that arrives did not wait for one.
pub fn config(cluster: &Cluster, io: Io) -> Config {
    let config = Config::new(cluster.bootstrap_servers()).io(io);
    config.connect_timeout(HOUR).request_timeout(HOUR).delivery_timeout(2 * HOUR)
}

pub fn connect(config: Config) -> Result<Producer, Error> {
    let mut pending = Producer::connect(config);
    eventually("the connection", || pending.try_wait())
}

#[track_caller]
pub fn refusal(config: Config) -> Error {
    connect(config).map(drop).expect_err("the producer connected")
}

pub fn deliver(producer: &Producer, topic: &str, value: &str) -> Result<(), Error> {
    let topic = producer.topic(topic)?;
    let receipt = producer.try_send(Record::to(&topic).value(value.as_bytes()))?;
    eventually("the receipt", || receipt.try_wait()).map(drop).map_err(|failure| failure.cause)
}

pub fn stored(cluster: &Cluster, topic: &str, partition: u32) -> Vec<String> {
    let records = cluster.committed_records(topic, partition).unwrap().into_iter();
    records.map(|record| String::from_utf8(record.value.unwrap().into()).unwrap()).collect()
}
