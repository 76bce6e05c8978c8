//! Networks that stall, go silent or cut messages anywhere.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use kring::internal::with_resolver;
use kring::{Config, ErrorKind, Fate, Io, Producer, Record, Sasl};
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::driver::noise;
use crate::driver_tls::self_signed;
use crate::fixture::{BRIEF, Fixture, TOPIC, committed, config, outcome};
use crate::relay::{Direction, Relay};
use crate::support::{DeadPort, assert_mentions, listener, on_both_back_ends, wait_until};

#[test]
fn a_batch_that_expires_in_the_middle_of_its_write_keeps_its_memory() {
    // The connection outlives the batch only by the time that the batch has lingered. Where a busy
    // machine misses that window, the story starts again.
    on_both_back_ends(|io| wait_until("the write ends intact", || expire_then_finish_a_write(io)));
}

fn expire_then_finish_a_write(io: Io) -> bool {
    let (it, relay) = Relay::fixture(io, 4096, |config| {
        let config = config.send_buffer(32 << 10).batch_size(1 << 20);
        config.linger(8 * BRIEF).delivery_timeout(10 * BRIEF)
    });
    let other = it.producer.topic("others").unwrap();
    wait_until("the other topic is ready", || other.ready().wait().is_ok());
    let [ours, theirs] = [TOPIC, other.name()].map(|name| name.repeat(150_000));

    relay.allow(Direction::Requests, 1000);
    let fate = outcome(&it.send(&ours)).unwrap_err().fate;
    wait_until("its memory is given back", || it.producer.stats().budget_used == 0);
    drop(it.producer.send(Record::to(&other).value(&theirs)).wait().unwrap());
    relay.allow(Direction::Requests, usize::MAX);

    wait_until("a later record has arrived", || {
        let later = it.send("later");
        drop(it.producer.flush());
        outcome(&later).is_ok()
    });
    assert!(committed(&it.cluster, other.name(), 0).iter().all(|value| *value == theirs));
    fate == Fate::MaybeWritten && it.log()[0] == ours
}

#[test]
fn large_pipelined_requests_and_replies_cut_at_every_byte_get_through() {
    on_both_back_ends(|io| {
        let (it, _relay) = Relay::fixture(io, 1, |config| config.send_buffer(8 << 10));
        let values: Vec<_> = (0..8).map(|extra| noise(300_000 + extra)).collect();
        values.iter().for_each(|value| drop(it.send(value)));
        it.producer.flush().wait().unwrap();
        let log = it.cluster.records(TOPIC, 0).unwrap();
        assert!(log.into_iter().map(|record| record.value.unwrap()).eq(values));
    });
}

#[test]
fn a_connection_that_goes_silent_is_replaced_and_nothing_is_duplicated() {
    on_both_back_ends(|io| {
        for (direction, bytes) in [
            (Direction::Requests, 0),
            (Direction::Requests, 50),
            (Direction::Replies, 0),
            (Direction::Replies, 9),
        ] {
            let (it, relay) = Relay::fixture(io, 4096, |config| config.request_timeout(BRIEF));
            it.deliver("before");
            let connections = it.cluster.counters().accepted_connections;
            relay.allow(direction, bytes);
            it.deliver("after");
            assert_eq!(it.log(), ["before", "after"]);
            assert!(it.cluster.counters().accepted_connections > connections);
        }
    });
}

#[test]
fn silence_at_any_stage_of_connecting_has_a_deadline() {
    on_both_back_ends(|io| {
        let fails_with = |config: Config, stage: &str| {
            // On a busy machine, the deadline can come at an earlier stage.
            wait_until(stage, || {
                let connecting = Producer::connect(config.clone().connect_timeout(BRIEF));
                let error = connecting.wait().unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Connection);
                assert_mentions(&error, &["127.0.0.1:", "within 100ms"]);
                error.to_string().contains(stage)
            });
        };
        let (silent, (_listener, mute)) = (DeadPort::silent(), listener());
        fails_with(config(silent.address, io), "accept a connection");
        fails_with(config(mute, io).tls(self_signed().1), "TLS");
        fails_with(config(mute, io), "answer as a Kafka broker does");

        let users = kring_mock::Sasl::new().user("ann", "secret");
        let cluster = Cluster::builder().sasl(users).start().unwrap();
        cluster.inject(Fault::new(Api::SaslAuthenticate, Effect::HoldReply).always());
        let login = Sasl::plain("ann", "secret");
        fails_with(config(cluster.bootstrap_servers(), io).sasl(login), "complete the login");
    });
}

#[test]
fn an_idle_connection_is_retired_and_made_again_when_needed() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config.idle_timeout(BRIEF));
        it.deliver("before");
        wait_until("all are closed", || it.cluster.counters().open_connections == 0);
        assert_eq!(it.deliver("after").offset, Some(1));
    });
}

#[test]
fn a_name_is_resolved_afresh_for_each_connection_and_a_slow_lookup_stalls_no_other() {
    on_both_back_ends(|io| {
        let builder = Cluster::builder().brokers(2).advertised_host("broker.test");
        let cluster = builder.topic(TOPIC, 2).start().unwrap();
        let (first, second) = (cluster.address(0).unwrap(), cluster.address(1).unwrap());
        let (stall, lookups) = (Arc::new(Mutex::new(())), Arc::new(AtomicUsize::new(0)));
        let (entered, stalled) = mpsc::channel();
        let dead = DeadPort::refusing();
        let (gate, count, no_listener) = (stall.clone(), lookups.clone(), dead.address);
        let resolver = move |address: &kring_engine::Address| {
            if count.fetch_add(1, SeqCst) < 2 {
                return Err(io::Error::other("temporary failure"));
            }
            if address.to_string() == second {
                let _ = entered.send(());
                drop(gate.lock());
            }
            Ok(vec![no_listener, SocketAddr::from(([127, 0, 0, 1], address.port))])
        };
        let it =
            Fixture::on(cluster, io, |config| with_resolver(config.bootstrap(first), resolver));
        let send = |partition| {
            it.producer.try_send(Record::to(&it.topic).partition(partition).value("v")).unwrap()
        };

        let held = stall.lock().unwrap();
        stalled.try_iter().for_each(drop);
        it.cluster.disconnect_broker(1).unwrap();
        let delayed = send(1);
        wait_until("the name is looked up again", || stalled.try_recv().is_ok());
        outcome(&send(0)).unwrap();
        assert!(delayed.try_wait().is_none());
        drop(held);
        outcome(&delayed).unwrap();
    });
}

#[test]
fn records_pass_through_tls_and_a_login_across_reconnects() {
    on_both_back_ends(|io| {
        let (server, client) = self_signed();
        let users = kring_mock::Sasl::new().user("ann", "secret");
        let builder = Cluster::builder().tls(server.without_close_notify()).sasl(users);
        let it = Fixture::on(builder.topic(TOPIC, 1).start().unwrap(), io, |config| {
            config.tls(client).sasl(Sasl::scram_sha_256("ann", "secret"))
        });
        it.cluster.inject(Fault::new(Api::Produce, Effect::DropReply).skip(2));
        let values: Vec<_> = (0..10).map(|digit| digit.to_string().repeat(400_000)).collect();
        values.iter().for_each(|value| drop(it.send(value)));
        it.producer.flush().wait().unwrap();
        assert!(it.log() == values);
        assert_eq!(it.cluster.counters().faults_fired, 1);
    });
}
