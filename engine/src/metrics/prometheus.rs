//! [`Stats`] in Prometheus's text format.

use std::fmt::Display;

use super::Stats;
use super::series::{Series, Value};
use crate::ProducerState::Finished;

impl Stats {
    /// The snapshot in Prometheus's text format. Every metric's name starts with `kring_`.
    pub fn to_prometheus(&self) -> String {
        Self::all_to_prometheus([self])
    }

    /// One page for several producers. Their own pages cannot be joined: each declares every metric.
    ///
    /// A finished producer is left out if another has taken its name.
    pub fn all_to_prometheus<'a>(producers: impl IntoIterator<Item = &'a Self>) -> String {
        let mut producers = Vec::from_iter(producers);
        producers.sort_by_key(|it| (&it.producer, matches!(it.state, Finished { .. })));
        producers.dedup_by_key(|it| &it.producer);
        let mut all = Vec::from_iter(producers.into_iter().flat_map(Self::series));
        all.sort_by_key(|series| series.metric);
        let mut text = String::new();
        for family in all.chunk_by(|a, b| a.metric == b.metric) {
            let Series { metric: (name, help), value, .. } = &family[0];
            let kind = match value {
                Value::Counter(_) | Value::Seconds(_) => "counter",
                Value::Gauge(_) => "gauge",
                Value::Histogram(_) => "histogram",
            };
            text += &format!("# HELP kring_{name} {help}\n# TYPE kring_{name} {kind}\n");
            family.iter().for_each(|series| write_series(&mut text, series));
        }
        text
    }
}

fn write_series(text: &mut String, Series { metric: (name, _), labels, value }: &Series<'_>) {
    let escape = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    let labels = labels.iter().map(|(label, value)| format!("{label}=\"{}\"", escape(value)));
    let labels = Vec::from_iter(labels).join(",");
    let mut sample = |suffix: &str, bound: &str, value: &dyn Display| {
        *text += &format!("kring_{name}{suffix}{{{labels}{bound}}} {value}\n");
    };
    match value {
        Value::Counter(count) => sample("", "", count),
        Value::Seconds(time) => sample("", "", &time.as_secs_f64()),
        Value::Gauge(value) => sample("", "", value),
        Value::Histogram(times) => {
            for (bound, count) in times.buckets() {
                sample("_bucket", &format!(",le=\"{}\"", bound.as_secs_f64()), &count);
            }
            sample("_bucket", ",le=\"+Inf\"", &times.count);
            sample("_sum", "", &times.sum.as_secs_f64());
            sample("_count", "", &times.count);
        }
    }
}
