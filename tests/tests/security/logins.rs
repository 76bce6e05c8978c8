//! The first login of a connection.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use kring::ErrorKind::Authentication;
use kring::{Record, Sasl, TransactionalProducer};
use kring_mock::{Api, Effect, Fault, Mechanism, ScramLie};

use crate::pki::Authority;
use crate::producing::*;
use crate::support::assert_error;

#[test]
fn each_mechanism_commits_over_tls() {
    on_both_back_ends(|io| {
        let ca = Authority::new("ca");
        let cluster = mock().brokers(3).tls(serving(&ca.issue("127.0.0.1")));
        let cluster = cluster.sasl(alice("right")).start().unwrap();
        for sasl in mechanisms("right") {
            let name = sasl.mechanism();
            let config = config(&cluster, io).tls(ca.trusted()).sasl(sasl);
            let config = config.transaction_timeout(Duration::from_secs(600));
            let producer = TransactionalProducer::connect(config, name).wait().unwrap();
            let (topic, txn) = (producer.topic(TOPIC).unwrap(), producer.begin().wait().unwrap());
            txn.try_send(Record::to(&topic).value(name.as_bytes())).unwrap();
            txn.commit().wait().unwrap();
        }
        assert_eq!(stored(&cluster, TOPIC, 0), mechanisms("").map(|sasl| sasl.mechanism()));
    });
}

#[test]
fn all_shards_share_one_token_and_send_its_extensions() {
    on_both_back_ends(|io| {
        let cluster = mock().brokers(3).topic("wide", 12).sasl(alice("right")).start().unwrap();
        let calls = Arc::new(AtomicU32::new(0));
        let counter = calls.clone();
        let sasl = Sasl::oauth(move || {
            counter.fetch_add(1, SeqCst);
            async { Ok(token("right")) }
        });
        let config = config(&cluster, io).shards(2).sasl(sasl.provider_timeout(HOUR));
        let producer = connect(config).unwrap();
        let topic = producer.topic("wide").unwrap();
        for partition in 0..12 {
            producer.try_send(Record::to(&topic).partition(partition)).unwrap();
        }
        producer.flush().wait().unwrap();

        let logins = cluster.logins();
        assert!(logins.len() > 3, "{logins:?}");
        assert!(logins.iter().all(|it| it.extensions == [("pool".into(), "p-1".into())]));
        assert_eq!(calls.load(SeqCst), 1);
    });
}

#[test]
fn a_wrong_secret_is_refused_by_each_mechanism() {
    on_both_back_ends(|io| {
        let cluster = mock().sasl(alice("right")).start().unwrap();
        for sasl in mechanisms("wrong") {
            let error = refusal(config(&cluster, io).sasl(sasl.clone()));
            assert_error(&error, Authentication, sasl.mechanism());
        }
    });
}

#[test]
fn a_mechanism_that_is_not_enabled_is_told_those_that_are() {
    on_both_back_ends(|io| {
        let cluster = mock().sasl(alice("right").mechanisms([Mechanism::ScramSha512]));
        let cluster = cluster.start().unwrap();
        let error = refusal(config(&cluster, io).sasl(Sasl::plain("alice", "right")));
        assert_error(&error, Authentication, "SCRAM-SHA-512");
    });
}

#[test]
fn sasl_on_one_side_only_is_named() {
    on_both_back_ends(|io| {
        let open = mock().start().unwrap();
        let error = refusal(config(&open, io).sasl(Sasl::plain("alice", "right")));
        assert_error(&error, Authentication, "SASL");

        let guarded = mock().sasl(alice("right")).start().unwrap();
        let error = refusal(config(&guarded, io));
        assert_error(
            &error,
            Authentication,
            "needs a SASL login, and none is set; it offers PLAIN",
        );
    });
}

#[test]
fn a_broker_that_breaks_scram_gets_no_records() {
    on_both_back_ends(|io| {
        for (broker, words) in [
            (alice("right").scram_lie(ScramLie::ForeignNonce), "nonce"),
            (alice("right").scram_lie(ScramLie::WrongSignature), "signature"),
            (alice("right").scram_iterations(1), "1 iterations"),
            (alice("right").scram_iterations(i32::MAX as u32), "2147483647 iterations"),
        ] {
            let cluster = mock().sasl(broker).start().unwrap();
            let error = refusal(config(&cluster, io).sasl(Sasl::scram_sha_256("alice", "right")));
            assert_error(&error, Authentication, words);
            assert_eq!(cluster.request_count(Api::Metadata), 0);
        }
    });
}

#[test]
fn a_provider_that_fails_or_hangs_is_named() {
    on_both_back_ends(|io| {
        let cluster = mock().sasl(alice("right")).start().unwrap();
        let fails = Sasl::oauth(|| async { Err("no such client".into()) }).provider_timeout(HOUR);
        let hangs = Sasl::oauth(pending).provider_timeout(Duration::from_millis(20));
        for (sasl, words) in [(fails, "no such client"), (hangs, "gave no token within")] {
            assert_error(&refusal(config(&cluster, io).sasl(sasl)), Authentication, words);
        }
    });
}

#[test]
fn a_hang_up_in_the_login_is_not_taken_for_a_refusal() {
    on_both_back_ends(|io| {
        let cluster = mock().sasl(alice("right")).start().unwrap();
        for api in [Api::ApiVersions, Api::SaslHandshake, Api::SaslAuthenticate] {
            cluster.inject(Fault::new(api, Effect::Close));
        }
        let sasl = Sasl::scram_sha_256("alice", "right");
        deliver(&connect(config(&cluster, io).sasl(sasl)).unwrap(), TOPIC, "v").unwrap();
        assert_eq!(cluster.counters().faults_fired, 3);
    });
}
