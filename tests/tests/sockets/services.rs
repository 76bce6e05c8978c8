//! Owned records, atomic writes and health, on real threads.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use bytes::Bytes;
use kring::local::PolledTransactional;
use kring::{
    AtomicWriter, ErrorKind, OwnedRecord, Ownership, Partitioner, Record, TransactionalProducer,
    WriteError,
};

use crate::driver::noise;
use crate::fixture::{Fixture, LONG, TOPIC, block_on, cluster, committed, config, outcome};
use crate::support::on_both_back_ends;

#[test]
fn a_value_in_parts_or_in_an_owned_record_arrives_as_a_whole_one_does() {
    on_both_back_ends(|io| {
        let it = Fixture::new(io, |config| config);
        for len in [0, 1, 63, 64, 4096, 70_000, 300_000] {
            let value = noise(len);
            let parts = [&value[..len / 3], &[], &value[len / 3..]];
            let encode = |writer: &mut kring::ValueWriter<'_>| Ok(writer.write_all(&value)?);
            let to = Record::to(&it.topic).key("k").header("h", "x").null_header("n").timestamp(7);
            let owned = OwnedRecord::to(&it.topic).key("k").header("h", "x").null_header("n");
            let owned = owned.timestamp(7).partition(0);
            let owned = [
                owned.clone().value(value.clone()),
                owned.value_parts(parts.map(Bytes::copy_from_slice)),
            ];
            let mut all = vec![
                to.clone().value(&value),
                to.clone().value_parts(&parts),
                to.clone().value_bytes(value.clone()),
                to.value_with(len + 9, &encode),
            ];
            all.extend(owned.iter().map(Record::from));
            let copies = Vec::from_iter(all.iter().map(|it| OwnedRecord::try_from(it.clone())));
            all.extend(copies.iter().map(|copy| Record::from(copy.as_ref().unwrap())));
            for record in all {
                let offset = outcome(&it.producer.try_send(record).unwrap()).unwrap().offset;
                let found = it.cluster.records(TOPIC, 0).unwrap().pop().unwrap();
                assert_eq!((Some(found.offset), found.timestamp), (offset, 7));
                assert_eq!((found.key, found.value), (Some("k".into()), Some(value.clone())));
                assert_eq!(found.headers, [("h".into(), Some("x".into())), ("n".into(), None)]);
            }
        }
        let half = vec![0; 600_000];
        let too_large = it.producer.try_send(Record::to(&it.topic).value_parts(&[&half, &half]));
        assert_eq!(too_large.unwrap_err().kind(), ErrorKind::TooLarge);
    });
}

#[test]
fn threads_that_block_and_threads_that_poll_share_a_writer_with_a_small_queue() {
    on_both_back_ends(|io| {
        let cluster = cluster(3, 2);
        let config = config(cluster.bootstrap_servers(), io).shards(2).memory_budget(64 << 10);
        let writer = AtomicWriter::connect(config, "id").wait().unwrap();
        let topic = writer.topic(TOPIC).unwrap();
        let call = |caller: usize| {
            let write = |number| {
                let value = format!("{caller}.{number}{}", " ".repeat(3000));
                let record = OwnedRecord::to(&topic).value(value.clone());
                let writing = writer.write([0, 1].map(|index| record.clone().partition(index)));
                let result = if caller < 4 { writing.wait() } else { block_on(writing) };
                (result.unwrap()[0].offset, value)
            };
            Vec::from_iter((0..50).map(write))
        };
        let mut written = thread::scope(|scope| {
            let callers = Vec::from_iter((0..8).map(|caller| scope.spawn(move || call(caller))));
            Vec::from_iter(callers.into_iter().flat_map(|caller| caller.join().unwrap()))
        });
        writer.close(LONG).wait().unwrap();
        written.sort();
        let values = Vec::from_iter(written.into_iter().map(|(_, value)| value));
        assert!([0, 1].iter().all(|index| committed(&cluster, TOPIC, *index) == values));
        assert!(matches!(writer.write([]).wait(), Err(WriteError::Fatal { .. })));
    });
}

#[test]
fn a_partitioners_panic_is_its_callers_and_commits_nothing_of_theirs() {
    on_both_back_ends(|io| {
        let cluster = cluster(1, 1);
        let choose = Partitioner::custom(|_, _, _| panic!("as the test asks"));
        let config = config(cluster.bootstrap_servers(), io).partitioner(choose);

        let producer = TransactionalProducer::connect(&config, "id").wait().unwrap();
        let (topic, transaction) =
            (producer.topic(TOPIC).unwrap(), producer.begin().wait().unwrap());
        transaction.send(Record::to(&topic).value("lost")).wait().unwrap();
        let send = || transaction.send(Record::to(&topic).key("k")).wait();
        assert!(catch_unwind(AssertUnwindSafe(send)).is_err());
        assert!(
            transaction.commit().wait().unwrap_err().to_string().contains("partitioner panicked")
        );

        let writer = AtomicWriter::connect(&config, "id").wait().unwrap();
        let record = OwnedRecord::to(&writer.topic(TOPIC).unwrap());
        let write = || writer.write([record.clone().value("lost"), record.clone().key("k")]).wait();
        assert!(catch_unwind(AssertUnwindSafe(write)).is_err());
        writer.write([record.value("kept")]).wait().unwrap();
        assert_eq!(committed(&cluster, TOPIC, 0), ["kept"]);
    });
}

#[test]
fn a_local_producer_takes_owned_records_and_is_checked_as_it_is_polled() {
    on_both_back_ends(|io| {
        let cluster = cluster(1, 1);
        let config = config(cluster.bootstrap_servers(), io);
        let mut producer = PolledTransactional::connect(&config, "id").unwrap();
        let record = OwnedRecord::to(&producer.topic(TOPIC).unwrap()).value("a");
        let transaction = producer.wait(producer.begin(), LONG).unwrap().unwrap();
        producer.send(&transaction, &record, LONG).unwrap();
        producer.wait(transaction.commit(), LONG).unwrap().unwrap();
        assert_eq!(producer.wait(producer.check(), LONG), Ok(Ok(Ownership::Ours)));
        assert_eq!(producer.finished().wait().kind(), ErrorKind::Misuse);

        let finished = producer.finished();
        let watcher = thread::spawn(|| finished.wait());
        let _successor = TransactionalProducer::connect(&config, "id").wait().unwrap();
        let cause = producer.wait(producer.check(), LONG).unwrap().unwrap_err();
        assert_eq!((cause.kind(), producer.state().cause()), (ErrorKind::Fenced, Some(&cause)));
        assert_eq!(watcher.join().unwrap(), cause);
    });
}
