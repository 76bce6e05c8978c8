//! Topics that are missing, denied, grown or made again.

use super::story::*;

#[test]
fn a_missing_topic_fails_by_name_delays_no_other_and_causes_no_storm() {
    let story = Story::with(|config| config.auto_create_topics(false).shards(3));
    let missing = story.producer.topic("odrers").unwrap();
    let receipt = story.producer.try_send(Record::to(&missing).value("a")).unwrap();
    story.run_for(secs(10));
    let other = story.producer.topic(INPUT).unwrap();
    story.promptly(story.producer.try_send(Record::to(&other).value("b")).unwrap()).unwrap();

    let error = story.after(secs(20), receipt).unwrap_err();
    assert_eq!((error.cause.kind(), error.fate), (ErrorKind::UnknownTopic, Fate::NotWritten));
    assert!(error.to_string().contains("odrers"), "{error}");
    story.run_for(secs(200));
    assert!((25..=45).contains(&story.request_count(Api::Metadata)));
}

#[test]
fn a_look_up_names_only_the_topics_that_are_needed() {
    let story = Story::new();
    let before = story.asked(Api::Metadata).len();
    for name in numbered(100..600) {
        story.create_topic(&name, 1).unwrap();
        let topic = story.producer.topic(&name).unwrap();
        story.promptly(story.producer.try_send(Record::to(&topic).value("a")).unwrap()).unwrap();
    }
    let look_ups = story.asked(Api::Metadata).split_off(before);
    assert_eq!(look_ups.len(), 500);
    assert!(look_ups.iter().all(|request| request.size == look_ups[0].size));
}

#[test]
fn topics_that_are_needed_together_share_one_look_up() {
    let story = Story::new();
    let before = story.request_count(Api::Metadata);
    for name in numbered(0..500) {
        story.create_topic(&name, 1).unwrap();
        let topic = story.producer.topic(&name).unwrap();
        story.producer.try_send(Record::to(&topic).value("a")).unwrap();
    }
    story.flush();
    assert_eq!((story.request_count(Api::Metadata) - before, story.counters().records), (1, 500));
}

#[test]
fn a_denied_topic_fails_promptly_and_alone_until_it_is_allowed() {
    for is_known_first in [true, false] {
        let story = Story::new();
        if is_known_first {
            story.wait(story.producer.topic(INPUT).unwrap().ready()).unwrap();
        }
        story.deny(Resource::Topic(INPUT));
        let denied = story.producer.topic(INPUT).unwrap();
        let send = || story.producer.try_send(Record::to(&denied).partition(0).value("a")).unwrap();
        let error = story.promptly(send()).unwrap_err();
        assert_eq!((error.cause.kind(), error.fate), (ErrorKind::Authorization, Fate::NotWritten));
        story.write(0, "b");
        story.allow(Resource::Topic(INPUT));
        assert_eq!(story.wait(send()).unwrap().offset, Some(0));
    }
}

#[test]
fn a_topic_that_is_made_again_fails_what_was_sent_and_takes_what_follows() {
    let story = Story::new();
    story.write(0, "old");
    story.write(2, "old");
    story.delete_topic(ORDERS).unwrap();
    story.create_topic(ORDERS, 2).unwrap();
    assert_eq!(story.failure(story.send(0, "sent")), (ErrorKind::UnknownTopic, Fate::MaybeWritten));

    assert_eq!(story.write(0, "new").offset, Some(0));
    assert_eq!(story.stamps(0), [(1, 0)]);
    let refusal = story.producer.try_send(story.record(2, "gone")).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::UnknownPartition);
}

#[test]
fn a_topic_that_is_made_again_aborts_the_transaction_that_wrote_to_it() {
    for story in both_protocols_with(|config| config.metadata_max_age(secs(1))) {
        let transaction = story.begin_with("old");
        story.delete_topic(ORDERS).unwrap();
        story.create_topic(ORDERS, 3).unwrap();
        story.run_for(secs(2));
        assert_eq!(aborted(story.wait(transaction.commit())).kind(), ErrorKind::UnknownTopic);
        story.assert_only_the_next_commits();
    }
}

#[test]
fn a_deleted_topic_fails_its_records_by_their_deadline_and_names_the_cause() {
    let story = Story::with(|config| config.auto_create_topics(false).delivery_timeout(secs(10)));
    story.delete_topic(ORDERS).unwrap();
    let cause = story.after(secs(10), story.send(0, "a")).unwrap_err().cause;
    assert_eq!(cause.last_cause().map(Error::kind), Some(ErrorKind::UnknownTopic));
}

#[test]
fn a_partition_that_was_added_is_found_after_one_refusal() {
    let story = Story::new();
    story.add_partitions(ORDERS, 1).unwrap();
    let refusal = story.producer.try_send(story.record(3, "a")).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::UnknownPartition);
    story.run_for(secs(1));
    assert_eq!(story.write(3, "a").partition, 3);
}
