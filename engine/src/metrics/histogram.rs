//! Timings in fixed space.

use std::time::Duration;

/// About 71 minutes. Anything longer counts as this.
const MAX_MICROS: u64 = u32::MAX as u64;

/// A summary of timings. All is zero while `count` is.
///
/// A percentile is rounded up, by at most an eighth plus a microsecond. One that is beyond an hour
/// may be given as `max`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Percentiles {
    /// How many timings there are.
    pub count: u64,
    /// Their exact sum.
    pub sum: Duration,
    /// The median.
    pub p50: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The 99.9th percentile.
    pub p999: Duration,
    /// The longest, exactly.
    pub max: Duration,
}

#[derive(Clone, Debug)]
pub struct Histogram {
    micros: hdrhistogram::Histogram<u64>,
    sum: Duration,
    max: Duration,
}

impl Default for Histogram {
    fn default() -> Self {
        let micros = hdrhistogram::Histogram::new_with_max(MAX_MICROS, 1).expect("valid bounds");
        Self { micros, sum: Duration::ZERO, max: Duration::ZERO }
    }
}

impl Histogram {
    pub fn record(&mut self, time: Duration) {
        self.micros.saturating_record(time.as_micros().min(MAX_MICROS.into()) as u64);
        self.sum = self.sum.saturating_add(time);
        self.max = self.max.max(time);
    }

    pub fn merge(&mut self, other: &Self) {
        self.micros.add(&other.micros).expect("the bounds are the same");
        self.sum = self.sum.saturating_add(other.sum);
        self.max = self.max.max(other.max);
    }

    pub fn percentiles(&self) -> Percentiles {
        let [p50, p99, p999] =
            [0.5, 0.99, 0.999].map(|it| match self.micros.value_at_quantile(it) {
                MAX_MICROS.. => self.max,
                micros => Duration::from_micros(micros + 1).min(self.max),
            });
        Percentiles { count: self.micros.len(), sum: self.sum, p50, p99, p999, max: self.max }
    }
}
