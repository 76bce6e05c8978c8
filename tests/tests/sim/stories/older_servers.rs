//! What a producer does without topic ids, leader epochs, epoch bumps or fencing by a group.

use kring::Compression;
use kring_tests::server::{EVENT_HUBS, KAFKA_2_1, REDPANDA, Server};

use super::story::*;

fn imitating(server: &Server) -> Sim {
    let sim = Sim::new(cluster().transaction_version(0));
    server.imitate(&sim);
    sim
}

fn on_2_1() -> TransactionalStory {
    Story::transacting(imitating(&KAFKA_2_1), |config| config)
}

#[track_caller]
fn assert_finished_for_an_epoch(story: &TransactionalStory) {
    let (cause, maybe_committed) = fatal(story.wait(story.producer.begin()));
    assert_eq!((cause.kind(), maybe_committed), (ErrorKind::UnsupportedVersion, false));
    assert!(cause.to_string().contains("needs a new epoch"), "{cause}");
    assert_eq!(story.request_count(Api::InitProducerId), 1, "that would fence a successor");
}

#[test]
fn what_spends_no_sequence_needs_no_new_epoch() {
    let story = on_2_1();
    let transaction = story.begin();
    let unsent = story.add(&transaction, 0, "aborted");
    story.wait(transaction.abort()).unwrap();
    assert_eq!(story.failure(unsent), (ErrorKind::Aborted, Fate::NotWritten));

    story.inject_once(refuse(Api::EndTxn, Code::NOT_COORDINATOR));
    story.inject_once(Fault::new(Api::AddPartitionsToTxn, Effect::DropReply));
    story.inject_once(Fault::new(Api::Produce, Effect::DropReply));
    story.commit_one("a");
    story.commit_one("b");
    assert_eq!(story.visible(0), ["a", "b"]);
}

#[test]
fn a_failed_batch_aborts_and_then_finishes_a_producer_that_cannot_raise_its_epoch() {
    let story = on_2_1();
    let transaction = story.begin_with("a");
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
    story.add(&transaction, 0, "bad");
    assert_eq!(aborted(story.wait(transaction.commit())).kind(), ErrorKind::InvalidRecord);
    assert_finished_for_an_epoch(&story);
    assert_eq!(story.counters().open_transactions, 0);
}

#[test]
fn a_commit_that_may_still_arrive_is_reported_and_then_finishes_that_producer() {
    let story = on_2_1();
    story.inject_once(Fault::new(Api::EndTxn, Effect::DropReply));
    story.commit_one("a");
    assert_finished_for_an_epoch(&story);
    assert_eq!(story.visible(0), ["a"]);
}

#[test]
fn offsets_that_name_a_member_are_not_sent_without_it() {
    let story = on_2_1();
    let commit = |group| {
        let transaction = story.begin_with("a");
        transaction.consumed(INPUT, 0, 4);
        story.wait(transaction.commit_with(&group))
    };
    let cause = aborted(commit(group().member(7, "member")));
    assert_eq!(cause.kind(), ErrorKind::UnsupportedVersion);
    assert!(cause.to_string().contains("cannot fence its members"), "{cause}");
    assert_eq!(story.request_count(Api::TxnOffsetCommit), 0);
    commit(group()).unwrap();
    assert_eq!(story.visible(0), ["a"]);
}

#[test]
fn a_server_with_no_transactions_refuses_at_connect() {
    let sim = imitating(&EVENT_HUBS);
    let error = sim.wait(sim.connect_transactional(sim.config(), ID)).unwrap_err();
    assert!(error.to_string().contains("does not offer EndTxn"), "{error}");
}

#[test]
fn a_topic_made_again_with_no_id_is_followed_to_its_lower_epochs_and_fewer_partitions() {
    let story = Story::on(imitating(&REDPANDA), |config| config.metadata_max_age(secs(2)));
    for leader in [1, 2] {
        story.move_leader(ORDERS, 0, leader).unwrap();
        story.write(0, "old");
    }
    story.delete_topic(ORDERS).unwrap();
    story.create_topic(ORDERS, 1).unwrap();
    story.write(0, "new");
    story.run_for(secs(10));
    for key in ["a", "b", "c", "d"] {
        let receipt = story.producer.try_send(Record::to(&story.orders).key(key).value(key));
        story.wait(receipt.unwrap()).unwrap();
    }
    assert_eq!(story.log(0), ["new", "a", "b", "c", "d"]);
}

#[test]
fn by_default_only_one_large_record_takes_a_request_past_a_million_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = Vec::from_iter((0..1 << 20).map(|_| random.u8(..)));
    for (codec, batch_size, partitions) in [
        (Compression::None, 1 << 20, 1),
        (Compression::Lz4, 4 << 20, 1),
        (Compression::Gzip, 4 << 20, 1),
        (Compression::None, 1 << 16, 3),
    ] {
        let sim = Sim::new(cluster());
        (0..3).for_each(|partition| sim.move_leader(ORDERS, partition, 0).unwrap());
        sim.set_max_request_size(1_000_000 - 4).unwrap();
        let story = Story::on(sim, |config| {
            config
                .compression(codec)
                .batch_size(batch_size)
                .set("compression.gzip.level", "1")
                .unwrap()
        });
        let size = if codec == Compression::Gzip { 5000 } else { 50 };
        let lanes = [story.producer.lane(), story.producer.lane()];
        for (index, value) in noise.chunks(size).cycle().take(3_000_000 / size).enumerate() {
            let record = Record::to(&story.orders).partition(index as u32 % partitions);
            lanes[index % 2].try_send(record.value(value)).unwrap();
        }
        story.flush();
        assert!(story.traffic().request_errors.is_empty(), "{codec:?}: a request was too large");

        story.set_max_request_size(2 << 20).unwrap();
        let zeros = vec![0; 1_040_000];
        let large = Record::to(&story.orders).value(&zeros);
        story.wait(story.producer.try_send(large).unwrap()).unwrap();
    }
}
