//! Brokers that move, vanish, fall silent or ask for a pause.

use std::collections::BTreeSet;

use super::story::*;

#[test]
fn a_broker_is_followed_to_its_new_address() {
    let story = Story::new();
    story.write(0, "a");
    let old = story.address(0).unwrap();
    story.start_broker_on_new_port(0).unwrap();
    assert_ne!(story.address(0).unwrap(), old);
    assert_eq!(story.write(0, "b").offset, Some(1));
}

/// The only bootstrap address is that of broker 2, which the producer has since forgotten.
fn bootstrapped_by_a_broker_that_left() -> Story {
    let sim = Sim::new(cluster());
    let seed = sim.address(2).unwrap();
    let story = Story::on(sim, |config| config.bootstrap(seed));
    story.stop_broker(2).unwrap();
    story.run_until(|| story.known_brokers().len() == 2);
    story.start_broker(2).unwrap();
    story
}

#[test]
fn when_every_known_broker_is_gone_the_bootstrap_address_is_tried_again() {
    let story = bootstrapped_by_a_broker_that_left();
    (0..2).for_each(|broker| story.stop_broker(broker).unwrap());
    assert_eq!(story.write(0, "a").offset, Some(0));
    assert_eq!(story.orders.leader(0), Some(2));
}

#[test]
fn a_cluster_that_asks_for_it_is_entered_afresh_with_nothing_lost() {
    let story = bootstrapped_by_a_broker_that_left();
    story.inject_once(Fault::new(Api::Produce, Effect::HoldReply));
    let receipt = story.send(0, "a");
    story.run_until_faults_fire();
    story.inject_once(refuse(Api::Metadata, Code::REBOOTSTRAP_REQUIRED));
    story.producer.topic("another").unwrap();
    story.run_until_faults_fire();
    let look_ups = story.requests_of(Api::Metadata).len();

    assert_eq!(story.wait_for(secs(1), receipt).unwrap().unwrap().offset, Some(0));
    assert_eq!(story.counters().duplicate_batches, 1);
    assert_eq!(story.requests_of(Api::Metadata)[look_ups].broker, 2);
}

#[test]
fn addresses_that_lead_to_another_cluster_stop_the_producer() {
    let story = Story::on(Sim::new(cluster().cluster_id("east")), |config| config);
    story.crash_broker(0).unwrap();
    let receipt = story.send(0, "a");
    let mut reply = story.intercept(Api::Metadata);
    let at = reply.frame.windows(4).position(|text| text == b"east").unwrap();
    reply.frame[at..at + 4].copy_from_slice(b"west");
    reply.send_on();

    let cause = story.promptly(receipt).unwrap_err().cause;
    assert!(cause.to_string().contains("cluster east, and now lead to west"), "{cause}");
    assert_eq!(story.producer.try_send(story.record(1, "b")).unwrap_err(), cause);
}

#[test]
fn one_broken_connection_costs_a_few_requests_and_then_none() {
    let story = Story::with(|config| config.shards(3));
    (0..3).for_each(|index| _ = story.write(index, "a"));
    let (look_ups, connect_times) =
        (story.request_count(Api::Metadata), story.connect_times().len());
    story.inject_once(Fault::new(Api::Produce, Effect::Close));
    story.write(0, "b");
    story.run_for(secs(100));
    assert!((1..=2).contains(&(story.request_count(Api::Metadata) - look_ups)));
    assert_eq!(story.connect_times().len(), connect_times + 1);
}

#[test]
fn a_broker_that_accepts_and_hangs_up_is_tried_ever_less_often_with_jitter() {
    let story = Story::new();
    story.inject_always(Fault::new(Api::ApiVersions, Effect::Close).broker(0));
    story.disconnect_broker(0).unwrap();
    story.run_for(secs(1));
    let (look_ups, connect_times) =
        (story.request_count(Api::Metadata), story.connect_times().len());
    let receipt = story.send(0, "a");
    story.run_for(secs(30));

    let connect_times = story.connect_times().split_off(connect_times);
    assert!((25..=45).contains(&connect_times.len()), "{connect_times:?}");
    assert!(story.request_count(Api::Metadata) - look_ups <= 45);
    let late_gaps = connect_times[15..].windows(2).map(|pair| (pair[1] - pair[0]).as_millis() / 20);
    assert!(BTreeSet::from_iter(late_gaps).len() > 5, "{connect_times:?}");
    story.clear_faults();
    story.wait_for(secs(2), receipt).unwrap().unwrap();
}

#[test]
fn a_silent_broker_is_left_after_the_request_timeout_and_another_names_the_leader() {
    let story = Story::with(|config| config.request_timeout(secs(5)));
    story.silence(0);
    story.move_leader(ORDERS, 0, 1).unwrap();
    let receipt = story.send(0, "a");
    story.run_for(secs(4));
    assert_eq!(receipt.try_wait(), None);
    // The look-up may meet the same silence, once.
    assert_eq!(story.wait_for(secs(7), receipt).unwrap().unwrap().offset, Some(0));
}

#[test]
fn silence_at_any_step_of_connecting_has_a_deadline() {
    let steps = [None, Some(Api::ApiVersions), Some(Api::Metadata)];
    for (step, words) in steps.into_iter().zip(["accept", "as a Kafka broker", "did not answer"]) {
        let sim = Sim::new(cluster().brokers(1));
        match step {
            None => sim.silence(0),
            Some(api) => sim.inject(Fault::new(api, Effect::HoldReply).always()),
        }
        let error = sim.wait_for(secs(11), sim.connect(sim.config())).unwrap().unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn silence_in_the_middle_of_a_reply_has_a_deadline() {
    let story = Story::with(|config| config.request_timeout(secs(5)));
    let receipt = story.send(0, "a");
    story.intercept(Api::Produce).send_raw(&[0, 0, 0, 62, 0, 0]);
    assert_eq!(story.wait_for(secs(6), receipt).unwrap().unwrap().offset, Some(0));
    assert_eq!(story.counters().duplicate_batches, 1);
}

#[test]
fn idle_connections_are_retired_before_a_load_balancer_drops_them() {
    let story = Story::new();
    story.write(0, "a");
    story.run_for(secs(170));
    assert_eq!(story.counters().open_connections, 4);
    story.run_for(secs(20));
    assert_eq!(story.counters().open_connections, 0);
    story.promptly(story.send(0, "b")).unwrap();
    assert!(story.traffic().request_errors.is_empty());
}

#[test]
fn a_throttled_connection_is_left_alone_for_that_long_and_does_not_time_out() {
    let story = Story::with(|config| config.request_timeout(secs(1)));
    story.inject_once(Fault::new(Api::Produce, Effect::Throttle(secs(3))));
    story.write(0, "a");
    let receipt = story.send(0, "b");
    story.promptly(story.send(1, "elsewhere")).unwrap();
    story.run_for(secs(2));
    assert_eq!(story.traffic().batches, 2, "nothing more has left");
    story.after(secs(1), receipt).unwrap();
    let traffic = story.traffic();
    assert_eq!((traffic.throttle_time, traffic.retries), (secs(3), 0));
}

#[test]
fn a_quota_slows_the_records_and_fails_none() {
    let story = Story::with(|config| config.batch_size(10_000).request_timeout(millis(200)));
    story.set_quota(10_000).unwrap();
    let values = vec!["x".repeat(1000); 100];
    assert_eq!(story.offsets_of(story.send_all(0, &values)), Vec::from_iter(0..100));
    assert!(story.traffic().throttle_time > secs(8));
    assert_eq!(story.traffic().retries, 0);
}

#[test]
fn a_denied_producer_id_fails_connect_at_once_until_it_is_allowed() {
    let sim = Sim::new(cluster());
    sim.deny(Resource::IdempotentWrite);
    let error = sim.wait_for(millis(50), sim.connect(sim.config())).unwrap().unwrap_err();
    assert_eq!((error.kind(), error.broker_code()), (ErrorKind::Authorization, Some(31)));
    sim.allow(Resource::IdempotentWrite);
    sim.producer(sim.config());
}
