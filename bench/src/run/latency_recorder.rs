//! A histogram that is cheap to add to.

use hdrhistogram::Histogram;

use crate::result::Latency;

/// Microseconds, to three digits.
pub struct LatencyRecorder(Histogram<u64>);

impl Default for LatencyRecorder {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are allowed"))
    }
}

impl LatencyRecorder {
    #[inline]
    pub fn record(&mut self, micros: u64) {
        self.0.record(micros).expect("the histogram grows to fit");
    }

    pub fn latency(&self) -> Latency {
        Latency::from(&self.0)
    }

    /// For a point of the series. It starts again from empty.
    pub fn take_coarse(&mut self) -> Latency {
        let coarse = self.latency().coarse();
        self.0.reset();
        coarse
    }
}
