//! The feature `metrics`: what an exporter gets is what `to_prometheus` shows.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kring::{AtomicWriter, Config, OwnedRecord};
use kring_mock::Cluster;
use metrics_exporter_prometheus::PrometheusBuilder;

const PATIENCE: Duration = Duration::from_secs(60);

fn samples(page: &str) -> BTreeMap<String, f64> {
    let lines = page.lines().filter(|line| line.starts_with("kring_"));
    let pairs = lines.map(|line| line.rsplit_once(' ').unwrap());
    pairs.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
}

#[test]
fn an_exporter_gets_every_series_and_counters_go_on_with_the_next_producer() {
    let bounds = kring::Percentiles::default().buckets().map(|(bound, _)| bound.as_secs_f64());
    let exporter = PrometheusBuilder::new().set_buckets(&Vec::from_iter(bounds)).unwrap();
    let exporter = exporter.install_recorder().unwrap();
    let cluster = Cluster::start().unwrap();
    let write = |count| {
        let config = Config::new(cluster.bootstrap_servers()).shards(2);
        let writer = AtomicWriter::connect(config, "orders-0").wait().unwrap();
        let unit = [OwnedRecord::to(&writer.topic("orders").unwrap())];
        (0..count).for_each(|_| drop(writer.write(unit.clone()).wait().unwrap()));
        writer
    };
    let committed = r#"kring_units_committed_total{producer="orders-0"}"#;

    let (writer, start) = (write(5), Instant::now());
    while samples(&exporter.render()).get(committed) != Some(&5.0) {
        assert!(start.elapsed() < PATIENCE, "an idle producer's counters are not published");
        std::thread::sleep(Duration::from_millis(20));
    }
    writer.close(PATIENCE).wait().unwrap();
    let (ours, theirs) = (samples(&writer.stats().to_prometheus()), samples(&exporter.render()));
    assert_eq!(theirs[r#"kring_state{producer="orders-0",state="finished"}"#], 1.0);
    assert!(theirs.keys().all(|series| ours.contains_key(series)), "{theirs:#?}");
    for (series, value) in ours {
        // A histogram appears there with its first timing.
        let exported = theirs.get(&series).copied().unwrap_or(0.0);
        assert!((exported - value).abs() < 1e-9, "{series}: {exported}, not {value}");
    }

    let next = write(1);
    next.close(PATIENCE).wait().unwrap();
    assert_eq!(samples(&exporter.render())[committed], 6.0);
}
