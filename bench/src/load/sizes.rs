//! The sizes of generated values.

use std::fmt;
use std::str::FromStr;

use crate::units;

pub const MAX_SIZE: usize = 256 << 20;

/// `100`, `100..1KiB`, or a mixture with weights: `100:9,1KiB..4KiB:1`.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueSizes(Vec<SizeRange>);

#[derive(Clone, Debug, PartialEq)]
struct SizeRange {
    least: usize,
    most: usize,
    weight: u32,
}

impl ValueSizes {
    pub fn exactly(size: usize) -> Self {
        Self(vec![SizeRange { least: size, most: size, weight: 1 }])
    }

    pub fn largest(&self) -> usize {
        self.0.iter().map(|range| range.most).max().unwrap_or(0)
    }

    pub fn draw(&self, random: &mut fastrand::Rng) -> usize {
        let mut roll = random.i64(0..self.0.iter().map(|range| i64::from(range.weight)).sum());
        let range = self.0.iter().find(|range| {
            roll -= i64::from(range.weight);
            roll < 0
        });
        range.map_or(0, |range| random.usize(range.least..=range.most))
    }
}

impl Default for ValueSizes {
    fn default() -> Self {
        Self::exactly(100)
    }
}

impl FromStr for ValueSizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |text: &str| {
            let (span, weight) = text.split_once(':').unwrap_or((text, "1"));
            let (least, most) = span.split_once("..").unwrap_or((span, span));
            let (least, most) = (units::size(least)?, units::size(most)?);
            let weight = units::count(weight)?.try_into().map_err(|_| "a weight is too large")?;
            match most {
                _ if least > most => Err("a range goes from the smaller size to the larger".into()),
                ..=MAX_SIZE => Ok(SizeRange { least, most, weight }),
                _ => Err("must be at most 256MiB".into()),
            }
        };
        // "1,000" must not pass as a mixture of 1 and 0.
        if text.contains(',') && !text.split(',').all(|range| range.contains(':')) {
            return Err("each size of a mixture needs a weight, as in 100:9,1KiB:1".into());
        }
        text.split(',').map(range).collect::<Result<_, String>>().map(Self)
    }
}

impl fmt::Display for ValueSizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |&SizeRange { least, most, weight }| {
            let span = if least == most { least.to_string() } else { format!("{least}..{most}") };
            if self.0.len() == 1 { span } else { format!("{span}:{weight}") }
        };
        f.write_str(&self.0.iter().map(range).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mixture_is_drawn_by_weight() {
        let sizes: ValueSizes = "100:9,1KiB..2KiB:1".parse().unwrap();
        assert_eq!((sizes.to_string().as_str(), sizes.largest()), ("100:9,1024..2048:1", 2048));
        let mut random = fastrand::Rng::with_seed(1);
        let large: Vec<_> =
            (0..10_000).map(|_| sizes.draw(&mut random)).filter(|&size| size != 100).collect();
        assert!(large.len().abs_diff(1000) < 100);
        assert!(large.iter().all(|size| (1024..=2048).contains(size)));
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for text in ["1,000", "9..1", "1GiB", "100:0", "1.5", ""] {
            assert!(text.parse::<ValueSizes>().is_err(), "{text}");
        }
    }
}
