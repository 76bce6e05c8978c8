//! TLS, logins and ACLs of a real broker.

mod broker;
#[cfg(feature = "optional")]
mod tokens;

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use broker::{ALICES, DENIED, KEY_PASSWORD, PASSWORD, cluster, file};
use kring::{
    Config, Error, ErrorKind, GroupMetadata, Io, KeyStore, Producer, Record, Sasl, Tls, Token,
    TransactionalProducer,
};
use kring_tests::kafka::{Isolation, PATIENCE, Version, eventually, output, unique};

fn store(name: &str) -> KeyStore {
    KeyStore::path(file(name)).password(PASSWORD)
}

fn trusting() -> Tls {
    Tls::new().trust(store("trust.p12"))
}

fn patient(config: Config) -> Config {
    let config = config.connect_timeout(PATIENCE).request_timeout(PATIENCE);
    config.transaction_timeout(2 * PATIENCE).delivery_timeout(2 * PATIENCE)
}

fn at(listener: &str) -> Config {
    patient(Config::new(cluster().address(listener)))
}

/// By each mechanism. With a wrong password, the token is out of date.
fn alice(password: &'static str) -> [Sasl; 4] {
    let provider = move || async move {
        let expiry = SystemTime::now() + Duration::from_secs(3600);
        let seconds = expiry.duration_since(UNIX_EPOCH)?.as_secs();
        let seconds = if password == ALICES { seconds } else { 1 };
        let parts = [r#"{"alg":"none"}"#.into(), format!(r#"{{"sub":"alice","exp":{seconds}}}"#)];
        let [header, reported] = parts.map(|part| URL_SAFE_NO_PAD.encode(part));
        Ok(Token::new(format!("{header}.{reported}."), expiry).extension("pool", "p-1"))
    };
    [
        Sasl::plain("alice", password),
        Sasl::scram_sha_256("alice", password),
        Sasl::scram_sha_512("alice", password),
        Sasl::oauth(provider).provider_timeout(PATIENCE),
    ]
}

fn commit(config: Config, topic: &str, value: &str) {
    let producer = TransactionalProducer::connect(config, unique("secured").as_str()).wait();
    let producer = producer.unwrap_or_else(|error| panic!("{value}: {error}"));
    let (topic, txn) = (producer.topic(topic).unwrap(), producer.begin().wait().unwrap());
    txn.try_send(Record::to(&topic).value(value.as_bytes())).unwrap();
    txn.commit().wait().unwrap();
}

fn read(topic: &str) -> Vec<String> {
    let records = cluster().java().read(topic, Isolation::Committed);
    records.iter().map(|record| record.text().to_owned()).collect()
}

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, words: &str) {
    assert!(error.kind() == kind && error.to_string().contains(words), "{words:?}: {error:?}");
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn commits_over_tls_mutual_tls_and_each_mechanism() {
    let topic = cluster().topic("secured", 1);
    let (tls, jks) = (trusting(), Tls::new().trust(KeyStore::path(file("trust.jks"))));
    let mut ways = vec![
        at("TLS").tls(Tls::new().trust(KeyStore::path(file("broker.der")))),
        at("MUTUAL").tls(jks.identity(store("client.jks").key_password(KEY_PASSWORD))),
        at("MUTUAL").tls(trusting().identity(store("client.p12"))),
    ];
    ways.extend(alice(ALICES).map(|sasl| at("SASL").tls(tls.clone()).sasl(sasl)));

    let mut sent = Vec::new();
    for io in [Io::Uring, Io::Epoll] {
        for (way, config) in ways.iter().enumerate() {
            let value = format!("way {way} on {io:?}");
            commit(config.clone().io(io), &topic, &value);
            sent.push(value);
        }
    }
    assert_eq!(read(&topic), sent);
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_connection_under_load_outlives_its_five_second_sessions() {
    thread::scope(|scope| {
        for (sasl, io) in alice(ALICES).into_iter().zip([Io::Uring, Io::Epoll].repeat(2)) {
            scope.spawn(move || outlive_a_session(at("BRIEF").tls(trusting()).sasl(sasl).io(io)));
        }
    });
}

fn outlive_a_session(config: Config) {
    let name = cluster().topic("renewed", 1);
    let producer = Producer::connect(config.batch_size(1024)).wait().unwrap();
    let topic = producer.topic(&name).unwrap();
    let (mut sent, mut connections, mut since) = (Vec::new(), 0, Instant::now());
    // The broker closes a connection that uses a spent session. A stall can cause that, and the
    // wait then starts again.
    eventually("records 6 s apart on one connection", || {
        let (age, earlier) = (since.elapsed(), producer.flush());
        for _ in 0..40 {
            let value = format!("{:0100}", sent.len());
            producer.try_send(Record::to(&topic).value(value.as_bytes())).unwrap();
            sent.push(value);
        }
        let outlived = age > Duration::from_secs(6);
        if outlived { producer.flush() } else { earlier }.wait().unwrap();
        let opened = producer.stats().total().connections;
        if opened != connections {
            (connections, since) = (opened, Instant::now());
            return None;
        }
        outlived.then_some(())
    });
    assert!(connections > 0 && read(&name) == sent, "records were lost, repeated or reordered");
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn each_mistake_gets_its_own_error() {
    use ErrorKind::{Authentication, Tls as TlsError};
    let (plain, [sasl, ..]) = (at("PLAINTEXT"), alice(ALICES));
    let (tls, wrong_ca) = (trusting(), Tls::new().trust(KeyStore::path(file("client.der"))));
    let misnamed = cluster().address("TLS").replace("127.0.0.1", "localhost");
    let mut mistakes = vec![
        (at("TLS"), TlsError, "TLS"),
        (plain.clone().tls(tls.clone()), TlsError, "plaintext"),
        (at("TLS").tls(wrong_ca), TlsError, "not trusted"),
        (at("TLS").bootstrap(misnamed).tls(tls.clone()), TlsError, "does not name this host"),
        (at("MUTUAL").tls(tls.clone()), TlsError, "client certificate"),
        (plain.sasl(sasl), Authentication, "SASL"),
        (at("SASL").tls(tls.clone()), Authentication, "needs a SASL login"),
    ];
    for sasl in alice("wrong") {
        let mechanism = sasl.mechanism();
        mistakes.push((at("SASL").tls(tls.clone()).sasl(sasl), Authentication, mechanism));
    }
    for (config, kind, words) in mistakes {
        let mut pending = Producer::connect(config.connect_timeout(10 * PATIENCE));
        let error = eventually(words, || pending.try_wait()).map(drop).expect_err(words);
        assert_error(&error, kind, words);
    }
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn acls_deny_a_topic_a_group_and_a_transactional_id() {
    let assert_denied = |error: &Error| assert_error(error, ErrorKind::Authorization, DENIED);
    let (name, [sasl, ..]) = (cluster().topic("allowed", 1), alice(ALICES));
    let config = at("SASL").tls(trusting()).sasl(sasl);

    let producer = Producer::connect(config.clone()).wait().unwrap();
    let deliver = |topic: &str| {
        let topic = producer.topic(topic).unwrap();
        producer.try_send(Record::to(&topic).value(b"alone")).unwrap().wait()
    };
    assert_denied(&deliver(DENIED).unwrap_err().cause);
    deliver(&name).unwrap();

    let refused = TransactionalProducer::connect(config.clone(), DENIED).wait();
    assert_denied(&refused.map(drop).unwrap_err());

    let producer = TransactionalProducer::connect(config, unique("acls").as_str()).wait().unwrap();
    let commit = |topic: &str, group: &str| {
        let (topic, txn) = (producer.topic(topic).unwrap(), producer.begin().wait().unwrap());
        txn.consumed(&name, 0, 0);
        txn.try_send(Record::to(&topic).value(group.as_bytes())).unwrap();
        txn.commit_with(&GroupMetadata::new(group)).wait()
    };
    assert_denied(commit(DENIED, "allowed").unwrap_err().cause());
    assert_denied(commit(&name, DENIED).unwrap_err().cause());
    commit(&name, "allowed").unwrap();
    assert_eq!(read(&name), ["alone", "allowed"]);
    assert_eq!(read(DENIED), [""; 0]);
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn one_properties_file_drives_javas_producer_and_kring() {
    let mutual = format!(
        "security.protocol=SSL
         ssl.keystore.location={}
         ssl.keystore.password={PASSWORD}
         ssl.key.password={KEY_PASSWORD}",
        file("client.jks").display()
    );
    let scram = format!(
        "security.protocol: SASL_SSL
         sasl.mechanism = SCRAM-SHA-512
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\
             username=\"alice\" password='{ALICES}';"
    );
    for (listener, keys) in [("MUTUAL", mutual), ("SASL", scram)] {
        let (topic, path) = (cluster().topic("shared", 1), file(&format!("{listener}.properties")));
        let text = format!(
            "bootstrap.servers={}
             max.block.ms=120000
             ssl.truststore.location={}
             ssl.truststore.password={PASSWORD}
             {keys}\n",
            cluster().address(listener),
            file("trust.p12").display(),
        );
        fs::write(&path, text).unwrap();
        fs::write(file("payload"), "from Java").unwrap();

        let mut java = Version::V4_4.java();
        java.args(["org.apache.kafka.tools.ProducerPerformance", "--topic", &topic]);
        java.args(["--num-records", "1", "--throughput", "-1", "--command-config"]).arg(&path);
        output(java.arg("--payload-file").arg(file("payload")));
        commit(patient(Config::from_properties(&path).unwrap()), &topic, "from kring");
        assert_eq!(read(&topic), ["from Java", "from kring"]);
    }
}
