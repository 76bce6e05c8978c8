//! Until when a request or a reply waits.

use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub until: Duration,
    /// A fault set it, and a release ends it.
    pub is_hold: bool,
}

impl Wait {
    pub const NONE: Wait = Wait::until(Duration::ZERO);

    pub const fn until(until: Duration) -> Wait {
        Wait { until, is_hold: false }
    }

    pub fn is_held(&self, now: Duration) -> bool {
        self.is_hold && self.until > now
    }

    pub fn release(&mut self) {
        if self.is_hold {
            self.until = Duration::ZERO;
        }
    }
}
