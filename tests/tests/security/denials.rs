//! What access control lists refuse.

use std::time::Duration;

use kring::ErrorKind::Authorization;
use kring::{Config, GroupMetadata, Io, Record, TransactionalProducer};
use kring_mock::{Cluster, Resource};
use kring_tests::kafka::eventually;

use crate::producing::*;
use crate::support::assert_error;

fn transactional(cluster: &Cluster, io: Io) -> Config {
    config(cluster, io).transaction_timeout(Duration::from_secs(600))
}

#[test]
fn a_denied_topic_fails_alone_until_it_is_allowed() {
    on_both_back_ends(|io| {
        let cluster = mock().topic("secret", 1).start().unwrap();
        let producer = connect(config(&cluster, io)).unwrap();
        // Metadata refuses the topic in the first round, and Produce in the second.
        for _ in 0..2 {
            cluster.deny(Resource::Topic("secret"));
            assert_error(&deliver(&producer, "secret", "no").unwrap_err(), Authorization, "secret");
            deliver(&producer, TOPIC, "v").unwrap();

            cluster.allow(Resource::Topic("secret"));
            eventually("access", || deliver(&producer, "secret", "yes").ok());
        }
        assert_eq!(stored(&cluster, "secret", 0), ["yes", "yes"]);
        assert_eq!(stored(&cluster, TOPIC, 0), ["v", "v"]);
    });
}

#[test]
fn a_denied_producer_id_fails_the_connection_until_it_is_allowed() {
    on_both_back_ends(|io| {
        let cluster = mock().start().unwrap();
        cluster.deny(Resource::IdempotentWrite);
        let error = refusal(config(&cluster, io));
        assert_eq!((error.kind(), error.broker_code()), (Authorization, Some(31)));

        cluster.allow(Resource::IdempotentWrite);
        deliver(&connect(config(&cluster, io)).unwrap(), TOPIC, "v").unwrap();
    });
}

#[test]
fn a_denied_transactional_id_is_named() {
    on_both_back_ends(|io| {
        let cluster = mock().start().unwrap();
        cluster.deny(Resource::TransactionalId("payments"));
        let mut pending = TransactionalProducer::connect(transactional(&cluster, io), "payments");
        let error = eventually("the refusal", || pending.try_wait()).map(drop).unwrap_err();
        assert_error(&error, Authorization, "payments");
    });
}

#[test]
fn a_denied_topic_or_group_aborts_only_its_transaction() {
    on_both_back_ends(|io| {
        let cluster = mock().topic("secret", 1).start().unwrap();
        cluster.deny(Resource::Topic("secret"));
        cluster.deny(Resource::Group("auditors"));
        let producer = TransactionalProducer::connect(transactional(&cluster, io), "id");
        let producer = producer.wait().unwrap();
        let commit = |topic: &str, group: &str| {
            let txn = producer.begin().wait().unwrap();
            txn.consumed(TOPIC, 0, 7);
            for name in [TOPIC, topic] {
                let topic = producer.topic(name).unwrap();
                txn.try_send(Record::to(&topic).value(group.as_bytes())).unwrap();
            }
            let mut pending = txn.commit_with(&GroupMetadata::new(group));
            eventually("the commit", || pending.try_wait())
        };
        assert_error(commit("secret", "first").unwrap_err().cause(), Authorization, "secret");
        assert_error(commit(TOPIC, "auditors").unwrap_err().cause(), Authorization, "auditors");
        commit(TOPIC, "last").unwrap();
        assert_eq!(stored(&cluster, TOPIC, 0), ["last", "last"]);
    });
}
