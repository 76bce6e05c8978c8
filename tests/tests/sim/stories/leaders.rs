//! Leaders that move.

use super::story::*;

#[test]
fn nothing_goes_to_a_new_leader_until_the_old_one_has_answered_or_is_given_up() {
    for old_leader_answers in [true, false] {
        let story = Story::with(|config| unbatched(config).metadata_max_age(secs(1)));
        story.write(0, "0");
        story.inject_once(Fault::new(Api::Produce, Effect::HoldReply));
        let mut receipts = vec![story.send(0, "1")];
        story.run_until_faults_fire();
        story.move_leader(ORDERS, 0, 1).unwrap();
        story.run_until(|| story.orders.leader(0) == Some(1));
        receipts.extend(story.send_all(0, &numbered(2..12)));
        story.run_for(secs(10));
        assert!(story.requests_of(Api::Produce).iter().all(|request| request.broker == 0));

        if old_leader_answers {
            story.release();
        }
        assert_eq!(story.offsets_of(receipts), Vec::from_iter(1..12));
        assert_eq!(story.counters().duplicate_batches, u64::from(!old_leader_answers));
    }
}

#[test]
fn no_more_than_five_batches_run_ahead_of_the_oldest_unsettled() {
    let story = Story::with(|config| unbatched(config).retry_backoff(secs(1)));
    story.write(0, "0");
    story.inject_once(run_then_refuse(Api::Produce, Code::REQUEST_TIMED_OUT));
    let receipts = story.send_all(0, &numbered(1..20));
    story.run_until(|| story.counters().duplicate_batches == 1);
    assert_eq!(story.log(0), numbered(0..6));
    assert_eq!(story.offsets_of(receipts), Vec::from_iter(1..20));
}

#[test]
fn a_hint_is_followed_with_no_backoff_and_no_metadata() {
    let story = Story::with(|config| config.retry_backoff(secs(1)));
    story.run_for(secs(5));
    story.inject_always(Fault::new(Api::Metadata, Effect::HoldRequest));
    story.move_leader(ORDERS, 0, 1).unwrap();
    story.promptly(story.send(0, "a")).unwrap();
    story.run_until_faults_fire();
    assert_eq!(story.orders.leader(0), Some(1));
}

#[test]
fn a_hint_adds_its_broker_to_those_that_are_known() {
    let sim = Sim::new(cluster());
    sim.stop_broker(2).unwrap();
    let story = Story::on(sim, |config| config);
    story.start_broker(2).unwrap();
    story.inject_always(Fault::new(Api::Metadata, Effect::HoldRequest));
    story.move_leader(ORDERS, 0, 2).unwrap();
    story.promptly(story.send(0, "a")).unwrap();
    story.run_until_faults_fire();
    assert_eq!(story.known_brokers(), [0, 1, 2]);
}

#[test]
fn metadata_that_names_a_former_leader_does_not_undo_a_hint() {
    let story = Story::with(|config| config.metadata_max_age(secs(60)));
    let stale = story.intercept(Api::Metadata);
    story.move_leader(ORDERS, 0, 1).unwrap();
    story.write(0, "a");
    story.inject_always(Fault::new(Api::Metadata, Effect::HoldRequest));
    stale.send_on();
    story.run_until_faults_fire();
    assert_eq!(story.orders.leader(0), Some(1));
}

#[test]
fn without_hints_the_metadata_names_the_new_leader() {
    let story = Story::on(Sim::new(cluster().leader_hints(false)), |config| config);
    let look_ups = story.request_count(Api::Metadata);
    story.move_leader(ORDERS, 0, 1).unwrap();
    assert_eq!(story.write(0, "a").offset, Some(0));
    assert!(story.request_count(Api::Metadata) > look_ups);
    assert_eq!(story.requests_of(Api::Produce)[0].broker, 0);
}

#[test]
fn a_leader_that_dies_is_waited_for_until_another_is_elected() {
    let story = Story::new();
    story.crash_broker(0).unwrap();
    let receipt = story.send(0, "a");
    story.run_for(secs(20));
    assert_eq!(receipt.try_wait(), None);
    story.stop_broker(0).unwrap();
    assert_eq!(story.wait_for(secs(3), receipt).unwrap().unwrap().offset, Some(0));
}

#[test]
fn a_leader_that_returns_is_written_to_as_soon_as_a_look_up_names_it() {
    let story = Story::with(|config| config.delivery_timeout(secs(10)));
    story.write(0, "a");
    story.move_leader(ORDERS, 0, None).unwrap();
    assert_eq!(story.failure(story.send(0, "expires")).0, ErrorKind::TimedOut);
    story.run_for(secs(5));
    story.move_leader(ORDERS, 0, 0).unwrap();
    assert_eq!(story.promptly(story.send(0, "b")).unwrap().offset, Some(1));
}
