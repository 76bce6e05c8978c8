//! The simulation itself: that it delivers, and that it notices a hang.

use kring::Record;
use kring_mock::{Api, Cluster, Effect, Fault};
use kring_tests::sim::Sim;

#[test]
fn a_record_whose_reply_is_lost_is_written_once() {
    let sim = Sim::new(Cluster::builder().brokers(3).topic("orders", 1));
    let producer = sim.producer(sim.config());
    let orders = producer.topic("orders").unwrap();

    sim.inject(Fault::new(Api::Produce, Effect::DropReply));
    let receipt = producer.try_send(Record::to(&orders).value("a")).unwrap();

    assert_eq!(sim.wait(receipt).unwrap().offset, Some(0));
    assert_eq!(sim.values("orders", 0), ["a"]);
    assert_eq!(sim.counters().duplicate_batches, 1);
}

#[test]
#[should_panic(expected = "a hang")]
fn a_future_that_nothing_wakes_is_a_hang() {
    Sim::new(Cluster::builder()).wait(std::future::pending::<()>());
}
