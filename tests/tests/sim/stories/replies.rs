//! Replies that are damaged, or that are not Kafka's at all.

use std::ops::Range;

use super::story::*;

// Places in a Produce reply of version 13, for one partition.
const CORRELATION: usize = 3;
const HEADER_TAGS: usize = 4;
const TOPIC_COUNT: usize = 5;
const TOPIC_ID: usize = 6;
const PARTITION_COUNT: usize = 22;
const PARTITION: Range<usize> = 23..56;
const BASE_OFFSET: Range<usize> = 29..37;

const HUGE_COUNT: [u8; 5] = [0xff, 0xff, 0xff, 0xff, 0x07];
const NEGATIVE_COUNT: [u8; 5] = [0xff, 0xff, 0xff, 0xff, 0x0f];

fn replace(frame: &mut Vec<u8>, at: usize, bytes: &[u8]) {
    frame.splice(at..=at, bytes.iter().copied());
}

/// The reply was rejected: its connection was closed, and its batch sent again.
#[track_caller]
fn assert_reply_rejected(story: &Story, receipt: Receipt, case: &str) {
    assert_eq!(story.wait_for(secs(1), receipt).unwrap().unwrap().offset, Some(0), "{case}");
    assert_eq!(story.counters().duplicate_batches, 1, "{case}");
    assert!(story.traffic().request_errors.contains_key(&ErrorKind::Protocol), "{case}");
}

#[test]
fn a_produce_reply_that_does_not_answer_the_request_is_no_success() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [(&str, Damage); 8] = [
        ("a wrong correlation id", |frame| frame[CORRELATION] ^= 0x40),
        ("a huge count", |frame| replace(frame, TOPIC_COUNT, &HUGE_COUNT)),
        ("a negative count", |frame| replace(frame, PARTITION_COUNT, &NEGATIVE_COUNT)),
        ("another topic", |frame| frame[TOPIC_ID] ^= 1),
        ("another partition", |frame| frame[PARTITION.start + 3] = 1),
        ("a cut", |frame| frame.truncate(BASE_OFFSET.end)),
        ("a missing partition", |frame| {
            frame.drain(PARTITION);
            frame[PARTITION_COUNT] -= 1;
        }),
        ("a repeated partition", |frame| {
            let repeat = [&[frame[PARTITION_COUNT] + 1], &frame[PARTITION]].concat();
            replace(frame, PARTITION_COUNT, &repeat);
        }),
    ];
    for (case, damage) in damages {
        let story = Story::new();
        let receipt = story.send(0, "a");
        let mut reply = story.intercept(Api::Produce);
        damage(&mut reply.frame);
        reply.send_on();
        assert_reply_rejected(&story, receipt, case);
    }
}

#[test]
fn an_impossible_length_is_not_waited_for() {
    for length in [-1, 0, i32::MAX] {
        let story = Story::new();
        let receipt = story.send(0, "a");
        story.intercept(Api::Produce).send_raw(&length.to_be_bytes());
        assert_reply_rejected(&story, receipt, &length.to_string());
    }
}

#[test]
fn no_offset_is_derived_from_minus_one() {
    let story = Story::new();
    let receipts = story.send_all(0, &numbered(0..3));
    let mut reply = story.intercept(Api::Produce);
    reply.frame[BASE_OFFSET].fill(0xff);
    reply.send_on();
    receipts.into_iter().for_each(|receipt| assert_eq!(story.wait(receipt).unwrap().offset, None));
}

#[test]
fn unknown_tagged_fields_are_skipped_at_every_level() {
    let story = Story::new();
    let receipt = story.send(0, "a");
    let mut reply = story.intercept(Api::Produce);
    for no_tags in [reply.frame.len() - 1, PARTITION.end, PARTITION.end - 1, HEADER_TAGS] {
        replace(&mut reply.frame, no_tags, &[1, 99, 3, 0xff, 0xff, 0xff]);
    }
    reply.send_on();
    assert_eq!(story.wait(receipt).unwrap().offset, Some(0));
    assert_eq!(story.traffic().retries, 0);
}

#[test]
fn a_tls_alert_is_named_and_not_taken_for_a_length() {
    let sim = Sim::new(cluster().brokers(1));
    let connecting = sim.connect(sim.config());
    sim.intercept(Api::ApiVersions).send_raw(&[0x15, 3, 3, 0, 2, 2, 50]);
    assert_eq!(sim.wait_for(secs(1), connecting).unwrap().unwrap_err().kind(), ErrorKind::Tls);
}

#[test]
fn metadata_that_cannot_be_read_is_asked_for_again() {
    const BROKER_COUNT: usize = 9;
    let story = Story::new();
    let (ready, before) =
        (story.producer.topic(INPUT).unwrap().ready(), story.connect_times().len());
    let mut reply = story.intercept(Api::Metadata);
    replace(&mut reply.frame, BROKER_COUNT, &HUGE_COUNT);
    reply.send_on();
    story.wait(ready).unwrap();
    assert_eq!(story.connect_times().len(), before + 1);
}

#[test]
fn a_coordinators_reply_that_leaves_out_a_partition_is_no_success() {
    const RESULTS: usize = 9;
    for api in [Api::AddPartitionsToTxn, Api::TxnOffsetCommit] {
        for story in both_protocols() {
            let transaction = story.begin();
            transaction.consumed(INPUT, 0, 0);
            story.add(&transaction, 0, "a");
            let commit = transaction.commit_with(&group());
            let mut reply = story.intercept(api);
            reply.frame.splice(RESULTS.., [1, 0]);
            reply.send_on();
            story.wait(commit).unwrap();
            assert_eq!(story.request_count(api), 2);
        }
    }
}
