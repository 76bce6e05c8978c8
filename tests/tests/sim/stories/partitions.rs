//! Which partition a record goes to.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kring::Partitioner;

use super::story::*;

/// Keys, and the signed hashes that Java's murmur2 gives them.
const JAVA_HASHES: [(&[u8], i32); 6] = [
    (b"", 275_646_681),
    (b"abc", 479_470_107),
    (b"21", -973_932_308),
    (b"kafka", -798_503_068),
    (b"foobar", -790_332_482),
    (b"\x80\xff\xfe\x81\x90", -1_856_869_335),
];

fn send_keys(story: &Story) -> [(Receipt, u32); 6] {
    JAVA_HASHES.map(|(key, hash)| {
        let receipt = story.producer.try_send(Record::to(&story.orders).key(key)).unwrap();
        (receipt, (hash & i32::MAX) as u32 % 3)
    })
}

fn without_leaders(partitions: &[u32]) -> Story {
    let story = Story::with(|config| unbatched(config).metadata_max_age(secs(1)));
    partitions.iter().for_each(|index| story.move_leader(ORDERS, *index, None).unwrap());
    story.run_until(|| partitions.iter().all(|index| story.orders.leader(*index).is_none()));
    story
}

#[test]
fn keys_go_where_the_java_client_sends_them_and_wait_there_for_a_leader() {
    for leaderless in [&[][..], &[0], &[0, 1, 2]] {
        let story = without_leaders(leaderless);
        let sent = send_keys(&story);
        story.run_for(secs(5));
        for (receipt, partition) in &sent {
            assert_eq!(receipt.try_wait().is_none(), leaderless.contains(partition));
        }
        leaderless.iter().for_each(|index| story.move_leader(ORDERS, *index, 1).unwrap());
        for (receipt, partition) in sent {
            assert_eq!(story.wait(receipt).unwrap().partition, partition);
        }
    }
}

#[test]
fn records_with_no_key_avoid_a_partition_with_no_leader() {
    let story = without_leaders(&[0]);
    for _ in 0..50 {
        let receipt = story.producer.try_send(Record::to(&story.orders).value("a")).unwrap();
        story.promptly(receipt).unwrap();
    }
    assert_eq!([0, 1, 2].map(|index| story.log(index).is_empty()), [true, false, false]);
}

#[test]
fn records_with_no_key_wait_when_no_partition_has_a_leader() {
    let story = without_leaders(&[0, 1, 2]);
    let receipt = story.producer.try_send(Record::to(&story.orders).value("a")).unwrap();
    story.run_for(secs(5));
    assert_eq!(receipt.try_wait(), None);
    (0..3).for_each(|index| story.move_leader(ORDERS, index, 1).unwrap());
    assert_eq!(story.wait(receipt).unwrap().offset, Some(0));
}

#[test]
fn a_slow_broker_gets_less_than_its_share_of_records_with_no_key() {
    let story = Story::with(|config| config.batch_size(4096));
    story.set_broker_delay(0, millis(500)).unwrap();
    for _ in 0..1500 {
        story.producer.try_send(Record::to(&story.orders).value(&[0; 500])).unwrap();
        story.run_for(millis(2));
    }
    story.flush();
    let counts = [0, 1, 2].map(|index| story.log(index).len());
    assert!((1..300).contains(&counts[0]), "{counts:?}");
}

#[test]
fn a_partitioner_that_panics_or_strays_fails_only_its_own_send() {
    let partitioner = Partitioner::custom(|_, key, _| key[0].into());
    let story = Story::with(|config| config.partitioner(partitioner));
    let send = |key: &[u8]| story.producer.try_send(Record::to(&story.orders).key(key));
    assert!(catch_unwind(AssertUnwindSafe(|| send(&[]))).is_err());
    assert_eq!(send(&[3]).unwrap_err().kind(), ErrorKind::UnknownPartition);
    assert_eq!(story.wait(send(&[2]).unwrap()).unwrap().partition, 2);
}

#[test]
fn without_stickiness_records_take_the_partitions_in_turn() {
    let class = "org.apache.kafka.clients.producer.RoundRobinPartitioner";
    for (key, value, record_key) in
        [("partitioner.class", class, Some("a")), ("sticky.partitioning.linger.ms", "0", None)]
    {
        for is_known in [false, true] {
            let sim = Sim::new(cluster().topic("spread", 6));
            let config = sim.config().set("kring.dialect", "librdkafka").unwrap();
            let story = Story::on(sim, |_| config.set(key, value).unwrap());
            let topic = story.producer.topic("spread").unwrap();
            if is_known {
                story.wait(topic.ready()).unwrap();
            }
            let send = |_| {
                let record =
                    record_key.into_iter().fold(Record::to(&topic).value("v"), Record::key);
                story.producer.try_send(record).unwrap()
            };
            let receipts = Vec::from_iter((0..600).map(send));
            let places =
                Vec::from_iter(receipts.into_iter().map(|it| story.wait(it).unwrap().partition));
            assert!(
                places.windows(2).all(|pair| pair[1] == (pair[0] + 1) % 6),
                "{key}: {places:?}"
            );
        }
    }
}

#[test]
fn records_in_turn_pass_over_a_partition_with_no_leader() {
    let story = Story::with(|config| config.sticky_partitioning(false).metadata_max_age(secs(1)));
    story.move_leader(ORDERS, 1, None).unwrap();
    story.run_until(|| story.orders.leader(1).is_none());
    for _ in 0..100 {
        story.producer.try_send(Record::to(&story.orders).value("v")).unwrap();
    }
    story.flush();
    assert_eq!([0, 1, 2].map(|partition| story.log(partition).len()), [50, 0, 50]);
}
