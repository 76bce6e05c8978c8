//! Rate limits.

use std::time::Duration;

/// A queue that serves units at a fixed rate, in order of arrival.
#[derive(Default)]
pub(crate) struct RateLimiter {
    per_second: Option<u64>,
    busy_until: Duration,
}

impl RateLimiter {
    /// With `None`, everything is done at once. The rate must not be 0.
    pub fn new(per_second: Option<u64>) -> RateLimiter {
        RateLimiter { per_second, busy_until: Duration::ZERO }
    }

    /// Queues units that arrive at `arrival`, and returns when they are done.
    pub fn charge(&mut self, arrival: Duration, units: u64) -> Duration {
        let Some(per_second) = self.per_second else { return arrival };
        let nanos = u128::from(units) * 1_000_000_000 / u128::from(per_second);
        let work = Duration::from_nanos(u64::try_from(nanos).unwrap_or(u64::MAX));
        self.busy_until = self.busy_until.max(arrival).saturating_add(work);
        self.busy_until
    }
}
