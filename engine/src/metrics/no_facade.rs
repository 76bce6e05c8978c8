//! In place of `facade.rs`, without the feature `metrics`.

use super::{Measurement, Stats};
use crate::time::Time;

pub struct Facade;

impl Facade {
    pub fn new(_: &str, _: usize) -> Self {
        Self
    }

    pub fn record(&self, _: usize, _: &[Measurement]) {}

    pub fn publish(&self, _: Time, _: impl FnOnce() -> Stats) -> Time {
        Time::NEVER
    }
}
