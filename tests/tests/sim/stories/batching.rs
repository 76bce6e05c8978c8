//! Batches that are merged, and batches that are split.

use super::story::*;

#[test]
fn small_batches_of_many_lanes_leave_as_one() {
    let story = Story::new();
    let send = |value: &String| story.producer.lane().try_send(story.record(0, value)).unwrap();
    let receipts = numbered(0..8).iter().map(send).collect();
    assert_eq!(story.offsets_of(receipts), Vec::from_iter(0..8));
    assert_eq!((story.log(0), story.batch_sequences(0).len()), (numbered(0..8), 1));
}

#[test]
fn a_batch_grows_while_its_broker_is_busy() {
    let story = Story::new();
    story.set_broker_delay(0, millis(500)).unwrap();
    for value in &numbered(0..100) {
        story.send(0, value);
        story.run_for(millis(1));
    }
    story.flush();
    assert_eq!(story.batch_sequences(0), [(0, 0), (0, 1)]);
}

fn limit_batches<P>(story: &Story<P>) {
    story.set_topic_config(ORDERS, "max.message.bytes", "1000").unwrap();
}

fn wide_values(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:100}")).collect()
}

#[test]
fn a_batch_that_is_too_large_is_split_and_the_limit_is_soon_learnt() {
    let (story, values) = (Story::new(), wide_values(300));
    limit_batches(&story);
    let (mut offsets, mut refusals) = (Vec::new(), Vec::new());
    for burst in values.chunks(100) {
        offsets.extend(story.offsets_of(story.send_all(0, burst)));
        refusals.push(story.request_count(Api::Produce) - story.batch_sequences(0).len() as u64);
    }
    assert!(refusals[0] > 0 && refusals[2] == refusals[1], "{refusals:?}");
    assert_eq!((offsets, story.epoch_bumps()), (Vec::from_iter(0..300), 0));
    assert_eq!(story.log(0), values);
}

#[test]
fn one_record_that_is_too_large_fails_without_its_neighbours() {
    let story = Story::new();
    limit_batches(&story);
    let [before, large, after] = ["a", &"x".repeat(2000), "b"].map(|value| story.send(0, value));
    assert_eq!(story.failure(large), (ErrorKind::TooLarge, Fate::NotWritten));
    assert_eq!(story.offsets_of(vec![before, after]), [0, 1]);
    assert_eq!(story.log(0), ["a", "b"]);
}

#[test]
fn a_batch_in_doubt_is_not_split() {
    let (story, values) = (Story::new(), wide_values(20));
    story.inject_once(Fault::new(Api::Produce, Effect::DropReply));
    let receipts = story.send_all(0, &values);
    story.run_until_faults_fire();
    limit_batches(&story);
    for receipt in receipts {
        assert_eq!(story.failure(receipt), (ErrorKind::TooLarge, Fate::MaybeWritten));
    }
    assert_eq!(story.log(0), values);
}

#[test]
fn a_transaction_outlives_a_split() {
    for story in both_protocols() {
        limit_batches(&story);
        let (transaction, values) = (story.begin(), wide_values(50));
        values.iter().for_each(|value| drop(story.add(&transaction, 0, value)));
        story.wait(transaction.commit()).unwrap();
        assert_eq!(story.visible(0), values);
        assert!(story.batch_sequences(0).len() > 5);
    }
}
