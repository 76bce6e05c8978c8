//! Records reach the log as they were sent, through every way of sending them.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use kring::{Acks, Compression, Io, Producer, Record};
use kring_mock::Cluster;

use crate::driver::noise;
use crate::fixture::{
    Fixture, LONG, TOPIC, block_on, cluster, committed, config, numbers, outcome,
};
use crate::support::{on_both_back_ends, wait_until};

#[test]
fn every_part_of_a_record_arrives_under_every_codec() {
    use Compression::{Gzip, Lz4, Snappy, Zstd};

    on_both_back_ends(|io| {
        for (number, codec) in [Compression::None, Gzip, Snappy, Lz4, Zstd].into_iter().enumerate()
        {
            let it = Fixture::new(io, |config| config.compression(codec));
            let (to, text) = (Record::to(&it.topic), "compressible ".repeat(20_000));
            let large = Bytes::from([text.as_bytes(), &noise(70_000)].concat());
            for record in [
                to.clone().key("k").value(&text).header("h", "x").null_header("n").timestamp(7),
                to.clone().key("").value(""),
                to.clone(),
                to.value_bytes(large.clone()).header("after", "the value"),
            ] {
                drop(it.producer.send(record).wait().unwrap());
            }
            it.producer.flush().wait().unwrap();

            let log = it.cluster.records(TOPIC, 0).unwrap();
            let contents = log.iter().map(|record| (record.key.clone(), record.value.clone()));
            let (full, empty) = ((Some("k".into()), Some(text.into())), Some(Bytes::new()));
            assert!(contents.eq([full, (empty.clone(), empty), (None, None), (None, Some(large))]));
            assert_eq!(log[0].headers, [("h".into(), Some("x".into())), ("n".into(), None)]);
            assert_eq!(log[0].timestamp, 7);
            assert_eq!(log[3].headers, [("after".into(), Some("the value".into()))]);
            assert_eq!(usize::from(it.cluster.batches(TOPIC, 0).unwrap()[0].codec), number);
        }
    });
}

#[test]
fn unawaited_sends_from_two_threads_never_share_a_sequence() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config.shards(2).batch_size(1));
        let send_twenty = |range| {
            let lane = it.producer.lane();
            let send = |value: String| {
                (lane.send(Record::to(&it.topic).value(&value)).wait().unwrap(), value)
            };
            numbers(range).into_iter().map(send).collect::<Vec<_>>()
        };
        let sent = thread::scope(|scope| {
            [0..20, 20..40].map(|range| scope.spawn(|| send_twenty(range))).map(|it| it.join())
        });
        it.producer.flush().wait().unwrap();
        let log = it.log();
        assert_eq!(log.len(), 40);
        for (receipt, value) in sent.into_iter().flat_map(Result::unwrap) {
            assert_eq!(log[outcome(&receipt).unwrap().offset.unwrap() as usize], value);
        }
    });
}

#[test]
fn lanes_keep_their_order_across_shards_and_brokers_under_back_pressure() {
    const EACH: usize = 12_000;
    on_both_back_ends(|io| {
        let it = Fixture::on(cluster(5, 12), io, |config| config.shards(2).memory_budget(64 << 10));
        thread::scope(|scope| {
            for name in ["a", "b", "c"] {
                let (lane, topic) = (it.producer.lane(), &it.topic);
                scope.spawn(move || {
                    for number in 0..EACH {
                        let value = format!("{name}{number}");
                        let record = Record::to(topic).partition(number as u32 % 12).value(&value);
                        drop(lane.send(record).wait().unwrap());
                    }
                });
            }
        });
        it.producer.flush().wait().unwrap();
        for partition in 0..12 {
            let log = committed(&it.cluster, TOPIC, partition);
            for name in ["a", "b", "c"] {
                let found =
                    log.iter().filter_map(|value| value.strip_prefix(name)?.parse::<usize>().ok());
                assert!((partition as usize..EACH).step_by(12).eq(found), "{name} in {partition}");
            }
        }
        wait_until("the budget is free", || it.producer.stats().budget_used == 0);
    });
}

#[test]
fn every_call_can_be_awaited_on_any_executor() {
    async fn scenario(io: kring::Io) {
        let cluster = Cluster::start().unwrap();
        let config = config(cluster.bootstrap_servers(), io).memory_budget(64 << 10);
        let producer = Producer::connect(config).await.unwrap();
        let topic = producer.topic("made-on-demand").unwrap();
        let values: Vec<_> = numbers(0..300).iter().map(|number| number.repeat(500)).collect();
        let mut receipts = Vec::new();
        for value in &values {
            receipts.push(producer.send(Record::to(&topic).value(value)).await.unwrap());
        }
        for (offset, receipt) in (0..).zip(receipts) {
            assert_eq!(receipt.await.unwrap().offset, Some(offset));
        }
        topic.ready().await.unwrap();
        producer.flush().await.unwrap();
        producer.close(LONG).await.unwrap();
        assert!(committed(&cluster, topic.name(), 0) == values);
    }

    on_both_back_ends(|io| {
        block_on(scenario(io));
        let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
        tokio.block_on(tokio.spawn(scenario(io))).unwrap();
    });
}

#[test]
fn without_acknowledgements_a_record_ends_on_the_socket_with_no_offset() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config.idempotence(false).acks(Acks::None));
        for value in numbers(0..50) {
            assert_eq!(it.deliver(value).offset, None);
        }
        it.producer.close(LONG).wait().unwrap();
        wait_until("the log has every record", || it.log() == numbers(0..50));
    });
}

#[test]
fn threads_that_share_a_full_budget_keep_one_order_of_admission() {
    const RECORDS: u64 = 40_000;
    let it = Fixture::on(cluster(1, 1), Io::Epoll, |config| config.memory_budget(256 << 10));
    it.cluster.set_broker_delay(0, Duration::from_millis(2)).unwrap();
    // A send is stamped with how many had returned when it began, and must come after all of those.
    let returned = Mutex::new(Vec::new());
    let send = || {
        let before = format!("{:0100}", returned.lock().unwrap().len());
        let record = Record::to(&it.topic).partition(0).key("k").value(&before);
        let receipt = it.producer.send(record).wait().unwrap();
        returned.lock().unwrap().push(receipt);
    };
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| (0..RECORDS / 16).for_each(|_| send()));
        }
    });
    let offsets = returned.into_inner().unwrap().into_iter().map(|it| it.wait().unwrap().offset);
    let highest = offsets.scan(None, |highest, offset| {
        *highest = offset.max(*highest);
        Some(*highest)
    });
    let highest = Vec::from_iter([None].into_iter().chain(highest));
    let log = it.log();
    assert_eq!(log.len() as u64, RECORDS);
    for (offset, value) in (0..).zip(log) {
        assert!(highest[value.parse::<usize>().unwrap()] < Some(offset));
    }
}
