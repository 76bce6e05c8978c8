//! One push's metrics, under the names that the Java producer gives them.

use std::time::Duration;

use prost::Message;

use super::otlp::*;
use crate::metrics::{Timings, Window};
use crate::network::Context;
use crate::protocol::TelemetrySubscription;
use crate::time::Time;

const PREFIX: &str = "org.apache.kafka.producer.";
const SUMS: [&str; 3] = ["connection.creation.total", "record.send.total", "record.error.total"];

/// What the pushes so far have covered.
pub struct Reported {
    started: Time,
    until: Time,
    sums: [u64; SUMS.len()],
}

impl Reported {
    pub fn new(now: Time) -> Self {
        Self { started: now, until: now, sums: [0; _] }
    }

    /// The wanted metrics of the window that ends now, encoded.
    pub fn next(&mut self, cx: &Context, wanted: &TelemetrySubscription, new: &Window) -> Vec<u8> {
        let since = std::mem::replace(&mut self.until, cx.now);
        let time_unix_nano = (cx.wall_ms.max(0) as u64).saturating_mul(1_000_000);
        let point = |as_double| NumberDataPoint { time_unix_nano, as_double, ..Default::default() };
        let mut metrics = Vec::new();
        for (name, node, value) in gauges(new, cx.now - since) {
            let node = node.map(|id| KeyValue::new("node_id", format!("node-{id}")));
            let data_points =
                vec![NumberDataPoint { attributes: Vec::from_iter(node), ..point(value) }];
            let gauge = Some(Gauge { data_points });
            metrics.push(Metric { name: format!("{PREFIX}{name}"), gauge, sum: None });
        }
        let added = [new.connections, new.acknowledged, new.failed];
        for ((name, total), added) in SUMS.into_iter().zip(&mut self.sums).zip(added) {
            *total += added;
            let (count, start, aggregation_temporality) = match wanted.wants_deltas {
                true => (added, since, DELTA),
                false => (*total, self.started, CUMULATIVE),
            };
            let start_time_unix_nano = time_unix_nano.saturating_sub(cx.now.0 - start.0);
            let data_points = vec![NumberDataPoint { start_time_unix_nano, ..point(count as f64) }];
            let sum = Some(Sum { data_points, aggregation_temporality, is_monotonic: true });
            metrics.push(Metric { name: format!("{PREFIX}{name}"), gauge: None, sum });
        }
        metrics.retain(|it| wanted.prefixes.iter().any(|p| p == "*" || it.name.starts_with(p)));
        let id = cx.settings.shown_id().map(|id| KeyValue::new("transactional_id", id));
        let resource = Resource { attributes: Vec::from_iter(id) };
        let all = ResourceMetrics { resource, scope_metrics: vec![ScopeMetrics { metrics }] };
        MetricsData { resource_metrics: vec![all] }.encode_to_vec()
    }
}

/// Each with its broker, if it has one. Times are in milliseconds, and left out if there were none.
fn gauges(window: &Window, span: Duration) -> Vec<(String, Option<i32>, f64)> {
    let rate = window.connections as f64 / span.as_secs_f64().max(1e-3);
    let mut all = vec![("connection.creation.rate".into(), None, rate)];
    let mut add = |name: &str, node, Timings { count, sum, max }| {
        if count > 0 {
            all.push((format!("{name}.avg"), node, sum.as_secs_f64() * 1e3 / count as f64));
            all.push((format!("{name}.max"), node, max.as_secs_f64() * 1e3));
        }
    };
    let mut requests = Timings::default();
    for (node, times) in &window.request_time {
        add("node.request.latency", Some(*node), *times);
        requests.merge(*times);
    }
    add("request.latency", None, requests);
    add("produce.throttle.time", None, Timings { count: requests.count, ..window.throttle_time });
    add("record.queue.time", None, window.queue_time);
    all
}
