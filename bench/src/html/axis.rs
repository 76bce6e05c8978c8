//! Where values lie along an axis, and which of them get a label.

use crate::units::{show_micros, show_rate};

/// Larger values are drawn at the axis's end.
const LARGEST: f64 = 1e20;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Count,
    Seconds,
    Micros,
    /// Microseconds, on a logarithmic scale.
    LogMicros,
    /// 1 is the 90th percentile, 2 the 99th, and so on.
    Nines,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Count => show_rate(value),
            Self::Seconds => format!("{} s", show_rate(value)),
            Self::Micros | Self::LogMicros => show_micros(value),
            Self::Nines => {
                let decimals = (value as usize).saturating_sub(2);
                format!("{:.decimals$}%", 100.0 - 100.0 * 0.1f64.powf(value))
            }
        }
    }
}

pub struct Axis {
    unit: Unit,
    /// At least two, rising. The first and the last are the axis's ends.
    ticks: Vec<f64>,
}

impl Axis {
    pub fn covering(unit: Unit, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values.fold((LARGEST, 0.0f64), |(low, high), value| {
            (low.min(value), high.max(value.min(LARGEST)))
        });
        let ticks = match unit {
            Unit::LogMicros => powers_of_ten(low.min(high), high),
            Unit::Nines => multiples(1.0, high.max(1.0)),
            _ => multiples(round_step(high.max(1.0) / 5.0), high.max(1.0)),
        };
        Self { unit, ticks }
    }

    /// From 0 at the first tick to 1 at the last.
    pub fn share(&self, value: f64) -> f64 {
        let (first, last) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        let value = value.clamp(first, last);
        match self.unit {
            Unit::LogMicros => (value / first).log(last / first),
            _ => value / last,
        }
    }

    pub fn labels(&self) -> impl Iterator<Item = (f64, String)> {
        self.ticks.iter().map(|&tick| (tick, self.unit.show(tick)))
    }
}

fn powers_of_ten(low: f64, high: f64) -> Vec<f64> {
    let first = low.max(1.0).log10().floor() as i32;
    let last = high.max(1.0).log10().ceil() as i32;
    (first..=last.max(first + 1)).map(|power| 10f64.powi(power)).collect()
}

fn multiples(step: f64, high: f64) -> Vec<f64> {
    (0..=(high / step).ceil() as u32).map(|n| f64::from(n) * step).collect()
}

/// 1, 2 or 5 times a power of ten.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    power * [1.0, 2.0, 5.0].into_iter().find(|n| n * power >= least).unwrap_or(10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(unit: Unit, values: &[f64]) -> String {
        let axis = Axis::covering(unit, values.iter().copied());
        axis.labels().map(|label| label.1).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        assert_eq!(labels(Unit::Count, &[7300.0]), "0|2,000|4,000|6,000|8,000");
        assert_eq!(labels(Unit::LogMicros, &[350.0, 12e3]), "100 us|1 ms|10 ms|100 ms");
        assert_eq!(labels(Unit::Nines, &[3.2]), "0%|90%|99%|99.9%|99.99%");
    }

    #[test]
    fn a_logarithmic_axis_puts_the_geometric_mean_in_the_middle() {
        let axis = Axis::covering(Unit::LogMicros, [100.0, 10_000.0].into_iter());
        assert!((axis.share(1000.0) - 0.5).abs() < 1e-9);
    }
}
