//! Every mistake gets a typed error that names it.

use std::io::{Read, Write};
use std::ops::Range;
use std::thread;

use kring::{Acks, Config, Error, ErrorKind, Fate, Io, Producer, Record, TransactionalProducer};
use kring_mock::Api;

use crate::driver_tls::self_signed;
use crate::fixture::{BRIEF, Fixture, cluster, config, outcome};
use crate::relay::{Edit, Relay};
use crate::support::{DeadPort, accept, assert_mentions, listener, on_both_back_ends, wait_until};

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, words: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(error, words);
}

fn refusal(config: Config) -> Error {
    Producer::connect(config).wait().unwrap_err()
}

#[test]
fn a_bad_record_or_topic_is_refused_and_harms_no_other() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config.max_record_size(1000));
        let refusal = |record| it.producer.try_send(record).unwrap_err();
        let to = Record::to(&it.topic);
        assert_error(
            &refusal(to.clone().value(&[0; 1001])),
            ErrorKind::TooLarge,
            &["1001", "1000"],
        );
        let nowhere = it.producer.send(to.partition(7)).wait();
        let nowhere = nowhere.map_or_else(|error| error, |it| outcome(&it).unwrap_err().cause);
        assert_error(&nowhere, ErrorKind::UnknownPartition, &["orders", "7"]);
        for name in ["", ".", "a b", "bücher", &"x".repeat(250)] {
            assert_error(
                &it.producer.topic(name).unwrap_err(),
                ErrorKind::InvalidTopic,
                &["topic"],
            );
        }
        assert_eq!(it.deliver([0; 1000]).offset, Some(0));
    });
}

#[test]
fn a_record_beyond_the_topics_limit_or_the_whole_budget_is_too_large() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config.memory_budget(64 << 10));
        let beyond_budget = it.producer.send(Record::to(&it.topic).value(&[0; 70_000])).wait();
        assert_error(&beyond_budget.unwrap_err(), ErrorKind::TooLarge, &["budget"]);

        it.cluster.set_topic_config("orders", "max.message.bytes", "500").unwrap();
        let failure = outcome(&it.send([0; 600])).unwrap_err();
        assert_eq!(failure.fate, Fate::NotWritten);
        assert_error(&failure.cause, ErrorKind::TooLarge, &["orders"]);
        assert_eq!(it.deliver("fits").offset, Some(0));
    });
}

#[test]
fn a_contradictory_configuration_is_refused_before_any_connection() {
    let cluster = cluster(1, 1);
    let base = || config(cluster.bootstrap_servers(), Io::Auto);
    for (config, word) in [
        (base().acks(Acks::Leader), "acks=all"),
        (base().retries(0), "retries"),
        (base().max_in_flight(6), "max_in_flight"),
        (base().cores([0]).shards(2), "cores"),
        (base().linger(BRIEF).delivery_timeout(BRIEF), "linger"),
        (base().bootstrap(""), "bootstrap"),
        (base().bootstrap("127.0.0.1:port"), "port"),
    ] {
        assert_error(&refusal(config), ErrorKind::Config, &[word]);
    }
    let error = TransactionalProducer::connect(base().idempotence(false), "id").wait().unwrap_err();
    assert_error(&error, ErrorKind::Config, &["idempotence"]);
    assert_eq!(cluster.counters().accepted_connections, 0);
}

#[test]
fn an_unreachable_address_is_named_and_a_reachable_one_beside_it_is_enough() {
    on_both_back_ends(|io| {
        let dead = DeadPort::refusing();
        // On a busy machine, the deadline can come before the refusal.
        wait_until("the refusal is reported", || {
            let error = refusal(config(dead.address, io).connect_timeout(BRIEF));
            assert_error(&error, ErrorKind::Connection, &[&dead.address.to_string()]);
            error.to_string().contains("refused")
        });
        let cluster = cluster(1, 1);
        let both = format!("{0},{1},{0}", dead.address, cluster.bootstrap_servers());
        Fixture::on(cluster, io, |config| config.bootstrap(both)).deliver("through");
    });
}

#[test]
fn a_server_that_does_not_speak_kafka_is_found_out() {
    let huge_count = b"\0\0\0\x0b\0\0\0\0\0\0\xff\xff\xff\xff\x07";
    let cases: [(&[u8], _, _); 7] = [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", ErrorKind::Protocol, "HTTP"),
        (b"SSH-2.0-OpenSSH_9.2\r\n", ErrorKind::Protocol, "SSH-"),
        (b"\x15\x03\x03\x00\x02\x02\x50", ErrorKind::Tls, "plaintext"),
        (b"\x7f\xff\xff\xff", ErrorKind::Protocol, "2147483647 bytes"),
        (b"\xff\xff\xff\xfe", ErrorKind::Protocol, "limits"),
        (b"\0\0\0\x06\0\0\0\x09\0\0", ErrorKind::Protocol, "correlation id 9"),
        (huge_count, ErrorKind::Protocol, "ApiVersions"),
    ];
    on_both_back_ends(|io| {
        for (answer, kind, word) in cases {
            let (listener, address) = listener();
            let server = thread::spawn(move || {
                let mut stream = accept(&listener);
                stream.read_exact(&mut [0; 4]).unwrap();
                stream.write_all(answer).unwrap();
                stream
            });
            assert_error(&refusal(config(address, io)), kind, &[word, &address.to_string()]);
            server.join().unwrap();
        }
    });
}

#[test]
fn a_produce_reply_is_not_trusted_further_than_it_makes_sense() {
    // In version 9, for one partition of "orders": its count, its entry, and the offset in that.
    const LENGTH: usize = 57;
    const COUNT: Range<usize> = 17..18;
    const ENTRY: Range<usize> = 18..51;
    const OFFSET: Range<usize> = 24..32;
    let nonsense: [Edit; 6] = [
        |reply| drop(reply.splice(COUNT.start..ENTRY.end, [1])),
        |reply| {
            *reply = [&reply[..COUNT.start], &[3], &reply[ENTRY], &reply[ENTRY.start..]].concat()
        },
        |reply| reply[ENTRY.start + 3] = 5,
        |reply| drop(reply.splice(COUNT, [0xff, 0xff, 0xff, 0xff, 0x07])),
        |reply| drop(reply.splice(COUNT, [0xff, 0xff, 0xff, 0xff, 0x0f])),
        |reply| reply[4] ^= 0x40,
    ];
    on_both_back_ends(|io| {
        let (it, relay) = Relay::fixture(io, 4096, |config| config);
        it.cluster.limit_versions(Api::Produce, 9..=9).unwrap();
        it.cluster.disconnect_broker(0).unwrap();
        for (offset, edit) in (0..).zip(nonsense) {
            relay.forge(LENGTH, edit);
            assert_eq!(it.deliver("v").offset, Some(offset));
            assert!(relay.has_forged());
            assert_eq!(it.cluster.counters().duplicate_batches, offset as u64 + 1, "no retry");
        }
        relay.forge(LENGTH, |reply| reply[OFFSET].fill(0xff));
        assert_eq!(it.deliver("v").offset, None);
    });
}

#[test]
fn tls_on_one_side_only_is_named() {
    on_both_back_ends(|io| {
        let (server, client) = self_signed();
        let secure = kring_mock::Cluster::builder().tls(server).start().unwrap();
        let error = refusal(config(secure.bootstrap_servers(), io));
        assert_error(&error, ErrorKind::Tls, &["turn TLS on"]);

        let plain = cluster(1, 1);
        let error = refusal(config(plain.bootstrap_servers(), io).tls(client));
        assert_error(&error, ErrorKind::Tls, &["plaintext port"]);
    });
}
