//! Wake-ups, lingering and deadlines.

use std::time::Duration;

use super::story::*;

#[test]
fn a_record_wakes_the_shard_at_whatever_moment_it_comes() {
    let story = Story::with(|config| config.shards(2));
    for step in 0..300 {
        story.wait_for(millis(2), story.send(step % 3, "a")).unwrap().unwrap();
        story.run_for(Duration::from_nanos(u64::from(step) * 200));
    }
}

#[test]
fn a_flush_overrides_the_linger_even_for_a_topic_that_is_still_unknown() {
    let story = Story::with(|config| config.linger(secs(60)));
    let fresh = story.producer.topic(INPUT).unwrap();
    story.producer.try_send(Record::to(&fresh).value("a")).unwrap();
    story.send(0, "b");
    story.promptly(story.producer.flush()).unwrap();
    assert_eq!(story.counters().records, 2);
    story.after(secs(60), story.send(0, "lingers again")).unwrap();
}

#[test]
fn a_commit_overrides_the_linger() {
    for story in both_protocols_with(|config| config.linger(secs(30))) {
        let transaction = story.begin();
        story.add(&transaction, 0, "a");
        story.promptly(transaction.commit()).unwrap();
    }
}

#[test]
fn a_linger_below_a_millisecond_is_neither_dropped_nor_rounded_up() {
    let linger = Duration::from_micros(300);
    let story = Story::with(|config| config.linger(linger));
    story.run_for(secs(1));
    let start = story.now();
    story.send(0, "a");
    story.run_until(|| story.traffic().batches == 1);
    let waited = story.now() - start;
    assert!((linger..linger * 3 / 2).contains(&waited), "{waited:?}");
}

#[test]
fn a_step_of_the_wall_clock_moves_timestamps_and_no_deadline() {
    const START: u64 = 1_000_000;
    for stepped in [START + 3600, START - 3600] {
        let story = Story::with(|config| config.linger(secs(2)).delivery_timeout(secs(10)));
        story.set_wall_origin(secs(START));
        story.crash_broker(1).unwrap();
        let (lingering, doomed) = (story.send(0, "a"), story.send(1, "b"));
        story.run_for(secs(1));
        story.set_wall_origin(secs(stepped));
        assert_eq!(story.after(secs(1), lingering).unwrap().timestamp / 1000, START as i64);
        assert_eq!(story.after(secs(8), doomed).unwrap_err().cause.kind(), ErrorKind::TimedOut);
        assert_eq!(story.write(0, "c").timestamp / 1000, stepped as i64 + 10);
    }
}

#[test]
fn the_longest_duration_means_no_deadline_for_a_call() {
    let story = Story::with(|config| config.memory_budget(64 << 10));
    story.pause(secs(5));
    let value = "x".repeat(40_000);
    story.send(0, &value);
    let waiting = story.producer.send(story.record(0, &value)).timeout(Duration::MAX);
    story.after(secs(5), waiting).unwrap();
    story.pause(secs(5));
    story.after(secs(5), story.producer.close(Duration::MAX)).unwrap();
}

#[test]
fn the_longest_duration_is_refused_as_a_setting_by_name() {
    let sim = Sim::new(cluster());
    let error = sim.wait(sim.connect(sim.config().delivery_timeout(Duration::MAX))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("delivery_timeout"), "{error}");
}

fn assert_sleeps(sim: &Sim) {
    sim.run_for(secs(1));
    let turns = sim.turns();
    sim.run_for(secs(50));
    assert!(sim.turns() - turns <= 4, "{} turns", sim.turns() - turns);
}

#[test]
fn an_idle_producer_sleeps() {
    let story = Story::with(|config| config.shards(2));
    story.write(0, "a");
    assert_sleeps(&story);
    for story in both_protocols() {
        let open = story.begin_with("a");
        assert_sleeps(&story);
        story.wait(open.commit()).unwrap();
        assert_sleeps(&story);
    }
}

#[test]
fn with_the_cluster_gone_the_deadline_covers_a_record_at_every_stage() {
    let story = Story::with(|config| config.delivery_timeout(secs(10)).retry_backoff(secs(1)));
    story.inject_once(refuse(Api::Produce, Code::NOT_ENOUGH_REPLICAS).partition(0));
    story.inject_once(Fault::new(Api::Produce, Effect::HoldRequest).partition(1));
    let (backing_off, in_flight) = (story.send(0, "a"), story.send(1, "b"));
    story.run_for(millis(5));
    story.crash_every_broker();
    story.run_for(millis(5));
    let unknown = story.producer.topic(INPUT).unwrap();
    let parked = story.producer.try_send(Record::to(&unknown).value("c")).unwrap();
    let queued = story.send(2, "d");

    let report = story.after(secs(10), story.producer.flush()).unwrap_err();
    assert_eq!((report.not_written, report.maybe_written), (3, 1));
    for receipt in [backing_off, in_flight, parked, queued] {
        let cause = receipt.try_wait().unwrap().unwrap_err().cause;
        let kinds = (cause.kind(), cause.last_cause().map(Error::kind));
        assert_eq!(kinds, (ErrorKind::TimedOut, Some(ErrorKind::Connection)), "{cause}");
    }
}

#[test]
fn the_deadline_covers_a_record_that_waits_for_a_producer_id() {
    let sim = Sim::new(cluster().first_epoch(32_766));
    let story = Story::on(sim, |config| config.delivery_timeout(secs(10)));
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
    story.inject_always(refuse(Api::InitProducerId, Code::COORDINATOR_LOAD_IN_PROGRESS));
    story.failure(story.send(0, "bad"));
    let error = story.after(secs(10), story.send(0, "a")).unwrap_err();
    assert_eq!((error.cause.kind(), error.fate), (ErrorKind::TimedOut, Fate::NotWritten));
    story.clear_faults();
    assert_eq!(story.write(0, "b").offset, Some(0));
}

#[test]
fn connect_gives_up_on_time_when_no_broker_ever_starts() {
    let sim = Sim::new(cluster());
    (0..3).for_each(|broker| sim.stop_broker(broker).unwrap());
    let error = sim.wait(sim.connect(sim.config())).unwrap_err();
    assert_eq!((error.kind(), sim.now().as_secs()), (ErrorKind::Connection, 10));
}

#[test]
fn a_young_record_does_not_time_out_with_an_old_one() {
    let story = Story::new();
    story.crash_broker(0).unwrap();
    story.run_for(secs(1));
    let old = story.send(0, "old");
    story.run_for(secs(100));
    let young = story.send(0, "young");
    assert_eq!(story.failure(old), (ErrorKind::TimedOut, Fate::NotWritten));
    story.run_for(secs(60));
    story.start_broker(0).unwrap();
    story.wait(young).unwrap();
}

#[test]
fn connect_keeps_its_timeout_however_many_addresses_refuse() {
    let sim = Sim::new(cluster().brokers(30));
    (0..30).for_each(|broker| sim.crash_broker(broker).unwrap());
    let connecting = sim.connect(sim.config().connect_timeout(secs(1)));
    assert_eq!(
        sim.wait_for(millis(1100), connecting).unwrap().unwrap_err().kind(),
        ErrorKind::Connection
    );
    assert!(sim.connect_times().len() >= 30);
}

#[test]
fn a_transactional_producer_refuses_a_linger_that_outlasts_its_transactions() {
    let sim = Sim::new(cluster());
    let config = sim.config().linger(secs(2)).transaction_timeout(secs(1));
    assert_eq!(
        sim.wait(sim.connect_transactional(config, ID)).unwrap_err().kind(),
        ErrorKind::Config
    );
}

#[test]
fn the_ack_timeout_is_the_brokers_alone() {
    let story =
        Story::with(|config| config.ack_timeout(millis(100)).metadata_max_age(Duration::ZERO));
    story.inject_once(Fault::new(Api::Produce, Effect::HoldReply));
    let receipt = story.send(0, "a");
    story.run_for(secs(2));
    story.release();
    story.promptly(receipt).unwrap();
    assert_eq!(story.request_count(Api::Produce), 1);
    assert!((10..200).contains(&story.request_count(Api::Metadata)), "an age of 0 must not spin");
}
