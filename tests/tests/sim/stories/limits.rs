//! Size limits that a Java client's batches pass, and ours would not.

use kring::Compression;

use super::story::*;

/// A Java client's request with one full batch.
const JAVA_REQUEST: usize = 16_384 + 100;

/// About a megabyte, which does not compress.
fn burst() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..2000).map(|_| (0..500).map(|_| random.alphanumeric()).collect()).collect()
}

#[track_caller]
fn assert_delivers(story: &Story) {
    let (values, before) = (burst(), story.log(0).len());
    (0..3).for_each(|partition| drop(story.send_all(partition, &values)));
    story.flush();
    assert!((0..3).all(|partition| story.log(partition).ends_with(&values)));
    assert_eq!((story.log(0).len() - before, story.epoch_bumps()), (values.len(), 0));
}

fn largest_batch_of_a_burst(story: &Story) -> usize {
    let before = story.batch_sequences(0).len();
    assert_delivers(story);
    story.batches(ORDERS, 0).unwrap()[before..].iter().map(|batch| batch.size).max().unwrap()
}

#[test]
fn a_brokers_request_limit_is_found_and_forgotten_again() {
    for (limit, codec) in [(JAVA_REQUEST, Compression::None), (100_000, Compression::Zstd)] {
        let story = Story::with(|config| config.compression(codec));
        story.move_leader(ORDERS, 1, 0).unwrap();
        story.set_max_request_size(limit).unwrap();
        assert_delivers(&story);
        assert!(story.now() < secs(5), "{:?}", story.now());

        story.set_max_request_size(100 << 20).unwrap();
        story.run_for(secs(10));
        story.write(0, "a");
        assert!(largest_batch_of_a_burst(&story) > 150_000);
    }
}

#[test]
fn a_network_that_loses_large_requests_in_silence_takes_every_record_in_time() {
    for limit in [JAVA_REQUEST, 100_000] {
        let story = Story::new();
        story.limit_writes(limit);
        assert_delivers(&story);
    }
}

#[test]
fn a_transaction_outlives_a_request_limit() {
    for story in both_protocols() {
        story.set_max_request_size(50_000).unwrap();
        let (transaction, values) = (story.begin(), burst());
        values.iter().for_each(|value| drop(story.add(&transaction, 0, value)));
        story.wait(transaction.commit()).unwrap();
        assert_eq!(story.visible(0), values);
    }
}

#[test]
fn a_batch_that_had_landed_whole_is_recognised_after_a_part_of_it_was_tried() {
    for (effect, times) in [(Effect::DropReply, 2), (Effect::HoldReply, 1)] {
        let (story, values) = (Story::new(), &burst()[..400]);
        story.inject_times(times, Fault::new(Api::Produce, effect));
        assert_eq!(story.offsets_of(story.send_all(0, values)), Vec::from_iter(0..400));
        assert!(story.requests_of(Api::Produce).iter().any(|request| request.size < JAVA_REQUEST));
        assert_eq!(story.batch_sequences(0), [(0, 0)]);
        assert!(largest_batch_of_a_burst(&story) > 250_000, "the loss was not for its size");
    }
}

#[test]
fn a_part_that_had_landed_is_recognised_and_a_late_whole_is_refused() {
    let (story, values) = (Story::new(), &burst()[..400]);
    story.inject_once(Fault::new(Api::Produce, Effect::HoldRequest));
    story.inject_once(Fault::new(Api::Produce, Effect::DropReply));
    assert_eq!(story.offsets_of(story.send_all(0, values)), Vec::from_iter(0..400));
    story.release();
    assert_eq!((story.log(0), story.counters().duplicate_batches), (values.into(), 1));
}

#[test]
fn one_broken_connection_leaves_batches_no_smaller_for_long() {
    let story = Story::new();
    story.inject_once(Fault::new(Api::Produce, Effect::Close).skip(1).partition(0));
    assert_delivers(&story);
    assert!(largest_batch_of_a_burst(&story) > 250_000);
}

#[test]
fn a_leader_move_does_not_prevent_a_split() {
    let story = Story::new();
    story.set_topic_config(ORDERS, "max.message.bytes", "64000").unwrap();
    story.move_leader(ORDERS, 0, 1).unwrap();
    assert_delivers(&story);
}

#[test]
fn a_topics_lowered_batch_size_recovers() {
    let story = Story::new();
    story.set_topic_config(ORDERS, "max.message.bytes", "2000").unwrap();
    assert!(largest_batch_of_a_burst(&story) <= 2000);
    story.set_topic_config(ORDERS, "max.message.bytes", "1000000").unwrap();
    story.run_for(secs(30));
    story.write(0, "a");
    assert!(largest_batch_of_a_burst(&story) > 250_000);
}

#[test]
fn a_record_that_no_request_can_carry_fails_alone_and_soon_and_names_the_likely_limit() {
    // One shares a batch with its neighbours, and the other has full batches behind it.
    for len in [100_000, 900_000] {
        let story = Story::new();
        story.move_leader(ORDERS, 1, 0).unwrap();
        (0..2).for_each(|partition| _ = story.write(partition, "first"));
        story.set_max_request_size(50_000).unwrap();
        let (values, start) = (burst(), story.now());
        story.send(0, "before");
        let too_large = story.send(0, &"a".repeat(len));
        story.send_all(0, &values);
        while too_large.try_wait().is_none() {
            story.wait_for(millis(200), story.send(1, "beside")).expect("it was held up").unwrap();
        }
        assert!(story.now() - start < secs(4));
        let error = story.wait(too_large).unwrap_err();
        assert_eq!((error.cause.kind(), error.fate), (ErrorKind::TooLarge, Fate::MaybeWritten));
        let text = error.to_string();
        assert!(text.contains("socket.request.max.bytes") && !text.contains("SASL"), "{text}");
        assert_eq!(story.wait(story.producer.flush()).unwrap_err().maybe_written, 1);
        assert!(story.log(0)[..2] == ["first", "before"] && story.log(0)[2..] == values);
    }
}

#[test]
fn a_large_record_does_not_fail_with_one_beside_it_that_is_too_large() {
    let story = Story::new();
    story.move_leader(ORDERS, 1, 0).unwrap();
    (0..2).for_each(|partition| _ = story.write(partition, "first"));
    story.set_max_request_size(50_000).unwrap();
    let [good, bad] = [(0, 40_000), (1, 100_000)].map(|(at, len)| story.send(at, &"a".repeat(len)));
    assert_eq!(story.failure(bad).0, ErrorKind::TooLarge);
    story.wait(good).unwrap();
}

#[test]
fn a_record_of_a_size_that_the_broker_has_just_taken_outlasts_any_hang_ups() {
    let story = Story::new();
    story.write(0, &"a".repeat(900_000));
    story.inject_times(20, Fault::new(Api::Produce, Effect::DropReply).partition(0));
    assert_eq!(story.write(0, &"b".repeat(200_000)).offset, Some(1));
}

#[test]
fn a_large_record_outlasts_a_broker_that_hangs_up_on_every_request() {
    let story = Story::new();
    story.inject_times(30, Fault::new(Api::Produce, Effect::Close));
    story.write(0, &"a".repeat(100_000));
}

#[test]
fn a_record_that_no_request_can_carry_aborts_its_transaction() {
    for story in both_protocols() {
        story.set_max_request_size(50_000).unwrap();
        let transaction = story.begin_with("a");
        story.add(&transaction, 0, &"a".repeat(100_000));
        let result = story.wait_for(secs(4), transaction.commit()).unwrap();
        assert_eq!(aborted(result).kind(), ErrorKind::TooLarge);
        story.assert_only_the_next_commits();
    }
}
