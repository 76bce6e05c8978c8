//! Requests that arrive after their transaction has ended, and writes that must wait for theirs.

use super::story::*;

/// Brokers before Kafka 3.6 store a write that belongs to no transaction.
fn unverified(version: i16) -> TransactionalStory {
    let cluster = cluster().verify_transactions(false);
    Story::protocol(version, cluster, |config| config.delivery_timeout(secs(10)))
}

#[test]
fn a_late_end_of_one_transaction_cannot_end_the_next() {
    for first_commits in [true, false] {
        for story in both_protocols() {
            story.inject_once(Fault::new(Api::EndTxn, Effect::RunAfterClose));
            let first = story.begin_with("first");
            match first_commits {
                true => story.wait(first.commit()).unwrap(),
                false => drop(story.wait(first.abort()).unwrap()),
            }
            let second = story.begin_with("one half");
            assert_eq!(story.counters().held, 1);
            story.release();
            assert_eq!(story.counters().open_transactions, 1);
            story.add(&second, 0, "the other");
            story.wait(second.commit()).unwrap();
            let all = ["first", "one half", "the other"];
            assert_eq!(story.visible(0), all[usize::from(!first_commits)..]);
        }
    }
}

#[test]
fn a_late_add_cannot_open_a_transaction() {
    for story in both_protocols() {
        story.inject_once(Fault::new(Api::AddPartitionsToTxn, Effect::RunAfterClose));
        story.commit_one("a");
        story.run_for(secs(1));
        story.release();
        assert_eq!(story.counters().open_transactions, 0);
    }
}

#[test]
fn a_write_that_arrives_after_the_abort_does_not_join_the_next_transaction() {
    for story in [1, 2].map(unverified) {
        let transaction = story.begin();
        story.inject_once(Fault::new(Api::Produce, Effect::HoldRequest));
        let late = story.add(&transaction, 0, "late");
        story.run_until_faults_fire();
        story.wait(transaction.abort()).unwrap();
        assert_eq!(story.failure(late).1, Fate::MaybeWritten);

        let next = story.begin_with("next");
        story.release();
        story.wait(next.commit()).unwrap();
        assert_eq!([story.log(0), story.visible(0)], [["next"], ["next"]]);
    }
}

#[test]
fn an_abort_drops_unsent_batches_and_waits_for_sent_ones() {
    for story in [1, 2].map(unverified) {
        let transaction = story.begin();
        story.inject_once(Fault::new(Api::Produce, Effect::HoldRequest).release_after(secs(3)));
        story.add(&transaction, 0, "sent");
        story.run_until_faults_fire();
        let unsent = story.add(&transaction, 0, "unsent");
        story.after(secs(3), transaction.abort()).unwrap();
        assert_eq!(story.failure(unsent), (ErrorKind::Aborted, Fate::NotWritten));
        let offsets = story.offsets(ORDERS, 0).unwrap();
        assert_eq!((offsets.stable, offsets.end), (2, 2), "the marker follows the record");
    }
}

#[test]
fn nothing_is_written_to_partitions_whose_add_was_refused() {
    for story in [1, 2].map(unverified) {
        let transaction = story.begin_with("added");
        let denial = refuse(Api::AddPartitionsToTxn, Code::TOPIC_AUTHORIZATION_FAILED);
        story.inject_once(denial.partition(2));
        (1..3).for_each(|index| drop(story.add(&transaction, index, "not added")));
        assert_eq!(aborted(story.wait(transaction.commit())).kind(), ErrorKind::Authorization);
        assert_eq!([story.log(1), story.log(2)], [NOTHING, NOTHING]);
        story.assert_only_the_next_commits();
    }
}

#[test]
fn partitions_that_were_added_go_on_while_another_add_is_retried() {
    for story in [1, 2].map(unverified) {
        let transaction = story.begin_with("a");
        let unknown = refuse(Api::AddPartitionsToTxn, Code::UNKNOWN_TOPIC_OR_PARTITION);
        story.inject_always(unknown.partition(2));
        (1..3).for_each(|index| drop(story.add(&transaction, index, "b")));
        story.run_for(secs(2));
        story.promptly(story.add(&transaction, 0, "b")).unwrap();
        assert_eq!([story.log(1), story.log(2)], [NOTHING, NOTHING]);
        story.clear_faults();
        story.wait(transaction.commit()).unwrap();
        assert_eq!([0, 1, 2].map(|index| story.visible(index).len()), [2, 1, 1]);
    }
}

#[test]
fn a_commit_that_our_own_late_init_erases_is_not_reported_as_failed() {
    let story = Story::protocol(1, cluster(), |config| config);
    story.inject_once(Fault::new(Api::AddPartitionsToTxn, Effect::Close));
    story.inject_once(Fault::new(Api::InitProducerId, Effect::RunAfterClose));
    story.commit_one("raises the epoch");
    let transaction = story.begin();
    story.wait(story.add(&transaction, 0, "a")).unwrap();
    story.inject_once(Fault::new(Api::EndTxn, Effect::DropReply));
    let commit = transaction.commit();
    story.run_until(|| story.counters().commits == 2);
    story.release();
    assert!(fatal(story.wait(commit)).1);
    assert_eq!(story.visible(0), ["raises the epoch", "a"]);
}

#[test]
fn a_marker_for_a_producer_that_the_leader_forgot_does_not_fail_the_next_transaction() {
    for story in both_protocols() {
        story.commit_one("a");
        story.expire_producers();
        story.inject_once(Fault::new(Api::AddPartitionsToTxn, Effect::HoldReply));
        let transaction = story.begin();
        let unsent = story.add(&transaction, 0, "never sent");
        story.run_until_faults_fire();
        let abort = transaction.abort();
        assert_eq!(story.failure(unsent).1, Fate::NotWritten);
        story.release();
        story.wait(abort).unwrap();
        story.commit_one("b");
    }
}
