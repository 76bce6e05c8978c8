//! The order of sends that wait, and those that are not polled.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use kring::{Partitioner, Sending};

use super::story::*;

/// Its brokers answer in a second, and until then there is no room for partition 0.
fn full_story(configure: impl FnOnce(Config) -> Config) -> (Story, usize) {
    let story = Story::with(|config| configure(config.memory_budget(1 << 20)));
    story.pause(secs(1));
    let value = "x".repeat(1000);
    let filled = story.fill(&story.record(0, &value));
    (story, filled)
}

fn polled_once<'a>(story: &'a Story, record: Record<'a>) -> Sending<'a> {
    let mut send = story.producer.send(record);
    assert!(story.wait_for(millis(1), &mut send).is_none());
    send
}

/// Polls every send that is left, in this order, whenever the task is woken.
async fn poll_all(sends: &mut [Option<Sending<'_>>], mut order: impl FnMut() -> Vec<usize>) {
    poll_fn(|cx| {
        for at in order() {
            let Some(send) = &mut sends[at] else { continue };
            if let Poll::Ready(receipt) = Pin::new(send).poll(cx) {
                (sends[at], _) = (None, receipt.unwrap());
            }
        }
        if sends.iter().all(Option::is_none) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

#[test]
fn a_send_that_is_not_polled_holds_up_no_other_lane_and_keeps_no_memory() {
    let (story, _) = full_story(|config| config);
    let large = "x".repeat(500_000);
    let kept = polled_once(&story, story.record(0, &large));
    story.flush();
    story.producer.lane().try_send(story.record(0, "other lane")).unwrap();
    story.producer.try_send(story.record(1, "other partition")).unwrap();
    story.run_for(millis(110));
    assert_eq!(story.producer.stats().budget_used, 0);
    story.write(0, "own lane");
    story.promptly(story.promptly(kept).unwrap()).unwrap();
    assert_eq!(story.log(0).last(), Some(&large));
}

#[test]
fn a_task_that_goes_on_without_its_own_send_does_not_wait_for_it() {
    let (story, _) = full_story(|config| config);
    let (sim, producer, orders) =
        (Sim::clone(&story), story.producer.clone(), story.orders.clone());
    let waited = story.wait(story.spawn(async move {
        let record = Record::to(&orders).partition(0);
        let mut kept = producer.send(record.clone().value(&[0; 60_000]));
        assert!(sim.timeout(millis(10), &mut kept).await.is_none());
        producer.flush().await.unwrap();
        let start = sim.now();
        producer.send(record).await.unwrap();
        sim.now() - start
    }));
    assert!(waited < millis(1), "{waited:?}");
}

#[test]
fn any_number_of_sends_that_are_not_polled_hold_up_their_own_line_only_briefly() {
    let (story, _) = full_story(|config| config);
    let value = "x".repeat(1000);
    let _kept = Vec::from_iter((0..500).map(|_| polled_once(&story, story.record(0, &value))));
    let (producer, orders) = (story.producer.clone(), story.orders.clone());
    let next = story.spawn(async move { producer.send(Record::to(&orders).partition(0)).await });
    story.wait(next).unwrap();
    assert!(story.now() < millis(1250), "{:?}", story.now());
}

#[test]
fn the_sends_of_one_task_keep_their_order_however_late_and_in_whatever_order_it_polls_them() {
    for seed in 0..40 {
        let (story, filled) = full_story(|config| config);
        let values = Vec::from_iter((0..20).map(|number| format!("{number:1000}")));
        let sends = values.iter().map(|value| Some(story.producer.send(story.record(0, value))));
        let (mut sends, mut random) = (Vec::from_iter(sends), fastrand::Rng::with_seed(seed));
        let in_order = poll_all(&mut sends, || Vec::from_iter(0..20));
        assert!(story.wait_for(millis(1), in_order).is_none());
        story.run_for(millis([0, 1020, 1120, 5000][seed as usize % 4]));
        story.wait(poll_all(&mut sends, || {
            let mut order = Vec::from_iter(0..20);
            random.shuffle(&mut order);
            order
        }));
        story.flush();
        assert!(story.log(0)[filled..] == values, "seed {seed}");
    }
}

#[test]
fn a_record_that_fits_an_open_batch_waits_only_behind_its_own_lane_and_partition() {
    let story = Story::with(|config| config.memory_budget(1 << 20).max_in_flight(1));
    story.move_leader(ORDERS, 1, 0).unwrap();
    story.write(1, "moved");
    story.pause(secs(1));
    story.send(0, "in flight");
    story.run_for(millis(10));
    let (lane, large) = (story.producer.lane(), "x".repeat(900_000));
    story.send(0, "a");
    story.send(1, "b");
    lane.try_send(story.record(0, "c")).unwrap();
    let _waiting = polled_once(&story, story.record(0, &large));

    story.send(1, "another partition");
    lane.try_send(story.record(0, "another lane")).unwrap();
    assert_eq!(story.producer.try_send(story.record(0, "d")).unwrap_err().kind(), ErrorKind::Full);
}

#[test]
fn a_key_keeps_its_order_when_partitions_are_added_while_it_waits() {
    let last = Partitioner::custom(|_, _, count| if count == 3 { 0 } else { 1 });
    let (story, _) = full_story(|config| config.partitioner(last).metadata_max_age(millis(100)));
    story.clear_faults();
    story.pause_broker(0, secs(20)).unwrap();
    story.inject_always(refuse(Api::Produce, Code::NOT_ENOUGH_REPLICAS).partition(0));
    let (producer, orders) = (story.producer.clone(), story.orders.clone());
    let first = story.spawn(async move {
        producer.send(Record::to(&orders).key("k").value(&[0; 300_000])).await.unwrap().await
    });
    story.add_partitions(ORDERS, 1).unwrap();
    story.run_until(|| story.orders.partitions() == Some(4));
    story.producer.try_send(Record::to(&story.orders).key("k")).unwrap_err();
    let second = story.wait(story.producer.send(Record::to(&story.orders).key("k"))).unwrap();
    let [first, second] = [story.wait(first), story.wait(second)].map(Result::unwrap);
    assert_eq!((first.partition, second.partition), (1, 1));
    assert!(first.offset < second.offset);
}

#[test]
fn batches_stay_large_however_many_senders_wait() {
    let story = Story::with(|config| config.memory_budget(1 << 20));
    (0..3).for_each(|broker| story.set_broker_delay(broker, millis(5)).unwrap());
    let sender = |number: u32| {
        let (producer, orders) = (story.producer.clone(), story.orders.clone());
        story.spawn(async move {
            for key in (number..100_000).step_by(32) {
                let key = key.to_be_bytes();
                producer.send(Record::to(&orders).key(&key).value(&[0; 100])).await.unwrap();
            }
        })
    };
    let senders = Vec::from_iter((0..32).map(sender));
    story.run_until(|| story.runtime(0).admission.budget.has_waiters());
    senders.into_iter().for_each(|sender| story.wait(sender));
    story.flush();
    assert!(story.traffic().batches < 100_000 / 250, "{} batches", story.traffic().batches);
}

#[test]
fn a_send_is_woken_though_only_one_that_is_overdue_is_left_ahead_of_it() {
    let (story, _) = full_story(|config| config);
    story.pause_broker(0, secs(5)).unwrap();
    let send = || {
        let (producer, orders) = (story.producer.clone(), story.orders.clone());
        let record =
            async move { producer.send(Record::to(&orders).partition(0).value(&[0; 9000])).await };
        let task = story.spawn(record);
        story.run_for(millis(1));
        task
    };
    let (first, large) = (send(), "x".repeat(100_000));
    // The other brokers have room for it once they answer.
    for partition in 1..3 {
        story.fill(&story.record(partition, &large[..1000]));
    }
    let _kept = polled_once(&story, Record::to(&story.orders).value(&large));
    let last = send();
    story.wait(first).unwrap();
    story.promptly(last).unwrap();
}

/// Runs tasks that send flat out to one partition until long after the budget has room again. A
/// record's value counts the sends that were first polled before it. Gives those in the log's order,
/// and how many sends waited.
fn run_convoy(polls_by_hand: bool) -> (Vec<usize>, usize) {
    let story = Story::with(|config| config.memory_budget(1 << 20));
    story.pause(secs(1));
    let (started, waited) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(0)));
    let sender = |_| {
        let (producer, orders) = (story.producer.clone(), story.orders.clone());
        let (sim, started, waited) = (Sim::clone(&story), started.clone(), waited.clone());
        story.spawn(async move {
            for _ in 0..2000 {
                let value = format!("{:0100}", started.replace(started.get() + 1));
                let (record, start) = (Record::to(&orders).partition(0).value(&value), sim.now());
                let mut send = producer.send(record);
                let by_hand = poll_fn(|cx| Poll::Ready(Pin::new(&mut send).poll(cx)));
                if !polls_by_hand || by_hand.await.is_pending() {
                    send.await.unwrap();
                }
                waited.set(waited.get() + usize::from(sim.now() > start));
            }
        })
    };
    Vec::from_iter((0..16).map(sender)).into_iter().for_each(|sender| story.wait(sender));
    story.flush();
    (story.log(0).iter().map(|value| value.parse().unwrap()).collect(), waited.get())
}

#[test]
fn tasks_that_await_their_sends_do_not_take_turns_for_every_record() {
    let (log, waited) = run_convoy(false);
    assert!(log.len() == 32_000 && waited < 1000, "{waited} sends waited");
}

#[test]
fn tasks_that_can_know_when_their_sends_were_first_polled_get_that_order() {
    assert!(run_convoy(true).0 == Vec::from_iter(0..32_000));
}
