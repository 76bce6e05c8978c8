//! Versions, topics and offsets.

use std::io::Write;

use kafka_protocol::messages::ApiVersionsRequest;

use super::client::{Client, frame};
use super::requests::*;
use super::{Broker, unique};

pub fn versions_are_negotiated(broker: &mut Broker) {
    let level = if broker.v2 { 2 } else { 1 };
    broker.expect("the transaction.version feature", Some(level), |it| {
        let features = it.client.call(4, &api_versions()).finalized_features;
        features.iter().find(|it| it.name == *"transaction.version").map(|it| it.max_version_level)
    });
    broker.expect("a software name with an underscore", 42, |it| {
        it.client.call(3, &api_versions().with_client_software_name("a_b".into())).error_code
    });
    broker.expect("ApiVersions 99, answered in the oldest layout", (35, vec![18]), |it| {
        let mut bytes = frame(4, &api_versions());
        bytes[7] = 99;
        it.client.0.write_all(&bytes).unwrap();
        let response = it.client.receive::<ApiVersionsRequest>(0).unwrap();
        (response.error_code, response.api_keys.iter().map(|api| api.api_key).collect())
    });
    let mut too_new = frame(13, &metadata("topic"));
    too_new[7] = 99;
    let mut too_old = frame(3, &Batch::plain(&["a"]).to("topic", 0));
    too_old[7] = 2;
    let oversized = vec![0x10, 0, 0, 0];
    for (what, bytes) in
        [("Metadata 99", too_new), ("Produce 2", too_old), ("a huge frame", oversized)]
    {
        broker.expect(what, true, |it| {
            let mut client = Client::connect(&it.address);
            client.0.write_all(&bytes).unwrap();
            client.is_closed()
        });
    }
}

pub fn topics_are_created_and_described(broker: &mut Broker) {
    let topic = broker.topic(&[("max.message.bytes", "5000")]);
    let mut replicated = create_topic(&unique(), 1, &[]);
    replicated.topics[0].replication_factor = 2;
    for (what, code, request) in [
        ("a topic that exists", 36, create_topic(&topic, 1, &[])),
        ("a name with a space", 17, create_topic("a b", 1, &[])),
        ("no partitions", 37, create_topic(&unique(), 0, &[])),
        ("more replicas than brokers", 38, replicated),
        ("a bad setting", 40, create_topic(&unique(), 1, &[("min.insync.replicas", "x")])),
    ] {
        broker.expect(what, code, |it| it.client.call(7, &request).topics[0].error_code);
    }
    for (key, value) in [("max.message.bytes", "5000"), ("min.insync.replicas", "1")] {
        broker.expect(key, Some(text(value)), |it| {
            it.client.call(4, &describe_topic(&topic, key)).results[0].configs[0].value.clone()
        });
    }
    let missing = unique();
    let describe = describe_topic(&missing, "min.insync.replicas");
    broker.expect("a missing topic's settings", 3, |it| {
        it.client.call(4, &describe).results[0].error_code
    });
    for (what, answer, request) in [
        ("a topic", (0, 2), metadata(&topic)),
        ("a bad name", (17, 0), metadata("a b")),
        ("a missing topic", (3, 0), metadata(&missing).with_allow_auto_topic_creation(false)),
        ("a topic that this request creates", (3, 0), metadata(&missing)),
    ] {
        broker.expect(what, answer, |it| {
            let found = &it.client.call(12, &request).topics[0];
            (found.error_code, found.partitions.len())
        });
    }
    broker.expect("the created topic", Ok(1), |it| {
        it.past(&[3, 5], |client| {
            let found = &client.call(12, &metadata(&missing)).topics[0];
            unless(found.error_code, found.partitions.len())
        })
    });
}

pub fn offsets_are_listed(broker: &mut Broker) {
    let topic = broker.topic(&[]);
    broker.produce(11, &Batch::plain(&["a", "b", "c"]).to(&topic, 0)).unwrap();
    for (what, timestamp, offset) in [
        ("start", -2, 0),
        ("end", -1, 3),
        ("a time", *FIRST_TIMESTAMP + 1, 1),
        ("a later time", *FIRST_TIMESTAMP + 9, -1),
    ] {
        broker.expect(what, Ok(offset), |it| it.offset(&topic, timestamp, false));
    }
    broker.expect("a missing topic", Err(3), |it| it.offset(&unique(), -1, false));
    broker.expect("a fetch past the end", 1, |it| {
        it.client.call(12, &fetch(&topic, 4)).responses[0].partitions[0].error_code
    });
}

pub fn a_leader_tells_what_its_log_has(broker: &mut Broker) {
    let topic = broker.topic(&[]);
    broker.produce(11, &Batch::plain(&["a", "b", "c"]).to(&topic, 0)).unwrap();
    for (what, request, answer) in [
        ("no producers", describe_producers(&topic, 0), Ok(0)),
        ("the producers of a missing partition", describe_producers(&topic, 2), Err(3)),
        ("the producers of a missing topic", describe_producers(&unique(), 0), Err(3)),
    ] {
        broker.expect(what, answer, |it| {
            let found = &it.client.call(0, &request).topics[0].partitions[0];
            unless(found.error_code, found.active_producers.len())
        });
    }
    let epoch = broker.client.call(12, &metadata(&topic)).topics[0].partitions[0].leader_epoch;
    for replica in [-1, -2] {
        for (what, leader_epoch, answer) in [
            ("the leader's epoch", epoch, Ok(3)),
            ("no epoch", -1, Ok(3)),
            ("a later epoch", epoch + 1, Err(75)),
            // A new partition is at epoch 0, and -1 stands for none.
            ("an earlier epoch", -2, Err(74)),
        ] {
            let mut request = list_offsets(&topic, 0, -1).with_replica_id(replica.into());
            request.topics[0].partitions[0].current_leader_epoch = leader_epoch;
            broker.expect(&format!("the end for replica {replica}, with {what}"), answer, |it| {
                let found = &it.client.call(6, &request).topics[0].partitions[0];
                unless(found.error_code, found.offset)
            });
        }
    }
}
