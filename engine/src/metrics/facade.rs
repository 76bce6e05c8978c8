//! Reports to the `metrics` crate's recorder: each timing as it is measured, and the rest each second.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Duration;

use ::metrics::{Histogram, Label, Unit};

use super::series::{self, Labels, Metric, Series, Value};
use super::{Measurement, Stats};
use crate::time::Time;

const INTERVAL: Duration = Duration::from_secs(1);

/// By metric and broker.
type Histograms = BTreeMap<(&'static str, Option<i32>), Histogram>;

pub struct Facade {
    producer: String,
    /// For each shard.
    histograms: Vec<Mutex<Histograms>>,
    published: Mutex<Published>,
}

#[derive(Default)]
struct Published {
    next: Time,
    /// Counters go up by what is new, so that they go on when a later producer takes the name.
    counts: BTreeMap<(&'static str, Labels), u64>,
}

impl Facade {
    pub fn new(producer: &str, shards: usize) -> Self {
        let histograms = (0..shards).map(|_| Mutex::default()).collect();
        Self { producer: producer.into(), histograms, published: Mutex::default() }
    }

    pub fn record(&self, shard: usize, measurements: &[Measurement]) {
        with_lock(&self.histograms[shard], |known| {
            for ((name, _), node, time) in measurements.iter().filter_map(timing) {
                let register = || {
                    let labels = match node {
                        Some(node) => series::broker_labels(&self.producer, shard, node),
                        None => vec![("producer", self.producer.clone())],
                    };
                    ::metrics::histogram!(format!("kring_{name}"), to_labels(&labels))
                };
                known.entry((name, node)).or_insert_with(register).record(time);
            }
        });
    }

    /// Tells when it is next due.
    pub fn publish(&self, now: Time, stats: impl FnOnce() -> Stats) -> Time {
        let published = with_lock(&self.published, |published| {
            if now >= published.next {
                published.next = now + INTERVAL;
                stats().series().into_iter().for_each(|series| published.publish(series));
            }
            published.next
        });
        published.unwrap_or(Time::NEVER)
    }
}

impl Published {
    fn publish(&mut self, Series { metric: (short_name, help), labels, value }: Series<'_>) {
        let (name, keys) = (format!("kring_{short_name}"), to_labels(&labels));
        let gauge = match value {
            Value::Counter(count) => {
                let before = self.counts.insert((short_name, labels), count).unwrap_or(0);
                ::metrics::describe_counter!(name.clone(), help);
                return ::metrics::counter!(name, keys).increment(count - before);
            }
            Value::Histogram(_) => {
                return ::metrics::describe_histogram!(name, Unit::Seconds, help);
            }
            // Its counters hold only whole numbers.
            Value::Seconds(time) => time.as_secs_f64(),
            Value::Gauge(value) => value,
        };
        ::metrics::describe_gauge!(name.clone(), help);
        ::metrics::gauge!(name, keys).set(gauge);
    }
}

/// A recorder that panics poisons the lock, and is left alone from then on. Records matter more.
fn with_lock<T, R>(lock: &Mutex<T>, report: impl FnOnce(&mut T) -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(|| Some(report(&mut *lock.lock().ok()?)))).ok()?
}

fn timing(measurement: &Measurement) -> Option<(Metric, Option<i32>, Duration)> {
    Some(match *measurement {
        Measurement::BatchSent { node, queued, .. } => (series::QUEUE_TIME, Some(node), queued),
        Measurement::RequestAnswered { node, took, .. } => (series::WIRE_TIME, Some(node), took),
        Measurement::BeginWaited(took) => (series::BEGIN_TIME, None, took),
        Measurement::Committed(took) => (series::COMMIT_TIME, None, took),
        Measurement::UnitCommitted(took) => (series::WRITE_TIME, None, took),
        _ => return None,
    })
}

fn to_labels(labels: &Labels) -> Vec<Label> {
    labels.iter().map(|(name, value)| Label::new(*name, value.clone())).collect()
}
