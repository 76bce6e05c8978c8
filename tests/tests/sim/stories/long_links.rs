//! How much is in flight when there is more to send than a link has carried.

use std::sync::LazyLock;
use std::time::Duration;

use kring::Acks;

use super::pacing::{distant, set_link};
use super::story::*;

const ROUND_TRIP: Duration = millis(20);
static VALUE: LazyLock<String> = LazyLock::new(|| "x".repeat(500));
const BATCH: usize = 4 << 10;
const REQUEST: usize = 16 << 10;
/// What a request has left after its framing.
const GROWN: usize = REQUEST - 422;

fn small(config: Config) -> Config {
    config.batch_size(BATCH).max_request_size(REQUEST).max_record_size(BATCH).memory_budget(1 << 20)
}

fn story(service: Duration, configure: impl FnOnce(Config) -> Config) -> Story {
    let sim = distant(cluster().topic("wide", 48), ROUND_TRIP, service);
    Story::on(sim, |config| configure(small(config)))
}

/// Keeps the producer full, and gives the bytes of the last ten round trips, as a share of five
/// of these in each.
fn flat_out(story: &Story, records: &[Record<'_>], round_trips: u32, unit: usize) -> f64 {
    let (mut before, mut next) = (0, records.iter().cycle());
    for step in 0..round_trips * 4 {
        if step == (round_trips - 10) * 4 {
            before = story.traffic().raw_bytes;
        }
        while story.producer.try_send(next.next().unwrap().clone()).is_ok() {}
        story.run_for(ROUND_TRIP / 4);
    }
    (story.traffic().raw_bytes - before) as f64 / (50 * unit) as f64
}

fn one_partition(story: &Story, unit: usize) -> f64 {
    flat_out(story, &[story.record(0, &VALUE)], 20, unit)
}

#[test]
fn a_partitions_batches_grow_to_fill_the_link_unless_their_size_was_set() {
    let grown = one_partition(&story(Duration::ZERO, |it| it.grow_limits(true)), GROWN);
    let fixed = one_partition(&story(Duration::ZERO, |it| it), BATCH);
    assert!((0.85..1.05).contains(&grown) && (0.85..1.15).contains(&fixed), "{grown}, {fixed}");
}

#[test]
fn batches_grow_only_for_as_long_as_the_network_is_what_limits() {
    let story = story(Duration::ZERO, |it| it.grow_limits(true));
    let limit = || story.with_sender(0, |it| it.metadata.as_ref().unwrap().topics[0].batch_limit);
    set_link(&story, Duration::ZERO, millis(4));
    one_partition(&story, BATCH);
    assert_eq!(limit(), Some(BATCH));
    set_link(&story, ROUND_TRIP, Duration::ZERO);
    flat_out(&story, &[story.record(0, &VALUE)], 150, BATCH);
    assert_eq!(limit(), Some(GROWN));
    story.run_for(secs(30));
    assert_eq!(limit(), Some(BATCH));
}

#[test]
fn grown_batches_shrink_for_a_topic_that_refuses_them() {
    let story = story(Duration::ZERO, |it| it.grow_limits(true));
    story.set_topic_config(ORDERS, "max.message.bytes", "6000").unwrap();
    assert!(flat_out(&story, &[story.record(0, &VALUE)], 100, BATCH) > 0.7);
    story.flush();
    assert_eq!(story.log(0).len() as u64, story.traffic().acknowledged);
}

#[test]
fn a_broker_that_hangs_up_on_a_grown_batch_costs_one_reconnect_and_no_record() {
    // Sizes up to 16 KiB are never suspected.
    let (batch, value) = (8 * BATCH, VALUE.repeat(2));
    for retries in [1, u32::MAX] {
        let story = story(Duration::ZERO, |config| {
            let large = config.batch_size(batch).max_request_size(8 * REQUEST);
            large.grow_limits(true).retries(retries)
        });
        story.set_max_request_size(2 * batch).unwrap();
        let (connections, records) = (story.traffic().connections, [story.record(0, &value)]);
        let soon = flat_out(&story, &records, 40, batch);
        story.flush();
        story.run_for(secs(100));
        let later = flat_out(&story, &records, 20, batch);
        assert!(soon > 0.7 && later > 0.7, "{soon}, {later} with {retries} retries");
        story.flush();
        let traffic = story.traffic();
        assert_eq!(traffic.connections, connections + 1);
        assert_eq!(story.log(0).len() as u64, traffic.acknowledged);
    }
}

/// All to broker 0.
fn many_partitions(story: &Story, round_trips: u32) -> f64 {
    let wide = story.producer.topic("wide").unwrap();
    story.wait(wide.ready()).unwrap();
    let record = |index: u32| Record::to(&wide).partition(index * 3).value(&*VALUE);
    flat_out(story, &Vec::from_iter((0..16).map(record)), round_trips, REQUEST)
}

#[test]
fn the_window_grows_to_fill_the_link_unless_it_was_set() {
    let grown = many_partitions(&story(Duration::ZERO, |it| it.grow_limits(true)), 20);
    let fixed = many_partitions(&story(Duration::ZERO, |it| it), 20);
    assert!(grown > 5. && fixed < 1.05, "{grown}, {fixed}");
}

#[test]
fn a_full_window_corrects_a_service_time_that_is_too_long() {
    let story = story(millis(30), |it| it.grow_limits(true));
    story.write(0, "a");
    assert!(story.traffic().service_time > millis(29));
    set_link(&story, ROUND_TRIP, Duration::ZERO);
    story.inject_once(Fault::new(Api::Produce, Effect::HoldReply).release_after(millis(30)));
    many_partitions(&story, 20);
    assert!(story.traffic().service_time < millis(1));
}

#[test]
fn a_full_window_follows_a_tenfold_rise_of_delay() {
    let story = story(Duration::ZERO, |it| it.grow_limits(true));
    set_link(&story, ROUND_TRIP / 10, Duration::ZERO);
    one_partition(&story, BATCH);
    set_link(&story, ROUND_TRIP, Duration::ZERO);
    let share = many_partitions(&story, 130);
    assert!(share > 5., "{share}");
}

#[test]
fn the_window_shrinks_again_when_the_broker_is_what_limits() {
    let story = story(Duration::ZERO, |it| it.grow_limits(true));
    many_partitions(&story, 20);
    set_link(&story, ROUND_TRIP, millis(10));
    many_partitions(&story, 100);
    let (start, before) = (story.now(), story.traffic().wire_time);
    many_partitions(&story, 20);
    let after = story.traffic().wire_time;
    let in_flight = (after.sum - before.sum).div_duration_f64(story.now() - start);
    assert!(in_flight < 7., "{in_flight}");
}

#[test]
fn without_idempotence_a_partition_is_pipelined_only_if_order_is_safe_or_waived() {
    for (keep_order, retries, stops, expected) in
        [(true, 9, false, 0.2), (false, 9, false, 1.), (true, 0, false, 1.), (false, 9, true, 0.2)]
    {
        let story = story(Duration::ZERO, |config| {
            let plain = config.idempotence(false).acks(Acks::Leader);
            plain.keep_order(keep_order).retries(retries).stop_on_failure(stops)
        });
        let share = one_partition(&story, BATCH);
        assert!((share / expected - 1.).abs() < 0.15, "{share} for {expected}");
    }
}

#[test]
fn with_no_retries_a_refused_batch_does_not_follow_a_later_one() {
    let story = story(Duration::ZERO, |it| it.idempotence(false).retries(0));
    story.set_topic_config(ORDERS, "cleanup.policy", "compact").unwrap();
    let keyed = |value: &str| story.producer.try_send(story.record(0, value).key("k")).unwrap();
    story.wait(keyed(&VALUE)).unwrap();
    let (_keyless, neighbour) = (story.send(0, "bad"), keyed("neighbour"));
    story.run_for(ROUND_TRIP / 2);
    story.wait(keyed("later")).unwrap();
    assert_eq!(story.failure(neighbour), (ErrorKind::InvalidRecord, Fate::NotWritten));
    assert_eq!(story.log(0), [&VALUE, "later"]);
}
