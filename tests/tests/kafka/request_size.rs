//! A broker's limit on requests, which it enforces by closing the connection.

use kring::ErrorKind;
use kring_tests::kafka::{Cluster, Isolation};

use crate::support::{batching, connect, numbers, send, texts};

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_burst_gets_through_a_broker_that_takes_only_small_requests() {
    let cluster = Cluster::builder().property("socket.request.max.bytes", "100000").start();
    let name = cluster.topic("burst", 1);
    let (producer, topic) = connect(batching(&cluster), &name);
    let sent = numbers(3000, 1000);
    let receipts: Vec<_> = sent.iter().map(|text| send(&producer, &topic, text)).collect();
    producer.flush().wait().unwrap();

    for (offset, receipt) in (0..).zip(receipts) {
        assert_eq!(receipt.wait().unwrap().offset, Some(offset));
    }
    assert!(texts(&cluster, &name, Isolation::Committed) == sent, "the log differs");
    assert!(!producer.stats().total().request_errors.is_empty(), "no request was too large");
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn a_record_over_the_brokers_request_limit_fails_alone() {
    let cluster = Cluster::builder().property("socket.request.max.bytes", "100000").start();
    let name = cluster.topic("oversized", 1);
    let (producer, topic) = connect(batching(&cluster), &name);
    let sent = ["before", &"x".repeat(150_000), "after"].map(|text| send(&producer, &topic, text));
    let error = producer.flush().wait().unwrap_err().cause;
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.to_string().contains("socket.request.max.bytes"), "{error}");
    assert_eq!(sent.map(|receipt| receipt.wait().is_ok()), [true, false, true]);
    assert_eq!(texts(&cluster, &name, Isolation::Committed), ["before", "after"]);
}
