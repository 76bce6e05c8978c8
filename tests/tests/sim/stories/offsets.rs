//! Consumed offsets: committed with their transaction, or rewound.

use kring::{GroupMetadata, Seek, SeekTo, Transaction};

use super::story::*;

/// What [`consume`] must be rewound to.
const REWIND: [(u32, SeekTo); 2] = [(0, SeekTo::Offset(40)), (1, SeekTo::Offset(7))];

fn consume(story: &TransactionalStory) -> Transaction {
    let transaction = story.begin_with("a");
    for (partition, offset) in [(0, 40), (1, 7), (0, 41)] {
        transaction.consumed(INPUT, partition, offset);
    }
    transaction
}

fn places(rewind: Vec<Seek>) -> Vec<(u32, SeekTo)> {
    assert!(rewind.iter().all(|seek| seek.topic == INPUT));
    rewind.iter().map(|seek| (seek.partition, seek.to)).collect()
}

#[track_caller]
fn rewound<T: std::fmt::Debug>(result: Result<T, CommitError>) -> (ErrorKind, Vec<(u32, SeekTo)>) {
    match result {
        Err(CommitError::Aborted { cause, rewind, .. }) => (cause.kind(), places(rewind)),
        other => panic!("it was not aborted: {other:?}"),
    }
}

fn positions(story: &TransactionalStory) -> [Option<i64>; 3] {
    [0, 1, 2].map(|index| story.committed_offset(GROUP, INPUT, index))
}

#[test]
fn a_commit_moves_the_group_one_past_what_was_consumed_at_the_groups_own_coordinator() {
    for story in both_protocols() {
        story.set_group(GROUP, 5, &[("member", Some("pod-1"))]);
        let member = group().member(5, "member").instance("pod-1");
        story.wait(consume(&story).commit_with(&member)).unwrap();
        assert_eq!(positions(&story), [Some(42), Some(8), None]);
        let brokers =
            [Api::EndTxn, Api::TxnOffsetCommit].map(|api| story.requests_of(api)[0].broker);
        assert_eq!(brokers, [1, 2]);
    }
}

#[test]
fn a_transaction_may_hold_offsets_alone_and_for_several_groups() {
    for story in both_protocols() {
        let transaction = story.begin();
        transaction.send_offsets([(INPUT, 0, 3)], &group());
        transaction.send_offsets([(INPUT, 0, 9)], &GroupMetadata::new("auditors"));
        story.wait(transaction.commit()).unwrap();
        let offsets = [GROUP, "auditors"].map(|name| story.committed_offset(name, INPUT, 0));
        assert_eq!(offsets, [Some(3), Some(9)]);
    }
}

#[test]
fn stale_membership_aborts_and_rewinds() {
    for (stale, code) in [
        (group().member(4, "member"), Code::ILLEGAL_GENERATION),
        (group().member(5, "former"), Code::UNKNOWN_MEMBER_ID),
        (group().member(5, "former").instance("pod-1"), Code::FENCED_INSTANCE_ID),
    ] {
        for story in both_protocols() {
            story.set_group(GROUP, 5, &[("member", Some("pod-1"))]);
            let result = story.wait(consume(&story).commit_with(&stale));
            assert_eq!(aborted(result.clone()).broker_code(), Some(code.0));
            assert_eq!(rewound(result), (ErrorKind::Rebalanced, REWIND.into()));
            story.assert_only_the_next_commits();
            assert_eq!(positions(&story), [None; 3]);
        }
    }
}

#[test]
fn one_refused_offset_aborts_them_all() {
    for story in both_protocols() {
        story.inject_once(
            refuse(Api::TxnOffsetCommit, Code::TOPIC_AUTHORIZATION_FAILED).partition(1),
        );
        let result = story.wait(consume(&story).commit_with(&group()));
        assert_eq!(rewound(result), (ErrorKind::Authorization, REWIND.into()));
        story.assert_only_the_next_commits();
        assert_eq!(positions(&story), [None; 3]);
    }
}

#[test]
fn offsets_that_are_half_taken_are_aborted_though_the_transaction_has_nothing_else() {
    for story in both_protocols() {
        story.inject_once(
            refuse(Api::TxnOffsetCommit, Code::TOPIC_AUTHORIZATION_FAILED).partition(1),
        );
        let transaction = story.begin();
        transaction.send_offsets([(INPUT, 0, 3), (INPUT, 1, 4)], &group());
        aborted(story.wait(transaction.commit()));
        story.assert_only_the_next_commits();
        assert_eq!(positions(&story), [None; 3]);
    }
}

#[test]
fn offsets_that_are_retried_until_the_deadline_never_reach_the_next_transaction() {
    for story in both_protocols_with(|config| config.delivery_timeout(secs(10))) {
        let unknown = refuse(Api::TxnOffsetCommit, Code::UNKNOWN_TOPIC_OR_PARTITION);
        story.inject_always(unknown.partition(1));
        let transaction = story.begin();
        transaction.send_offsets([(INPUT, 0, 3), (INPUT, 1, 4)], &group());
        assert_eq!(
            aborted(story.after(secs(10), transaction.commit())).kind(),
            ErrorKind::TimedOut
        );
        story.assert_only_the_next_commits();
        assert_eq!(positions(&story), [None; 3]);
    }
}

#[test]
fn a_forced_abort_rewinds_though_no_offset_was_sent_and_input_came_after_the_failure() {
    for story in both_protocols() {
        let transaction = consume(&story);
        story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
        story.failure(story.add(&transaction, 0, "bad"));
        transaction.consumed(INPUT, 2, 99);
        let (kind, rewind) = rewound(story.wait(transaction.commit_with(&group())));
        assert_eq!(kind, ErrorKind::InvalidRecord);
        assert_eq!(rewind, [REWIND[0], REWIND[1], (2, SeekTo::Offset(99))]);
        assert_eq!(story.request_count(Api::TxnOffsetCommit), 0);
        story.assert_only_the_next_commits();
    }
}

#[test]
fn an_abort_that_was_asked_for_gives_its_rewind_once() {
    for story in both_protocols() {
        let transaction = consume(&story);
        transaction.send_offsets([(INPUT, 1, 8), (INPUT, 2, 5)], &group());
        let rewind = places(story.wait(transaction.abort()).unwrap());
        assert_eq!(rewind, [REWIND[0], REWIND[1], (2, SeekTo::Committed)]);
        story.assert_only_the_next_commits();
    }
}

#[test]
fn begin_hands_over_a_rewind_that_nobody_saw() {
    let unseen_ends: [fn(Transaction); 3] =
        [drop, |open| drop(open.abort()), |open| drop(open.commit())];
    for end in unseen_ends {
        for story in both_protocols() {
            end(consume(&story));
            assert_eq!(rewound(story.wait(story.producer.begin())).1, REWIND);
            story.assert_only_the_next_commits();
        }
    }
}

#[test]
fn begin_leaves_a_rewind_to_its_own_caller_for_a_second() {
    for story in both_protocols() {
        let (commit, mut begin) = (consume(&story).commit(), story.producer.begin());
        assert!(story.wait_for(millis(500), &mut begin).is_none());
        assert_eq!(rewound(story.wait(commit)).1, REWIND);
        drop(story.promptly(begin).unwrap());

        let (commit, mut begin) = (consume(&story).commit(), story.producer.begin());
        assert!(story.wait_for(millis(500), &mut begin).is_none());
        drop(commit);
        assert_eq!(rewound(story.promptly(begin)).1, REWIND);

        let _kept = consume(&story).commit();
        assert_eq!(rewound(story.after(secs(1), story.producer.begin())).1, REWIND);
    }
}

#[test]
fn a_plain_commit_of_consumed_input_is_refused_unless_its_positions_were_given() {
    for story in both_protocols() {
        let result = story.wait(consume(&story).commit());
        assert_eq!(rewound(result), (ErrorKind::Misuse, REWIND.into()));
        let transaction = consume(&story);
        transaction.send_offsets([(INPUT, 0, 42), (INPUT, 1, 8)], &group());
        story.wait(transaction.commit()).unwrap();
        assert_eq!(positions(&story), [Some(42), Some(8), None]);
    }
}

#[test]
fn negative_positions_are_skipped_and_if_none_is_left_nothing_is_sent() {
    for story in both_protocols() {
        let (transaction, requests) = (story.begin(), story.requests().len());
        transaction.send_offsets([(INPUT, 0, -1001), (INPUT, 1, -1)], &group());
        story.wait(transaction.commit()).unwrap();
        assert_eq!(story.requests().len(), requests);

        let transaction = story.begin();
        transaction.send_offsets([(INPUT, 0, -1001), (INPUT, 1, 0)], &group());
        story.wait(transaction.commit()).unwrap();
        assert_eq!(positions(&story), [None, Some(0), None]);
    }
}

#[test]
fn a_negative_consumed_offset_rules_out_the_commit() {
    for story in both_protocols() {
        let transaction = consume(&story);
        transaction.consumed(INPUT, 2, -1);
        let result = story.wait(transaction.commit_with(&group()));
        assert_eq!(rewound(result), (ErrorKind::Misuse, REWIND.into()));
    }
}
