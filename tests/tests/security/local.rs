//! TLS and logins on a producer that does its I/O on the caller's thread.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, SystemTime};

use kring::local::Polled;
use kring::{ErrorKind, Record, Sasl, Token};
use kring_mock::{Api, Effect, Fault};
use kring_tests::kafka::eventually;

use crate::hosts::{ALL, EACH_KIND, on, on_each_back_end};
use crate::pki::Authority;
use crate::producing::*;
use crate::support::assert_error;

const BRIEF: Duration = Duration::from_millis(20);

#[test]
fn small_and_large_records_pass_through_tls_and_a_lost_reply() {
    on(ALL, async |host, io| {
        let ca = Authority::new("ca");
        let cluster = mock().tls(serving(&ca.issue("127.0.0.1"))).start().unwrap();
        cluster.set_topic_config(TOPIC, "max.message.bytes", "4000000").unwrap();
        let config = config(&cluster, io).tls(ca.trusted()).send_buffer(64 << 10);
        let mut producer = host.connect(config.max_record_size(4 << 20)).await.unwrap();
        let topic = producer.topic(TOPIC);
        cluster.inject(Fault::new(Api::Produce, Effect::DropReply).skip(1));
        let values = [1, 3000, 400_000, 1].map(|count| format!("{count:7}").repeat(count));
        for value in &values {
            let receipt = producer.try_send(Record::to(&topic).value(value)).unwrap();
            producer.wait(receipt).await.unwrap();
        }
        assert_eq!(producer.stats().total().retries, 1, "another would mend a broken stream");
        producer.close().await.unwrap();
        assert!(stored(&cluster, TOPIC, 0) == values);
    });
}

#[test]
fn one_poll_writes_a_record_through_tls() {
    on_each_back_end(|io| {
        let ca = Authority::new("ca");
        let cluster = mock().tls(serving(&ca.issue("127.0.0.1"))).start().unwrap();
        let mut producer = Polled::connect(config(&cluster, io).tls(ca.trusted())).unwrap();
        let topic = producer.topic(TOPIC).unwrap();
        for count in 1..10 {
            let receipt = producer.try_send(Record::to(&topic).value("v")).unwrap();
            if count > 1 {
                producer.poll(Duration::ZERO).unwrap();
                eventually("the record", || (cluster.counters().records == count).then_some(()));
            }
            producer.wait(receipt, HOUR).unwrap().unwrap();
        }
    });
}

#[test]
fn scram_and_a_token_provider_log_in_again_after_a_disconnect() {
    on(ALL, async |host, io| {
        let ca = Authority::new("ca");
        let cluster = mock().tls(serving(&ca.issue("127.0.0.1"))).sasl(alice("right"));
        let cluster = cluster.start().unwrap();
        let [_, scram, _, oauth] = mechanisms("right");
        for sasl in [scram, oauth] {
            let (name, logins) = (sasl.mechanism(), cluster.logins().len());
            let config = config(&cluster, io).tls(ca.trusted()).sasl(sasl);
            let producer = host.connect(config).await.unwrap();
            cluster.disconnect_broker(0).unwrap();
            producer.try_send(Record::to(&producer.topic(TOPIC)).value(name)).unwrap();
            producer.close().await.unwrap();
            assert!(cluster.logins().len() >= logins + 2);
        }
        assert_eq!(stored(&cluster, TOPIC, 0), ["SCRAM-SHA-256", "OAUTHBEARER"]);
    });
}

#[test]
fn a_wrong_secret_and_an_untrusted_broker_are_refused() {
    on(EACH_KIND, async |host, io| {
        let ca = Authority::new("ca");
        let cluster = mock().tls(serving(&ca.issue("127.0.0.1"))).sasl(alice("right"));
        let cluster = cluster.start().unwrap();
        let config = config(&cluster, io).sasl(Sasl::plain("alice", "wrong"));
        for (tls, kind, words) in [
            (ca.trusted(), ErrorKind::Authentication, "PLAIN"),
            (Authority::new("other").trusted(), ErrorKind::Tls, "is not trusted"),
        ] {
            let error = host.connect(config.clone().tls(tls)).await.map(drop).unwrap_err();
            assert_error(&error, kind, words);
        }
    });
}

#[test]
fn poll_and_wait_return_by_their_timeouts_while_the_token_provider_blocks() {
    on_each_back_end(|io| {
        let cluster = mock().sasl(alice("right")).start().unwrap();
        let (stall, (entered, stalled)) = (Arc::new(Mutex::new(())), mpsc::channel());
        let gate = stall.clone();
        let sasl = Sasl::oauth(move || {
            let _ = entered.send(());
            drop(gate.lock());
            // So that the next login needs another.
            async { Ok(Token::new("right", SystemTime::now() + 15 * BRIEF)) }
        });
        let config = config(&cluster, io).sasl(sasl.provider_timeout(HOUR));
        let mut producer = eventually("a login in time", || Polled::connect(&config).ok());
        let topic = producer.topic(TOPIC).unwrap();

        let held = stall.lock().unwrap();
        std::thread::sleep(20 * BRIEF);
        stalled.try_iter().for_each(drop);
        cluster.disconnect_broker(0).unwrap();
        let mut receipt = producer.try_send(Record::to(&topic).value("v")).unwrap();
        while stalled.try_recv().is_err() {
            producer.poll(BRIEF).unwrap();
        }
        for timeout in [Duration::ZERO, BRIEF] {
            producer.poll(timeout).unwrap();
            assert_eq!(
                producer.wait(&mut receipt, timeout).unwrap_err().kind(),
                ErrorKind::TimedOut
            );
        }
        drop(held);
        producer.wait(receipt, HOUR).unwrap().unwrap();
    });
}
