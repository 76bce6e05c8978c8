//! Timings in fixed space.

use std::time::Duration;

/// Each doubling of microseconds is cut into eight buckets.
const STEP_BITS: u32 = 3;
/// About 71 minutes. Anything longer shares the last bucket.
const MAX_MICROS: u32 = u32::MAX;
const BUCKETS: usize = bucket_of(MAX_MICROS) + 1;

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
    buckets: [u64; BUCKETS],
    sum: Duration,
    max: Duration,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { buckets: [0; BUCKETS], sum: Duration::ZERO, max: Duration::ZERO }
    }
}

impl Histogram {
    pub fn record(&mut self, time: Duration) {
        self.buckets[bucket_of(time.as_micros().try_into().unwrap_or(MAX_MICROS))] += 1;
        self.sum = self.sum.saturating_add(time);
        self.max = self.max.max(time);
    }

    pub fn merge(&mut self, other: &Self) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(ours, theirs)| *ours += theirs);
        self.sum = self.sum.saturating_add(other.sum);
        self.max = self.max.max(other.max);
    }

    pub fn percentiles(&self) -> Percentiles {
        let count: u64 = self.buckets.iter().sum();
        let [p50, p99, p999] =
            [500, 990, 999].map(|thousandths| self.at_rank((count * thousandths).div_ceil(1000)));
        Percentiles { count, sum: self.sum, p50, p99, p999, max: self.max }
    }

    fn at_rank(&self, rank: u64) -> Duration {
        let mut seen = 0;
        let bucket = self.buckets[..BUCKETS - 1].iter().position(|count| {
            seen += count;
            seen >= rank
        });
        bucket.map_or(self.max, |bucket| start_of(bucket + 1).min(self.max))
    }
}

const fn bucket_of(micros: u32) -> usize {
    let shift = (micros | 1).ilog2().saturating_sub(STEP_BITS);
    ((shift << STEP_BITS) + (micros >> shift)) as usize
}

fn start_of(bucket: usize) -> Duration {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    Duration::from_micros(((bucket - (shift << STEP_BITS)) as u64) << shift)
}
