//! A memory budget that is full.

use kring_tests::sim::Task;

use super::story::*;

const BUDGET: usize = 128 << 10;

fn tight(config: Config) -> Config {
    config.memory_budget(BUDGET)
}

/// Starts a sender that waits for room from `turn` milliseconds on.
fn sender(story: &Story, topic: &Topic, turn: u64, len: usize) -> Task<Delivery> {
    let (sim, producer, topic) = (Sim::clone(story), story.producer.clone(), topic.clone());
    story.spawn(async move {
        sim.sleep(millis(turn)).await;
        let value = vec![0; len];
        let receipt = producer.send(Record::to(&topic).key("k").value(&value)).await.unwrap();
        receipt.await.unwrap()
    })
}

#[test]
fn senders_that_wait_are_admitted_in_turn_whatever_their_size() {
    for name in [ORDERS, INPUT] {
        let story = Story::with(tight);
        story.pause(secs(1));
        (0..3).for_each(|broker| story.set_broker_delay(broker, millis(10)).unwrap());
        let topic = story.producer.topic(name).unwrap();
        let filled = story.fill(&Record::to(&topic).key("k").value(&[0; 4000])) as i64;
        let lens = [30_000, 1, 5000, 10].into_iter().cycle();
        let senders = (0..100).zip(lens).map(|(turn, len)| sender(&story, &topic, turn, len));
        let senders = Vec::from_iter(senders);
        story.run_for(millis(500));
        assert!(story.runtime(0).admission.budget.has_waiters());
        assert_eq!(topic.partitions().is_none(), name == INPUT, "only its metadata is awaited");

        let offsets = senders.into_iter().map(|task| story.wait(task).offset.unwrap());
        assert_eq!(Vec::from_iter(offsets), Vec::from_iter(filled..filled + 100));
    }
}

#[test]
fn the_budget_covers_records_that_are_retried_however_small() {
    /// What a record takes on the wire beside its value, at the least.
    const FRAMING: usize = 7;
    for value in [String::new(), "x".repeat(1000)] {
        let story = Story::with(tight);
        story.inject_always(refuse(Api::Produce, Code::NOT_ENOUGH_REPLICAS));
        let mut admitted = 0;
        for _ in 0..50 {
            admitted += story.fill(&story.record(0, &value));
            assert!(story.producer.stats().budget_used <= BUDGET);
            story.run_for(millis(200));
        }
        assert!((BUDGET / 2..BUDGET).contains(&(admitted * (value.len() + FRAMING))));
        story.clear_faults();
        story.flush();
        assert_eq!(story.counters().records, admitted as u64);
    }
}

#[test]
fn failures_that_nobody_reads_hold_no_budget() {
    let story = Story::with(tight);
    story.inject_always(refuse(Api::Produce, Code::INVALID_RECORD));
    let value = "x".repeat(1000);
    let send = |_| story.wait(story.producer.send(story.record(0, &value))).unwrap();
    let unread = Vec::from_iter((0..1000).map(send));
    assert_eq!(story.wait(story.producer.flush()).unwrap_err().not_written, 1000);
    assert_eq!(story.producer.stats().budget_used, 0);
    assert!(unread.iter().all(|receipt| receipt.try_wait().unwrap().is_err()));
}

#[test]
fn a_stalled_broker_and_those_who_wait_for_it_leave_room_for_the_others() {
    let story = Story::with(tight);
    let keyed = Record::to(&story.orders).key("k").value(&[0; 1000]);
    let stalled = story.wait(story.producer.try_send(keyed.clone()).unwrap()).unwrap().partition;
    story.pause_broker(stalled as i32, secs(20)).unwrap();
    story.fill(&keyed);
    let waiter = sender(&story, &story.orders, 0, 5000);
    story.run_until(|| story.runtime(0).admission.budget.has_waiters());
    assert!(story.producer.stats().budget_used <= BUDGET / 5 * 4);

    for _ in 0..50 {
        story.promptly(story.send((stalled + 1) % 3, &"x".repeat(4000))).unwrap();
    }
    assert_eq!(story.wait(waiter).partition, stalled);
}

#[test]
fn every_way_out_of_a_full_budget_gives_back_its_share() {
    let story = Story::with(|config| tight(config).linger(secs(60)));
    story.pause(secs(5));
    let record = Record::to(&story.orders).key("k").value(&[0; 4000]);
    let filled = story.fill(&record);
    let waiters = Vec::from_iter((1..=20).map(|turn| sender(&story, &story.orders, turn, 4000)));
    let send = |record| story.producer.send(record);

    assert!(story.wait_for(secs(1), send(record.clone())).is_none(), "it leaves the line's head");
    let impatient = story.after(secs(1), send(record.clone()).timeout(secs(1)));
    assert_eq!(impatient.unwrap_err().kind(), ErrorKind::TimedOut);
    let whole_budget = vec![0; BUDGET];
    for (hopeless, kind) in [
        (record.clone().value(&whole_budget), ErrorKind::TooLarge),
        (record.clone().timestamp(-1), ErrorKind::InvalidRecord),
        (record.clone().partition(u32::MAX), ErrorKind::UnknownPartition),
    ] {
        assert_eq!(story.promptly(send(hopeless)).unwrap_err().kind(), kind);
    }
    waiters.into_iter().for_each(|waiter| _ = story.wait(waiter));
    assert_eq!(story.counters().records, filled as u64 + 20);
    assert_eq!(story.producer.stats().budget_used, 0);
}

#[test]
fn a_full_budget_ends_the_linger_and_batches_stay_large() {
    let story = Story::with(|config| tight(config).linger(secs(60)));
    let value = "x".repeat(100);
    for _ in 0..10_000 {
        story.promptly(story.producer.send(story.record(0, &value))).unwrap();
    }
    story.flush();
    let batches = story.batch_sequences(0).len();
    assert!((8..=25).contains(&batches), "{batches} batches");
}
