//! What was measured over one phase of a load.

use serde::{Deserialize, Serialize};

use super::count::bounded;
use super::{Consumed, Latency, MAX_COUNT, Trial};

/// Two rates that differ by less than this factor are not shown side by side.
const NOTABLE: f64 = 1.05;

/// The figures of the measured load, of its warm-up, or of one step.
///
/// A record belongs to the phase in which it was planned, whenever it was acknowledged. Traffic and
/// CPU time belong to the phase in which they were spent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// From the start of the phase to its end, or to its last acknowledgement if that is later.
    pub seconds: f64,
    /// The mean planned rate, or `None` for flat out.
    pub planned_rate: Option<f64>,
    pub records: RecordCounts,
    /// Keys and values of the acknowledged records.
    #[serde(deserialize_with = "bounded")]
    pub payload_bytes: u64,
    /// The batches as they were sent, after compression.
    #[serde(deserialize_with = "bounded")]
    pub wire_bytes: u64,
    #[serde(deserialize_with = "bounded")]
    pub requests: u64,
    #[serde(deserialize_with = "bounded")]
    pub batches: u64,
    /// User and system time of the generator and the producer, without the embedded mock.
    pub cpu_seconds: f64,
    /// What that traffic and CPU time were spent on. Only in a load of several phases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_clock: Option<ByClock>,

    // `derive` computes these from the totals above.
    pub records_per_sec: f64,
    pub payload_bytes_per_sec: f64,
    pub wire_bytes_per_sec: f64,
    pub cpu_ns_per_record: f64,

    /// From the planned send time to the acknowledgement.
    pub latency_us: Latency,
    /// From the time at which the record was really sent.
    pub uncorrected_latency_us: Latency,
    /// The generator itself could not keep to the plan, so the latencies overstate the cluster's.
    pub generator_behind: bool,

    /// Only with readers, as is the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumed: Option<Consumed>,
    /// From the planned send time to the read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_to_end_latency_us: Option<Latency>,
    /// Only for a step of `capacity`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
}

/// The time from the start of a phase to that of the next, or to the load's last result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ByClock {
    pub seconds: f64,
    /// Records acknowledged in that time, whichever phase planned them.
    #[serde(deserialize_with = "bounded")]
    pub acked: u64,
}

impl Measurement {
    pub fn by_clock(&self) -> ByClock {
        self.by_clock.unwrap_or(ByClock { seconds: self.seconds, acked: self.records.acked })
    }

    /// The rate by the clock, if it is higher, as when records of an earlier phase ran late.
    pub fn higher_rate_by_clock(&self) -> Option<f64> {
        let rate = self.by_clock.map(|it| per(it.acked as f64, it.seconds))?;
        (rate > self.records_per_sec * NOTABLE).then_some(rate)
    }

    /// Fills in the rates.
    pub fn derive(&mut self) {
        let by_clock = self.by_clock();
        self.records_per_sec = per(self.records.acked as f64, self.seconds);
        self.payload_bytes_per_sec = per(self.payload_bytes as f64, self.seconds);
        self.wire_bytes_per_sec = per(self.wire_bytes as f64, by_clock.seconds);
        self.cpu_ns_per_record = per(self.cpu_seconds * 1e9, by_clock.acked as f64);
        if let Some(consumed) = &mut self.consumed {
            consumed.per_sec = per(consumed.records as f64, consumed.seconds);
        }
    }

    /// Adds a measurement that was taken at the same time, by another worker.
    pub fn merge(&mut self, other: &Self) {
        let (ours, theirs) = (self.by_clock(), other.by_clock());
        self.by_clock = self.by_clock.or(other.by_clock).map(|_| ByClock {
            seconds: ours.seconds.max(theirs.seconds),
            acked: ours.acked + theirs.acked,
        });
        self.seconds = self.seconds.max(other.seconds);
        self.planned_rate = self.planned_rate.zip(other.planned_rate).map(|(a, b)| a + b);
        self.records.merge(&other.records);
        self.payload_bytes += other.payload_bytes;
        self.wire_bytes += other.wire_bytes;
        self.requests += other.requests;
        self.batches += other.batches;
        self.cpu_seconds += other.cpu_seconds;
        self.latency_us.merge(&other.latency_us);
        self.uncorrected_latency_us.merge(&other.uncorrected_latency_us);
        self.generator_behind |= other.generator_behind;
        merge_optional(&mut self.consumed, &other.consumed, Consumed::merge);
        merge_optional(
            &mut self.end_to_end_latency_us,
            &other.end_to_end_latency_us,
            Latency::merge,
        );
        self.derive();
    }

    /// The latency quantile that goals are held against: failed and never-sent records count as
    /// endless. `None` if the quantile falls among those, or there are no records.
    pub fn goal_latency_us(&self, share: f64) -> Option<u64> {
        let missing = self.records.failed() + self.records.never_sent;
        self.latency_us.quantile_with_missing(share, missing)
    }

    /// The same from end to end, where unread records count as endless too.
    pub fn goal_end_to_end_us(&self, share: f64) -> Option<u64> {
        let consumed = self.consumed.as_ref()?;
        let unwritten = consumed.reads_of(self.records.failed() + self.records.never_sent);
        let missing = unwritten.saturating_add(consumed.backlog).min(MAX_COUNT);
        self.end_to_end_latency_us.as_ref()?.quantile_with_missing(share, missing)
    }

    /// `None` without readers, or if they read nothing.
    pub fn end_to_end_us(&self, share: f64) -> Option<f64> {
        let latency = self.end_to_end_latency_us.as_ref().filter(|it| !it.is_empty())?;
        Some(latency.quantile(share) as f64)
    }

    /// For a whole load, from what was written and read.
    pub fn count_backlog(&mut self) {
        self.consumed.iter_mut().for_each(|consumed| consumed.count_backlog(self.records.acked));
    }
}

pub fn merge_optional<T: Clone>(
    whole: &mut Option<T>,
    part: &Option<T>,
    merge: impl FnOnce(&mut T, &T),
) {
    match (whole.as_mut(), part) {
        (Some(whole), Some(part)) => merge(whole, part),
        (None, part) => whole.clone_from(part),
        (Some(_), None) => {}
    }
}

/// A quotient that JSON can hold: zero where the divisor is.
pub fn per(amount: f64, divisor: f64) -> f64 {
    if divisor > 0.0 { amount / divisor } else { 0.0 }
}

/// `sent` is the sum of `acked`, `not_written` and `maybe_written`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordCounts {
    #[serde(deserialize_with = "bounded")]
    pub sent: u64,
    #[serde(deserialize_with = "bounded")]
    pub acked: u64,
    #[serde(deserialize_with = "bounded")]
    pub not_written: u64,
    #[serde(deserialize_with = "bounded")]
    pub maybe_written: u64,
    /// Planned, but still waiting for their turn when the load ended.
    #[serde(deserialize_with = "bounded")]
    pub never_sent: u64,
}

impl RecordCounts {
    pub fn failed(&self) -> u64 {
        self.not_written + self.maybe_written
    }

    pub fn merge(&mut self, other: &Self) {
        self.sent += other.sent;
        self.acked += other.acked;
        self.not_written += other.not_written;
        self.maybe_written += other.maybe_written;
        self.never_sent += other.never_sent;
    }
}

/// The load over time, warm-up included. Here a record counts when its result arrives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// A power of two. Point `i` starts `i * interval_seconds` after the start.
    pub interval_seconds: u32,
    /// The last one may cover less than an interval.
    pub points: Vec<Point>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    #[serde(deserialize_with = "bounded")]
    pub acked: u64,
    #[serde(deserialize_with = "bounded")]
    pub failed: u64,
    #[serde(deserialize_with = "bounded")]
    pub payload_bytes: u64,
    /// In coarse buckets.
    pub latency_us: Latency,
    /// Reads, those of aborted records included.
    #[serde(default, deserialize_with = "bounded", skip_serializing_if = "is_zero")]
    pub fetched: u64,
    #[serde(default, skip_serializing_if = "Latency::is_empty")]
    pub end_to_end_latency_us: Latency,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Default for Series {
    fn default() -> Self {
        Self { interval_seconds: 1, points: Vec::new() }
    }
}

impl Series {
    /// Intervals widen to keep to this number, so memory is flat however long the load.
    const MAX_POINTS: u64 = 256;

    /// Merging may join all the points into one, so their samples are bounded together.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let samples = |it: &Point| it.latency_us.count().max(it.end_to_end_latency_us.count());
        if !self.interval_seconds.is_power_of_two() {
            Err("the interval of its series is not a power of two")
        } else if self.points.len() as u64 > Self::MAX_POINTS {
            Err("its series has too many points")
        } else if self.points.iter().map(samples).sum::<u64>() > MAX_COUNT {
            Err("its series has too many samples")
        } else {
            Ok(())
        }
    }

    /// Adds to the point that covers this second of the load.
    pub fn add(&mut self, second: u64, point: &Point) {
        let second = second.min(u32::MAX.into());
        self.interval_seconds = self.interval_seconds.max(1);
        while second / u64::from(self.interval_seconds) >= Self::MAX_POINTS {
            self.widen();
        }
        let index = (second / u64::from(self.interval_seconds)) as usize;
        if self.points.len() <= index {
            self.points.resize_with(index + 1, Point::default);
        }
        self.points[index].merge(point);
    }

    /// Doubles the interval.
    pub fn widen(&mut self) {
        let join = |pair: &[Point]| {
            let mut joined = Point::default();
            pair.iter().for_each(|point| joined.merge(point));
            joined
        };
        self.points = self.points.chunks(2).map(join).collect();
        self.interval_seconds = self.interval_seconds.saturating_mul(2);
    }
}

impl Point {
    pub fn merge(&mut self, other: &Self) {
        self.acked = self.acked.saturating_add(other.acked);
        self.failed = self.failed.saturating_add(other.failed);
        self.payload_bytes = self.payload_bytes.saturating_add(other.payload_bytes);
        self.latency_us.merge(&other.latency_us);
        self.fetched = self.fetched.saturating_add(other.fetched);
        self.end_to_end_latency_us.merge(&other.end_to_end_latency_us);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_widens_and_loses_nothing() {
        let mut series = Series::default();
        for second in 0..1000 {
            series.add(second, &Point { acked: second, ..Point::default() });
        }
        assert_eq!((series.interval_seconds, series.points.len()), (4, 250));
        assert_eq!(series.points[1].acked, 4 + 5 + 6 + 7);
        assert_eq!(series.points.iter().map(|point| point.acked).sum::<u64>(), 999 * 500);
    }

    #[test]
    fn the_counts_of_a_point_saturate() {
        let most = u64::MAX;
        let full = Point { acked: most, failed: most, payload_bytes: most, ..Point::default() };
        let mut sum = full.clone();
        sum.merge(&full);
        assert_eq!(sum, full);
    }
}
