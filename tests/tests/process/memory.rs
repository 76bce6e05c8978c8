//! What the producer allocates, copies and keeps.

use std::thread;
use std::time::Instant;

use bytes::Bytes;
use kring::{Compression, ErrorKind, Record};
use kring_mock::{Api, Cluster, Effect, Fault};

use crate::allocator::measure;
use crate::fixture::{BRIEF, Fixture, LONG, TOPIC, cluster, config, outcome};
use crate::local_fixture::warm;
use crate::own_process::{BACK_ENDS, in_own_process, peak_resident_bytes};
use crate::support::{PATIENCE, wait_until};

#[test]
fn the_steady_state_allocates_per_batch_and_not_per_record() {
    const RECORDS: i64 = 40_000;
    let cases = BACK_ENDS.into_iter().zip([Compression::None, Compression::Lz4]);
    in_own_process(cases, |(io, codec)| {
        let cluster = Cluster::builder().topic(TOPIC, 4).retention_bytes(0).start().unwrap();
        // With a long linger, the number of batches does not depend on who is scheduled when.
        let it = Fixture::on(cluster, io, |config| config.compression(codec).linger(LONG / 2));
        let round = || {
            for number in 0..RECORDS {
                let key = number.to_be_bytes();
                let record = Record::to(&it.topic).key(&key).value(&[7; 100]).header("h", "x");
                drop(it.producer.send(record).wait().unwrap());
            }
            it.producer.flush().wait().unwrap();
        };
        round();
        let before = it.producer.stats().total().batches;
        let usage = measure(round);
        let batches = (it.producer.stats().total().batches - before) as i64;
        println!("{batches} batches: {usage:?}");
        assert!(batches < RECORDS / 1000 && usage.allocations < RECORDS / 40);
        assert_eq!(it.cluster.counters().records, 2 * RECORDS as u64);
    });
}

#[test]
fn a_warm_local_producer_allocates_nothing_in_its_sends() {
    in_own_process(BACK_ENDS, |io| {
        let cluster = Cluster::builder().topic(TOPIC, 4).retention_bytes(0).start().unwrap();
        let (mut producer, topic) = warm(config(cluster.bootstrap_servers(), io));
        // From a record that opens a batch, to several full batches for each partition.
        let mut round = || {
            [1, 10, 1000, 20_000].map(|records: u32| {
                let usage = measure(|| {
                    for key in (0..records).map(u32::to_be_bytes) {
                        producer.try_send(Record::to(&topic).key(&key).value(&[7; 100])).unwrap();
                    }
                });
                producer.wait(producer.flush(), LONG).unwrap().unwrap();
                usage.allocations
            })
        };
        assert_ne!(round(), [0; 4]);
        (0..3).for_each(|_| _ = round());
        assert_eq!(round(), [0; 4]);
    });
}

#[test]
fn a_large_value_goes_to_the_socket_from_the_callers_own_buffer() {
    const SIZE: usize = 1_000_000;
    in_own_process(BACK_ENDS, |io| {
        let it = Fixture::new(io, |config| config);
        let value = Bytes::from(vec![b'v'; SIZE]);
        it.cluster.inject(Fault::new(Api::Produce, Effect::DropReply));
        let shared = measure(|| {
            let record = Record::to(&it.topic).value_bytes(value.clone());
            outcome(&it.producer.try_send(record).unwrap()).unwrap();
        });
        wait_until("the value is let go", || value.is_unique());
        let copied = measure(|| assert_eq!(it.deliver(&value).offset, Some(1)));

        println!("shared: {shared:?}, copied: {copied:?}");
        assert!(shared.bytes_taken < SIZE as i64 / 8, "not even the retry may copy it");
        assert!(copied.bytes_taken > SIZE as i64, "a copy would have shown");
        assert!(it.log().iter().all(|logged| *logged == value));
    });
}

#[test]
fn bursts_to_new_topics_leave_little_behind_and_idle_topics_nothing() {
    const TOPICS: i64 = 1000;
    in_own_process(&BACK_ENDS[..1], |&io| {
        let cluster = Cluster::builder().topic(TOPIC, 1).default_partitions(2).retention_bytes(0);
        let it = Fixture::on(cluster.start().unwrap(), io, |it| it.metadata_max_idle(BRIEF / 10));
        it.deliver(b"first");
        let mut topics = Vec::with_capacity(TOPICS as usize);
        let in_use = measure(|| {
            for number in 0..TOPICS {
                let topic = it.producer.topic(&format!("burst-{number}")).unwrap();
                for key in 0..if number % 10 == 0 { 1500 } else { 2_u16 } {
                    let key = key.to_be_bytes();
                    it.producer.try_send(Record::to(&topic).key(&key).value(&[7; 100])).unwrap();
                }
                it.producer.flush().wait().unwrap();
                topics.push(topic);
            }
        });
        println!("{in_use:?}");
        assert!((TOPICS << 10..TOPICS << 14).contains(&in_use.bytes_kept));
        let mut kept = in_use.bytes_kept + measure(|| topics.clear()).bytes_kept;
        let started = Instant::now();
        while kept > in_use.bytes_kept / 5 {
            assert!(started.elapsed() < PATIENCE, "{kept} bytes are kept");
            kept += measure(|| thread::sleep(BRIEF)).bytes_kept;
        }
    });
}

#[test]
fn with_every_broker_down_or_refusing_memory_stays_bounded_and_deadlines_hold() {
    const BUDGET: usize = 16 << 20;
    const NOT_ENOUGH_REPLICAS: i16 = 19;
    let cases = BACK_ENDS.into_iter().flat_map(|io| [(io, true), (io, false)]);
    in_own_process(cases, |(io, is_down)| {
        let it = Fixture::on(cluster(3, 12), io, |config| {
            config.shards(2).memory_budget(BUDGET).delivery_timeout(2 * BRIEF)
        });
        if is_down {
            (0..3).for_each(|broker| it.cluster.crash_broker(broker).unwrap());
        } else {
            it.cluster
                .inject(Fault::new(Api::Produce, Effect::Error(NOT_ENOUGH_REPLICAS)).always());
        }
        let started = Instant::now();
        let send_flat_out = |size: usize, count| {
            let (lane, value) = (it.producer.lane(), vec![0; size]);
            let mut admitted = 0;
            while admitted < count {
                match lane.send(Record::to(&it.topic).value(&value)).timeout(BRIEF).wait() {
                    Ok(_) => admitted += 1,
                    Err(refusal) => assert_eq!(refusal.kind(), ErrorKind::TimedOut),
                }
                assert!(started.elapsed() < 2 * PATIENCE, "expired records must make room");
            }
            admitted
        };
        // Some ten times the budget in all.
        let loads = [(0, 100_000), (1000, 60_000), (100_000, 1000)];
        let mut admitted: u64 = 0;
        let heap = measure(|| {
            admitted = thread::scope(|scope| {
                let senders =
                    loads.map(|(size, count)| scope.spawn(move || send_flat_out(size, count)));
                senders.map(|sender| sender.join().unwrap()).iter().sum()
            });
        });

        let mut flush = it.producer.flush();
        let mut report = None;
        wait_until("the flush ends", || {
            report = flush.try_wait();
            report.is_some()
        });
        let left = report.unwrap().unwrap_err();
        assert_eq!(left.not_written + left.maybe_written, admitted);
        assert_eq!(left.cause.kind(), ErrorKind::TimedOut);
        wait_until("the budget is free", || it.producer.stats().budget_used == 0);
        drop(it.send("last"));
        let mut closing = it.producer.close(BRIEF / 10);
        wait_until("the close ends", || closing.try_wait().is_some_and(|left| left.is_err()));

        println!(
            "heap: {} KiB, resident: {} KiB",
            heap.peak_bytes >> 10,
            peak_resident_bytes() >> 10
        );
        assert!((BUDGET / 2..BUDGET + (2 << 20)).contains(&(heap.peak_bytes as usize)));
        // Also the mock's memory, and freed blocks that the allocator keeps for each thread.
        assert!(peak_resident_bytes() < BUDGET + (24 << 20));
    });
}
