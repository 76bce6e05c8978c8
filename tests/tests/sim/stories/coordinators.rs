//! Coordinators that are busy, move or die.

use super::story::*;

/// The requests of a transaction with records and offsets, and the protocol that has each.
const REQUESTS: [(Api, i16); 7] = [
    (Api::AddPartitionsToTxn, 1),
    (Api::AddOffsetsToTxn, 1),
    (Api::TxnOffsetCommit, 1),
    (Api::EndTxn, 1),
    (Api::AddPartitionsToTxn, 2),
    (Api::TxnOffsetCommit, 2),
    (Api::EndTxn, 2),
];

fn start_commit(story: &TransactionalStory) -> kring::Pending<Result<(), CommitError>> {
    let transaction = story.begin();
    transaction.consumed(INPUT, 0, 6);
    story.add(&transaction, 0, "a");
    transaction.commit_with(&group())
}

#[track_caller]
fn assert_committed(story: &TransactionalStory) {
    assert_eq!(story.visible(0), ["a"]);
    assert_eq!(story.committed_offset(GROUP, INPUT, 0), Some(7));
}

#[test]
fn ten_collisions_in_a_row_cost_less_than_three_sleeps_of_another_client() {
    for (api, version) in REQUESTS {
        let story = Story::protocol(version, cluster(), |config| config);
        story.inject_times(10, refuse(api, Code::CONCURRENT_TRANSACTIONS));
        story.promptly(start_commit(&story)).unwrap();
        assert_committed(&story);
        assert_eq!(story.producer.stats().transactions.refused, 10);
    }
}

#[test]
fn another_error_among_the_collisions_reaches_the_caller() {
    for story in both_protocols() {
        story.inject_times(10, refuse(Api::AddPartitionsToTxn, Code::CONCURRENT_TRANSACTIONS));
        story.inject_once(refuse(Api::AddPartitionsToTxn, Code::TOPIC_AUTHORIZATION_FAILED));
        assert_eq!(aborted(story.wait(start_commit(&story))).kind(), ErrorKind::Authorization);
    }
}

#[test]
fn collisions_that_never_end_abort_at_the_deadline() {
    for story in both_protocols_with(|config| config.delivery_timeout(secs(10))) {
        story.inject_always(refuse(Api::AddPartitionsToTxn, Code::CONCURRENT_TRANSACTIONS));
        let cause = aborted(story.after(secs(10), start_commit(&story)));
        assert_eq!(cause.kind(), ErrorKind::TimedOut);
        assert_eq!(cause.last_cause().and_then(Error::broker_code), Some(51), "{cause}");
        story.clear_faults();
        story.assert_only_the_next_commits();
    }
}

#[test]
fn back_to_back_transactions_meet_few_refusals_however_slow_the_markers() {
    for (markers, count) in [(millis(2), 1000), (millis(50), 40), (secs(2), 40)] {
        for story in both_protocols() {
            story.set_marker_delay(markers);
            let start = story.now();
            (0..count).for_each(|_| story.commit_one("a"));
            let each = (story.now() - start) / count;
            assert!(each < markers * 13 / 10 + millis(4), "{each:?} with markers of {markers:?}");
            let refusals = story.request_count(Api::AddPartitionsToTxn) - u64::from(count);
            assert!((1..=8 * u64::from(count)).contains(&refusals), "{refusals} at {markers:?}");
            assert_eq!(story.request_count(Api::Produce), u64::from(count));
        }
    }
}

#[test]
fn a_coordinator_that_has_moved_or_is_loading_is_asked_again() {
    for code in [Code::NOT_COORDINATOR, Code::COORDINATOR_LOAD_IN_PROGRESS] {
        for (api, version) in REQUESTS {
            let story = Story::protocol(version, cluster(), |config| config);
            story.inject_times(3, refuse(api, code));
            story.wait(start_commit(&story)).unwrap();
            assert_committed(&story);
        }
    }
}

#[test]
fn a_coordinator_that_moves_or_dies_at_any_request_is_found_again() {
    for dies in [false, true] {
        for (api, version) in REQUESTS {
            let story = Story::protocol(version, cluster(), |config| config);
            story.inject_once(Fault::new(api, Effect::HoldRequest));
            let commit = start_commit(&story);
            story.run_until_faults_fire();
            let old = story.requests_of(api)[0].broker;
            if dies {
                story.crash_broker(old).unwrap();
                story.run_for(secs(5));
                story.stop_broker(old).unwrap();
            } else {
                story.move_transaction_coordinator(0).unwrap();
                story.move_group_coordinator(0).unwrap();
                story.release();
            }
            story.wait(commit).unwrap();
            assert_committed(&story);
            assert_ne!(story.requests_of(api).last().unwrap().broker, old);
        }
    }
}

#[test]
fn a_former_coordinator_that_refuses_from_stale_memory_is_not_believed() {
    let codes = [Code::INVALID_TXN_STATE, Code::INVALID_PRODUCER_ID_MAPPING, Code::PRODUCER_FENCED];
    for (code, (api, version)) in codes.into_iter().flat_map(|it| REQUESTS.map(|one| (it, one))) {
        let story = Story::protocol(version, cluster(), |config| config);
        story.inject_once(refuse(api, code));
        let commit = start_commit(&story);
        story.run_until_faults_fire();
        let former = story.requests_of(api)[0].broker;
        let look_ups = story.requests_of(Api::FindCoordinator).len();
        story.move_group_coordinator(0).unwrap();
        story.move_transaction_coordinator(0).unwrap();
        story.wait(commit).unwrap();
        assert_committed(&story);
        assert_ne!(story.requests_of(Api::FindCoordinator)[look_ups].broker, former);
    }
}

#[test]
fn a_former_coordinator_cannot_deny_a_commit_that_its_successor_made() {
    for story in both_protocols() {
        let transaction = story.begin_with("a");
        story.inject_once(Fault::new(Api::EndTxn, Effect::DropReply));
        story.inject_once(refuse(Api::EndTxn, Code::INVALID_TXN_STATE));
        let commit = transaction.commit();
        story.run_until_faults_fire();
        story.move_transaction_coordinator(0).unwrap();
        story.wait(commit).unwrap();
        assert_eq!(story.visible(0), ["a"]);
    }
}

#[test]
fn a_former_coordinator_does_not_vouch_for_itself_when_it_hangs_up_or_a_broker_is_down() {
    for (down, up) in [(0, 2), (2, 0)] {
        for story in both_protocols() {
            let transaction = story.begin_with("a");
            story.inject_once(refuse(Api::EndTxn, Code::INVALID_PRODUCER_ID_MAPPING));
            story.crash_broker(down).unwrap();
            let look_ups = story.requests_of(Api::FindCoordinator).len();
            let commit = transaction.commit();
            story.run_until_faults_fire();
            story.disconnect_broker(1).unwrap();
            story.move_transaction_coordinator(up).unwrap();
            story.wait(commit).unwrap();
            assert_eq!(story.requests_of(Api::FindCoordinator)[look_ups].broker, up);
        }
    }
}

#[test]
fn a_broker_that_knows_no_coordinator_cannot_keep_a_fenced_producer_from_stopping() {
    for ignorant in [0, 2] {
        for story in both_protocols() {
            let transaction = story.begin_with("a");
            let _successor = story.transactional(story.config(), ID);
            let knows_none = refuse(Api::FindCoordinator, Code::COORDINATOR_NOT_AVAILABLE);
            story.inject(knows_none.broker(ignorant).always());
            assert_eq!(fatal(story.wait(transaction.commit())).0.kind(), ErrorKind::Fenced);
        }
    }
}

#[test]
fn a_true_refusal_is_believed_though_the_other_brokers_are_down() {
    for story in both_protocols() {
        let transaction = story.begin_with("a");
        story.inject_once(refuse(Api::EndTxn, Code::INVALID_PRODUCER_ID_MAPPING));
        [0, 2].into_iter().for_each(|broker| story.crash_broker(broker).unwrap());
        assert_eq!(fatal(story.wait(transaction.commit())).0.broker_code(), Some(49));
    }
}

#[test]
fn connect_outlasts_each_passing_refusal() {
    for (api, code, within) in [
        (Api::InitProducerId, Code::CONCURRENT_TRANSACTIONS, millis(40)),
        (Api::InitProducerId, Code::NOT_COORDINATOR, secs(10)),
        (Api::InitProducerId, Code::COORDINATOR_LOAD_IN_PROGRESS, secs(10)),
        (Api::FindCoordinator, Code::COORDINATOR_NOT_AVAILABLE, secs(10)),
    ] {
        let sim = Sim::new(cluster());
        sim.inject(refuse(api, code).times(10));
        sim.wait_for(within, sim.connect_transactional(sim.config(), ID)).unwrap().unwrap();
        assert_eq!(sim.counters().faults_fired, 10);
    }
}

#[test]
fn connect_outlasts_a_coordinator_that_is_down_for_thirty_seconds() {
    let sim = Sim::new(cluster());
    sim.crash_broker(sim.transaction_coordinator()).unwrap();
    let mut connecting = sim.connect_transactional(sim.config(), ID);
    assert!(sim.wait_for(secs(30), &mut connecting).is_none());
    assert!(sim.connect_times().len() < 150, "{} dials", sim.connect_times().len());
    sim.start_broker(sim.transaction_coordinator()).unwrap();
    sim.wait_for(secs(5), connecting).unwrap().unwrap();
}

#[test]
fn an_outage_longer_than_the_deadline_aborts_the_transaction_and_not_the_producer() {
    for story in both_protocols_with(|config| config.delivery_timeout(secs(10))) {
        let transaction = story.begin_with("a");
        story.crash_broker(1).unwrap();
        story.run_for(millis(5));
        let cause = aborted(story.after(secs(10), transaction.commit()));
        assert_eq!(cause.kind(), ErrorKind::TimedOut);
        story.start_broker(1).unwrap();
        story.assert_only_the_next_commits();
    }
}

#[test]
fn connect_follows_a_coordinator_that_dies_holding_its_request() {
    let sim = Sim::new(cluster());
    let first = sim.transaction_coordinator();
    sim.inject(Fault::new(Api::InitProducerId, Effect::HoldReply));
    let connecting = sim.connect_transactional(sim.config(), "id");
    sim.run_until(|| sim.counters().faults_fired == 1);
    sim.crash_broker(first).unwrap();
    sim.move_transaction_coordinator((first + 1) % 3).unwrap();
    sim.wait(connecting).unwrap();
    assert_eq!(sim.request_count(Api::InitProducerId), 2);
}

#[test]
fn a_coordinator_that_hangs_up_is_not_said_to_need_a_login() {
    for story in both_protocols_with(|config| config.delivery_timeout(secs(10))) {
        let transaction = story.begin_with("a");
        story.inject_always(Fault::new(Api::FindCoordinator, Effect::Close));
        story.inject_once(Fault::new(Api::EndTxn, Effect::DropReply));
        let error = story.wait(transaction.commit()).unwrap_err();
        assert!(matches!(error, CommitError::Unknown { .. }), "{error}");
        assert!(!error.to_string().contains("SASL"), "{error}");
    }
}

/// A retried InitProducerId is refused by a new coordinator, so none is sent without need.
#[test]
fn an_abort_of_records_that_never_left_needs_no_new_epoch() {
    for story in both_protocols() {
        story.commit_one("a");
        story.inject_always(refuse(Api::AddPartitionsToTxn, Code::CONCURRENT_TRANSACTIONS));
        let transaction = story.begin();
        let unsent = story.add(&transaction, 0, "never sent");
        story.run_until_faults_fire();
        story.wait(transaction.abort()).unwrap();
        assert_eq!(story.failure(unsent).1, Fate::NotWritten);
        story.clear_faults();
        story.commit_one("b");
        assert_eq!(story.visible(0), ["a", "b"]);
        assert_eq!(story.request_count(Api::InitProducerId), 1);
    }
}

/// The new coordinator has the epoch that a successor would have got, so going on is not safe.
#[test]
fn a_new_epoch_that_is_lost_as_the_coordinator_moves_ends_the_producer_and_says_why() {
    for moves in [false, true] {
        let story = Story::protocol(1, cluster(), |config| config);
        story.inject_once(Fault::new(Api::AddPartitionsToTxn, Effect::Close));
        story.inject_once(Fault::new(Api::InitProducerId, Effect::HoldReply));
        story.commit_one("raises the epoch");
        story.run_until_faults_fire();
        story.move_transaction_coordinator(if moves { 0 } else { 1 }).unwrap();
        story.disconnect_broker(1).unwrap();
        if moves {
            let (cause, _) = fatal(story.wait(story.producer.begin()).map(drop));
            assert_eq!(cause.kind(), ErrorKind::Fenced);
            assert!(cause.to_string().contains("the coordinator moved"), "{cause}");
        } else {
            story.commit_one("next");
        }
    }
}
