//! Checks and atomic writes, on real brokers.

use kring::{AtomicWriter, ErrorKind, OwnedRecord, Ownership, TransactionalProducer, WriteError};
use kring_tests::kafka::{Cluster, Isolation, PATIENCE, unique};

use crate::support::{Writer, days_from_now, texts};

test_on!([v2, v1, v3_9]:
    a_check_finds_a_successor_and_leaves_its_transaction_alone,
    units_that_the_broker_refuses_fail_alone,
);

fn a_check_finds_a_successor_and_leaves_its_transaction_alone(cluster: &Cluster) {
    let old = Writer::new(cluster, cluster.config());
    for _ in 0..20 {
        let (before, transaction) = (old.producer.check(), old.open("old").unwrap());
        let (commit, during) = (transaction.commit(), old.producer.check());
        commit.wait().unwrap();
        for check in [before, during, old.producer.check()] {
            assert_eq!(check.wait(), Ok(Ownership::Ours));
        }
    }
    let new = TransactionalProducer::connect(cluster.config(), &old.id).wait().unwrap();
    let (topic, transaction) = (new.topic(old.topic.name()).unwrap(), new.begin().wait().unwrap());
    crate::support::write(&transaction, &topic, 0, "new").unwrap();
    let before = cluster.java().transaction(&old.id);

    let cause = old.producer.check().wait().unwrap_err();
    assert_eq!((cause.kind(), old.producer.finished().wait()), (ErrorKind::Fenced, cause));
    old.producer.close(PATIENCE).wait().unwrap();
    assert_eq!(cluster.java().transaction(&old.id), before);
    assert_eq!(new.check().wait(), Ok(Ownership::Ours));
    transaction.commit().wait().unwrap();
    assert_eq!(old.committed().last().unwrap(), "new");
}

fn units_that_the_broker_refuses_fail_alone(cluster: &Cluster) {
    let names = [cluster.topic("orders", 1), unique("ledger")];
    let rules = [
        ("cleanup.policy", "compact"),
        ("max.message.bytes", "5000"),
        ("message.timestamp.after.max.ms", "3600000"),
    ];
    cluster.java().create_topic(&names[1], 1, &rules);
    let writer = AtomicWriter::connect(cluster.config(), &unique("atomic")).wait().unwrap();
    let [orders, ledger] = names.each_ref().map(|name| writer.topic(name).unwrap());
    [&orders, &ledger].into_iter().for_each(|topic| topic.ready().wait().unwrap());

    let write = |number: usize| {
        let keyless = OwnedRecord::to(&ledger).value(number.to_string());
        let entry = keyless.clone().key(number.to_string());
        let (entry, fault) = match number % 100 {
            17 => (keyless, Some(ErrorKind::InvalidRecord)),
            18 => (entry.timestamp(days_from_now(2)), Some(ErrorKind::InvalidRecord)),
            60 => (entry.value(vec![0; 6000]), Some(ErrorKind::TooLarge)),
            _ => (entry, None),
        };
        let order = OwnedRecord::to(&orders).value(number.to_string());
        (number, fault, writer.try_write([order, entry]).unwrap())
    };
    let mut committed = Vec::new();
    for (number, fault, writing) in Vec::from_iter((0..300).map(write)) {
        match writing.wait() {
            Ok(places) if fault.is_none() => committed.push((number.to_string(), places[1].offset)),
            Err(WriteError::NotWritten { cause, .. }) if fault == Some(cause.kind()) => {}
            other => panic!("unit {number}: {other:?}"),
        }
    }
    let entries = cluster.java().read(&names[1], Isolation::Committed);
    assert!(entries.iter().map(|it| (it.text().into(), Some(it.offset))).eq(committed.clone()));
    let expected = Vec::from_iter(committed.into_iter().map(|(text, _)| text));
    assert_eq!(texts(cluster, &names[0], Isolation::Committed), expected);
    assert!(writer.stats().transactions.aborted <= 9, "it has halved, though records were named");
}
