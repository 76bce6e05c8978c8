//! Successors, timeouts and ids that expire.

use kring::TransactionalProducer;

use super::story::*;

#[test]
fn a_fenced_producer_stops_for_good_and_leaves_its_successor_alone() {
    for next_partition in [None, Some(0), Some(1)] {
        for story in both_protocols() {
            let transaction = story.begin_with("zombie");
            let successor = story.transactional(story.config(), ID);
            let (orders, theirs) = (successor.topic(ORDERS), story.wait(successor.begin()));
            let (orders, theirs) = (orders.unwrap(), theirs.unwrap());
            let record = Record::to(&orders).partition(0).value("successor");
            story.wait(theirs.try_send(record).unwrap()).unwrap();
            let inits = story.request_count(Api::InitProducerId);

            let pending = next_partition.map(|index| story.add(&transaction, index, "zombie"));
            let (cause, maybe_committed) = fatal(story.promptly(transaction.commit()));
            assert_eq!((cause.kind(), maybe_committed), (ErrorKind::Fenced, false));
            assert!(pending.is_none_or(|receipt| story.failure(receipt).1 == Fate::NotWritten));
            assert_eq!(fatal(story.promptly(story.producer.begin())).0, cause);
            assert_eq!(story.request_count(Api::InitProducerId), inits);

            story.wait(theirs.commit()).unwrap();
            assert_eq!(story.visible(0), ["successor"]);
        }
    }
}

#[test]
fn a_producer_that_was_fenced_while_idle_does_not_take_the_id_back() {
    for story in both_protocols() {
        let _successor = story.transactional(story.config(), ID);
        let transaction = story.begin();
        story.add(&transaction, 0, "zombie");
        assert_eq!(fatal(story.wait(transaction.commit())).0.kind(), ErrorKind::Fenced);
        assert_eq!(story.request_count(Api::InitProducerId), 2);
    }
}

#[test]
fn a_successor_aborts_what_a_killed_producer_left_open() {
    for version in [1, 2] {
        let sim = Sim::new(cluster().transaction_version(version).marker_delay(millis(100)));
        let crashed = sim.transactional(sim.config(), ID);
        let (orders, open) = (crashed.topic(ORDERS).unwrap(), sim.wait(crashed.begin()).unwrap());
        sim.wait(open.try_send(Record::to(&orders).partition(0).value("a")).unwrap()).unwrap();
        sim.kill(0);

        sim.wait_for(millis(200), sim.connect_transactional(sim.config(), ID)).unwrap().unwrap();
        assert_eq!((sim.counters().aborts, sim.counters().open_transactions), (1, 0));
        assert_eq!(sim.committed_values(ORDERS, 0), NOTHING);
    }
}

#[test]
fn a_transaction_that_outstays_its_timeout_is_told_so_and_under_v2_the_producer_goes_on() {
    for next_partition in [None, Some(0), Some(1)] {
        for (story, is_v2) in both_protocols().zip([false, true]) {
            let transaction = story.begin_with("slow");
            story.run_until(|| story.counters().aborts == 1);
            if let Some(index) = next_partition {
                story.add(&transaction, index, "slower");
            }
            let result = story.wait(transaction.commit());
            let cause = if is_v2 { aborted(result) } else { fatal(result).0 };
            assert!(cause.to_string().contains("longer than its timeout of 60s"), "{cause}");
            assert_eq!(story.request_count(Api::InitProducerId), 1);
            if is_v2 {
                story.assert_only_the_next_commits();
            }
        }
    }
}

#[test]
fn under_v2_a_timeout_that_the_broker_reports_as_a_fence_only_aborts() {
    let story = Story::protocol(2, cluster(), |config| config);
    let transaction = story.begin_with("slow");
    story.run_until(|| story.counters().aborts == 1);
    story.inject_once(refuse(Api::EndTxn, Code::PRODUCER_FENCED));
    assert_eq!(aborted(story.wait(transaction.commit())).kind(), ErrorKind::TimedOut);
    story.assert_only_the_next_commits();
}

#[test]
fn an_id_that_expired_is_fatal() {
    for story in both_protocols() {
        story.commit_one("a");
        assert!(story.expire_transactional_id(ID));
        let transaction = story.begin();
        story.add(&transaction, 0, "b");
        let (cause, maybe_committed) = fatal(story.wait(transaction.commit()));
        assert_eq!((cause.broker_code(), maybe_committed), (Some(49), false));
        assert_eq!(story.request_count(Api::InitProducerId), 1);
    }
}

/// It has aborted the open transaction, and has yet to hear that it must ask again.
fn successor_in_mid_initialisation(
    story: &TransactionalStory,
) -> kring::Pending<Result<TransactionalProducer, Error>> {
    let connecting = story.connect_transactional(story.config(), ID);
    story.set_distance(1, millis(20));
    story.run_until(|| story.counters().aborts == 1);
    connecting
}

#[test]
fn an_instance_that_a_distant_successor_has_begun_to_fence_does_not_take_the_id_back() {
    type Ending = fn(&TransactionalStory, kring::Transaction) -> Error;
    let endings: [Ending; 5] = [
        |story, it| fatal(story.wait(it.commit())).0,
        |story, it| story.wait(it.abort()).unwrap_err(),
        |story, it| {
            story.failure(story.add(&it, 0, "the leader refuses"));
            fatal(story.wait(it.commit())).0
        },
        |story, it| {
            story.add(&it, 1, "the coordinator refuses");
            fatal(story.wait(it.commit())).0
        },
        |story, it| {
            it.consumed(INPUT, 0, 0);
            fatal(story.wait(it.commit_with(&group()))).0
        },
    ];
    for (ending, explicit_add) in endings.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        for story in both_protocols_with(|config| config.explicit_add(explicit_add)) {
            let transaction = story.begin_with("zombie");
            let successor = successor_in_mid_initialisation(&story);
            assert_eq!(ending(&story, transaction).kind(), ErrorKind::Fenced);
            story.wait(successor).unwrap();
            assert_eq!(story.request_count(Api::InitProducerId), 3);
            assert_eq!(story.visible(0), NOTHING);
        }
    }
}

#[test]
fn a_successor_asks_again_if_the_old_instances_end_beats_its_fence() {
    for code in [Code::PRODUCER_FENCED, Code::INVALID_PRODUCER_EPOCH, Code::INVALID_TXN_STATE] {
        let sim = Sim::new(cluster());
        sim.inject(refuse(Api::InitProducerId, code));
        Story::transacting(sim, |config| config).assert_only_the_next_commits();
    }
}

#[test]
fn a_transactions_age_runs_from_its_first_add_and_through_a_suspension() {
    for is_suspended in [false, true] {
        let story = Story::protocol(2, cluster(), |config| config);
        let transaction = story.begin();
        story.run_for(secs(100));
        story.wait(story.add(&transaction, 0, "a")).unwrap();
        story.suspend(secs(if is_suspended { 60 } else { 0 }));
        assert!(story.time_out_transaction(ID));
        let result = story.wait(transaction.commit());
        if is_suspended {
            assert_eq!(aborted(result).kind(), ErrorKind::TimedOut);
            story.assert_only_the_next_commits();
        } else {
            assert_eq!(fatal(result).0.kind(), ErrorKind::Fenced);
        }
    }
}

#[test]
fn an_abort_goes_on_though_the_partition_that_would_verify_its_epoch_is_gone() {
    let story = Story::protocol(2, cluster(), |config| config);
    let transaction = story.begin_with("a");
    story.delete_topic(ORDERS).unwrap();
    story.promptly(transaction.abort()).unwrap();
    assert_eq!(story.counters().aborts, 1);
}

#[test]
fn an_id_that_runs_on_into_a_password_is_refused_and_not_shown() {
    let sim = Sim::new(cluster());
    let error =
        sim.wait(sim.connect_transactional(sim.config(), "a,sasl.password=hunter2")).unwrap_err();
    assert!(error.kind() == ErrorKind::Config && !error.to_string().contains("hunter2"), "{error}");
}
