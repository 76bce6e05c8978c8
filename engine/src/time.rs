//! Time as the state machines see it.

use std::ops::{Add, Sub};
use std::time::Duration;

/// Nanoseconds on a monotonic clock. Arithmetic saturates, so any `Duration` is a valid timeout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    /// The deadline of something that is not waited for.
    pub const NEVER: Self = Self(u64::MAX);
    /// A deadline that has always passed.
    pub const AT_ONCE: Self = Self(0);

    pub fn checked_sub(self, span: Duration) -> Option<Self> {
        self.0.checked_sub(span.as_nanos().try_into().ok()?).map(Self)
    }
}

/// The clocks, read once for a turn.
#[derive(Clone, Copy)]
pub struct Now {
    pub monotonic: Time,
    pub since_boot: Time,
    pub wall_ms: i64,
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
