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
fn a_topic_that_brokers_will_not_create_holds_up_no_other_look_up() {
    let story =
        Story::on(Sim::new(cluster().auto_create_topics(false).leader_hints(false)), |it| it);
    story.write(0, "a");
    let missing = story.producer.topic("odrers").unwrap();
    let _waiting = story.producer.try_send(Record::to(&missing).value("a")).unwrap();
    story.run_for(secs(5));
    story.move_leader(ORDERS, 0, 1).unwrap();
    story.wait_for(millis(200), &mut story.send(0, "b")).expect("it was held up").unwrap();

    // Both kinds of look-up keep their backoff while both are wanted.
    let (before, _lacking) = (story.request_count(Api::Metadata), story.send(9, "c"));
    story.run_for(secs(10));
    assert!(story.request_count(Api::Metadata) - before < 30);
}

#[test]
fn a_look_up_names_only_the_topics_that_are_needed() {
    let story = Story::new();
    let before = story.requests_of(Api::Metadata).len();
    for name in numbered(100..600) {
        story.create_topic(&name, 1).unwrap();
        let topic = story.producer.topic(&name).unwrap();
        story.promptly(story.producer.try_send(Record::to(&topic).value("a")).unwrap()).unwrap();
    }
    let look_ups = story.requests_of(Api::Metadata).split_off(before);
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
fn a_topic_that_is_made_again_takes_what_the_old_one_refused_under_a_new_producer_id() {
    let story = Story::new();
    story.write(0, "old");
    story.write(2, "old");
    story.delete_topic(ORDERS).unwrap();
    story.create_topic(ORDERS, 2).unwrap();
    assert_eq!(story.offsets_of(story.send_all(0, &numbered(0..2))), [0, 1]);
    assert_eq!((story.producer_ids(0), story.batch_sequences(0)), (vec![1001], vec![(0, 0)]));
    let gone = story.failure(story.send(2, "gone"));
    assert_eq!(gone, (ErrorKind::UnknownPartition, Fate::NotWritten));
}

#[test]
fn a_batch_in_doubt_is_not_repeated_into_a_topic_that_was_made_again() {
    let story = Story::new();
    story.inject_once(Fault::new(Api::Produce, Effect::DropReply));
    let doubtful = story.send(0, "doubtful");
    story.run_until_faults_fire();
    story.delete_topic(ORDERS).unwrap();
    story.create_topic(ORDERS, 3).unwrap();
    assert_eq!(story.failure(doubtful), (ErrorKind::UnknownTopic, Fate::MaybeWritten));
    story.write(0, "new");
    assert_eq!(story.log(0), ["new"]);
}

#[test]
fn a_transaction_goes_on_in_a_topic_that_was_made_again_before_its_first_record() {
    for story in both_protocols() {
        story.commit_one("old");
        story.delete_topic(ORDERS).unwrap();
        story.create_topic(ORDERS, 3).unwrap();
        story.assert_only_the_next_commits();
        assert_eq!((story.counters().aborts, story.request_count(Api::InitProducerId)), (0, 1));
    }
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
fn a_record_for_a_partition_that_was_just_added_is_written_in_its_turn() {
    let story = Story::new();
    story.add_partitions(ORDERS, 1).unwrap();
    let first = story.send(3, "0");
    story.run_until(|| story.orders.partitions() == Some(4));
    let second = story.send(3, "1");
    story.promptly(story.producer.flush()).unwrap();
    assert_eq!(story.offsets_of(vec![first, second]), [0, 1]);
}

#[test]
fn a_partition_that_a_broker_hears_of_late_is_waited_for_and_one_that_never_comes_fails_alone() {
    let story = Story::new();
    let (late, never) = (story.send(3, "late"), story.send(4, "never"));
    story.promptly(story.send(0, "meanwhile")).unwrap();
    story.run_for(millis(500));
    story.add_partitions(ORDERS, 1).unwrap();
    let error = story.after(millis(500), never).unwrap_err();
    assert_eq!((error.cause.kind(), error.fate), (ErrorKind::UnknownPartition, Fate::NotWritten));
    assert_eq!(story.wait(late).unwrap().partition, 3);
}

#[test]
fn with_stop_on_failure_a_missing_partition_stops_no_other_and_leaves_no_gap() {
    let story = Story::with(|config| config.stop_on_failure(true));
    assert_eq!(story.failure(story.send(3, "a")).0, ErrorKind::UnknownPartition);
    story.write(0, "b");
    story.add_partitions(ORDERS, 1).unwrap();
    let refusal = story.producer.try_send(story.record(3, "c")).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Stopped);
}

#[test]
fn a_partition_that_comes_back_to_a_topic_made_again_has_no_leader_epoch_from_the_old_one() {
    let story = Story::new();
    for leader in [0, 1] {
        story.move_leader(ORDERS, 2, leader).unwrap();
    }
    story.write(2, "old");
    story.delete_topic(ORDERS).unwrap();
    story.create_topic(ORDERS, 2).unwrap();
    story.write(0, "new");
    story.add_partitions(ORDERS, 1).unwrap();
    story.write(2, "regrown");
}

#[test]
fn a_topic_that_was_missing_once_is_not_taken_for_missing_while_the_brokers_are_away() {
    for is_sent_first in [false, true] {
        let story = Story::with(|config| config.auto_create_topics(false));
        let later = story.producer.topic("later").unwrap();
        let send = || story.producer.try_send(Record::to(&later).value("a")).unwrap();
        let first = is_sent_first.then(send);
        story.run_for(secs(1));
        story.pause(secs(40));
        story.create_topic("later", 1).unwrap();
        assert_eq!(story.wait(first.unwrap_or_else(send)).unwrap().offset, Some(0));
    }
}

#[test]
fn only_a_waiting_record_or_a_pending_ready_creates_a_topic() {
    let story = Story::with(|config| config.metadata_max_age(secs(1)));
    story.write(0, "a");
    story.delete_topic(ORDERS).unwrap();
    let [idle, abandoned, awaited] =
        ["idle", "abandoned", "awaited"].map(|name| story.producer.topic(name).unwrap());
    drop(abandoned.ready());
    story.disconnect_broker(0).unwrap();
    story.wait(awaited.ready()).unwrap();
    story.run_for(secs(600));
    let exists = [&story.orders, &idle, &abandoned].map(|it| story.partitions(it.name()).is_ok());
    assert_eq!(exists, [false; 3]);
    assert_eq!(story.write(0, "b").offset, Some(0));
}

#[test]
fn without_acks_a_record_for_a_topic_known_to_be_gone_waits_for_it() {
    let story = Story::with(|config| {
        config.idempotence(false).acks(kring::Acks::None).metadata_max_age(secs(1))
    });
    story.delete_topic(ORDERS).unwrap();
    story.run_for(secs(2));
    story.write(0, "a");
    story.run_until(|| story.log(0) == ["a"]);
}

#[test]
fn no_setting_makes_look_ups_or_connections_come_without_a_pause() {
    let none = std::time::Duration::ZERO;
    let story = Story::with(|config| {
        let config = config.auto_create_topics(false).missing_topic_timeout(secs(2));
        config.retry_backoff(none).retry_backoff_max(none).metadata_max_age(millis(1))
    });
    let missing = story.producer.topic("missing").unwrap();
    story.failure(story.producer.try_send(Record::to(&missing)).unwrap());
    assert!(story.request_count(Api::Metadata) < 300);

    let story = Story::with(|config| config.idle_timeout(millis(1)).linger(secs(5)));
    story.run_for(secs(1));
    let before = story.connect_times().len();
    story.write(0, "a");
    assert_eq!(story.connect_times().len(), before + 1);
}

#[test]
fn a_look_at_ready_leaves_its_task_to_be_woken() {
    let story = Story::new();
    let mut ready = story.producer.topic(INPUT).unwrap().ready();
    let polled = std::future::poll_fn(|cx| match std::pin::Pin::new(&mut ready).poll(cx) {
        std::task::Poll::Pending => ready.try_wait().map_or(std::task::Poll::Pending, Into::into),
        done => done,
    });
    story.promptly(polled).unwrap();
}
