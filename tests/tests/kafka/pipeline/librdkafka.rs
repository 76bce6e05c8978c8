//! librdkafka's producer works against the mock, and kring places keys as it does.

use kring::{Config, Partitioner, Record};
use kring_mock::Cluster;
use kring_tests::kafka::PATIENCE;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

fn client(mock: &Cluster, key: &str, value: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", mock.bootstrap_servers()).set(key, value);
    config
}

fn send(producer: &BaseProducer, topic: &str, partition: i32, value: &str) {
    producer.send(BaseRecord::to(topic).partition(partition).key("key").payload(value)).unwrap();
}

fn texts(records: Vec<kring_mock::Record>) -> Vec<String> {
    let values = records.into_iter().map(|record| record.value.unwrap());
    values.map(|value| String::from_utf8(value.into()).unwrap()).collect()
}

#[test]
fn writes_its_built_in_codecs_to_the_mock() {
    let mock = Cluster::builder().brokers(3).topic("codecs", 1).start().unwrap();
    let codecs = ["none", "snappy", "lz4"];
    let values = codecs.map(|codec| codec.repeat(50_000));
    for (codec, value) in codecs.iter().zip(&values) {
        let mut config = client(&mock, "compression.type", codec);
        let producer = config.set("enable.idempotence", "true").create().unwrap();
        send(&producer, "codecs", 0, value);
        producer.flush(PATIENCE).unwrap();
    }
    let batches = mock.batches("codecs", 0).unwrap();
    assert_eq!(batches.iter().map(|batch| batch.codec).collect::<Vec<_>>(), [0, 2, 3]);
    assert!(texts(mock.records("codecs", 0).unwrap()) == values);
}

#[test]
fn runs_transactions_on_the_mock() {
    for level in [1, 2] {
        let builder = Cluster::builder().brokers(3).transaction_version(level);
        let mock = builder.topic("ledger", 2).start().unwrap();
        let consumer: BaseConsumer = client(&mock, "group.id", "readers").create().unwrap();
        let group = consumer.group_metadata().unwrap();
        let mut config = client(&mock, "transactional.id", "writer");
        let producer: BaseProducer =
            config.set("transaction.timeout.ms", "600000").create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        let values = ["kept", "dropped", "kept too", "dropped"];
        for (round, value) in (1..).zip(values) {
            producer.begin_transaction().unwrap();
            (0..2).for_each(|partition| send(&producer, "ledger", partition, value));
            producer.flush(PATIENCE).unwrap();
            let mut positions = TopicPartitionList::new();
            positions.add_partition_offset("ledger", 0, Offset::Offset(round)).unwrap();
            producer.send_offsets_to_transaction(&positions, &group, PATIENCE).unwrap();
            match value {
                "dropped" => producer.abort_transaction(PATIENCE).unwrap(),
                _ => producer.commit_transaction(PATIENCE).unwrap(),
            }
        }
        for partition in 0..2 {
            assert_eq!(texts(mock.records("ledger", partition).unwrap()), values);
            let committed = mock.committed_records("ledger", partition).unwrap();
            assert_eq!(texts(committed), ["kept", "kept too"]);
        }
        assert_eq!(mock.committed_offset("readers", "ledger", 0), Some(3));
    }
}

#[test]
fn places_keys_as_kring_does() {
    const PARTITIONS: u32 = 31;
    let mut random = fastrand::Rng::with_seed(1);
    let mut key = |length| (0..length).map(|_| random.u8(..)).collect::<Vec<_>>();
    let keys: Vec<_> = (0..1_000).map(|index| key(1 + index % 40)).collect();
    for (name, partitioner) in [
        ("consistent_random", Partitioner::Crc32),
        ("fnv1a_random", Partitioner::Fnv1a),
        ("murmur2_random", Partitioner::Murmur2),
    ] {
        // Of the three, only CRC32 places an empty key at random.
        let empty = (name != "consistent_random").then(Vec::new);
        let builder = Cluster::builder().topic("theirs", PARTITIONS).topic("ours", PARTITIONS);
        let mock = builder.start().unwrap();
        let mut config = client(&mock, "partitioner", name);
        let theirs: BaseProducer = config.set("enable.idempotence", "true").create().unwrap();
        let config = Config::new(mock.bootstrap_servers()).partitioner(partitioner);
        let ours = kring::Producer::connect(config.connect_timeout(PATIENCE)).wait().unwrap();
        let topic = ours.topic("ours").unwrap();
        for key in keys.iter().chain(&empty) {
            theirs.send(BaseRecord::to("theirs").key(key).payload("")).unwrap();
            ours.send(Record::to(&topic).key(key)).wait().unwrap();
        }
        theirs.flush(PATIENCE).unwrap();
        ours.flush().wait().unwrap();

        for partition in 0..PARTITIONS {
            let [theirs, ours] = ["theirs", "ours"].map(|topic| {
                let records = mock.records(topic, partition).unwrap();
                records.into_iter().map(|record| record.key).collect::<Vec<_>>()
            });
            assert!(!ours.is_empty());
            assert_eq!(ours, theirs, "{name}, partition {partition}");
        }
    }
}
