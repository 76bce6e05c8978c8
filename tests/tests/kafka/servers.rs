//! Older Kafka, another server, and current Kafka behind the versions of yet others.

use kring::{Compression, Config, GroupMetadata, Record, TransactionalProducer};
use kring_engine::protocol::ApiKey;
use kring_tests::kafka::{Cluster, Isolation, Java, Kfake, Outgoing, PATIENCE, unique};
use kring_tests::server::{EVENT_HUBS, KAFKA_2_1, REDPANDA};
use serde_json::json;

use crate::support::{ProxiedClient, Writer, connect, numbers, send};

/// As in the topic `wide` of tests/kfake.
const PARTITIONS: u32 = 7;

test_on!([v2_1, v2_8]: an_older_broker_takes_records_and_transactions, producers_outlive_their_records);

fn an_older_broker_takes_records_and_transactions(cluster: &Cluster) {
    write_records(cluster.java(), &cluster.config(), &cluster.topic("older", PARTITIONS));
    transact(cluster.java(), &cluster.config(), &cluster.topic("older", 1));
}

/// Kafka 2.1 forgets a producer whose records are all deleted.
fn producers_outlive_their_records(cluster: &Cluster) {
    let writer = Writer::new(cluster, cluster.config().batch_size(1));
    let (plain, topic) = connect(cluster.config().stop_on_failure(true), writer.topic.name());
    let write = |values: &[String]| {
        let txn = writer.producer.begin().wait().unwrap();
        for value in values {
            txn.try_send(Record::to(&writer.topic).partition(0).value(value)).unwrap();
        }
        txn.commit().wait().unwrap();
        plain.try_send(Record::to(&topic).partition(0).value("plain")).unwrap().wait().unwrap();
        assert_eq!(writer.committed(), [values, &["plain".into()]].concat());
        cluster.java().call("admin.delete_records", json!({"topic": topic.name()})).unwrap();
    };
    (1..4).for_each(|width| write(&numbers(9, width)));
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_current_broker_takes_them_in_each_other_servers_versions() {
    for server in [&KAFKA_2_1, &REDPANDA, &EVENT_HUBS] {
        let (java, client) = (Cluster::v2().java(), ProxiedClient::new(Cluster::v2()));
        client.imitate(server);
        write_records(java, &client.config(), &Cluster::v2().topic("imitated", PARTITIONS));
        if server.has_transactions() {
            transact(java, &client.config(), &Cluster::v2().topic("imitated", 1));
        }
        let mut versions = client.versions(ApiKey::Produce);
        versions.dedup();
        assert_eq!(versions, [7], "{}", server.name);
    }
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_server_that_hangs_up_on_api_versions_gets_the_old_one_from_then_on() {
    let client = ProxiedClient::new(Cluster::v2());
    client.imitate(&EVENT_HUBS);
    let (producer, topic) = connect(client.config(), &Cluster::v2().topic("imitated", 1));
    send(&producer, &topic, "a").wait().unwrap();
    let mut versions = client.versions(ApiKey::ApiVersions);
    assert!(versions.len() > 3, "it made one connection");
    versions.dedup();
    assert_eq!(versions, [4, 3, 0]);
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn kfake_takes_records_and_transactions() {
    let kfake = Kfake::start();
    let config = Config::new(&kfake.bootstrap).connect_timeout(PATIENCE).request_timeout(PATIENCE);
    write_records(&kfake.java, &config, "wide");
    transact(&kfake.java, &config, "narrow");
}

/// A burst that fills requests, under each codec, to the partitions that Java's producer picks.
fn write_records(java: &Java, config: &Config, name: &str) {
    use Compression::*;
    let keys = numbers(50, 2);
    let of_java = Vec::from_iter(keys.iter().map(|key| Outgoing {
        key: Some(key.as_bytes()),
        value: Some(b"Java"),
        ..Default::default()
    }));
    let places = java.producer(&[]).unwrap().send(name, &of_java).unwrap();
    let mut expected = vec![Vec::new(); PARTITIONS as usize];
    for (codec, count) in [(None, 3000), (Gzip, 50), (Snappy, 50), (Lz4, 50), (Zstd, 50)] {
        let (producer, topic) = connect(config.clone().compression(codec), name);
        for (value, key) in numbers(count, 1000).into_iter().zip((0..keys.len()).cycle()) {
            let record = Record::to(&topic).key(&keys[key]).value(&value);
            drop(producer.send(record).wait().unwrap());
            expected[places[key].0 as usize].push((places[key].0, value));
        }
        producer.flush().wait().unwrap();
    }
    let stored = java.read(name, Isolation::Committed);
    let ours = stored.iter().filter(|record| record.text() != "Java");
    let found = Vec::from_iter(ours.map(|record| (record.partition, record.text().to_owned())));
    assert!(found == expected.concat(), "records were lost, repeated, moved or reordered");
}

fn transact(java: &Java, config: &Config, name: &str) {
    let id = unique("elsewhere");
    let connect = || TransactionalProducer::connect(config.clone(), &id).wait().unwrap();
    let open = |producer: &TransactionalProducer, value: &str, offset| {
        let (topic, txn) = (producer.topic(name).unwrap(), producer.begin().wait().unwrap());
        txn.send(Record::to(&topic).value(value)).wait().unwrap().wait().unwrap();
        txn.consumed(name, 0, offset);
        txn
    };
    let (old, group) = (connect(), GroupMetadata::new(&id));
    open(&old, "first", 0).commit_with(&group).wait().unwrap();
    open(&old, "aborted", 1).abort().wait().unwrap();
    open(&old, "second", 2).commit_with(&group).wait().unwrap();
    let zombie = open(&old, "fenced", 9);
    open(&connect(), "third", 3).commit_with(&group).wait().unwrap();
    assert_eq!(
        zombie.commit_with(&group).wait().unwrap_err().cause().kind(),
        kring::ErrorKind::Fenced
    );

    let stored = java.read(name, Isolation::Committed);
    assert_eq!(Vec::from_iter(stored.iter().map(|it| it.text())), ["first", "second", "third"]);
    assert_eq!(java.committed_offsets(&id, name), [Some(4)]);
}
