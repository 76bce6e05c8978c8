//! The lines that kafka-producer-perf-test prints. Scripts parse them, so every word matters.

use hdrhistogram::Histogram;
use kring::Stats;

use crate::result::per;

/// The acknowledged records of a phase. Times are nanoseconds since the start of the load.
pub struct AckStats {
    pub since: u64,
    bytes: u64,
    latency_us: Histogram<u64>,
}

impl AckStats {
    pub fn new(since: u64) -> Self {
        let latency_us = Histogram::new_with_max(1 << 32, 3).expect("the bounds are valid");
        Self { since, bytes: 0, latency_us }
    }

    pub fn add(&mut self, bytes: u32, latency: u64) {
        self.bytes += u64::from(bytes);
        self.latency_us.saturating_record(latency / 1000);
    }

    pub fn progress(&self, now: u64) -> String {
        format!("{}.\n", self.figures("", now, 1, 1))
    }

    /// `kind` stands before the word "records".
    pub fn total(&self, kind: &str, now: u64) -> String {
        let [p50, p95, p99, p999] = [0.5, 0.95, 0.99, 0.999]
            .map(|share| (self.latency_us.value_at_quantile(share) + 500) / 1000);
        let figures = self.figures(kind, now, 6, 2);
        format!("{figures}, {p50} ms 50th, {p95} ms 95th, {p99} ms 99th, {p999} ms 99.9th.\n")
    }

    fn figures(&self, kind: &str, now: u64, rate_digits: usize, time_digits: usize) -> String {
        let (count, seconds) = (self.latency_us.len(), now.saturating_sub(self.since) as f64 / 1e9);
        let rate = per(count as f64, seconds);
        let megabytes = per(self.bytes as f64 / f64::from(1 << 20), seconds);
        let (mean, max) = (self.latency_us.mean() / 1e3, self.latency_us.max() as f64 / 1e3);
        format!(
            "{count} {kind}records sent, {rate:.rate_digits$} records/sec ({megabytes:.2} MB/sec), \
             {mean:.time_digits$} ms avg latency, {max:.time_digits$} ms max latency"
        )
    }
}

/// Those of the Java producer's metrics that have a counterpart here.
pub fn metrics(stats: &Stats, client_id: &str) -> String {
    let total = stats.total();
    let failed = total.not_written + total.maybe_written;
    let rows = [
        ("batch-size-avg", per(total.wire_bytes as f64, total.batches as f64)),
        ("buffer-total-bytes", stats.budget as f64),
        ("compression-rate-avg", per(total.wire_bytes as f64, total.raw_bytes as f64)),
        ("connection-creation-total", total.connections as f64),
        ("record-error-total", failed as f64),
        ("record-send-total", (total.acknowledged + failed) as f64),
    ]
    .map(|(name, value)| (format!("producer-metrics:{name}:{{client-id={client_id}}}"), value));
    let width = rows.iter().map(|row| row.0.len()).max().unwrap_or(0);
    let rows = rows.map(|(name, value)| format!("{name:width$} : {value:.3}\n")).concat();
    format!("\n{:width$}   Value\n{rows}", "Metric Name")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_count_mebibytes_and_milliseconds() {
        let mut tally = AckStats::new(1_000_000_000);
        (0..98).for_each(|_| tally.add(32_768, 1_000_000));
        (0..2).for_each(|_| tally.add(32_768, 2_000_000));
        assert_eq!(
            tally.progress(3_000_000_000),
            "100 records sent, 50.0 records/sec (1.56 MB/sec), 1.0 ms avg latency, \
             2.0 ms max latency.\n"
        );
        assert_eq!(
            tally.total("steady state ", 3_000_000_000),
            "100 steady state records sent, 50.000000 records/sec (1.56 MB/sec), 1.02 ms avg \
             latency, 2.00 ms max latency, 1 ms 50th, 1 ms 95th, 2 ms 99th, 2 ms 99.9th.\n"
        );
    }
}
