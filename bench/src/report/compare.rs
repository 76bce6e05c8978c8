//! A result beside its baseline.

use std::fmt;

use super::merge::differences;
use crate::result::RunResult;
use crate::units::{show_bytes, show_micros, show_rate};

struct Metric {
    name: &'static str,
    /// `None` where a result has no such figure.
    read: fn(&RunResult) -> Option<f64>,
    show: fn(f64) -> String,
    guard: Option<Worse>,
}

/// The direction in which a change is a regression.
#[derive(Clone, Copy)]
enum Worse {
    Lower,
    Higher,
}

const METRICS: [Metric; 16] = {
    use Worse::*;
    const fn metric(
        name: &'static str,
        guard: Option<Worse>,
        show: fn(f64) -> String,
        read: fn(&RunResult) -> Option<f64>,
    ) -> Metric {
        Metric { name, read, show, guard }
    }
    [
        metric("max rate", Some(Lower), show_rate, |it| it.max_rate),
        metric("records/s", Some(Lower), show_rate, |it| Some(it.measured.records_per_sec)),
        metric("wire bytes/s", None, show_bytes, |it| Some(it.measured.wire_bytes_per_sec)),
        metric("p50", None, show_micros, |it| latency(it, 0.5)),
        metric("p99", Some(Higher), show_micros, |it| latency(it, 0.99)),
        metric("p99.9", None, show_micros, |it| latency(it, 0.999)),
        metric("max", None, show_micros, |it| latency(it, 1.0)),
        metric("failed records", Some(Higher), show_rate, |it| {
            Some(it.measured.records.failed() as f64)
        }),
        metric("read/s", Some(Lower), show_rate, |it| Some(it.measured.consumed.as_ref()?.per_sec)),
        metric("end-to-end p50", None, show_micros, |it| it.measured.end_to_end_us(0.5)),
        metric("end-to-end p99", Some(Higher), show_micros, |it| it.measured.end_to_end_us(0.99)),
        metric("drain time", Some(Higher), show_micros, |it| {
            Some(it.drain.as_ref()?.seconds * 1e6)
        }),
        metric("commits/s", None, show_rate, |it| {
            Some(it.transactions.per_sec).filter(|&rate| rate > 0.0)
        }),
        metric("units/s", None, show_rate, |it| Some(it.atomic.as_ref()?.per_sec)),
        metric("CPU per record", None, show_micros, |it| Some(it.measured.cpu_ns_per_record / 1e3)),
        metric("peak memory", None, show_bytes, |it| Some(it.peak_rss_bytes as f64)),
    ]
};

fn latency(result: &RunResult, share: f64) -> Option<f64> {
    let latency = &result.measured.latency_us;
    (latency.count() > 0).then(|| latency.quantile(share) as f64)
}

pub struct Comparison<'a> {
    pub baseline: &'a RunResult,
    pub result: &'a RunResult,
}

impl Comparison<'_> {
    /// A sentence for each guarded figure that is worse by more than this share.
    pub fn regressions(&self, allowed: f64) -> Vec<String> {
        let regression = |(metric, before, after): (&Metric, f64, f64)| {
            let is_worse = match metric.guard? {
                Worse::Lower => after < before * (1.0 - allowed),
                Worse::Higher => after > before * (1.0 + allowed),
            };
            let (before, after) = ((metric.show)(before), (metric.show)(after));
            is_worse.then(|| format!("{} regressed from {before} to {after}", metric.name))
        };
        self.rows().filter_map(regression).collect()
    }

    fn rows(&self) -> impl Iterator<Item = (&'static Metric, f64, f64)> {
        METRICS
            .iter()
            .filter_map(|it| Some((it, (it.read)(self.baseline)?, (it.read)(self.result)?)))
    }
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<16}{:>12}{:>12}{:>10}", "", "baseline", "result", "change")?;
        for (Metric { name, show, .. }, before, after) in self.rows() {
            let change = match before > 0.0 {
                true => format!("{:+.1}%", (after / before - 1.0) * 100.0),
                false => "-".into(),
            };
            writeln!(f, "{name:<16}{:>12}{:>12}{change:>10}", show(before), show(after))?;
        }
        differences(self.baseline, self.result).try_for_each(|it| writeln!(f, "changed: {it}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(records_per_sec: f64, latency_us: u64) -> RunResult {
        let mut result = RunResult::new();
        result.measured.records_per_sec = records_per_sec;
        result.measured.latency_us.extend([(latency_us, 1)]);
        result
    }

    #[test]
    fn only_a_change_for_the_worse_beyond_the_allowance_is_a_regression() {
        let baseline = &result(1000.0, 2000);
        let regressions = |result| Comparison { baseline, result: &result }.regressions(0.1);
        assert!(regressions(result(901.0, 2199)).is_empty());
        assert!(regressions(result(5000.0, 10)).is_empty());
        assert_eq!(
            regressions(result(899.0, 2300)),
            ["records/s regressed from 1,000 to 899", "p99 regressed from 2 ms to 2.3 ms"]
        );
        let mut failing = baseline.clone();
        failing.measured.records.not_written = 1;
        assert_eq!(regressions(failing), ["failed records regressed from 0 to 1"]);
    }
}
