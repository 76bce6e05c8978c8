//! Client metrics (KIP-714), as a receiver in a real broker reads them.

use std::collections::BTreeSet;
use std::fs;

use kring_tests::kafka::{Cluster, PATIENCE, Version, eventually};
use serde_json::json;

use crate::support::{Writer, days_from_now};

const PREFIX: &str = "org.apache.kafka.producer.";

/// One line of `tests/java/Receiver.java`.
#[derive(Debug)]
struct Point {
    client: String,
    instance: String,
    is_last: bool,
    resource: String,
    /// Without the prefix, and with its labels and kind.
    series: String,
    time_ms: i64,
    value: f64,
}

fn parse(line: &str) -> Point {
    let [client, instance, push, resource, name, labels, kind, time_ms, value] =
        Vec::from_iter(line.split(' '))[..]
    else {
        panic!("{line}")
    };
    Point {
        client: client.into(),
        instance: instance.into(),
        is_last: push == "last",
        resource: resource.into(),
        series: format!("{}{labels} {kind}", name.strip_prefix(PREFIX).unwrap()),
        time_ms: time_ms.parse().unwrap(),
        value: value.parse().unwrap(),
    }
}

fn a_broker_gets_the_metrics_that_it_subscribes_to(version: Version) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let cluster = (Cluster::builder().version(version).with_test_classes())
        .property("metric.reporters", "Receiver")
        .property("receiver.file", file.path().to_str().unwrap())
        .start();
    let subscribe = |metrics: &str| {
        let config = [("metrics", metrics), ("interval.ms", "200")];
        cluster.java().call("admin.subscribe_to_metrics", json!({"config": config})).unwrap();
    };
    let points = |client: &str| {
        let text = fs::read_to_string(file.path()).unwrap();
        let whole = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        Vec::from_iter(whole.filter(|line| line.starts_with(client)).map(parse))
    };
    let series = |points: &[Point]| BTreeSet::from_iter(points.iter().map(|it| it.series.clone()));
    subscribe(PREFIX);
    let java =
        cluster.java().producer(&[("client.id", "java"), ("enable.metrics.push", "true")]).unwrap();
    let (start_ms, config) = (days_from_now(0), cluster.config().client_id("kring"));
    let writer = Writer::new(&cluster, config);
    java.send(writer.topic.name(), &[Default::default()]).unwrap();
    (0..5).for_each(|_| writer.commit("a").unwrap());

    let sent = "record.send.total{} AGGREGATION_TEMPORALITY_DELTA";
    let total = || points("kring").iter().filter(|it| it.series == sent).map(|it| it.value).sum();
    eventually("five records in the pushes", || (5.0..).contains::<f64>(&total()).then_some(()));
    let ours = series(&points("kring"));
    assert_eq!(ours.len(), 12, "{ours:#?}");
    eventually("Java to push the same series", || {
        series(&points("java")).is_superset(&ours).then_some(())
    });

    subscribe(&format!("{PREFIX}record.send.total"));
    eventually("a push of one metric", || {
        let all = points("kring");
        all.iter().rev().take(3).all(|it| it.series == sent).then_some(())
    });
    writer.commit("b").unwrap();
    writer.producer.close(PATIENCE).wait().unwrap();
    let all = eventually("the last push", || {
        Some(points("kring")).filter(|it| it.last().unwrap().is_last)
    });
    assert_eq!(total(), 6.0);
    for point in &all {
        assert_eq!((&*point.client, &point.instance), ("kring", &all[0].instance));
        assert_eq!(point.resource, format!("{{transactional_id={}}}", writer.id));
        assert!((start_ms - 100..=days_from_now(0)).contains(&point.time_ms), "{point:?}");
        assert!(point.value > 0.0 || !point.series.contains("latency"), "{point:?}");
    }
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn on_4_4() {
    a_broker_gets_the_metrics_that_it_subscribes_to(Version::V4_4);
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn on_3_9() {
    a_broker_gets_the_metrics_that_it_subscribes_to(Version::V3_9);
}
