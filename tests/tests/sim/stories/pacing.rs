//! When requests leave for a distant broker, and how the estimates follow a link that changes.

use std::collections::VecDeque;
use std::time::Duration;

use kring_mock::Builder;
use kring_tests::sim::Delays;

use super::story::*;

const ROUND_TRIP: Duration = millis(10);
const SERVICE: Duration = Duration::from_micros(300);

/// Every broker is so far away, and takes this long over a request.
pub fn distant(cluster: Builder, round_trip: Duration, service: Duration) -> Sim {
    let sim = Sim::new(cluster);
    sim.set_delays(Delays { network: Duration::from_micros(20), ..Delays::default() });
    set_link(&sim, round_trip, service);
    sim
}

pub fn set_link(sim: &Sim, round_trip: Duration, service: Duration) {
    for broker in 0..3 {
        sim.set_network_delay(broker, round_trip).unwrap();
        sim.set_broker_delay(broker, service).unwrap();
    }
}

fn story() -> Story {
    Story::on(distant(cluster(), ROUND_TRIP, SERVICE), |config| config)
}

/// Sends 50 records in each of so many periods. Gives the median and the longest time of those in
/// the last ten, in periods.
fn paced(story: &Story, period: Duration, periods: usize) -> (f64, f64) {
    let (mut waiting, mut times) = (VecDeque::<(_, Receipt)>::new(), Vec::new());
    for _ in 0..periods * 50 {
        waiting.push_back((story.now(), story.send(0, "a")));
        story.run_for(period / 50);
        while let Some((sent, result)) =
            waiting.front().and_then(|it| Some((it.0, it.1.try_wait()?)))
        {
            result.unwrap();
            times.push((story.now() - sent).div_duration_f64(period));
            waiting.pop_front();
        }
    }
    let mut last = times.split_off(times.len() - 500);
    last.sort_by(f64::total_cmp);
    (last[250], last[499])
}

/// With five requests spread over a round trip, a record waits a tenth of one on average.
#[track_caller]
fn assert_paced_within(story: &Story, request: Duration, round_trips: usize) {
    let (median, longest) = paced(story, request, round_trips + 10);
    assert!(median < 1.15 && longest < 1.26, "{median} and {longest} times {request:?}");
}

#[test]
fn a_record_takes_little_more_than_one_request_at_any_distance() {
    for round_trip in [2, 10, 60].map(millis) {
        let story = Story::on(distant(cluster(), round_trip, SERVICE), |config| config);
        assert_paced_within(&story, round_trip + SERVICE, 5);
    }
}

#[test]
fn the_statistics_tell_the_network_from_the_broker() {
    let story = Story::on(distant(cluster(), millis(40), millis(20)), |config| config);
    paced(&story, millis(60), 100);
    let broker = &story.producer.stats().shards[0].brokers[&0];
    assert!(broker.round_trip.abs_diff(millis(60)) < millis(1), "{broker:?}");
    assert!(broker.service_time.abs_diff(millis(20)) < millis(1), "{broker:?}");
}

#[test]
fn beside_a_broker_requests_do_not_queue() {
    let story = Story::on(distant(cluster(), Duration::ZERO, millis(5)), |config| config);
    let (median, _) = paced(&story, millis(5), 400);
    assert!(median < 1.6, "{median}");
    assert!(story.request_count(Api::Produce) <= 401);
}

#[test]
fn a_server_that_overlaps_requests_gets_them_spread_over_its_service_time() {
    let sim = distant(cluster().overlap_requests(true), Duration::ZERO, millis(400));
    let story = Story::on(sim, |config| config);
    assert_paced_within(&story, millis(400), 5);
    assert!(story.traffic().service_time < millis(1));
}

#[test]
fn no_setback_leaves_a_lasting_slowdown() {
    let on_produce = |effect| Fault::new(Api::Produce, effect);
    for (name, times, fault) in [
        ("a slow reply", 1, on_produce(Effect::HoldReply).release_after(millis(200))),
        ("many slow replies", 20, on_produce(Effect::HoldReply).release_after(millis(10))),
        ("a throttle", 1, on_produce(Effect::Throttle(millis(200)))),
        ("a reconnect", 1, on_produce(Effect::Close)),
    ] {
        println!("after {name}");
        let story = story();
        assert_paced_within(&story, ROUND_TRIP + SERVICE, 5);
        story.inject_times(times, fault);
        assert_paced_within(&story, ROUND_TRIP + SERVICE, 80);
    }
}

#[test]
fn the_pace_follows_a_leader_to_a_farther_broker_and_back() {
    let story = story();
    story.set_network_delay(1, ROUND_TRIP * 3).unwrap();
    for (leader, round_trip) in [(0, ROUND_TRIP), (1, ROUND_TRIP * 3), (0, ROUND_TRIP)] {
        story.move_leader(ORDERS, 0, leader).unwrap();
        assert_paced_within(&story, round_trip + SERVICE, 20);
    }
}

#[test]
fn the_pace_follows_a_tenfold_change_of_delay() {
    let story = story();
    for round_trip in [10, 100, 10, 100].map(millis) {
        set_link(&story, round_trip, SERVICE);
        assert_paced_within(&story, round_trip + SERVICE, 40);
        assert!(story.traffic().round_trip.abs_diff(round_trip) < millis(1));
    }
}

#[test]
fn the_pace_follows_a_broker_that_slows_down_and_recovers() {
    let story = story();
    assert_paced_within(&story, ROUND_TRIP + SERVICE, 5);
    set_link(&story, ROUND_TRIP, millis(30));
    let (median, _) = paced(&story, millis(40), 40);
    assert!(median < 1.6, "{median}");
    set_link(&story, ROUND_TRIP, SERVICE);
    assert_paced_within(&story, ROUND_TRIP + SERVICE, 150);
}

#[test]
fn no_record_is_held_while_its_connection_is_idle() {
    let (story, mut random) = (story(), fastrand::Rng::with_seed(1));
    let (mut last, mut was_held) = (story.send(0, "a"), false);
    for step in 0..40_000 {
        // The estimates are often far too long.
        if step % 2000 == 0 {
            set_link(&story, millis(random.u64(1..100)), millis(random.u64(0..3)));
        }
        if random.u32(0..[4, 40, 400][step / 500 % 3]) == 0 {
            last = story.send(0, "a");
        }
        story.run_for(Duration::from_micros(100));
        let is_idle = story.with_sender(0, |it| it.produce.busy_brokers().count() == 0).unwrap();
        let is_held = is_idle && last.try_wait().is_none();
        assert!(!(is_held && was_held), "at {:?}", story.now());
        was_held = is_held;
    }
}
