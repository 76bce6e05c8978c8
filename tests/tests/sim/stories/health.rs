//! `state`, `finished` and `check`.

use std::cell::RefCell;
use std::rc::Rc;

use kring::{Ownership, ProducerState};
use kring_engine::protocol::ProducerIdAndEpoch;
use kring_tests::sim::log;

use super::story::*;

const WRITES: [Api; 4] = [Api::InitProducerId, Api::AddPartitionsToTxn, Api::Produce, Api::EndTxn];

impl TransactionalStory {
    fn check(&self) -> Result<Ownership, Error> {
        self.wait(self.producer.check())
    }
}

fn logged(during: impl FnOnce()) -> String {
    let lines = Rc::new(RefCell::new(String::new()));
    let kept = lines.clone();
    log::listen(move |level, line| *kept.borrow_mut() += &format!("{level}{line}\n"), during);
    lines.take()
}

#[test]
fn a_check_shows_an_idle_instance_that_it_is_fenced_and_writes_nothing() {
    for it in both_protocols() {
        it.commit_one("ours");
        assert_eq!(it.check(), Ok(Ownership::Ours));
        let (mut finished, open) = (it.producer.finished(), it.begin());
        let successor = it.transactional(it.config(), ID);
        assert_eq!((it.producer.state(), finished.try_wait()), (ProducerState::Ready, None));

        let before = WRITES.map(|api| it.request_count(api));
        let lines = logged(|| assert_eq!(it.check().unwrap_err().kind(), ErrorKind::Fenced));
        assert!(lines.contains("ERROR the producer is finished transactional_id=\"payments-1\""));
        assert_eq!(WRITES.map(|api| it.request_count(api)), before);
        assert_eq!(it.wait(successor.check()), Ok(Ownership::Ours));

        drop(it.wait(it.producer.close(secs(1))));
        let cause = it.wait(finished);
        for later in [
            it.producer.state().cause().unwrap().clone(),
            it.producer.stats().state.cause().unwrap().clone(),
            it.check().unwrap_err(),
            it.wait(it.orders.ready()).unwrap_err(),
            open.try_send(it.record(0, "late")).unwrap_err(),
            fatal(it.wait(it.producer.begin())).0,
        ] {
            assert_eq!(later, cause);
        }
        assert!(it.wait(open.commit()).is_err_and(|error| *error.cause() == cause));
    }
}

#[test]
fn checks_never_take_our_own_new_epochs_and_ids_for_a_successor() {
    for (version, first_epoch) in [(1, 0), (2, 0), (2, ProducerIdAndEpoch::LAST_EPOCH - 3)] {
        let cluster = cluster().first_epoch(first_epoch).marker_delay(millis(5));
        let it = Story::protocol(version, cluster, |config| config);
        let producer = it.producer.clone();
        let probe = it.spawn(async move {
            for _ in 0..400 {
                assert_eq!(producer.check().await, Ok(Ownership::Ours));
            }
        });
        for round in 0..12 {
            it.inject_once(Fault::new(Api::EndTxn, Effect::DropReply).skip(1));
            it.commit_one("a");
            let transaction = it.begin_with("b");
            match round % 2 {
                0 => it.wait(transaction.commit()).unwrap(),
                _ => drop(it.wait(transaction.abort()).unwrap()),
            }
        }
        it.wait(probe);
    }
}

#[test]
fn ownership_is_unknown_where_the_coordinator_cannot_tell() {
    let it = Story::protocol(2, cluster(), |config| config.transaction_timeout(secs(5)));
    it.inject_once(refuse(Api::DescribeTransactions, Code::UNSUPPORTED_VERSION));
    assert_eq!(it.check(), Ok(Ownership::Unknown));

    let timed_out = it.begin_with("late");
    it.run_for(secs(6));
    assert_eq!(it.check(), Ok(Ownership::Unknown));
    aborted(it.wait(timed_out.commit()));
    assert_eq!(it.check(), Ok(Ownership::Ours));

    let sim = Sim::new(cluster());
    sim.withdraw(Api::DescribeTransactions);
    let old = Story::transacting(sim, |config| config);
    assert_eq!(old.check(), Ok(Ownership::Unknown));
    old.cut_off(true);
    assert_eq!(old.check().unwrap_err().kind(), ErrorKind::Connection);
}

#[test]
fn a_check_follows_the_coordinator_and_a_refused_one_finishes_nothing() {
    for it in both_protocols() {
        it.check().unwrap();
        it.move_transaction_coordinator(0).unwrap();
        it.inject_once(
            refuse(Api::DescribeTransactions, Code::COORDINATOR_LOAD_IN_PROGRESS).skip(1),
        );
        assert_eq!(it.check(), Ok(Ownership::Ours));

        it.deny(Resource::TransactionalId(ID));
        assert_eq!(it.check().unwrap_err().kind(), ErrorKind::Authorization);
        it.allow(Resource::TransactionalId(ID));

        it.inject_always(Fault::new(Api::DescribeTransactions, Effect::HoldRequest));
        let stuck = it.producer.check();
        it.promptly(it.begin_with("not held up").commit()).unwrap();
        assert_eq!(it.after(secs(30), stuck).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(it.producer.state(), ProducerState::Ready);
    }
}

#[test]
fn a_former_coordinators_word_does_not_finish_the_producer() {
    for it in both_protocols() {
        it.check().unwrap();
        it.move_transaction_coordinator(0).unwrap();
        it.inject_once(refuse(Api::DescribeTransactions, Code::TRANSACTIONAL_ID_NOT_FOUND));
        assert_eq!(it.check(), Ok(Ownership::Ours));

        assert!(it.expire_transactional_id(ID));
        assert_eq!(it.check().unwrap_err().broker_code(), Some(105));
        assert_eq!(it.producer.state().name(), "finished");
    }
}

#[test]
fn a_coordinator_that_hangs_up_after_its_answer_is_asked_again() {
    let it = both_protocols().last().unwrap();
    let _successor = it.transactional(it.config(), ID);
    let check = it.producer.check();
    let reply = it.intercept(Api::DescribeTransactions);
    it.stall(0, 0, millis(10));
    reply.send_on();
    it.run_for(millis(1));
    it.disconnect_broker(1).unwrap();
    assert_eq!(it.wait(check).unwrap_err().kind(), ErrorKind::Fenced);
    assert_eq!(it.request_count(Api::DescribeTransactions), 2);
}

#[test]
fn an_idle_producer_notices_that_the_cluster_has_gone_and_come_back() {
    let it = both_protocols().last().unwrap();
    let lines = logged(|| {
        it.cut_off(true);
        it.run_for(secs(5));
        assert_eq!(it.producer.state().name(), "unreachable");
        assert!(it.producer.stats().to_prometheus().contains("state=\"unreachable\"} 1"));
        let error = it.wait_for(secs(2), it.producer.check()).unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Connection);
        it.cut_off(false);
        it.run_for(secs(2));
        assert_eq!(it.producer.state(), ProducerState::Ready);
    });
    // One connection is for look-ups, and one for the check.
    for (start, count) in [
        ("WARN a connection failed", 2),
        ("WARN no broker is in reach", 1),
        ("INFO a connection works again", 2),
        ("INFO the cluster is in reach again", 1),
    ] {
        let found = Vec::from_iter(lines.lines().filter(|line| line.starts_with(start)));
        assert!(found.len() == count && found.iter().all(|line| line.contains(ID)), "{lines}");
    }
}

#[test]
fn one_broker_that_is_left_keeps_the_producer_ready_and_silence_from_all_does_not() {
    for survivor in 0..3 {
        let it = Story::new();
        (0..3).filter(|node| *node != survivor).for_each(|node| it.crash_broker(node).unwrap());
        let lines = log::warnings(|| it.run_for(secs(60)));
        assert!(!lines.concat().contains("in reach"), "{lines:?}");
        it.promptly(it.producer.check()).unwrap();

        (0..3).for_each(|node| it.silence(node));
        assert!(it.wait(it.producer.check()).is_err());
        it.run_for(secs(2));
        assert_eq!(it.producer.state().name(), "unreachable");
    }
}

#[test]
fn checks_at_one_time_share_their_requests() {
    let it = both_protocols().last().unwrap();
    let before = it.request_count(Api::Metadata);
    let checks = Vec::from_iter((0..100).map(|_| it.producer.check()));
    checks.into_iter().for_each(|check| assert_eq!(it.wait(check), Ok(Ownership::Ours)));
    assert_eq!(it.request_count(Api::Metadata) - before, 1);
    assert_eq!(it.request_count(Api::DescribeTransactions), 1);
}

#[test]
fn the_wait_in_begin_and_the_end_of_an_overdue_commit_can_be_seen() {
    let it = both_protocols().last().unwrap();
    it.inject_always(run_then_refuse(Api::EndTxn, Code::REQUEST_TIMED_OUT));
    let outcome = unknown(it.wait(it.begin_with("a").commit()));
    assert!(it.wait_for(secs(3), it.producer.begin()).is_none());
    let waits = it.producer.stats().transactions.begin_time;
    assert_eq!((waits.count, waits.sum), (2, secs(3)));
    it.clear_faults();
    let lines = logged(|| it.wait(outcome).unwrap());
    assert!(lines.contains("INFO the overdue transaction has ended transactional_id"), "{lines}");
}
