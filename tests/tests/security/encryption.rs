//! A producer over TLS.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;
use std::{fs, thread};

use kring::{ErrorKind, KeyStore, Record};
use kring_mock::{Api, Effect, Fault};
use kring_tests::kafka::eventually;

use crate::pki::Authority;
use crate::producing::*;
use crate::support::assert_error;

const LOOPBACK: &str = "127.0.0.1";

#[test]
fn an_abrupt_close_loses_and_repeats_nothing() {
    on_both_back_ends(|io| {
        let ca = Authority::new("ca");
        let broker = serving(&ca.issue(LOOPBACK)).client_ca(ca.pem()).without_close_notify();
        let cluster = mock().tls(broker).start().unwrap();
        let identity = KeyStore::inline(ca.intermediate().issue("client").pem());
        let producer = connect(config(&cluster, io).tls(ca.trusted().identity(identity))).unwrap();

        cluster.inject(Fault::new(Api::Produce, Effect::DropReply));
        deliver(&producer, TOPIC, "once").unwrap();
        assert_eq!(cluster.counters().duplicate_batches, 1);
        assert_eq!(stored(&cluster, TOPIC, 0), ["once"]);
    });
}

#[test]
fn certificates_that_one_side_refuses_are_tls_errors() {
    on_both_back_ends(|io| {
        let (ca, other) = (Authority::new("ca"), Authority::new("other"));
        let mutual = serving(&ca.issue(LOOPBACK)).client_ca(ca.pem());
        let stranger = KeyStore::inline(other.issue("client").pem());
        for (broker, tls, words) in [
            (serving(&other.issue(LOOPBACK)), ca.trusted(), "is not trusted"),
            (serving(&ca.issue("elsewhere.test")), ca.trusted(), "does not name this host"),
            (mutual.clone(), ca.trusted(), "client certificate"),
            (mutual, ca.trusted().identity(stranger), "client certificate"),
        ] {
            let cluster = mock().tls(broker).start().unwrap();
            assert_error(&refusal(config(&cluster, io).tls(tls)), ErrorKind::Tls, words);
        }
    });
}

#[test]
fn tls_on_one_side_only_is_named() {
    on_both_back_ends(|io| {
        let ca = Authority::new("ca");
        let plain = mock().start().unwrap();
        let error = refusal(config(&plain, io).tls(ca.trusted()));
        assert_error(&error, ErrorKind::Tls, "plaintext");

        let secured = mock().tls(serving(&ca.issue(LOOPBACK))).start().unwrap();
        assert_error(&refusal(config(&secured, io)), ErrorKind::Tls, "TLS");
    });
}

#[test]
fn a_broker_is_verified_against_its_advertised_name() {
    on_both_back_ends(|io| {
        let ca = Authority::new("ca");
        let cluster = mock().tls(serving(&ca.issue(LOOPBACK))).advertised_host("localhost");
        let cluster = cluster.start().unwrap();
        let seed = cluster.bootstrap_servers().replace("localhost", LOOPBACK);
        let config = config(&cluster, io).bootstrap(seed).idempotence(false);
        let producer = connect(config.tls(ca.trusted())).unwrap();

        let topic = producer.topic(TOPIC).unwrap();
        producer.try_send(Record::to(&topic).value(b"v")).unwrap();
        await_tls_error(&producer);
        assert_eq!(producer.close(Duration::ZERO).wait().unwrap_err().not_written, 1);
        assert_eq!(cluster.request_count(Api::Produce), 0);
    });
}

#[test]
fn a_new_connection_shows_the_rotated_client_certificate() {
    on_both_back_ends(|io| {
        let ca = Authority::new("ca");
        let cluster = mock().tls(serving(&ca.issue(LOOPBACK)).client_ca(ca.pem())).start().unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        let rotate = |ca: &Authority| fs::write(&file, ca.issue("client").pem()).unwrap();
        rotate(&ca);
        let tls = ca.trusted().identity(KeyStore::path(file.path()));
        let producer = connect(config(&cluster, io).tls(tls)).unwrap();
        deliver(&producer, TOPIC, "before").unwrap();

        rotate(&Authority::new("unknown to the broker"));
        cluster.disconnect_broker(0).unwrap();
        let topic = producer.topic(TOPIC).unwrap();
        producer.try_send(Record::to(&topic).value(b"during")).unwrap();
        await_tls_error(&producer);

        rotate(&ca);
        deliver(&producer, TOPIC, "after").unwrap();
        assert_eq!(stored(&cluster, TOPIC, 0), ["before", "during", "after"]);
    });
}

#[test]
fn a_broker_that_restarts_in_the_handshake_is_tried_again() {
    on_both_back_ends(|io| {
        let ca = Authority::new("ca");
        let cluster = mock().tls(serving(&ca.issue(LOOPBACK))).start().unwrap();
        let seed = hang_up_once_before(cluster.bootstrap_servers());
        let producer = connect(config(&cluster, io).bootstrap(seed).tls(ca.trusted())).unwrap();
        deliver(&producer, TOPIC, "v").unwrap();
    });
}

fn await_tls_error(producer: &kring::Producer) {
    eventually("a TLS error", || {
        producer.stats().total().request_errors.get(&ErrorKind::Tls).copied()
    });
}

/// An address that drops its first connection after the hello, and relays later ones.
fn hang_up_once_before(broker: String) -> String {
    let listener = TcpListener::bind((LOOPBACK, 0)).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || -> io::Result<()> {
        listener.accept()?.0.read_exact(&mut [0])?;
        for client in listener.incoming() {
            let (client, broker) = (client?, TcpStream::connect(&broker)?);
            for (from, to) in [(client.try_clone()?, broker.try_clone()?), (broker, client)] {
                thread::spawn(move || {
                    (io::copy(&mut &from, &mut &to), to.shutdown(Shutdown::Both))
                });
            }
        }
        Ok(())
    });
    address
}
