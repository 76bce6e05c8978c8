//! The system's clocks, and a virtual one for simulations.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::time::{ClockId, clock_gettime};

use crate::time::Time;

/// Where callers' threads and the I/O loop read the time.
#[derive(Clone, Debug)]
pub enum Clock {
    /// `CLOCK_MONOTONIC`, and `CLOCK_REALTIME` for timestamps.
    System,
    Virtual(Arc<VirtualClock>),
}

/// A clock that a simulation moves by hand.
#[derive(Debug, Default)]
pub struct VirtualClock {
    pub monotonic_ns: AtomicU64,
    /// The wall clock when the monotonic one read zero. Changing it steps the wall clock.
    pub wall_origin_ms: AtomicU64,
    /// How long the machine has been suspended, which the monotonic clock leaves out.
    pub suspended_ns: AtomicU64,
}

impl Clock {
    pub fn now(&self) -> Time {
        match self {
            Self::System => read(ClockId::Monotonic),
            Self::Virtual(clock) => Time(clock.monotonic_ns.load(Relaxed)),
        }
    }

    /// Unlike [`Self::now`], this runs while the machine is suspended, as a broker's clock does.
    pub fn since_boot(&self) -> Time {
        match self {
            Self::System => read(ClockId::Boottime),
            Self::Virtual(clock) => Time(self.now().0 + clock.suspended_ns.load(Relaxed)),
        }
    }

    /// Five times cheaper than [`Self::now`], and up to one kernel tick behind it.
    #[inline]
    pub fn coarse_now() -> Time {
        read(ClockId::MonotonicCoarse)
    }

    /// Milliseconds since 1970.
    pub fn wall_ms(&self) -> i64 {
        self.read_wall(ClockId::Realtime)
    }

    /// Five times cheaper than [`Self::wall_ms`], and up to one kernel tick behind it.
    #[inline]
    pub fn coarse_wall_ms(&self) -> i64 {
        self.read_wall(ClockId::RealtimeCoarse)
    }

    #[inline]
    fn read_wall(&self, id: ClockId) -> i64 {
        match self {
            Self::System => {
                let now = clock_gettime(id);
                now.tv_sec * 1000 + i64::from(now.tv_nsec as u32 / 1_000_000)
            }
            Self::Virtual(clock) => {
                (clock.wall_origin_ms.load(Relaxed) + self.now().0 / 1_000_000) as i64
            }
        }
    }
}

#[inline]
fn read(id: ClockId) -> Time {
    let now = clock_gettime(id);
    Time(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}
