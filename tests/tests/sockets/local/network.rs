//! Peers that stall, answer at length, answer all at once, or hang up.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kring::internal::with_resolver;
use kring::{Acks, Config, ErrorKind, Io, Receipt};
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::driver::noise;
use crate::fixture::{BRIEF, TOPIC, cluster};
use crate::hosts::{ALL, BACK_ENDS, Host, Local, on, on_threads};
use crate::local_fixture::{LocalFixture, release_into_sockets};
use crate::relay::{Direction, HangUp, Relay};
use crate::support::wait_until;

/// Of two brokers, each the leader of one partition, the first is behind a relay.
async fn relayed(host: Host, io: Io, piece: usize) -> (LocalFixture, Relay) {
    let builder = Cluster::builder().brokers(2).advertised_host("broker.test");
    let cluster = builder.topic(TOPIC, 2).start().unwrap();
    let direct = |port| SocketAddr::from(([127, 0, 0, 1], port));
    let port = cluster.address(0).unwrap().rsplit(':').next().unwrap().parse().unwrap();
    let relay = Relay::start(direct(port), piece);
    let through = relay.address;
    let mut it = LocalFixture::on(cluster, host, io, |config| {
        with_resolver(config.send_buffer(8 << 10), move |address| {
            Ok(vec![if address.port == port { through } else { direct(address.port) }])
        })
    })
    .await;
    it.deliver(0, "first").await;
    it.deliver(1, "first").await;
    (it, relay)
}

#[test]
fn a_stalled_peer_holds_up_nothing_else_and_then_gets_each_byte_once() {
    on(ALL, async |host, io| {
        let (mut it, relay) = relayed(host, io, 7).await;
        relay.allow(Direction::Requests, 0);
        let values: Vec<_> = (0..4).map(|extra| noise(300_000 + extra)).collect();
        let mut receipts: Vec<_> = values.iter().map(|value| it.send(0, value)).collect();
        for allowance in [0, 1, 4095, 70_000, 0, 100_001] {
            relay.allow(Direction::Requests, allowance);
            // Its request shares a system call with a short send, or follows one.
            it.deliver(1, "other").await;
            if let Local::Polled(producer, _) = &mut it.producer {
                let waited = producer.wait(&mut receipts[0], BRIEF / 10);
                assert_eq!(waited.unwrap_err().kind(), ErrorKind::TimedOut);
                producer.poll(BRIEF / 10).unwrap();
            }
        }
        relay.allow(Direction::Requests, usize::MAX);
        it.flush().await;
        let log = it.cluster.records(TOPIC, 0).unwrap().into_iter().skip(1);
        assert!(log.map(|record| record.value.unwrap()).eq(values));
        assert_eq!(it.producer.stats().total().retries, 0, "a retry would mend a broken stream");
    });
}

#[test]
fn a_reply_counts_although_the_end_of_its_connection_is_right_behind_it() {
    on(ALL, async |host, io| {
        let (mut it, relay) = relayed(host, io, 4096).await;
        for how in [HangUp::Fin, HangUp::Reset] {
            for is_polled_meanwhile in [false, true] {
                let receipt = it.send_and_hold("last").await;
                relay.hang_up_after_reply(how);
                it.cluster.release();
                wait_until("both have come", || is_polled_meanwhile || relay.has_hung_up());
                it.producer.wait(receipt).await.unwrap();
                assert_eq!(it.cluster.counters().duplicate_batches, 0, "{how:?} hid the reply");
                wait_until("it has hung up", || relay.has_hung_up());
                it.deliver(0, "next").await;
            }
        }
        assert_eq!(it.log(0)[1..], ["last", "next"].repeat(4));
    });
}

#[test]
fn a_reply_may_be_larger_than_all_receive_buffers_together() {
    // Each takes 26 bytes of a Metadata reply.
    const PARTITIONS: u32 = 8000;
    on(ALL, async |host, io| {
        let mut it = LocalFixture::new(host, io, |config| config).await;
        it.cluster.create_topic("wide", PARTITIONS).unwrap();
        it.cluster.inject(Fault::new(Api::Metadata, Effect::HoldReply).topic("wide"));
        let wide = it.producer.topic("wide");
        let ready = wide.ready();
        it.producer.until(|| it.cluster.counters().held == 1).await;
        release_into_sockets(&it.cluster);
        it.producer.wait(ready).await.unwrap();
        assert_eq!(wide.partitions(), Some(PARTITIONS));
        assert!((0..PARTITIONS).all(|partition| wide.leader(partition) == Some(0)));
        it.deliver(0, "after").await;
        assert_eq!(it.producer.stats().total().request_errors, [].into());
    });
}

/// Sends each broker a record, and holds the replies.
fn send_to_each(it: &LocalFixture, brokers: u32) -> Vec<Receipt> {
    it.cluster.inject(Fault::new(Api::Produce, Effect::HoldReply).times(brokers.into()));
    (0..brokers).map(|partition| it.send(partition, "v")).collect()
}

#[test]
fn more_connections_reply_at_once_than_there_are_buffers_or_ring_entries() {
    const BROKERS: u32 = 150;
    on(&[Host::Wait, Host::Edge, Host::TokioUring], async |host, io| {
        let mut it = LocalFixture::on(cluster(BROKERS, BROKERS), host, io, |it| it).await;
        for round in 0..3 {
            let receipts = send_to_each(&it, BROKERS);
            it.producer.until(|| it.cluster.counters().held == u64::from(BROKERS)).await;
            release_into_sockets(&it.cluster);
            for receipt in receipts {
                assert_eq!(it.producer.wait(receipt).await.unwrap().offset, Some(round));
            }
        }
        assert_eq!(it.producer.stats().total().retries, 0);
    });
}

#[test]
fn a_reply_that_came_in_time_counts_however_late_it_is_polled_for() {
    on(ALL, async |host, io| {
        for limit in [Config::request_timeout, Config::delivery_timeout] {
            neglect(host, io, 1, limit).await;
        }
    });
}

#[test]
fn replies_from_hundreds_of_brokers_count_however_late_they_are_polled_for() {
    // In turn, or they would keep each other from being in time.
    for back_end in BACK_ENDS {
        on_threads([back_end], |back_end| {
            let io = back_end.enter();
            Host::Wait.run(neglect(Host::Wait, io, 300, Config::delivery_timeout));
        });
    }
}

#[test]
fn a_connection_that_closed_while_it_was_not_polled_is_not_written_to() {
    on(ALL, async |host, io| {
        // With no acknowledgements, nothing else would tell that the record was lost.
        let unconfirmed = |config: Config| config.idempotence(false).acks(Acks::None);
        let mut it = LocalFixture::new(host, io, unconfirmed).await;
        it.deliver(0, "before").await;
        wait_until("the first is written", || it.log(0) == ["before"]);
        it.cluster.disconnect_broker(0).unwrap();
        release_into_sockets(&it.cluster);
        sleep(BRIEF);
        it.deliver(0, "after").await;
        wait_until("the second is written", || it.log(0) == ["before", "after"]);
    });
}

/// Leaves a producer unpolled past the limit, with a reply from each broker in its sockets.
async fn neglect(host: Host, io: Io, brokers: u32, limit: fn(Config, Duration) -> Config) {
    // Where a busy machine keeps the requests from leaving in time, it starts again with more.
    for timeout in (0..).map(|attempt| BRIEF * (5 << attempt)) {
        let cluster = cluster(brokers, brokers);
        let mut it = LocalFixture::on(cluster, host, io, |config| limit(config, timeout)).await;
        (0..brokers).for_each(|partition| drop(it.send(partition, "warm")));
        if it.producer.wait(it.producer.flush()).await.is_err() {
            continue;
        }
        let (start, errors) = (Instant::now(), it.producer.stats().total().request_errors.clone());
        let receipts = send_to_each(&it, brokers);
        let all_held = || it.cluster.counters().held == u64::from(brokers);
        it.producer.until(|| all_held() || start.elapsed() > timeout / 2).await;
        if start.elapsed() > timeout / 2 {
            continue;
        }
        release_into_sockets(&it.cluster);
        sleep(timeout + BRIEF);

        let mut failures = Vec::new();
        for receipt in receipts {
            failures.extend(it.producer.wait(receipt).await.err());
        }
        assert!(failures.is_empty(), "{} failed, as in: {}", failures.len(), failures[0]);
        return assert_eq!(it.producer.stats().total().request_errors, errors);
    }
}
