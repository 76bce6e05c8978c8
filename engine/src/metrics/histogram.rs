//! Timings in fixed space.

use std::time::Duration;

/// About 71 minutes. Anything longer counts as this.
const MAX_MICROS: u64 = u32::MAX as u64;

/// The upper bounds of the buckets, in microseconds.
const BOUNDS: [u64; 19] = [
    50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 30_000_000, 60_000_000,
];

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
    in_bucket: [u64; BOUNDS.len()],
}

impl Percentiles {
    /// Bounds from 50 µs to 60 s, each with exactly how many timings were no longer than it.
    ///
    /// Unlike percentiles, these can be summed over producers, and subtracted to cover a span of time.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> + use<> {
        BOUNDS.into_iter().zip(self.in_bucket).scan(0, |total, (bound, count)| {
            *total += count;
            Some((Duration::from_micros(bound), *total))
        })
    }
}

#[derive(Clone, Debug)]
pub struct Histogram {
    micros: hdrhistogram::Histogram<u64>,
    in_bucket: [u64; BOUNDS.len()],
    sum: Duration,
    max: Duration,
}

impl Default for Histogram {
    fn default() -> Self {
        let micros = hdrhistogram::Histogram::new_with_max(MAX_MICROS, 1).expect("valid bounds");
        Self { micros, in_bucket: [0; _], sum: Duration::ZERO, max: Duration::ZERO }
    }
}

impl Histogram {
    pub fn record(&mut self, time: Duration) {
        self.micros.saturating_record(time.as_micros().min(MAX_MICROS.into()) as u64);
        let bucket = BOUNDS.partition_point(|bound| u128::from(bound * 1000) < time.as_nanos());
        self.in_bucket.get_mut(bucket).into_iter().for_each(|count| *count += 1);
        self.sum = self.sum.saturating_add(time);
        self.max = self.max.max(time);
    }

    pub fn merge(&mut self, other: &Self) {
        self.micros.add(&other.micros).expect("the bounds are the same");
        self.in_bucket.iter_mut().zip(other.in_bucket).for_each(|(ours, theirs)| *ours += theirs);
        self.sum = self.sum.saturating_add(other.sum);
        self.max = self.max.max(other.max);
    }

    pub fn percentiles(&self) -> Percentiles {
        let [p50, p99, p999] =
            [0.5, 0.99, 0.999].map(|it| match self.micros.value_at_quantile(it) {
                MAX_MICROS.. => self.max,
                micros => Duration::from_micros(micros + 1).min(self.max),
            });
        let Self { in_bucket, sum, max, .. } = *self;
        Percentiles { count: self.micros.len(), sum, p50, p99, p999, max, in_bucket }
    }
}
