//! A stretch of time in which a driver sends, and the three schedules that can fill it.

use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Window {
    start: Instant,
    pub end: Instant,
    rate: u32,
}

impl Window {
    pub(crate) fn open(length: Duration, rate: u32) -> Self {
        let start = Instant::now();
        Self { start, end: start + length, rate }
    }

    /// Record numbers until time is up. The clock is read too seldom to show in the cost.
    pub fn flat(self) -> impl Iterator<Item = usize> {
        (0..).take_while(move |index| index % 256 != 0 || Instant::now() < self.end)
    }

    /// Record numbers, each with its planned send time. The driver does the waiting.
    pub fn paced(self) -> impl Iterator<Item = (usize, Instant)> {
        let step = Duration::from_secs(1) / self.rate;
        (0..)
            .map(move |index| (index as usize, self.start + step * index))
            .take_while(move |&(_, planned)| planned < self.end)
    }

    /// Operation numbers until time is up. Each turn of the caller's loop is one latency.
    pub fn timed(self, latencies: &mut Latencies) -> impl Iterator<Item = usize> {
        let mut began = None;
        (0..).take_while(move |_| {
            if let Some(began) = began {
                latencies.since(began);
            }
            *began.insert(Instant::now()) < self.end
        })
    }
}

/// Every sample, in microseconds.
#[derive(Default)]
pub struct Latencies(Vec<f32>);

impl Latencies {
    #[inline]
    pub fn since(&mut self, start: Instant) {
        let elapsed = start.elapsed();
        self.0.push(elapsed.as_secs_f32() * 1e6);
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn percentiles(mut self) -> impl Iterator<Item = (&'static str, f64)> {
        self.0.sort_unstable_by(f32::total_cmp);
        let ranks = [("p50_us", 500), ("p99_us", 990), ("p999_us", 999), ("max_us", 1000)];
        ranks.into_iter().filter_map(move |(name, per_mille)| {
            let rank = (self.0.len() * per_mille).div_ceil(1000).checked_sub(1)?;
            Some((name, f64::from(self.0[rank])))
        })
    }
}

pub fn sleep_until(time: Instant) {
    if let Some(rest) = time.checked_duration_since(Instant::now()) {
        std::thread::sleep(rest);
    }
}
