//! What receipts and counters say of records that fail.

use kring::Acks;

use super::story::*;

#[test]
fn a_batch_that_expires_in_flight_is_in_doubt_and_its_numbers_are_not_used_again() {
    for (effect, log) in
        [(Effect::HoldReply, &["0", "a", "b"][..]), (Effect::HoldRequest, &["0", "b"])]
    {
        let story = Story::with(|config| config.delivery_timeout(secs(5)));
        story.write(0, "0");
        story.inject_once(Fault::new(Api::Produce, effect));
        let error = story.after(secs(5), story.send(0, "a")).unwrap_err();
        assert_eq!(error.fate, Fate::MaybeWritten);
        story.write(0, "b");
        story.release();
        assert_eq!(story.log(0), log);
        assert_eq!(story.batch_sequences(0).last(), Some(&(1, 0)));
    }
}

#[test]
fn one_doubtful_attempt_rules_out_not_written_for_good() {
    for code in [
        Code::NOT_LEADER_OR_FOLLOWER,
        Code::REQUEST_TIMED_OUT,
        Code::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ] {
        let story = Story::new();
        story.inject_once(run_then_refuse(Api::Produce, code));
        story.inject_once(refuse(Api::Produce, Code::TOPIC_AUTHORIZATION_FAILED));
        let failure = story.failure(story.send(0, "a"));
        assert_eq!(failure, (ErrorKind::Authorization, Fate::MaybeWritten));
        assert_eq!(story.log(0), ["a"]);
    }
}

#[test]
fn a_record_refused_at_every_attempt_is_not_written() {
    let story = Story::with(|config| config.retries(2));
    story.inject_times(3, refuse(Api::Produce, Code::NOT_ENOUGH_REPLICAS));
    assert_eq!(story.failure(story.send(0, "a")), (ErrorKind::Broker, Fate::NotWritten));
    story.write(0, "b");
    assert_eq!(story.log(0), ["b"]);
}

#[test]
fn stop_on_failure_fails_the_rest_of_that_partition_alone() {
    let story = Story::with(|config| unbatched(config).stop_on_failure(true));
    story.write(0, "a");
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
    let (bad, behind) = (story.send(0, "bad"), story.send_all(0, &numbered(0..8)));
    assert_eq!(story.failure(bad), (ErrorKind::InvalidRecord, Fate::NotWritten));
    for receipt in behind {
        assert_eq!(story.failure(receipt), (ErrorKind::Stopped, Fate::NotWritten));
    }
    let refusal = story.producer.try_send(story.record(0, "late")).unwrap_err();
    assert_eq!(refusal.last_cause().map(Error::kind), Some(ErrorKind::InvalidRecord));
    story.write(1, "b");
    assert_eq!([story.log(0), story.log(1)], [["a"], ["b"]]);
}

#[test]
fn stop_on_failure_does_not_write_on_after_the_broker_has_lost_records() {
    let story = Story::with(|config| config.stop_on_failure(true));
    story.inject_once(Fault::new(Api::Produce, Effect::LoseBatch).skip(1));
    story.write(0, "kept");
    story.write(0, "lost");
    story.inject_once(refuse(Api::Produce, Code::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(story.failure(story.send(0, "b")), (ErrorKind::OutOfSequence, Fate::NotWritten));
    let refusal = story.producer.try_send(story.record(0, "c")).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Stopped);
}

#[test]
fn the_counters_agree_with_the_receipts_and_the_brokers() {
    let story = Story::with(|config| config.shards(3));
    story.inject_once(Fault::new(Api::Produce, Effect::DropReply).partition(0));
    story.inject_once(refuse(Api::Produce, Code::TOPIC_AUTHORIZATION_FAILED).partition(1));
    story.inject_once(refuse(Api::Produce, Code::UNKNOWN_SERVER_ERROR).partition(2));
    for (partition, count) in [(0, 5), (1, 3), (2, 2)] {
        story.send_all(partition, &numbered(0..count));
    }
    assert!(story.producer.stats().budget_used > 0);
    story.wait(story.producer.flush()).unwrap_err();

    let stats = story.producer.stats();
    let total = stats.total();
    assert_eq!((total.acknowledged, total.not_written, total.maybe_written), (5, 3, 2));
    assert_eq!(
        total.record_failures,
        [(ErrorKind::Authorization, 3), (ErrorKind::Broker, 2)].into()
    );
    assert_eq!((total.batches, total.retries, total.connections), (3, 1, 4));
    assert_eq!(stats.shards[0].brokers[&0].wire_bytes, story.counters().bytes);
    assert_eq!(stats.budget_used, 0);
}

fn unacknowledged(config: Config) -> Config {
    config.idempotence(false).acks(Acks::None)
}

#[test]
fn without_acks_a_record_ends_on_the_socket_with_no_offset() {
    let story = Story::with(unacknowledged);
    story.pause(secs(5));
    assert_eq!(story.promptly(story.send(0, "a")).unwrap().offset, None);
    story.run_for(secs(60));
    assert_eq!(story.log(0), ["a"]);
    assert!(story.traffic().request_errors.is_empty());
}

#[test]
fn without_acks_a_hang_up_leads_to_the_new_leader() {
    let story = Story::with(unacknowledged);
    story.move_leader(ORDERS, 0, 1).unwrap();
    story.write(0, "lost");
    story.run_for(secs(1));
    assert_eq!(story.orders.leader(0), Some(1));
    story.write(0, "b");
    story.run_until(|| story.log(0) == ["b"]);
}

#[test]
fn without_acks_a_reply_that_comes_all_the_same_is_discarded() {
    let story = Story::with(unacknowledged);
    story.run_for(secs(200));
    let first = story.send(0, "a");
    let mut reply = story.intercept(Api::ApiVersions);
    reply.send_on();
    story.wait(first).unwrap();
    reply.frame = vec![0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0];
    reply.send_on();
    story.run_for(secs(1));
    story.write(0, "b");
    story.run_until(|| story.log(0) == ["a", "b"]);
    assert!(story.traffic().request_errors.is_empty());
}

#[test]
fn idempotence_without_acks_is_refused() {
    let sim = Sim::new(cluster());
    let config = sim.config().idempotence(true).acks(Acks::None);
    assert_eq!(sim.wait(sim.connect(config)).unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn keyless_records_do_not_stay_on_a_stopped_partition() {
    let story = Story::with(|config| config.stop_on_failure(true));
    story.inject_once(refuse(Api::Produce, Code::INVALID_RECORD));
    story.failure(story.send(0, "bad"));
    let mut refused = 0;
    for _ in 0..50 {
        let (lane, record) = (story.producer.lane(), Record::to(&story.orders).value("a"));
        let tries = (0..50).take_while(|_| lane.try_send(record.clone()).is_err()).count();
        assert!(tries < 50, "a lane chose the stopped partition for every record");
        refused += tries;
    }
    assert!(refused > 0, "no lane chose the stopped partition");
}
