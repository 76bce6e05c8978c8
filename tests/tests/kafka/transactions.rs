//! How transactions end, and what the caller is told.

use std::thread;
use std::time::Duration;

use kring::{CommitError, ErrorKind, GroupMetadata, Record, SeekTo, TransactionalProducer};
use kring_tests::kafka::{Cluster, Isolation, Member, unique};

use crate::support::{ShortTimeout, Writer, texts, write};

test_on!([v2, v1, v3_9]:
    a_dropped_transaction_aborts,
);
test_on!([v2, v1, v3_9, v2_8]:
    a_refused_record_aborts_and_the_next_transaction_works,
    a_stale_generation_aborts_and_rewinds,
);
test_on!([v2, v1, v3_9, v2_8, v2_1]:
    transactions_across_shards_and_topics_are_all_or_nothing,
    a_batch_is_split_inside_a_transaction,
    a_fenced_producer_stops_and_leaves_its_successor_alone,
    a_timeout_above_the_brokers_limit_is_refused,
);
test_on!([v2]: a_producer_outlives_a_timeout_under_v2);
test_on!([v1, v3_9]: a_timeout_finishes_the_producer_under_v1);

fn transactions_across_shards_and_topics_are_all_or_nothing(cluster: &Cluster) {
    for explicit_add in [true, false] {
        let names = [cluster.topic("debits", 4), cluster.topic("credits", 4)];
        let config = cluster.config().shards(3).explicit_add(explicit_add);
        let producer = TransactionalProducer::connect(config, &unique("wide")).wait().unwrap();
        let mut expected = vec![Vec::new(); 4];
        for round in 0..12 {
            // Small transactions stay on one shard, and large ones spread.
            let count = [4, 400, 400, 400][round % 4];
            let values: Vec<_> = (0..count).map(|index| format!("{round} {index:200}")).collect();
            let txn = producer.begin().wait().unwrap();
            thread::scope(|scope| {
                for name in &names {
                    let (lane, topic, values) =
                        (txn.lane(), producer.topic(name).unwrap(), &values);
                    scope.spawn(move || {
                        for (index, value) in (0..).zip(values) {
                            let record = Record::to(&topic).partition(index % 4);
                            drop(lane.send(record.value(value.as_bytes())).wait().unwrap());
                        }
                    });
                }
            });
            if round % 3 == 1 {
                txn.abort().wait().unwrap();
            } else {
                txn.commit().wait().unwrap();
                (0..).zip(values).for_each(|(index, value)| expected[index % 4].push(value));
            }
        }
        for name in &names {
            assert_eq!(texts(cluster, name, Isolation::Committed), expected.concat());
        }
    }
}

fn a_batch_is_split_inside_a_transaction(cluster: &Cluster) {
    let writer = Writer::new(cluster, cluster.config().linger(Duration::from_secs(100)));
    let name = unique("small-batches");
    cluster.java().create_topic(&name, 1, &[("max.message.bytes", "10000")]);
    let topic = writer.producer.topic(&name).unwrap();
    let sent: Vec<_> = (0..500).map(|number| format!("{number:200}")).collect();
    let txn = writer.producer.begin().wait().unwrap();
    for text in &sent {
        drop(txn.send(Record::to(&topic).value(text.as_bytes())).wait().unwrap());
    }

    txn.commit().wait().unwrap();
    assert_eq!(texts(cluster, topic.name(), Isolation::Committed), sent);
    assert!(writer.producer.stats().total().batches > 10, "the batch was not split");
}

fn a_dropped_transaction_aborts(cluster: &Cluster) {
    let writer = Writer::new(cluster, cluster.config());
    drop(writer.open("dropped").unwrap());
    assert_eq!(cluster.java().ended_transaction(&writer.id).state, "CompleteAbort");

    writer.commit("next").unwrap();
    assert_eq!(writer.committed(), ["next"]);
}

fn a_refused_record_aborts_and_the_next_transaction_works(cluster: &Cluster) {
    let writer = Writer::new(cluster, cluster.config());
    let name = unique("compacted");
    cluster.java().create_topic(&name, 1, &[("cleanup.policy", "compact")]);
    let compacted = writer.producer.topic(&name).unwrap();
    let txn = writer.open("doomed").unwrap();
    drop(txn.send(Record::to(&compacted).value(b"keyless")).wait().unwrap());

    let error = txn.commit().wait().unwrap_err();
    assert!(matches!(error, CommitError::Aborted { .. }), "{error:?}");
    assert_eq!(error.cause().kind(), ErrorKind::InvalidRecord);
    let txn = writer.open("next").unwrap();
    drop(txn.send(Record::to(&compacted).key(b"key").value(b"keyed")).wait().unwrap());
    txn.commit().wait().unwrap();
    assert_eq!(writer.committed(), ["next"]);
    assert_eq!(texts(cluster, &name, Isolation::Committed), ["keyed"]);
}

/// The fence shows in the reply to Produce, to AddPartitionsToTxn or to EndTxn.
fn a_fenced_producer_stops_and_leaves_its_successor_alone(cluster: &Cluster) {
    for next_partition in [Some(0), Some(1), None] {
        let old = Writer::new(cluster, cluster.config());
        let txn = old.open("old").unwrap();
        let new = TransactionalProducer::connect(cluster.config(), &old.id).wait().unwrap();
        let successor = new.begin().wait().unwrap();
        write(&successor, &new.topic(old.topic.name()).unwrap(), 0, "new").unwrap();
        if let Some(partition) = next_partition {
            write(&txn, &old.topic, partition, "zombie").unwrap_err();
        }

        for error in [txn.commit().wait().unwrap_err(), old.producer.begin().wait().err().unwrap()]
        {
            assert!(
                matches!(error, CommitError::Fatal { maybe_committed: false, .. }),
                "{error:?}"
            );
            assert_eq!(error.cause().kind(), ErrorKind::Fenced);
        }
        successor.commit().wait().unwrap();
        assert_eq!(old.committed(), ["new"]);
    }
}

fn a_stale_generation_aborts_and_rewinds(cluster: &Cluster) {
    let (java, writer) = (cluster.java(), Writer::new(cluster, cluster.config()));
    let (group, input) = (unique("group"), cluster.topic("input", 1));
    let (stale, current) = (java.join(&group, &input), java.join(&group, &input));
    let process = |text, member: &Member| {
        let txn = writer.open(text).unwrap();
        txn.consumed(&input, 0, 41);
        txn.commit_with(&GroupMetadata::new(&group).member(member.generation, &member.id)).wait()
    };

    let error = process("zombie", &stale).unwrap_err();
    let CommitError::Aborted { cause, rewind, .. } = error else { panic!("{error:?}") };
    assert_eq!(cause.kind(), ErrorKind::Rebalanced);
    let rewind: Vec<_> =
        rewind.iter().map(|seek| (&seek.topic, seek.partition, &seek.to)).collect();
    assert_eq!(rewind, [(&input, 0, &SeekTo::Offset(41))]);
    assert_eq!(java.committed_offsets(&group, &input), [None]);

    process("rightful", &current).unwrap();
    assert_eq!(java.committed_offsets(&group, &input), [Some(42)]);
    assert_eq!(writer.committed(), ["rightful"]);
    java.leave(&group);
}

fn a_timeout_above_the_brokers_limit_is_refused(cluster: &Cluster) {
    let config = cluster.config().transaction_timeout(Duration::from_secs(16 * 60));
    let error = TransactionalProducer::connect(config, &unique("greedy")).wait().err().unwrap();
    assert_eq!(error.broker_code(), Some(50));
    assert!(error.to_string().contains("transaction.max.timeout.ms"), "{error}");
}

/// Lets the broker time a transaction out. The producer hears of it in the reply to Produce, to
/// AddPartitionsToTxn or to EndTxn, and its commit must fail as `expected`.
fn after_a_timeout(
    cluster: &Cluster,
    expected: fn(&CommitError) -> bool,
    then: fn(&Writer, ShortTimeout) -> Option<()>,
) {
    let attempt = |next_partition, timeout: ShortTimeout| {
        let writer = Writer::new(cluster, cluster.config().transaction_timeout(timeout.0));
        let txn = timeout.succeed_within(|| writer.open("late"))?;
        assert_eq!(cluster.java().ended_transaction(&writer.id).state, "CompleteAbort");
        timeout.succeed_within(|| {
            if let Some(partition) = next_partition {
                write(&txn, &writer.topic, partition, "later").unwrap_err();
            }
            let error = txn.commit().wait().unwrap_err();
            let names_the_timeout = error.to_string().contains("longer than its timeout");
            if expected(&error) && names_the_timeout { Ok(()) } else { Err(error) }
        })?;
        assert_eq!(writer.committed(), [""; 0]);
        then(&writer, timeout)
    };
    thread::scope(|scope| {
        for next_partition in [Some(0), Some(1), None] {
            scope.spawn(move || ShortTimeout::run(|timeout| attempt(next_partition, timeout)));
        }
    });
}

fn a_producer_outlives_a_timeout_under_v2(cluster: &Cluster) {
    let aborted = |error: &_| matches!(error, CommitError::Aborted { .. });
    after_a_timeout(cluster, aborted, |writer, timeout| {
        timeout.succeed_within(|| writer.commit("next"))?;
        assert_eq!(writer.committed(), ["next"]);
        Some(())
    });
}

fn a_timeout_finishes_the_producer_under_v1(cluster: &Cluster) {
    let fatal = |error: &_| matches!(error, CommitError::Fatal { maybe_committed: false, .. });
    after_a_timeout(cluster, fatal, |writer, _| {
        assert_eq!(writer.commit("next").unwrap_err().kind(), ErrorKind::Fenced);
        Some(())
    });
}

mod long {
    use super::*;

    #[test]
    #[ignore = "needs Kafka and minutes: run scripts/test long"]
    fn transactions_go_on_when_the_epoch_overflows() {
        let cluster = Cluster::v2();
        let writer = Writer::new(cluster, cluster.config());
        let before = cluster.java().transaction(&writer.id);
        let sent: Vec<_> = (0..33_000).map(|number| number.to_string()).collect();
        sent.iter().for_each(|text| writer.commit(text).unwrap());

        assert_ne!(cluster.java().ended_transaction(&writer.id).producer_id, before.producer_id);
        assert_eq!(writer.committed(), sent);
    }
}
