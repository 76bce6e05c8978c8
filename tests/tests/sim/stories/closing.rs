//! Closing and dropping a producer that has work in hand.

use super::story::*;

#[test]
fn close_keeps_its_own_deadline_and_gives_each_record_its_result() {
    let story = Story::with(|config| config.shards(2));
    story.inject_once(Fault::new(Api::Produce, Effect::HoldReply));
    let in_flight = story.send(0, "a");
    story.run_until_faults_fire();
    story.crash_every_broker();
    story.run_for(millis(5));
    let unknown = story.producer.topic(INPUT).unwrap();
    let parked = story.producer.try_send(Record::to(&unknown).value("b")).unwrap();
    let queued = story.send(1, "c");

    let report = story.after(secs(2), story.producer.close(secs(2))).unwrap_err();
    assert_eq!((report.not_written, report.maybe_written), (2, 1));
    assert_eq!(story.failure(in_flight), (ErrorKind::Closed, Fate::MaybeWritten));
    assert_eq!(story.failure(parked), (ErrorKind::Closed, Fate::NotWritten));
    assert_eq!(story.failure(queued), (ErrorKind::Closed, Fate::NotWritten));
}

#[test]
fn close_follows_a_leader_that_moves_meanwhile() {
    let sim = Sim::new(cluster().leader_hints(false));
    let story = Story::on(sim, |config| config.shards(2).linger(secs(60)));
    story.crash_broker(1).unwrap();
    story.send_all(1, &numbered(0..10));
    let mut closing = story.producer.close(secs(30));
    assert!(story.wait_for(secs(5), &mut closing).is_none());
    story.move_leader(ORDERS, 1, 2).unwrap();
    story.wait(closing).unwrap();
    assert_eq!(story.log(1), numbered(0..10));
}

#[test]
fn close_refuses_waiting_and_later_sends_and_wedges_no_flush() {
    let story = Story::with(|config| config.memory_budget(64 << 10));
    story.pause(secs(5));
    let value = "x".repeat(40_000);
    story.send(0, &value);
    let mut waiting = story.producer.send(story.record(0, &value));
    assert!(story.wait_for(secs(1), &mut waiting).is_none());

    let closing = story.producer.close(secs(30));
    assert_eq!(story.promptly(waiting).unwrap_err().kind(), ErrorKind::Closed);
    let late = story.producer.lane().try_send(story.record(0, "late"));
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Closed);
    story.flush();
    story.wait(closing).unwrap();
    story.promptly(story.producer.flush()).unwrap();
    assert_eq!(story.log(0), [value]);
}

#[test]
fn a_dropped_producer_delivers_in_the_background_and_then_ends() {
    for is_reachable in [true, false] {
        let sim = Sim::new(cluster());
        let producer = sim.producer(sim.config().linger(secs(60)));
        let orders = producer.topic(ORDERS).unwrap();
        if !is_reachable {
            sim.crash_broker(0).unwrap();
        }
        let receipt = producer.try_send(Record::to(&orders).partition(0).value("a")).unwrap();
        drop(producer);
        assert_eq!(sim.wait(receipt).is_ok(), is_reachable);
        sim.run_for(secs(1));
        assert_eq!((sim.counters().open_connections, sim.runtime(0).stats().budget_used), (0, 0));
    }
}

#[test]
fn close_lets_a_commit_finish() {
    for story in both_protocols() {
        let transaction = story.begin();
        story.add(&transaction, 0, "a");
        let commit = transaction.commit();
        story.wait(story.producer.close(secs(30))).unwrap();
        story.promptly(commit).unwrap();
        assert_eq!(story.visible(0), ["a"]);
    }
}

#[test]
fn close_aborts_a_transaction_that_is_open() {
    for story in both_protocols() {
        let transaction = story.begin_with("a");
        story.promptly(story.producer.close(secs(30))).unwrap();
        assert_eq!(story.counters().aborts, 1);
        assert_eq!(aborted(story.wait(transaction.commit())).kind(), ErrorKind::Closed);
        assert_eq!(fatal(story.wait(story.producer.begin())).0.kind(), ErrorKind::Closed);
    }
}

#[test]
fn with_the_cluster_gone_abort_and_close_keep_their_deadlines() {
    for story in both_protocols_with(|config| config.delivery_timeout(secs(10))) {
        let transaction = story.begin_with("a");
        story.crash_every_broker();
        let unsent = story.add(&transaction, 1, "b");
        let abort = transaction.abort();
        assert_eq!(story.failure(unsent), (ErrorKind::Aborted, Fate::NotWritten));
        story.after(secs(10), abort).unwrap();
        let error = story.after(secs(2), story.producer.close(secs(2))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Closed);
    }
}

#[test]
fn a_commit_that_close_cuts_short_may_have_committed() {
    for story in both_protocols() {
        story.inject_always(Fault::new(Api::EndTxn, Effect::DropReply));
        let commit = story.begin_with("a").commit();
        story.after(secs(2), story.producer.close(secs(2))).unwrap_err();
        assert!(fatal(story.wait(commit)).1);
    }
}

#[test]
fn dropping_the_last_handle_does_not_shorten_a_close() {
    let sim = Sim::new(cluster());
    let producer = sim.transactional(sim.config().delivery_timeout(secs(5)), "id");
    let (orders, transaction) =
        (producer.topic(ORDERS).unwrap(), sim.wait(producer.begin()).unwrap());
    sim.wait(transaction.try_send(Record::to(&orders).partition(0).value("a")).unwrap()).unwrap();
    sim.pause(secs(20));
    drop(transaction.commit());
    let closing = producer.close(secs(600));
    drop(producer);
    sim.wait(closing).unwrap();
    assert_eq!(sim.committed_values(ORDERS, 0), ["a"]);
}

#[test]
fn ready_that_races_a_close_does_not_claim_a_connection() {
    for seed in 0..20 {
        let sim = Sim::seeded(cluster(), seed);
        let producer = sim.producer(sim.config().shards(2));
        let orders = producer.topic(ORDERS).unwrap();
        sim.run_until(|| orders.partitions().is_some());
        sim.crash_broker(1).unwrap();
        let (ready, closing) = (orders.ready(), producer.close(secs(1)));
        assert_eq!(sim.wait(ready).unwrap_err().kind(), ErrorKind::Closed);
        sim.wait(closing).unwrap();
    }
}
