//! Records dated so far back that a broker may forget their producer at any time.

use kring_tests::sim::DAY_MS;

use super::story::*;

fn send_old(story: &Story, value: &str) -> Receipt {
    let record = story.record(0, value).timestamp(story.clock().wall_ms() - 2 * DAY_MS);
    story.producer.try_send(record).unwrap()
}

/// A story whose partition 0 has one old record, and a second whose attempt has met this fault.
fn in_doubt(effect: Effect) -> (Story, Receipt) {
    let story = Story::new();
    story.wait(send_old(&story, "first")).unwrap();
    story.inject_once(Fault::new(Api::Produce, effect));
    let doubtful = send_old(&story, "doubtful");
    story.run_until_faults_fire();
    (story, doubtful)
}

#[test]
fn a_batch_that_the_leader_has_is_reported_written_and_not_sent_again() {
    let (story, doubtful) = in_doubt(Effect::DropReply);
    assert_eq!(story.wait(doubtful).unwrap().offset, None);
    assert_eq!(story.request_count(Api::Produce), 2);
    story.wait(send_old(&story, "next")).unwrap();
    assert_eq!(story.batch_sequences(0), [(0, 0), (0, 1), (0, 2)]);
}

#[test]
fn a_batch_that_the_leader_lacks_is_sent_again() {
    let (story, doubtful) = in_doubt(Effect::Close);
    assert_eq!(story.wait(doubtful).unwrap().offset, Some(1));
    assert_eq!(story.request_count(Api::DescribeProducers), 1);
}

#[test]
fn a_batch_that_only_the_leader_has_is_not_written_until_its_replicas_have_it() {
    const OFFSET_FROM_THE_END: usize = 8;
    let (story, mut doubtful) = in_doubt(Effect::DropReply);
    story.intercept(Api::ListOffsets).send_on();
    let mut high_watermark = story.intercept(Api::ListOffsets);
    let at = high_watermark.frame.len() - OFFSET_FROM_THE_END;
    assert_eq!(std::mem::replace(&mut high_watermark.frame[at], 1), 2);
    high_watermark.send_on();
    assert!(story.wait_for(millis(10), &mut doubtful).is_none());
    story.wait(doubtful).unwrap();
    assert_eq!(story.request_count(Api::ListOffsets), 3);
}

#[test]
fn if_the_leader_cannot_tell_that_batch_alone_is_in_doubt_and_it_is_not_repeated() {
    let obstacles: [fn(&Story); 2] = [
        |story| story.restart_brokers(),
        |story| story.inject_once(refuse(Api::DescribeProducers, Code::TOPIC_AUTHORIZATION_FAILED)),
    ];
    for obstacle in obstacles {
        let (story, doubtful) = in_doubt(Effect::DropReply);
        let next = send_old(&story, "next");
        obstacle(&story);
        assert_eq!(story.failure(doubtful).1, Fate::MaybeWritten);
        story.wait(next).unwrap();
        assert_eq!(story.log(0), ["first", "doubtful", "next"]);
    }
}

#[test]
fn a_leader_is_asked_again_while_it_is_not_ready() {
    let (story, doubtful) = in_doubt(Effect::DropReply);
    story.inject_times(2, refuse(Api::DescribeProducers, Code::NOT_LEADER_OR_FOLLOWER));
    story.inject_once(Fault::new(Api::ListOffsets, Effect::Close));
    story.wait(doubtful).unwrap();
    assert_eq!(story.log(0), ["first", "doubtful"]);
}

#[test]
fn a_first_batch_that_a_new_leader_refuses_is_sent_again_since_the_log_has_not_grown() {
    let story = Story::new();
    story.inject_once(refuse(Api::Produce, Code::NOT_LEADER_OR_FOLLOWER));
    assert_eq!(story.wait(send_old(&story, "a")).unwrap().offset, Some(0));
}

#[test]
fn a_second_batch_cannot_pass_a_refused_one_on_a_broker_that_has_just_forgotten_us() {
    let story = Story::with(unbatched);
    story.wait(send_old(&story, "0")).unwrap();
    story.expire_producers();
    story.inject_once(refuse(Api::Produce, Code::NOT_ENOUGH_REPLICAS));
    let receipts = ["1", "2"].map(|value| send_old(&story, value));
    assert_eq!(story.offsets_of(receipts.into()), [1, 2]);
}

#[test]
fn a_recent_batch_is_not_repeated_if_an_old_one_behind_it_made_the_broker_forget_both() {
    let story = Story::with(unbatched);
    story.write(0, "0");
    story.pause_broker(0, millis(10)).unwrap();
    let receipts = [story.send(0, "recent"), send_old(&story, "old")];
    story.run_until(|| story.log(0).len() == 3);
    story.silence(0);
    story.restart_brokers();
    story.unsilence(0);
    assert_eq!(receipts.map(|receipt| story.failure(receipt).1), [Fate::MaybeWritten; 2]);
    assert_eq!(story.log(0), ["0", "recent", "old"]);
}

#[test]
fn the_end_of_a_later_batch_does_not_show_that_an_earlier_one_is_missing() {
    let story = Story::with(unbatched);
    story.write(0, "0");
    let effect = Effect::RunThenError(Code::NOT_ENOUGH_REPLICAS_AFTER_APPEND.0);
    story.inject_once(Fault::new(Api::Produce, effect));
    let [recent, old] = [story.send(0, "recent"), send_old(&story, "old")];
    story.wait(old).unwrap();
    story.expire_producers();
    assert_eq!(story.failure(recent).1, Fate::MaybeWritten);
    assert_eq!(story.log(0), ["0", "recent", "old"]);
}

#[test]
fn the_throttle_time_of_an_inquiry_is_kept() {
    let (story, doubtful) = in_doubt(Effect::Close);
    story.inject_once(Fault::new(Api::DescribeProducers, Effect::Throttle(secs(2))));
    story.wait(doubtful).unwrap();
    assert_eq!(story.producer.stats().total().throttle_time, secs(2));
}
