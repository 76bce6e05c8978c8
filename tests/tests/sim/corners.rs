//! Corners that take several things going wrong at once.

use std::time::Duration;

use kring::{ErrorKind, Record};
use kring_mock::{Api, Cluster, Effect, Fault};
use kring_tests::sim::Sim;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_record_that_waited_for_metadata_keeps_its_deadline_behind_younger_ones() {
    let sim = Sim::new(Cluster::builder().topic("orders", 1));
    let producer = sim.producer(sim.config().delivery_timeout(SECOND * 10).batch_size(1));
    sim.inject(Fault::new(Api::Metadata, Effect::HoldReply));
    sim.inject(Fault::new(Api::Produce, Effect::Error(19)).always());
    let (orders, other_lane) = (producer.topic("orders").unwrap(), producer.lane());

    let _oldest = producer.try_send(Record::to(&orders).value("oldest")).unwrap();
    let old = other_lane.try_send(Record::to(&orders).value("old")).unwrap();
    sim.run_for(SECOND * 5);
    let young = producer.try_send(Record::to(&orders).value("young")).unwrap();
    sim.release();
    sim.run_for(SECOND * 6);

    assert_eq!(
        old.try_wait().expect("it has ended").unwrap_err().cause.kind(),
        ErrorKind::TimedOut
    );
    assert!(young.try_wait().is_none());
}

#[test]
fn a_record_keeps_its_deadline_behind_a_request_that_a_throttle_holds_up() {
    let sim = Sim::new(Cluster::builder().topic("orders", 1));
    let producer = sim.producer(sim.config().delivery_timeout(SECOND).batch_size(100));
    let orders = producer.topic("orders").unwrap();
    let send = |len| producer.try_send(Record::to(&orders).value(&vec![0; len])).unwrap();
    sim.wait(send(1)).unwrap();

    sim.inject(Fault::new(Api::Produce, Effect::Throttle(SECOND * 60)));
    let [throttled, held_up] = [send(100), send(100)];
    sim.wait(throttled).unwrap();
    sim.wait(held_up).unwrap_err();
    sim.run_for(SECOND);

    let result = sim.wait_for(SECOND * 2, send(1)).expect("it has ended");
    assert_eq!(result.unwrap_err().cause.kind(), ErrorKind::TimedOut);
}

#[test]
fn an_abort_right_after_the_last_epoch_waits_for_the_new_producer_id() {
    let cluster = Cluster::builder().topic("orders", 1).first_epoch(i16::MAX - 1);
    let sim = Sim::new(cluster.marker_delay(SECOND));
    let producer = sim.transactional(sim.config().explicit_add(false), "payments");
    let orders = producer.topic("orders").unwrap();
    let first = sim.wait(producer.begin()).unwrap();
    first.try_send(Record::to(&orders).value("a")).unwrap();
    sim.wait(first.commit()).unwrap();

    let second = sim.wait(producer.begin()).unwrap();
    second.try_send(Record::to(&orders).value("b")).unwrap();
    sim.run_for(SECOND / 100);

    sim.wait(second.abort()).unwrap();
    assert_eq!(sim.committed_values("orders", 0), ["a"]);
}
