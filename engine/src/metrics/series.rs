//! Every exported metric: its name, its help text, its labels and where its value is.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Percentiles, Stats, Traffic};
use crate::{ErrorKind, ProducerState};

/// A metric's name, without `kring_`, and its help text.
pub type Metric = (&'static str, &'static str);
pub type Labels = Vec<(&'static str, String)>;

pub struct Series<'a> {
    pub metric: Metric,
    pub labels: Labels,
    pub value: Value<'a>,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Counter(u64),
    /// It only grows.
    Seconds(Duration),
    Gauge(f64),
    Histogram(&'a Percentiles),
}

pub const QUEUE_TIME: Metric = ("queue_seconds", "From a batch's first record until it is sent.");
pub const WIRE_TIME: Metric = ("wire_seconds", "From sending a request until its reply.");
pub const BEGIN_TIME: Metric = ("begin_seconds", "How long calls of begin waited.");
pub const COMMIT_TIME: Metric = ("commit_seconds", "How long commits took.");
pub const WRITE_TIME: Metric = ("unit_write_seconds", "From a unit's write until its commit.");

impl Stats {
    pub(super) fn series(&self) -> Vec<Series<'_>> {
        let mut all = Vec::new();
        let mut add = |metric, labels, value| all.push(Series { metric, labels, value });
        let own = |extra: Option<(&'static str, String)>| {
            Vec::from_iter([("producer", self.producer.clone())].into_iter().chain(extra))
        };
        for name in ProducerState::NAMES {
            let value = Value::Gauge(f64::from(name == self.state.name()));
            let metric = ("state", "1 for the state that the producer is in.");
            add(metric, own(Some(("state", name.into()))), value);
        }
        self.of_producer().into_iter().for_each(|(metric, value)| add(metric, own(None), value));
        for (index, shard) in self.shards.iter().enumerate() {
            let metric = ("epoch_bumps_total", "New epochs that shards took after a failure.");
            add(metric, own(Some(("shard", index.to_string()))), Value::Counter(shard.epoch_bumps));
            for (&node, traffic) in shard.brokers.iter().chain([(&-1, &shard.unassigned)]) {
                let labels = broker_labels(&self.producer, index, node);
                of_traffic(traffic).into_iter().for_each(|it| add(it.0, labels.clone(), it.1));
                for (metric, kinds) in by_kind(traffic) {
                    for (kind, count) in kinds {
                        let labels = [&labels[..], &[("kind", kind.name().into())]].concat();
                        add(metric, labels, Value::Counter(*count));
                    }
                }
            }
        }
        all
    }

    #[rustfmt::skip]
    fn of_producer(&self) -> Vec<(Metric, Value<'_>)> {
        use Value::{Counter, Gauge, Histogram};
        let Self { transactions: txn, units, budget_used, budget, .. } = self;
        let bytes = |count: usize| Gauge(count as f64);
        let mut all = vec![
            (("budget_used_bytes", "The part of the memory budget in use."), bytes(*budget_used)),
            (("budget_bytes", "The memory budget."), bytes(*budget)),
            (("transaction_explicit_add", "1 while AddPartitionsToTxn is sent."), Gauge(txn.explicit_add.into())),
            (("transactions_committed_total", "Transactions committed."), Counter(txn.committed)),
            (("transactions_aborted_total", "Transactions aborted."), Counter(txn.aborted)),
            (("transaction_refusals_total", "Requests refused while one was ending."), Counter(txn.refused)),
            (("transaction_epoch_bumps_total", "New epochs after a failure."), Counter(txn.epoch_bumps)),
            (BEGIN_TIME, Histogram(&txn.begin_time)),
            (COMMIT_TIME, Histogram(&txn.commit_time)),
        ];
        if units.queue_size > 0 {
            all.extend([
                (("units_committed_total", "Units committed."), Counter(units.committed)),
                (("units_not_written_total", "Units refused, failed or withdrawn."), Counter(units.not_written)),
                (("units_maybe_committed_total", "Units whose outcome the writer never learnt."), Counter(units.maybe_committed)),
                (("units_replayed_total", "Units queued again after an abort."), Counter(units.replayed)),
                (("unit_queue_used_bytes", "The part of the queue in use."), bytes(units.queue_used)),
                (("unit_queue_bytes", "The size of the queue."), bytes(units.queue_size)),
                (WRITE_TIME, Histogram(&units.write_time)),
            ]);
        }
        all
    }
}

/// A negative node is no broker.
pub fn broker_labels(producer: &str, shard: usize, node: i32) -> Labels {
    let broker = if node < 0 { "none".into() } else { node.to_string() };
    vec![("producer", producer.into()), ("shard", shard.to_string()), ("broker", broker)]
}

#[rustfmt::skip]
fn of_traffic(t: &Traffic) -> [(Metric, Value<'_>); 15] {
    use Value::{Counter, Gauge, Histogram, Seconds};
    [
        (("records_acknowledged_total", "Records written."), Counter(t.acknowledged)),
        (("records_not_written_total", "Failed records that are not in the log."), Counter(t.not_written)),
        (("records_maybe_written_total", "Failed records that may be in the log."), Counter(t.maybe_written)),
        (("requests_total", "Produce requests sent."), Counter(t.requests)),
        (("batches_total", "Batches sent."), Counter(t.batches)),
        (("raw_bytes_total", "The size of batches before compression."), Counter(t.raw_bytes)),
        (("wire_bytes_total", "The size of batches as sent."), Counter(t.wire_bytes)),
        (("capacity_bytes_total", "The raw size of batches, had all been full."), Counter(t.capacity_bytes)),
        (("retries_total", "Batches sent again."), Counter(t.retries)),
        (("connections_total", "Connections made."), Counter(t.connections)),
        (("throttle_seconds_total", "Pauses imposed for exceeding a quota."), Seconds(t.throttle_time)),
        (("round_trip_seconds", "The least time that recent requests took."), Gauge(t.round_trip.as_secs_f64())),
        (("service_seconds", "What a request adds when it follows another."), Gauge(t.service_time.as_secs_f64())),
        (QUEUE_TIME, Histogram(&t.queue_time)),
        (WIRE_TIME, Histogram(&t.wire_time)),
    ]
}

fn by_kind(t: &Traffic) -> [(Metric, &BTreeMap<ErrorKind, u64>); 2] {
    [
        (("record_failures_total", "Failed records, by cause."), &t.record_failures),
        (("request_errors_total", "Failed requests and connections, by cause."), &t.request_errors),
    ]
}
