//! Topics that change under a running producer.

use std::time::Duration;

use kring::Record;
use kring_engine::protocol::ApiKey;
use kring_tests::kafka::{Cluster, Isolation, eventually};

use crate::support::{ProxiedClient, connect, send, texts};

test_on!([v2, v3_9]:
    a_new_partition_takes_a_record_at_once,
    an_idle_producer_does_not_bring_a_deleted_topic_back,
    a_topic_that_was_forgotten_takes_records_under_a_higher_epoch,
);
// Kafka 3.9 takes a topic's name in Produce, so its reply does not show that the id has changed.
test_on!([v2]: a_topic_made_again_takes_the_next_record_under_a_new_producer_id);
test_on!([v3_9]: a_topic_made_again_takes_the_next_record);

fn a_new_partition_takes_a_record_at_once(cluster: &Cluster) {
    let name = cluster.topic("growing", 1);
    let config = cluster.config().metadata_max_age(Duration::from_secs(3600));
    let (producer, topic) = connect(config, &name);
    send(&producer, &topic, "old").wait().unwrap();
    cluster.java().grow_topic(&name, 3);

    let receipt = producer.send(Record::to(&topic).partition(2).value("new")).wait().unwrap();
    assert_eq!(receipt.wait().unwrap().partition, 2);
    let stored = cluster.java().read(&name, Isolation::Committed);
    let stored: Vec<_> = stored.iter().map(|record| (record.partition, record.text())).collect();
    assert_eq!(stored, [(0, "old"), (2, "new")]);
}

fn an_idle_producer_does_not_bring_a_deleted_topic_back(cluster: &Cluster) {
    let (proxied, name) = (ProxiedClient::new(cluster), cluster.topic("deleted", 3));
    let (producer, topic) =
        connect(proxied.config().metadata_max_age(Duration::from_millis(50)), &name);
    send(&producer, &topic, "old").wait().unwrap();
    cluster.java().delete_topic(&name);

    let refreshes = || proxied.versions(ApiKey::Metadata).len();
    let before = refreshes();
    eventually("more refreshes", || (refreshes() >= before + 4).then_some(()));
    // The controller makes topics in order, so one that the refreshes asked for would show by now.
    cluster.topic("later", 1);
    assert!(!cluster.java().topics().contains(&name));
}

fn a_topic_that_was_forgotten_takes_records_under_a_higher_epoch(cluster: &Cluster) {
    let name = cluster.topic("forgotten", 1);
    let config = cluster.config().metadata_max_idle(Duration::from_millis(1));
    let (producer, topic) = connect(config, &name);
    drop(topic);
    for text in ["first", "second", "third"] {
        // Each handle is dropped at once, and a topic that is new again has no count at first.
        let topic = eventually("the topic is forgotten", || {
            std::thread::sleep(Duration::from_millis(100));
            Some(producer.topic(&name).unwrap()).filter(|topic| topic.partitions().is_none())
        });
        send(&producer, &topic, text).wait().unwrap();
    }
    assert_eq!(texts(cluster, &name, Isolation::Committed), ["first", "second", "third"]);
    assert_eq!(cluster.java().producer_ids(&name, 0).len(), 1);
}

/// Gives the producer ids that the topic knew before it was deleted, and that it knows now.
fn write_before_and_after_making_again(cluster: &Cluster) -> [Vec<i64>; 2] {
    let (java, name) = (cluster.java(), cluster.topic("again", 1));
    let (producer, topic) = connect(cluster.config(), &name);
    send(&producer, &topic, "old").wait().unwrap();
    let before = java.producer_ids(&name, 0);
    java.delete_topic(&name);
    java.create_topic(&name, 1, &[]);

    assert_eq!(send(&producer, &topic, "new").wait().unwrap().offset, Some(0));
    assert_eq!(texts(cluster, &name, Isolation::Committed), ["new"]);
    [before, java.producer_ids(&name, 0)]
}

fn a_topic_made_again_takes_the_next_record_under_a_new_producer_id(cluster: &Cluster) {
    let [before, after] = write_before_and_after_making_again(cluster);
    assert_eq!((before.len(), after.len()), (1, 1));
    assert_ne!(before, after);
}

fn a_topic_made_again_takes_the_next_record(cluster: &Cluster) {
    let [before, after] = write_before_and_after_making_again(cluster);
    assert_eq!((before.len(), after.len()), (1, 1));
}
