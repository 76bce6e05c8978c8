//! What a producer with threads delivers, a local one does too, however it is driven.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::Instant;

use kring::internal::with_resolver;
use kring::{Acks, Compression, ErrorKind, Fate, Record};
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::fixture::{BRIEF, LONG, TOPIC, cluster, committed, config, numbers};
use crate::hosts::{ALL, EACH_KIND, on};
use crate::local_fixture::LocalFixture;
use crate::support::{DeadPort, assert_mentions, wait_until};

const NOT_ENOUGH_REPLICAS: i16 = 19;

#[test]
fn records_arrive_once_and_in_order_through_faults_and_are_counted() {
    on(ALL, async |host, io| {
        let mut it = LocalFixture::on(cluster(3, 3), host, io, |it| it.batch_size(256)).await;
        let faults = [Effect::DropReply, Effect::Close, Effect::Error(NOT_ENOUGH_REPLICAS)];
        for effect in faults {
            it.cluster.inject(Fault::new(Api::Produce, effect).skip(3).times(2));
        }
        let (values, mut receipts) = (numbers(0..300), Vec::new());
        for (number, value) in values.iter().enumerate() {
            receipts.extend((0..3).map(|partition| it.send(partition, value)));
            match number {
                100 => it.cluster.disconnect_broker(1).unwrap(),
                150 => it.cluster.move_leader(TOPIC, 0, 2).unwrap(),
                200 => it.cluster.stop_broker(1).unwrap(),
                _ if number % 50 == 40 => it.flush().await,
                _ if number % 7 == 0 => it.producer.step().await,
                _ => {}
            }
        }
        it.flush().await;

        (0..3).for_each(|partition| assert_eq!(it.log(partition), values));
        let offsets = receipts.iter().map(|it| it.try_wait().unwrap().unwrap().offset.unwrap());
        assert!(offsets.eq((0..900).map(|index| index / 3)));
        let (counters, stats) = (it.cluster.counters(), it.producer.stats());
        assert!(counters.faults_fired == 6 && counters.duplicate_batches > 0, "{counters:?}");
        let total = stats.total();
        assert_eq!((total.acknowledged, total.not_written, total.maybe_written), (900, 0, 0));
        assert!(stats.shards.len() == 1 && total.retries > 0 && total.connections > 3, "{stats:?}");
        it.producer.close().await.unwrap();
        wait_until("it has hung up", || it.cluster.counters().open_connections == 0);
    });
}

#[test]
fn every_codec_is_read_back() {
    on(EACH_KIND, async |host, io| {
        use Compression::*;
        for (number, codec) in [None, Gzip, Snappy, Lz4, Zstd].into_iter().enumerate() {
            let mut it = LocalFixture::new(host, io, |config| config.compression(codec)).await;
            let values: Vec<_> = numbers(0..100).iter().map(|it| it.repeat(200)).collect();
            values.iter().for_each(|value| drop(it.send(0, value)));
            it.flush().await;
            assert!(it.log(0) == values);
            let batches = it.cluster.batches(TOPIC, 0).unwrap();
            assert!(batches.iter().all(|batch| usize::from(batch.codec) == number));
        }
    });
}

#[test]
fn without_acks_a_receipt_comes_once_the_record_is_written() {
    on(ALL, async |host, io| {
        let mut it = LocalFixture::new(host, io, |config| {
            config.acks(Acks::None).idempotence(false).send_buffer(4 << 10)
        })
        .await;
        let values = ["first".into(), "large".repeat(60_000), "last".into()];
        for (count, value) in (1..).zip(&values) {
            assert_eq!(it.deliver(0, value).await.offset, None);
            wait_until("it has arrived, with no poll", || it.cluster.counters().records == count);
        }
        assert!(it.log(0) == values);
    });
}

#[test]
fn a_full_budget_refuses_then_times_out_then_admits() {
    on(ALL, async |host, io| {
        let mut it = LocalFixture::new(host, io, |config| config.memory_budget(64 << 10)).await;
        it.send_and_hold("held").await;
        let (topic, value, mut admitted) = (it.topic.clone(), "v".repeat(4000), 1);
        let record = || Record::to(&topic).value(&value);
        let refusal = loop {
            match it.producer.try_send(record()) {
                Ok(_) => admitted += 1,
                Err(error) => break error,
            }
        };
        assert_eq!(refusal.kind(), ErrorKind::Full);
        let start = Instant::now();
        assert_eq!(
            it.producer.send(record(), BRIEF).await.unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        assert!(start.elapsed() >= BRIEF);

        it.cluster.release();
        for _ in 0..100 {
            it.producer.send(record(), LONG).await.unwrap();
        }
        it.producer.close().await.unwrap();
        assert_eq!(committed(&it.cluster, TOPIC, 0).len(), admitted + 100);
    });
}

#[test]
fn linger_backoff_and_delivery_timeout_each_wake_it() {
    on(ALL, async |host, io| {
        let mut it = LocalFixture::new(host, io, |config| {
            config.linger(BRIEF).request_timeout(BRIEF).delivery_timeout(LONG)
        })
        .await;
        it.cluster.inject(Fault::new(Api::Produce, Effect::Error(NOT_ENOUGH_REPLICAS)).times(2));
        it.cluster.inject(Fault::new(Api::Produce, Effect::HoldReply));
        assert_eq!(it.deliver(0, "retried").await.offset, Some(0));
        assert_eq!(it.cluster.counters().faults_fired, 3);

        let mut it = LocalFixture::new(host, io, |config| config.delivery_timeout(2 * BRIEF)).await;
        it.cluster.pause(LONG);
        let failure = it.producer.wait(it.send(0, "late")).await.unwrap_err();
        assert_eq!(failure.cause.kind(), ErrorKind::TimedOut);
        let (stats, is_unsent) = (it.producer.stats(), failure.fate == Fate::NotWritten);
        let counts = (stats.total().not_written, stats.total().maybe_written);
        assert_eq!(counts, (is_unsent.into(), (!is_unsent).into()));
    });
}

#[test]
fn a_new_broker_is_reached_by_name_past_a_refused_and_a_silent_address() {
    on(ALL, async |host, io| {
        let builder = Cluster::builder().brokers(2).advertised_host("broker.test");
        let cluster = builder.topic(TOPIC, 1).start().unwrap();
        let (first, ports) =
            (cluster.address(0).unwrap(), [DeadPort::refusing(), DeadPort::silent()]);
        let dead = ports.each_ref().map(|port| port.address);
        let resolver = move |address: &kring_engine::Address| {
            // So that the answer has to wake the producer.
            sleep(BRIEF / 10);
            // Each address gets an equal share of the timeout.
            let alive = [SocketAddr::from(([127, 0, 0, 1], address.port)); 3000];
            Ok([&dead[..], &alive].concat())
        };
        let by_name = |config| with_resolver(config, resolver).bootstrap(first);
        let mut it = LocalFixture::on(cluster, host, io, by_name).await;
        it.deliver(0, "before").await;
        it.cluster.move_leader(TOPIC, 0, 1).unwrap();
        it.deliver(0, "after").await;
        assert_eq!(it.log(0), ["before", "after"]);
    });
}

#[test]
fn a_connect_that_cannot_succeed_ends_by_its_timeout_and_says_why() {
    on(ALL, async |host, io| {
        for port in [DeadPort::refusing(), DeadPort::silent()] {
            let config = config(port.address, io).connect_timeout(BRIEF);
            let error = host.connect(config).await.map(drop).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Connection);
            assert_mentions(&error, &[&port.address.to_string()]);
        }
    });
}

#[test]
fn shards_and_cores_are_refused() {
    on(EACH_KIND, async |host, io| {
        let cluster = cluster(1, 1);
        let config = config(cluster.bootstrap_servers(), io);
        for config in [config.clone().shards(2), config.cores([0])] {
            let plain = host.connect(config.clone()).await.map(drop);
            for result in [plain, host.connect_transactional(config).await.map(drop)] {
                let error = result.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Config);
                assert_mentions(&error, &["shards", "cores"]);
            }
        }
        assert_eq!(cluster.counters().accepted_connections, 0);
    });
}
