//! The result of a sweep.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SweepResult {
    /// These six are as in the result of the first run.
    pub format: u64,
    pub version: String,
    pub started_at_ms: u64,
    pub cluster_id: Option<String>,
    pub command: Option<String>,
    /// Without the settings in which runs differ.
    pub config: BTreeMap<String, String>,
    /// The flags that vary.
    pub varied: Vec<String>,
    pub combinations: Vec<Combination>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Combination {
    /// One for each flag that varies.
    pub values: Vec<String>,
    pub runs: u32,
    /// Records, over all its runs.
    pub failed_or_unsent: u64,
    /// By the names that the CSV gives them.
    pub figures: BTreeMap<String, Spread>,
    /// What went wrong in its runs, or must be known about them.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
    /// In the order in which they ran.
    pub runs: Vec<f64>,
}

impl SweepResult {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        match self.combinations.iter().all(|it| it.values.len() == self.varied.len()) {
            true => Ok(()),
            false => Err("a combination lacks a value for each flag that varies"),
        }
    }
}

impl Spread {
    pub fn add(&mut self, value: f64) {
        self.runs.push(value);
        let mut sorted = self.runs.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        self.median = (sorted[last / 2] + sorted[sorted.len() / 2]) / 2.0;
        (self.min, self.max) = (sorted[0], sorted[last]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spread_is_the_median_and_both_extremes() {
        let mut spread = Spread::default();
        for (value, expected) in [
            (9.0, [9.0; 3]),
            (1.0, [5.0, 1.0, 9.0]),
            (2.0, [2.0, 1.0, 9.0]),
            (4.0, [3.0, 1.0, 9.0]),
        ] {
            spread.add(value);
            assert_eq!([spread.median, spread.min, spread.max], expected);
        }
    }
}
