//! Logins that run out while a producer works.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use kring::{ErrorKind, Record, Sasl};
use kring_mock::{Api, Cluster};
use kring_tests::kafka::eventually;

use crate::pki::Authority;
use crate::producing::*;

/// Just long enough for a broker's least gap between logins, which is a second.
const LIFETIME: Duration = Duration::from_millis(1500);

/// Whether a connection has logged in again in place, and produced since. A stall can cost a
/// connection its session, so tests go on until they have seen this.
fn produced_after_logins(cluster: &Cluster, count: usize) -> bool {
    let (logins, requests) = (cluster.logins(), cluster.requests());
    let connections: BTreeSet<_> = logins.iter().map(|login| login.connection).collect();
    connections.into_iter().any(|connection| {
        let last = requests.iter().rfind(|request| request.connection == connection);
        last.is_some_and(|request| request.api == Api::Produce)
            && logins.iter().filter(|login| login.connection == connection).count() >= count
    })
}

#[test]
fn sessions_are_renewed_under_pipelined_load_with_nothing_lost() {
    on_both_back_ends(|io| {
        let ca = Authority::new("ca");
        let cluster = mock().tls(serving(&ca.issue("127.0.0.1")));
        let cluster = cluster.sasl(alice("right").session_lifetime(LIFETIME)).start().unwrap();
        cluster.set_broker_delay(0, Duration::from_millis(5)).unwrap();
        let config = config(&cluster, io).batch_size(1024).max_request_size(2048);
        let sasl = Sasl::scram_sha_512("alice", "right");
        let producer = connect(config.tls(ca.trusted()).sasl(sasl)).unwrap();
        let topic = producer.topic(TOPIC).unwrap();

        let mut sent = Vec::new();
        eventually("two renewals on one connection", || {
            let earlier = producer.flush();
            for _ in 0..100 {
                let value = format!("{:0100}", sent.len());
                producer.try_send(Record::to(&topic).value(value.as_bytes())).unwrap();
                sent.push(value);
            }
            earlier.wait().unwrap();
            produced_after_logins(&cluster, 3).then_some(())
        });
        producer.flush().wait().unwrap();
        assert!(stored(&cluster, TOPIC, 0) == sent, "records were lost, repeated or reordered");
        let counted = producer.stats().total().connections;
        assert!(counted < cluster.counters().accepted_connections, "renewals were counted");
    });
}

#[test]
fn a_session_that_ran_out_while_idle_is_renewed_before_the_next_record() {
    on_both_back_ends(|io| {
        let cluster = mock().sasl(alice("right").session_lifetime(LIFETIME)).start().unwrap();
        let producer = connect(config(&cluster, io).sasl(Sasl::plain("alice", "right"))).unwrap();
        let mut sent = 0;
        eventually("a renewal after an idle gap", || {
            if sent > 0 {
                thread::sleep(LIFETIME);
            }
            deliver(&producer, TOPIC, "v").unwrap();
            sent += 1;
            (sent > 1 && produced_after_logins(&cluster, 2)).then_some(())
        });
        assert_eq!(stored(&cluster, TOPIC, 0).len(), sent);
    });
}

#[test]
fn records_outlast_a_revoked_token_and_a_failing_provider() {
    on_both_back_ends(|io| {
        let cluster = mock().sasl(alice("old")).start().unwrap();
        let answer = Arc::new(Mutex::new(Ok("old")));
        let source = answer.clone();
        let sasl = Sasl::oauth(move || {
            let answer: Result<&str, &str> = *source.lock().unwrap();
            async move { Ok(token(answer?)) }
        });
        let producer = connect(config(&cluster, io).sasl(sasl.provider_timeout(HOUR))).unwrap();
        deliver(&producer, TOPIC, "before").unwrap();

        *answer.lock().unwrap() = Err("the identity server is down");
        cluster.set_sasl(alice("new")).unwrap();
        cluster.disconnect_broker(0).unwrap();
        let topic = producer.topic(TOPIC).unwrap();
        producer.try_send(Record::to(&topic).value(b"during")).unwrap();
        eventually("a refused login", || {
            producer.stats().total().request_errors.get(&ErrorKind::Authentication).copied()
        });

        *answer.lock().unwrap() = Ok("new");
        deliver(&producer, TOPIC, "after").unwrap();
        assert_eq!(stored(&cluster, TOPIC, 0), ["before", "during", "after"]);
    });
}

#[test]
fn records_outlast_a_call_of_the_provider_that_never_returns() {
    on_both_back_ends(|io| {
        let cluster = mock().sasl(alice("old")).start().unwrap();
        let (_release, released) = mpsc::channel::<()>();
        // The next call's token, and what that call blocks on first.
        let next = Arc::new(Mutex::new(("old", None::<mpsc::Receiver<()>>)));
        let source = next.clone();
        let sasl = Sasl::oauth(move || {
            let (value, block) = {
                let mut next = source.lock().unwrap();
                (next.0, next.1.take())
            };
            let _ = block.map(|block| block.recv());
            async move { Ok(token(value)) }
        });
        let config = config(&cluster, io).sasl(sasl.provider_timeout(Duration::from_millis(100)));
        let producer = eventually("a first token in time", || connect(config.clone()).ok());
        deliver(&producer, TOPIC, "before").unwrap();

        *next.lock().unwrap() = ("new", Some(released));
        cluster.set_sasl(alice("new")).unwrap();
        cluster.disconnect_broker(0).unwrap();
        deliver(&producer, TOPIC, "after").unwrap();
        assert!(next.lock().unwrap().1.is_none(), "no call blocked");
        assert_eq!(stored(&cluster, TOPIC, 0), ["before", "after"]);
    });
}

#[test]
fn a_record_that_times_out_behind_a_refused_login_says_so() {
    on_both_back_ends(|io| {
        let cluster = mock().sasl(alice("old")).start().unwrap();
        let config = config(&cluster, io).delivery_timeout(Duration::from_millis(300));
        let producer = connect(config.sasl(Sasl::plain("alice", "old"))).unwrap();
        eventually("a delivery", || deliver(&producer, TOPIC, "before").ok());

        cluster.set_sasl(alice("new")).unwrap();
        cluster.disconnect_broker(0).unwrap();
        eventually("a failure that names the login", || {
            let error = deliver(&producer, TOPIC, "after").unwrap_err();
            (error.last_cause().unwrap_or(&error).kind() == ErrorKind::Authentication).then_some(())
        });
    });
}
