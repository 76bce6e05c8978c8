//! Trouble with one topic or broker fills the budget, and the others go on.

use kring::Partitioner;
use kring_tests::sim::Task;

use super::story::*;

const BUDGET: usize = 1 << 20;
const VALUE: &[u8] = &[0; 1000];

fn story(configure: impl FnOnce(Config) -> Config) -> Story {
    let sim = Sim::new(cluster().auto_create_topics(false));
    Story::on(sim, |config| configure(config.memory_budget(BUDGET)))
}

fn ready(story: &Story, name: &str) -> Topic {
    let topic = story.producer.topic(name).unwrap();
    story.wait(topic.ready()).unwrap();
    topic
}

/// Starts senders on the producer's own lane that never stop, and waits until they are all blocked.
fn flood(story: &Story, topic: &Topic) -> Vec<Task<()>> {
    let sender = |_| {
        let (producer, topic) = (story.producer.clone(), topic.clone());
        story.spawn(async move {
            let mut key = 0_u32;
            while producer
                .send(Record::to(&topic).key(&key.to_be_bytes()).value(VALUE))
                .await
                .is_ok()
            {
                key += 1;
            }
        })
    };
    let senders = (0..4).map(sender).collect();
    story.run_for(secs(1));
    assert!(story.runtime(0).admission.budget.has_waiters());
    assert!(story.producer.stats().budget_used > BUDGET / 4 * 3);
    senders
}

/// Writes twice the budget to every partition of the topic, with no wait but for round trips.
#[track_caller]
fn assert_goes_on(story: &Story, topic: &Topic) {
    let (start, lane) = (story.now(), story.producer.lane());
    for number in 0..2 * BUDGET / VALUE.len() {
        let record = Record::to(topic).partition(number as u32 % 3).value(VALUE);
        let send = if number % 2 == 0 { lane.send(record) } else { story.producer.send(record) };
        story.promptly(send).unwrap();
    }
    story.promptly(lane.flush()).unwrap();
    assert!(story.now() - start < millis(500), "it took {:?}", story.now() - start);
}

#[test]
fn a_topic_that_is_missing_holds_up_neither_a_known_topic_nor_a_new_one() {
    let story = story(|config| config);
    flood(&story, &story.producer.topic("odrers").unwrap());
    assert_goes_on(&story, &story.orders);
    let new = story.producer.topic(INPUT).unwrap();
    story.promptly(story.producer.try_send(Record::to(&new).value(VALUE)).unwrap()).unwrap();
}

#[test]
fn any_number_of_missing_topics_leave_room() {
    let story = story(|config| config);
    for name in numbered(0..20) {
        flood(&story, &story.producer.topic(&name).unwrap());
    }
    assert_goes_on(&story, &story.orders);
    assert_goes_on(&story, &story.producer.topic(INPUT).unwrap());
}

#[test]
fn a_topic_that_is_deleted_gives_its_brokers_shares_back() {
    let story = story(|config| config);
    let deleted = ready(&story, INPUT);
    story.delete_topic(INPUT).unwrap();
    // All of these are admitted before the producer can know.
    story.fill(&Record::to(&deleted).value(VALUE));
    flood(&story, &deleted);
    assert_goes_on(&story, &story.orders);
}

#[test]
fn a_topic_that_its_leaders_keep_refusing_holds_up_no_other_and_goes_on_when_they_stop() {
    let story = story(|config| config);
    let refused = ready(&story, INPUT);
    story.inject_always(refuse(Api::Produce, Code::NOT_ENOUGH_REPLICAS).topic(INPUT));
    story.fill(&Record::to(&refused).value(VALUE));
    story.run_for(secs(1));
    assert_goes_on(&story, &story.orders);
    story.clear_faults();
    story.flush();
    assert_goes_on(&story, &refused);
}

#[test]
fn a_send_that_waits_for_a_custom_partitioners_topic_holds_up_no_other() {
    let story = story(|config| config.partitioner(Partitioner::custom(|_, _, _| 0)));
    let (missing, new) = (story.producer.topic("odrers").unwrap(), story.producer.topic(INPUT));
    let mut waiting = story.producer.send(Record::to(&missing).key("k"));
    assert!(story.wait_for(millis(1), &mut waiting).is_none());
    story.promptly(story.producer.send(Record::to(&new.unwrap()).key("k"))).unwrap();
    assert_goes_on(&story, &story.orders);
    assert_eq!(story.wait(waiting).unwrap_err().kind(), ErrorKind::UnknownTopic);
}

#[test]
fn a_record_that_a_stalled_broker_leaves_no_room_for_holds_up_no_other_broker() {
    let story = story(|config| config);
    let other = ready(&story, INPUT);
    (0..3).for_each(|index| story.move_leader(INPUT, index, 2).unwrap());
    assert_goes_on(&story, &other);
    story.pause_broker(0, secs(20)).unwrap();
    story.fill(&Record::to(&story.orders).partition(0).value(VALUE));
    let half = "x".repeat(BUDGET / 2);
    let mut large = story.producer.send(story.record(1, &half));
    assert!(story.wait_for(secs(1), &mut large).is_none());
    assert_goes_on(&story, &other);
    story.wait(story.wait(large).unwrap()).unwrap();
}

#[test]
fn a_record_that_needs_most_of_the_budget_is_not_passed_for_good() {
    let story = story(|config| config);
    (0..3).for_each(|broker| story.set_broker_delay(broker, millis(10)).unwrap());
    let (producer, orders) = (story.producer.clone(), story.orders.clone());
    for partition in 0..2 {
        let (lane, orders) = (producer.lane(), orders.clone());
        story.spawn(async move {
            while lane.send(Record::to(&orders).partition(partition).value(VALUE)).await.is_ok() {}
        });
    }
    story.run_for(millis(50));
    let large = "x".repeat(BUDGET / 4 * 3);
    story.wait_for(millis(200), producer.send(story.record(2, &large))).unwrap().unwrap();
}

#[test]
fn a_send_does_not_wait_for_the_share_of_a_leader_that_its_partition_has_left() {
    let story = story(|config| config.batch_size(2 * BUDGET).metadata_max_age(millis(100)));
    let stuck = ready(&story, INPUT);
    let index = (0..3).find(|index| stuck.leader(*index) == Some(2)).unwrap();
    story.pause_broker(2, secs(20)).unwrap();
    story.send(2, "in flight");
    story.run_for(millis(10));
    story.send(2, "open");
    story.fill(&Record::to(&stuck).partition(index).value(VALUE));
    let value = "x".repeat(10_000);
    let mut waiting = story.producer.send(story.record(2, &value));
    assert!(story.wait_for(secs(1), &mut waiting).is_none());
    story.move_leader(ORDERS, 2, 1).unwrap();
    story.wait_for(millis(200), waiting).expect("it was held up").unwrap();
}

#[test]
fn a_topic_with_no_batch_follows_its_leader_away_from_a_broker_that_is_down_and_full() {
    for waits in [true, false] {
        let story = story(|config| config);
        let stuck = ready(&story, INPUT);
        let index = (0..3).find(|index| stuck.leader(*index) == Some(2)).unwrap();
        story.crash_broker(2).unwrap();
        story.fill(&Record::to(&stuck).partition(index).value(VALUE));
        let value = "x".repeat(10_000);
        let mut waiting = waits.then(|| story.producer.send(story.record(2, &value)));
        assert!(waiting.as_mut().and_then(|send| story.wait_for(secs(5), send)).is_none());
        story.move_leader(ORDERS, 2, 1).unwrap();
        if let Some(send) = waiting {
            story.wait_for(secs(3), send).expect("it was held up").unwrap();
        } else {
            story.run_for(secs(1));
            story.producer.try_send(story.record(2, &value)).unwrap_err();
            story.run_for(millis(50));
            story.promptly(story.send(2, &value)).unwrap();
        }
    }
}

#[test]
fn a_send_that_has_no_room_until_its_topic_is_known_has_the_topic_created() {
    let story = Story::with(|config| config.memory_budget(BUDGET));
    let refused = ready(&story, INPUT);
    story.inject_always(refuse(Api::Produce, Code::NOT_ENOUGH_REPLICAS).topic(INPUT));
    flood(&story, &refused);
    let new = story.producer.topic("new").unwrap();
    let record = Record::to(&new).value(&[0; 40_000]);
    assert_eq!(story.producer.try_send(record.clone()).unwrap_err().kind(), ErrorKind::Full);
    story.wait_for(millis(500), story.producer.send(record)).expect("it was held up").unwrap();
}

#[test]
fn full_batches_do_not_keep_a_connection_from_a_quiet_partition() {
    let story = story(|config| config.batch_size(4096).max_request_size(8192));
    story.move_leader(ORDERS, 1, 0).unwrap();
    story.write(1, "first");
    story.set_broker_delay(0, millis(2)).unwrap();
    let (lane, orders) = (story.producer.lane(), story.orders.clone());
    story.spawn(async move {
        while lane.send(Record::to(&orders).partition(0).value(VALUE)).await.is_ok() {}
    });
    story.run_for(millis(100));
    story.promptly(story.wait(story.producer.send(story.record(1, "quiet"))).unwrap()).unwrap();
}

/// Sends keyless records at 1 MB/s, none of which may wait. Gives how many each partition has got.
fn send_keyless(story: &Story, count: usize) -> [usize; 3] {
    let logged = || [0, 1, 2].map(|index| story.offsets(ORDERS, index).unwrap().end as usize);
    let before = logged();
    for _ in 0..count {
        story.producer.try_send(Record::to(&story.orders).value(VALUE)).unwrap();
        story.run_for(millis(1));
    }
    story.run_for(millis(50));
    let after = logged();
    [0, 1, 2].map(|index| after[index] - before[index])
}

#[test]
fn keyless_records_go_round_a_broker_that_is_down_until_it_is_back() {
    for shards in [1, 3] {
        let story = story(|config| config.shards(shards));
        story.crash_broker(2).unwrap();
        story.run_for(millis(10));
        let [first, second, _] = send_keyless(&story, 3000);
        assert!(first + second == 3000 && first.min(second) > 1000, "{first} and {second}");

        story.start_broker(2).unwrap();
        assert!(send_keyless(&story, 4000)[2] > 400);
        // Only records make it try a broker again.
        story.crash_broker(2).unwrap();
        story.run_for(secs(2));
        let attempts = story.connect_times().len();
        story.run_for(secs(60));
        assert_eq!(story.connect_times().len(), attempts);
    }
}

#[test]
fn keyless_records_go_round_a_stalled_broker_that_is_at_its_share() {
    let story = story(|config| config);
    story.pause_broker(2, secs(20)).unwrap();
    story.fill(&Record::to(&story.orders).partition(2).value(VALUE));
    let [first, second, _] = send_keyless(&story, 3000);
    assert_eq!(first + second, 3000);
}

#[test]
fn a_keyless_send_that_waits_takes_the_first_broker_that_has_room() {
    for stalled in 0..3 {
        let story = story(|config| config);
        story.pause(secs(1));
        story.pause_broker(stalled, secs(20)).unwrap();
        let record = Record::to(&story.orders).value(VALUE);
        story.fill(&record);
        story.after(secs(1), story.producer.send(record)).unwrap();
    }
}

#[test]
fn keyless_records_go_round_a_broker_that_throttles() {
    let story = story(|config| config);
    story.set_quota(1000).unwrap();
    story.write(2, &"x".repeat(10_000));
    story.set_quota(None).unwrap();
    assert!(story.traffic().throttle_time > secs(4));
    let [first, second, _] = send_keyless(&story, 3000);
    assert_eq!(first + second, 3000);
}
