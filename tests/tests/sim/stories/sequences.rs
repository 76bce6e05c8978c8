//! Sequence numbers and epochs (KIP-98, KIP-360): nothing is lost, repeated or reordered.

use kring::Compression;
use kring_engine::metadata::TopicPartition;
use kring_engine::record::header::Sequence;

use super::story::*;

#[test]
fn sends_that_nobody_awaits_get_distinct_sequences() {
    let story = Story::with(unbatched);
    let receipts = story.send_all(0, &numbered(0..20));
    assert_eq!(story.offsets_of(receipts), Vec::from_iter(0..20));
    assert_eq!(story.batch_sequences(0), Vec::from_iter((0..20).map(|sequence| (0, sequence))));
}

#[test]
fn lanes_and_shards_that_share_a_producer_id_never_share_a_sequence() {
    let story = Story::with(|config| unbatched(config).shards(2));
    let lanes = [story.producer.lane(), story.producer.lane()];
    for (value, lane) in numbered(0..20).iter().zip(lanes.iter().cycle()) {
        (0..2).for_each(|index| drop(lane.try_send(story.record(index, value)).unwrap()));
    }
    story.flush();
    assert_eq!([story.log(0), story.log(1)], [numbered(0..20), numbered(0..20)]);
    let shards = story.producer.stats().shards;
    assert_eq!([0, 1].map(|at| shards[at].brokers[&(at as i32)].acknowledged), [20, 20]);
}

#[test]
fn a_second_batch_cannot_pass_a_refused_first() {
    let story = Story::with(unbatched);
    story.inject_once(refuse(Api::Produce, Code::NOT_LEADER_OR_FOLLOWER));
    assert_eq!(story.offsets_of(story.send_all(0, &numbered(0..2))), [0, 1]);
    assert_eq!(story.batch_sequences(0), [(0, 0), (0, 1)]);
}

#[test]
fn batches_go_one_at_a_time_again_when_the_broker_may_have_forgotten_us() {
    let story = Story::with(unbatched);
    story.write(0, "0");
    story.run_for(secs(120));
    story.expire_producers();
    story.inject_once(refuse(Api::Produce, Code::NOT_LEADER_OR_FOLLOWER));
    assert_eq!(story.offsets_of(story.send_all(0, &numbered(1..3))), [1, 2]);
}

#[test]
fn a_new_topic_whose_leaders_are_not_ready_keeps_every_partitions_order() {
    let story = Story::on(Sim::new(cluster().default_partitions(64)), unbatched);
    let fresh = story.producer.topic("fresh").unwrap();
    story.inject_times(6, refuse(Api::Produce, Code::NOT_LEADER_OR_FOLLOWER));
    for value in &numbered(0..3) {
        for index in 0..64 {
            story.producer.try_send(Record::to(&fresh).partition(index).value(value)).unwrap();
        }
    }
    story.flush();
    (0..64).for_each(|index| assert_eq!(story.values("fresh", index), numbered(0..3)));
}

#[test]
fn a_retry_is_the_same_batch_however_many_records_have_come_since() {
    for codec in [Compression::None, Compression::Lz4, Compression::Zstd] {
        let story = Story::with(|config| config.compression(codec));
        story.inject_once(Fault::new(Api::Produce, Effect::DropReply));
        story.send_all(0, &numbered(0..2000));
        story.run_until_faults_fire();
        story.send_all(0, &numbered(2000..2100));
        story.flush();
        let requests = story.requests_of(Api::Produce);
        assert_eq!(requests[0].size, requests[1].size);
        assert_eq!(story.counters().duplicate_batches, 1);
        assert_eq!(story.log(0), numbered(0..2100));
    }
}

#[test]
fn batches_behind_one_that_failed_are_sent_again_unchanged() {
    let timed_out = Code::REQUEST_TIMED_OUT.0;
    for (effect, knock_ons, repeats) in [
        (Effect::Error(timed_out), 0, 0),
        (Effect::RunThenError(timed_out), 4, 1),
        (Effect::HoldRequest, 0, 0),
        (Effect::HoldReply, 0, 1),
    ] {
        let story = Story::with(unbatched);
        story.write(0, "0");
        story.inject_once(Fault::new(Api::Produce, effect));
        story.inject_times(knock_ons, refuse(Api::Produce, Code::OUT_OF_ORDER_SEQUENCE_NUMBER));
        assert_eq!(story.offsets_of(story.send_all(0, &numbered(1..6))), [1, 2, 3, 4, 5]);
        assert_eq!(story.batch_sequences(0), Vec::from_iter((0..6).map(|sequence| (0, sequence))));
        let counts = (story.traffic().retries, story.counters().duplicate_batches);
        assert_eq!(counts, (5, repeats), "{effect:?}");
    }
}

#[test]
fn a_duplicate_sequence_counts_as_written_at_an_unknown_offset() {
    let story = Story::new();
    story.inject_once(run_then_refuse(Api::Produce, Code::DUPLICATE_SEQUENCE_NUMBER));
    assert_eq!(story.write(0, "a").offset, None);
    assert_eq!(story.write(0, "b").offset, Some(1));
    assert_eq!(story.batch_sequences(0), [(0, 0), (0, 1)]);
}

#[test]
fn a_new_epoch_for_one_partition_leaves_idle_and_doubtful_ones_alone() {
    let story = Story::new();
    (0..3).for_each(|index| _ = story.write(index, "a"));
    story.inject_once(Fault::new(Api::Produce, Effect::HoldReply).partition(2));
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD).partition(0));
    let doubtful = story.send(2, "b");
    assert_eq!(story.failure(story.send(0, "bad")), (ErrorKind::InvalidRecord, Fate::NotWritten));
    story.write(0, "b");
    story.write(1, "b");
    story.disconnect_broker(2).unwrap();
    assert_eq!(story.wait(doubtful).unwrap().offset, Some(1));

    let batch_sequences = [0, 1, 2].map(|index| story.batch_sequences(index));
    assert_eq!(batch_sequences, [[(0, 0), (1, 0)], [(0, 0), (0, 1)], [(0, 0), (0, 1)]]);
    assert_eq!((story.epoch_bumps(), story.counters().duplicate_batches), (1, 1));
}

#[test]
fn batches_behind_a_rejected_one_are_numbered_afresh_in_order() {
    let story = Story::with(unbatched);
    story.write(0, "0");
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
    let (bad, rest) = (story.send(0, "bad"), story.send_all(0, &numbered(1..5)));
    assert_eq!(story.failure(bad), (ErrorKind::InvalidRecord, Fate::NotWritten));
    assert_eq!(story.offsets_of(rest), [1, 2, 3, 4]);
    assert_eq!(story.batch_sequences(0), [(0, 0), (1, 0), (1, 1), (1, 2), (1, 3)]);
}

#[test]
fn a_batch_in_doubt_is_never_numbered_afresh() {
    let story = Story::new();
    story.inject_once(Fault::new(Api::Produce, Effect::DropReply));
    story.inject_once(refuse(Api::Produce, Code::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(story.failure(story.send(0, "a")), (ErrorKind::OutOfSequence, Fate::MaybeWritten));
    story.write(0, "b");
    assert_eq!(story.log(0), ["a", "b"]);
}

#[test]
fn a_late_reply_for_an_expired_batch_leaves_the_new_epochs_numbers_alone() {
    let story = Story::with(|config| config.linger(secs(2)).delivery_timeout(secs(5)));
    story.inject_once(Fault::new(Api::Produce, Effect::HoldReply).release_after(secs(4)));
    assert_eq!(story.failure(story.send(0, "a")), (ErrorKind::TimedOut, Fate::MaybeWritten));
    assert_eq!(story.write(0, "b").offset, Some(1));
    assert_eq!(story.write(0, "c").offset, Some(2));
    assert_eq!(story.batch_sequences(0), [(0, 0), (1, 0), (1, 1)]);
    assert!(story.traffic().request_errors.is_empty(), "the reply came on the same connection");
}

#[test]
fn the_sequence_goes_on_from_zero_in_the_middle_of_a_batch() {
    let story = Story::new();
    story.write(0, "0");
    story.expire_producers();
    story.with_sender(0, |sender| {
        let sequences = &mut sender
            .produce
            .partition(&mut sender.cx, TopicPartition { topic: 0, index: 0 })
            .sequences;
        sequences.next.as_mut().unwrap().sequence = Sequence(i32::MAX - 1);
    });
    story.inject_once(Fault::new(Api::Produce, Effect::DropReply));
    assert_eq!(story.offsets_of(story.send_all(0, &numbered(1..4))), [1, 2, 3]);
    story.write(0, "4");
    assert_eq!(story.batch_sequences(0), [(0, 0), (0, i32::MAX - 1), (0, 1)]);
}

#[test]
fn an_exhausted_epoch_leads_to_a_new_producer_id() {
    let story = Story::on(Sim::new(cluster().first_epoch(32_766)), |config| config);
    story.write(0, "0");
    for value in &numbered(1..4) {
        story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
        story.failure(story.send(0, "bad"));
        story.write(0, value);
    }
    assert_eq!(story.batch_sequences(0), [(32_766, 0); 4]);
    assert_eq!(story.producer_ids(0), [1000, 1001, 1002, 1003]);
    assert_eq!(story.log(0), numbered(0..4));
}

#[test]
fn a_producer_id_is_replaced_while_it_has_epochs_left_to_shut_out_a_late_attempt() {
    let story = Story::on(Sim::new(cluster().first_epoch(32_765)), |config| config.retries(1));
    story.write(0, "0");
    // More batches end in doubt than one id has epochs.
    for value in &numbered(1..5) {
        story.inject_times(2, Fault::new(Api::Produce, Effect::RunAfterClose));
        assert_eq!(story.failure(story.send(0, "late")).1, Fate::MaybeWritten);
        story.run_for(secs(1));
        story.write(0, value);
        story.release();
    }
    assert_eq!(story.log(0), numbered(0..5));
    assert_eq!(story.producer_ids(0), [1000, 1000, 1001, 1002, 1003]);
}

#[test]
fn a_producer_id_is_kept_for_half_of_its_epochs() {
    let story = Story::on(Sim::new(cluster().first_epoch(16_382)), |config| config);
    story.write(0, "0");
    for value in &numbered(1..3) {
        story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
        story.failure(story.send(0, "bad"));
        story.run_for(secs(1));
        story.write(0, value);
        story.write(0, value);
    }
    assert_eq!(story.batch_sequences(0)[2], (16_383, 1));
    assert_eq!([2, 4].map(|at| story.producer_ids(0)[at]), [1000, 1001]);
}

#[test]
fn a_batch_in_doubt_behind_one_that_failed_names_that_failure() {
    let story = Story::with(unbatched);
    story.write(0, "0");
    story.inject_once(Fault::new(Api::Produce, Effect::Close));
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
    let (bad, behind) = (story.send(0, "bad"), story.send(0, "behind"));
    assert_eq!(story.failure(bad), (ErrorKind::InvalidRecord, Fate::MaybeWritten));
    let error = story.wait(behind).unwrap_err();
    assert_eq!(error.fate, Fate::MaybeWritten);
    assert!(error.to_string().contains("since an earlier one failed"), "{error}");
    assert_eq!(error.cause.last_cause().map(Error::kind), Some(ErrorKind::InvalidRecord));
}

#[test]
fn a_producer_that_the_broker_forgot_reports_it_and_starts_again_from_zero() {
    for code in [Code::UNKNOWN_PRODUCER_ID, Code::OUT_OF_ORDER_SEQUENCE_NUMBER] {
        let story = Story::new();
        story.write(0, "a");
        story.expire_producers();
        story.inject_once(refuse(Api::Produce, code));
        assert_eq!(story.write(0, "b").offset, Some(1));
        assert_eq!(story.batch_sequences(0), [(0, 0), (1, 0)]);
        assert_eq!(story.traffic().request_errors[&ErrorKind::OutOfSequence], 1);
    }
}

#[test]
fn without_idempotence_a_retry_keeps_its_place() {
    let story = Story::with(|config| unbatched(config).idempotence(false));
    story.write(0, "0");
    story.inject_once(refuse(Api::Produce, Code::NOT_ENOUGH_REPLICAS));
    assert_eq!(story.offsets_of(story.send_all(0, &numbered(1..4))), [1, 2, 3]);
}
