//! [`Stats`] in Prometheus's text format. Labels hold only numbers and our own names.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use super::{Percentiles, Stats, Traffic};
use crate::ErrorKind;

/// A metric's name, its help text and where its value is.
type Metric<Value> = (&'static str, &'static str, Value);
type Counter = Metric<fn(&Traffic) -> u64>;
type Seconds = Metric<fn(&Traffic) -> Duration>;
type ByKind = Metric<fn(&Traffic) -> &BTreeMap<ErrorKind, u64>>;
type Summary = Metric<fn(&Traffic) -> &Percentiles>;

const COUNTERS: [Counter; 10] = [
    ("records_acknowledged_total", "Records written.", |t| t.acknowledged),
    ("records_not_written_total", "Failed records that are not in the log.", |t| t.not_written),
    ("records_maybe_written_total", "Failed records that may be in the log.", |t| t.maybe_written),
    ("requests_total", "Produce requests sent.", |t| t.requests),
    ("batches_total", "Batches sent.", |t| t.batches),
    ("raw_bytes_total", "The size of batches before compression.", |t| t.raw_bytes),
    ("wire_bytes_total", "The size of batches as sent.", |t| t.wire_bytes),
    ("capacity_bytes_total", "The raw size of batches, had all been full.", |t| t.capacity_bytes),
    ("retries_total", "Batches sent again.", |t| t.retries),
    ("connections_total", "Connections made.", |t| t.connections),
];
const TIMES: [Seconds; 3] = [
    ("throttle_seconds_total", "Pauses imposed for exceeding a quota.", |t| t.throttle_time),
    ("round_trip_seconds", "The least time that recent requests took.", |t| t.round_trip),
    ("service_seconds", "What a request adds when it follows another.", |t| t.service_time),
];
const BY_KIND: [ByKind; 2] = [
    ("record_failures_total", "Failed records, by cause.", |t| &t.record_failures),
    ("request_errors_total", "Failed requests and connections, by cause.", |t| &t.request_errors),
];
const SUMMARIES: [Summary; 2] = [
    ("queue_seconds", "From a batch's first record until it is sent.", |t| &t.queue_time),
    ("wire_seconds", "From sending a request until its reply.", |t| &t.wire_time),
];

impl Stats {
    /// The snapshot in Prometheus's text format. Every metric's name starts with `kring_`.
    pub fn to_prometheus(&self) -> String {
        let mut text = String::new();
        self.traffic(&mut text);
        self.producer(&mut text);
        text
    }

    fn traffic(&self, f: &mut String) {
        let mut rows = Vec::new();
        for (index, shard) in self.shards.iter().enumerate() {
            let labels = |broker: &dyn Display| format!("shard=\"{index}\",broker=\"{broker}\"");
            rows.extend(shard.brokers.iter().map(|(node, traffic)| (labels(node), traffic)));
            rows.push((labels(&"none"), &shard.unassigned));
        }
        for (name, help, value) in COUNTERS {
            family(f, name, "counter", help);
            rows.iter().for_each(|(labels, t)| sample(f, name, labels, value(t)));
        }
        for (name, help, time) in TIMES {
            family(f, name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
            rows.iter().for_each(|(labels, t)| sample(f, name, labels, time(t).as_secs_f64()));
        }
        for (name, help, kinds) in BY_KIND {
            family(f, name, "counter", help);
            for (labels, traffic) in &rows {
                for (kind, count) in kinds(traffic) {
                    sample(f, name, &format!("{labels},kind=\"{}\"", kind.name()), count);
                }
            }
        }
        for (name, help, times) in SUMMARIES {
            family(f, name, "summary", help);
            rows.iter().for_each(|(labels, t)| summary(f, name, labels, times(t)));
        }
    }

    fn producer(&self, f: &mut String) {
        let Stats { shards, transactions: txn, budget_used, budget, .. } = self;
        let name = "epoch_bumps_total";
        family(f, name, "counter", "New epochs that shards took after a failure.");
        for (index, shard) in shards.iter().enumerate() {
            sample(f, name, &format!("shard=\"{index}\""), shard.epoch_bumps);
        }
        let explicit_add = &usize::from(txn.explicit_add);
        for (name, help, value) in [
            ("budget_used_bytes", "The part of the memory budget in use.", budget_used),
            ("budget_bytes", "The memory budget.", budget),
            ("transaction_explicit_add", "1 while AddPartitionsToTxn is sent.", explicit_add),
        ] {
            family(f, name, "gauge", help);
            sample(f, name, "", value);
        }
        for (name, help, value) in [
            ("transactions_committed_total", "Transactions committed.", txn.committed),
            ("transactions_aborted_total", "Transactions aborted.", txn.aborted),
            ("transaction_refusals_total", "Requests refused while one was ending.", txn.refused),
            ("transaction_epoch_bumps_total", "New epochs after a failure.", txn.epoch_bumps),
        ] {
            family(f, name, "counter", help);
            sample(f, name, "", value);
        }
        family(f, "commit_seconds", "summary", "How long commits took.");
        summary(f, "commit_seconds", "", &txn.commit_time);
    }
}

fn family(f: &mut String, name: &str, kind: &str, help: &str) {
    *f += &format!("# HELP kring_{name} {help}\n# TYPE kring_{name} {kind}\n")
}

fn sample(f: &mut String, name: &str, labels: &str, value: impl Display) {
    match labels {
        "" => *f += &format!("kring_{name} {value}\n"),
        _ => *f += &format!("kring_{name}{{{labels}}} {value}\n"),
    }
}

fn summary(f: &mut String, name: &str, labels: &str, times: &Percentiles) {
    let Percentiles { count, sum, p50, p99, p999, max } = *times;
    let comma = if labels.is_empty() { "" } else { "," };
    for (quantile, time) in [("0.5", p50), ("0.99", p99), ("0.999", p999), ("1", max)] {
        let seconds = if count == 0 { f64::NAN } else { time.as_secs_f64() };
        sample(f, name, &format!("{labels}{comma}quantile=\"{quantile}\""), seconds);
    }
    sample(f, &format!("{name}_sum"), labels, sum.as_secs_f64());
    sample(f, &format!("{name}_count"), labels, count);
}
