//! librdkafka can deliver a partition from its start, though the group is further on.

use kring::{Config, GroupMetadata, Record, TransactionalProducer};
use kring_mock::Cluster;
use kring_tests::kafka::eventually;
use rdkafka::consumer::Consumer;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::input::Input;

#[test]
fn the_pipeline_skips_what_the_group_has_processed() {
    let mock = Cluster::builder().topic("input", 1).start().unwrap();
    let producer = TransactionalProducer::connect(Config::new(mock.bootstrap_servers()), "id");
    let producer = producer.wait().unwrap();
    let (topic, txn) = (producer.topic("input").unwrap(), producer.begin().wait().unwrap());
    (0..10).for_each(|_| drop(txn.try_send(Record::to(&topic).value("v")).unwrap()));
    txn.consumed("input", 0, 5);
    txn.commit_with(&GroupMetadata::new("group")).wait().unwrap();

    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", mock.bootstrap_servers()).set("group.id", "group");
    let (input, mut partition) = (Input::new(config).unwrap(), TopicPartitionList::new());
    // The fault itself needs a race between its threads.
    partition.add_partition_offset("input", 0, Offset::Beginning).unwrap();
    input.consumer.assign(&partition).unwrap();
    let mut offsets = Vec::new();
    eventually("the last record", || {
        offsets.extend(input.poll().unwrap().iter().map(Message::offset));
        offsets.contains(&9).then_some(())
    });
    assert_eq!(offsets, [6, 7, 8, 9]);
}
