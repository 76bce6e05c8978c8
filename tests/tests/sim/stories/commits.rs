//! A commit holds every record or fails, and its outcome is never guessed.

use super::story::*;

fn brief(config: Config) -> Config {
    config.delivery_timeout(secs(10))
}

#[test]
fn a_record_refused_at_the_door_rules_out_the_commit() {
    for story in both_protocols_with(|config| config.max_record_size(10)) {
        let transaction = story.begin_with("a");
        transaction.try_send(story.record(1, "far too long")).unwrap_err();
        transaction.try_send(story.record(9, "b")).unwrap_err();
        assert_eq!(aborted(story.wait(transaction.commit())).kind(), ErrorKind::TooLarge);
        story.assert_only_the_next_commits();
    }
}

#[test]
fn a_record_that_times_out_before_any_partition_is_added_rules_out_the_commit() {
    for story in both_protocols_with(|config| brief(config).auto_create_topics(false)) {
        let (transaction, missing) = (story.begin(), story.producer.topic("missing").unwrap());
        transaction.try_send(Record::to(&missing).value("a")).unwrap();
        story.run_for(secs(1));
        assert_eq!(aborted(story.wait(transaction.commit())).kind(), ErrorKind::UnknownTopic);
        assert_eq!(story.request_count(Api::EndTxn), 0);
        story.assert_only_the_next_commits();
    }
}

#[test]
fn a_commit_waits_for_the_slowest_shard_and_fails_with_its_record() {
    for story in both_protocols_with(|config| config.shards(3)) {
        story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD).partition(2));
        story.stall(0, 2, secs(5));
        let transaction = story.begin();
        (0..3).for_each(|index| drop(story.add(&transaction, index, "a")));
        let cause = aborted(story.after(secs(5), transaction.commit()));
        assert_eq!(cause.kind(), ErrorKind::InvalidRecord);
        story.assert_only_the_next_commits();
    }
}

#[test]
fn a_batch_that_expires_in_flight_rules_out_the_commit() {
    for effect in [Effect::HoldReply, Effect::HoldRequest] {
        for story in both_protocols_with(brief) {
            let transaction = story.begin_with("a");
            story.inject_once(Fault::new(Api::Produce, effect));
            assert_eq!(story.failure(story.add(&transaction, 0, "b")).1, Fate::MaybeWritten);
            assert_eq!(aborted(story.wait(transaction.commit())).kind(), ErrorKind::TimedOut);
            story.assert_only_the_next_commits();
        }
    }
}

#[test]
fn a_sequence_error_aborts_first_and_only_then_takes_a_new_epoch() {
    for code in [Code::OUT_OF_ORDER_SEQUENCE_NUMBER, Code::UNKNOWN_PRODUCER_ID] {
        for story in both_protocols() {
            let transaction = story.begin_with("head");
            story.inject_once(refuse(Api::Produce, code));
            story.failure(story.add(&transaction, 0, "middle"));
            story.run_for(secs(1));
            let tail = transaction.try_send(story.record(0, "tail"));
            assert_eq!(tail.unwrap_err().kind(), ErrorKind::Aborted);
            assert_eq!(story.request_count(Api::InitProducerId), 1);

            assert_eq!(aborted(story.wait(transaction.commit())).kind(), ErrorKind::OutOfSequence);
            story.assert_only_the_next_commits();
            assert_eq!(story.batch_sequences(0), [(0, 0), (1, 0)]);
        }
    }
}

#[test]
fn a_commit_whose_reply_or_request_is_lost_is_repeated() {
    for effect in [Effect::DropReply, Effect::Close, Effect::HoldReply] {
        for story in both_protocols() {
            story.inject_once(Fault::new(Api::EndTxn, effect));
            story.commit_one("a");
            story.commit_one("b");
            assert_eq!(story.visible(0), ["a", "b"]);
        }
    }
}

#[test]
fn an_unanswered_commit_is_unknown_and_nothing_begins_until_it_is_resolved() {
    for effect in [Effect::DropReply, Effect::Close] {
        for story in both_protocols_with(brief) {
            story.inject_always(Fault::new(Api::EndTxn, effect));
            let mut outcome = unknown(story.after(secs(10), story.begin_with("a").commit()));
            let busy = story.after(secs(10), story.producer.begin());
            assert!(matches!(busy, Err(CommitError::Busy { .. })), "{busy:?}");
            assert_eq!(story.wait_for(secs(10), &mut outcome), None);
            assert_eq!(story.counters().commits, u64::from(effect == Effect::DropReply));

            story.clear_faults();
            story.commit_one("b");
            story.promptly(outcome).unwrap();
            assert_eq!(story.visible(0), ["a", "b"]);
        }
    }
}

#[test]
fn an_unknown_commit_that_the_broker_timed_out_is_never_reported_as_committed() {
    for (story, is_v2) in both_protocols_with(brief).zip([false, true]) {
        story.inject_always(Fault::new(Api::EndTxn, Effect::Close));
        let outcome = unknown(story.wait(story.begin_with("a").commit()));
        story.run_until(|| story.counters().aborts == 1);
        story.clear_faults();
        let result = story.wait(outcome);
        if is_v2 {
            aborted(result);
            story.assert_only_the_next_commits();
        } else {
            assert!(fatal(result).1, "under V1 a successor looks just the same");
        }
    }
}

#[test]
fn an_unexplained_error_on_a_commit_is_taken_for_neither_outcome() {
    for fault in [refuse, run_then_refuse] {
        for story in both_protocols() {
            story.inject_times(4, fault(Api::EndTxn, Code::UNKNOWN_SERVER_ERROR));
            assert!(fatal(story.wait(story.begin_with("a").commit())).1);
            fatal(story.wait(story.producer.begin()));
            assert_eq!((story.request_count(Api::EndTxn), story.counters().aborts), (4, 0));
        }
    }
}

#[test]
fn an_empty_transaction_sends_nothing() {
    for story in both_protocols() {
        let requests = story.requests().len();
        story.wait(story.begin().commit()).unwrap();
        assert_eq!(story.wait(story.begin().abort()).unwrap(), []);
        assert_eq!(story.requests().len(), requests);
        story.assert_only_the_next_commits();
    }
}

#[test]
fn a_transaction_whose_every_write_failed_still_sends_its_abort() {
    for explicit_add in [true, false] {
        let story = Story::protocol(2, cluster(), |config| config.explicit_add(explicit_add));
        story.inject_once(run_then_refuse(Api::Produce, Code::INVALID_RECORD));
        let transaction = story.begin();
        story.failure(story.add(&transaction, 0, "a"));
        assert_eq!(story.counters().open_transactions, 1);
        story.promptly(transaction.abort()).unwrap();
        assert_eq!((story.counters().aborts, story.counters().open_transactions), (1, 0));
        // One more add checks, before the abort, that the epoch is still ours.
        assert_eq!(story.request_count(Api::AddPartitionsToTxn), u64::from(explicit_add) + 1);
    }
}

#[test]
fn the_counters_tell_how_transactions_ended_and_how_long_commits_took() {
    for story in both_protocols() {
        story.wait(story.begin_with("a").abort()).unwrap();
        let transaction = story.begin_with("b");
        story.run_for(secs(20));
        story.pause(secs(1));
        story.wait(transaction.commit()).unwrap();
        let stats = story.producer.stats().transactions;
        assert_eq!((stats.committed, stats.aborted), (1, 1));
        assert_eq!(stats.commit_time.max.as_secs(), 1);
    }
}

#[test]
fn a_caller_of_begin_is_told_nothing_of_anothers_dropped_commit() {
    for story in both_protocols_with(brief) {
        story.inject_always(Fault::new(Api::EndTxn, Effect::DropReply));
        drop(story.begin_with("first").commit());
        story.run_for(secs(15));
        let mut begin = story.producer.begin();
        assert!(story.wait_for(secs(5), &mut begin).is_none());
        story.clear_faults();
        drop(story.wait(begin).unwrap());
        assert_eq!(story.visible(0), ["first"]);
    }
}

#[test]
fn begin_does_not_say_that_it_may_have_committed() {
    for story in both_protocols() {
        story.inject_times(4, run_then_refuse(Api::EndTxn, Code::UNKNOWN_SERVER_ERROR));
        assert!(fatal(story.wait(story.begin_with("a").commit())).1);
        assert!(!fatal(story.wait(story.producer.begin())).1);
    }
}

#[test]
fn an_unexplained_error_that_passes_does_not_cost_the_commit() {
    for fault in [refuse, run_then_refuse] {
        for story in both_protocols() {
            story.inject_times(3, fault(Api::EndTxn, Code::UNKNOWN_SERVER_ERROR));
            story.wait(story.begin_with("a").commit()).unwrap();
            assert_eq!((story.counters().commits, story.counters().aborts), (1, 0));
        }
    }
}

#[test]
fn an_abort_sends_no_batch_that_still_lingers_though_its_shard_hears_of_it_late() {
    for story in both_protocols_with(|config| config.shards(2).linger(secs(10))) {
        let transaction = story.begin();
        story.add(&transaction, 1, "sent");
        story.wait(transaction.flush()).unwrap();
        let lingering = story.add(&transaction, 1, "lingering");
        story.stall(0, 0, secs(1));
        story.wait(transaction.abort()).unwrap();
        assert_eq!(story.failure(lingering), (ErrorKind::Aborted, Fate::NotWritten));
        assert_eq!(story.log(1), ["sent"]);
    }
}
