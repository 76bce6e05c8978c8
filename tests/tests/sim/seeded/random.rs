//! The choices of one seed.

use std::cell::RefCell;
use std::ops::Range;
use std::time::Duration;

pub struct Random(RefCell<fastrand::Rng>);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed).fork().into())
    }

    pub fn in_range(&self, range: Range<u32>) -> u32 {
        self.0.borrow_mut().u32(range)
    }

    pub fn one_in(&self, count: u32) -> bool {
        self.in_range(0..count) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.in_range(0..choices.len() as u32) as usize].clone()
    }

    pub fn millis(&self, choices: &[u64]) -> Duration {
        Duration::from_millis(self.pick(choices))
    }

    /// Half of the spans are of the bound's order, and the rest up to 1,000 times shorter.
    pub fn span(&self, bound: Duration) -> Duration {
        bound / 1000 * self.in_range(0..1000) / self.pick(&[1, 1, 1, 10, 100, 1000])
    }
}
