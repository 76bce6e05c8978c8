//! Latency distributions that are stored whole, so that they merge exactly.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::MAX_COUNT;

/// A distribution of microseconds. Its JSON has the usual percentiles, and the histogram.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "LatencyJson", try_from = "LatencyJson")]
pub struct Latency {
    /// The highest value of each bucket that has samples, and their number.
    buckets: BTreeMap<u64, u64>,
}

impl Latency {
    pub fn count(&self) -> u64 {
        self.buckets.values().sum()
    }

    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }

    /// Zero if there are no samples, as are the percentiles.
    pub fn mean(&self) -> f64 {
        let sum: f64 = self.buckets().map(|(value, count)| value as f64 * count as f64).sum();
        sum / self.count().max(1) as f64
    }

    pub fn max(&self) -> u64 {
        self.buckets.last_key_value().map_or(0, |(&value, _)| value)
    }

    /// The value that this share of the samples, from 0 to 1, does not exceed.
    pub fn quantile(&self, share: f64) -> u64 {
        self.quantile_with_missing(share, 0).unwrap_or(0)
    }

    /// Counts `missing` further samples as endless. `None` if the quantile is one of those.
    pub fn quantile_with_missing(&self, share: f64, missing: u64) -> Option<u64> {
        // The allowance keeps 0.07 * 100 from rounding up to 8.
        let rank = (share * (self.count() + missing) as f64 - 1e-9).ceil() as u64;
        let mut seen = 0;
        self.buckets().find_map(|(value, count)| {
            seen += count;
            (seen >= rank).then_some(value)
        })
    }

    /// Values and their counts, in rising order.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        self.buckets.iter().map(|(&value, &count)| (value, count))
    }

    pub fn merge(&mut self, other: &Self) {
        self.extend(other.buckets());
    }

    /// The same samples in buckets up to 1/16 wide, for the many small histograms of a result.
    pub fn coarse(&self) -> Self {
        let widen = |value: u64| value | (u64::MAX >> 5).unbounded_shr(value.leading_zeros());
        self.buckets().map(|(value, count)| (widen(value), count)).collect()
    }
}

impl Extend<(u64, u64)> for Latency {
    fn extend<T: IntoIterator<Item = (u64, u64)>>(&mut self, samples: T) {
        for (value, count) in samples.into_iter().filter(|&(_, count)| count > 0) {
            *self.buckets.entry(value).or_default() += count;
        }
    }
}

/// From values and their counts.
impl FromIterator<(u64, u64)> for Latency {
    fn from_iter<T: IntoIterator<Item = (u64, u64)>>(samples: T) -> Self {
        let mut latency = Self::default();
        latency.extend(samples);
        latency
    }
}

impl From<&Histogram<u64>> for Latency {
    fn from(histogram: &Histogram<u64>) -> Self {
        histogram.iter_recorded().map(|at| (at.value_iterated_to(), at.count_at_value())).collect()
    }
}

/// All but the histogram is derived from it, and is there for other readers.
#[derive(Serialize, Deserialize)]
struct LatencyJson {
    count: u64,
    mean: f64,
    p50: u64,
    p95: u64,
    p99: u64,
    p999: u64,
    max: u64,
    /// `value:count` pairs with spaces between them.
    histogram: String,
}

impl From<Latency> for LatencyJson {
    fn from(latency: Latency) -> Self {
        let pairs: Vec<_> = latency.buckets().map(|(value, n)| format!("{value}:{n}")).collect();
        Self {
            count: latency.count(),
            mean: (latency.mean() * 10.0).round() / 10.0,
            p50: latency.quantile(0.5),
            p95: latency.quantile(0.95),
            p99: latency.quantile(0.99),
            p999: latency.quantile(0.999),
            max: latency.max(),
            histogram: pairs.join(" "),
        }
    }
}

impl TryFrom<LatencyJson> for Latency {
    type Error = &'static str;

    fn try_from(stored: LatencyJson) -> Result<Self, Self::Error> {
        let pair = |text: &str| {
            let (value, count) = text.split_once(':')?;
            Some((value.parse().ok()?, count.parse().ok()?))
        };
        let pairs: Option<Vec<(u64, u64)>> =
            stored.histogram.split_whitespace().map(pair).collect();
        let pairs = pairs.ok_or("a histogram is not a list of value:count pairs")?;
        let total = pairs.iter().try_fold(0u64, |sum, pair| sum.checked_add(pair.1));
        if total != Some(stored.count) || stored.count > MAX_COUNT {
            return Err("a histogram does not add up to its count");
        }
        Ok(pairs.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded(samples: &[u64]) -> Latency {
        let mut histogram = Histogram::new(3).unwrap();
        samples.iter().for_each(|&sample| histogram.record(sample).unwrap());
        Latency::from(&histogram)
    }

    #[test]
    fn stored_halves_merge_into_the_distribution_of_all_samples() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut samples: Vec<_> = (0..10_000).map(|n| random.u64(..100 + n * n)).collect();
        let stored = |part| {
            let json = serde_json::to_string(&recorded(part)).unwrap();
            serde_json::from_str::<Latency>(&json).unwrap()
        };
        let mut merged = stored(&samples[..3000]);
        merged.merge(&stored(&samples[3000..]));
        assert_eq!(merged, recorded(&samples));

        samples.sort_unstable();
        for (share, rank) in [(0.5, 5000), (0.99, 9900), (0.999, 9990), (1.0, 10_000)] {
            let exact = samples[rank - 1];
            assert!((exact..=exact + exact / 1000).contains(&merged.quantile(share)));
            assert!((exact..=exact + exact / 15).contains(&merged.coarse().quantile(share)));
        }
    }

    #[test]
    fn missing_samples_push_quantiles_up() {
        let latency: Latency = (1..=99).map(|value| (value, 1)).collect();
        assert_eq!(latency.quantile_with_missing(0.99, 1), Some(99));
        assert_eq!(latency.quantile_with_missing(0.99, 2), None);
        assert_eq!(latency.quantile_with_missing(0.5, 99), Some(99));
    }
}
