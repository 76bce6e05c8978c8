//! Keys, which are numbers in decimal text.

use std::f64::consts::LN_2;
use std::fmt;
use std::str::FromStr;

use crate::units;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keys {
    None,
    Sequential,
    /// So many keys, in turn.
    Cycle(u64),
    Uniform(u64),
    /// Key `k` comes up in proportion to `1 / (k + 1)`.
    Zipf(u64),
}

impl Keys {
    /// The key of the record at this place in the load.
    pub fn draw(self, place: u64, random: &mut fastrand::Rng) -> Option<Key> {
        let mut number = match self {
            Self::None => return None,
            Self::Sequential => place,
            Self::Cycle(count) => place % count,
            Self::Uniform(count) => random.u64(..count),
            Self::Zipf(count) => zipf_rank(count, random) - 1,
        };
        let mut key = Key { text: [0; Key::MAX_LEN], start: Key::MAX_LEN };
        loop {
            key.start -= 1;
            key.text[key.start] = b'0' + (number % 10) as u8;
            number /= 10;
            if number == 0 {
                return Some(key);
            }
        }
    }
}

pub struct Key {
    text: [u8; Self::MAX_LEN],
    start: usize,
}

impl Key {
    pub const MAX_LEN: usize = 20;

    pub fn bytes(&self) -> &[u8] {
        &self.text[self.start..]
    }
}

/// Draws from the continuous 1/x, and rejects some to make it exact for whole ranks.
fn zipf_rank(count: u64, random: &mut fastrand::Rng) -> u64 {
    loop {
        let rank = (count as f64 + 1.0).powf(random.f64()).floor();
        let acceptance = random.f64();
        if acceptance < LN_2 || acceptance * rank * rank.recip().ln_1p() < LN_2 {
            return (rank as u64).min(count);
        }
    }
}

impl FromStr for Keys {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.split_once(':')) {
            ("none", _) => Ok(Self::None),
            ("sequential", _) => Ok(Self::Sequential),
            (_, Some(("sequential", count))) => units::count(count).map(Self::Cycle),
            (_, Some(("uniform", count))) => units::count(count).map(Self::Uniform),
            (_, Some(("zipf", count))) => units::count(count).map(Self::Zipf),
            _ => Err("expected none, sequential, sequential:N, uniform:N or zipf:N".into()),
        }
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Sequential => f.write_str("sequential"),
            Self::Cycle(count) => write!(f, "sequential:{count}"),
            Self::Uniform(count) => write!(f, "uniform:{count}"),
            Self::Zipf(count) => write!(f, "zipf:{count}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draw(keys: &str, count: u64) -> Vec<usize> {
        let (keys, mut random) = (keys.parse::<Keys>().unwrap(), fastrand::Rng::with_seed(3));
        let mut key = |place| {
            let key = keys.draw(place, &mut random).unwrap();
            str::from_utf8(key.bytes()).unwrap().parse().unwrap()
        };
        (0..count).map(&mut key).collect()
    }

    #[test]
    fn keys_follow_their_distribution() {
        assert_eq!(draw("sequential", 101), (0..101).collect::<Vec<_>>());
        assert_eq!(draw("sequential:3", 5), [0, 1, 2, 0, 1]);
        for (keys, shares) in [("uniform:4", [0.25; 4]), ("zipf:4", [0.48, 0.24, 0.16, 0.12])] {
            let mut seen = [0.0f64; 4];
            draw(keys, 100_000).into_iter().for_each(|key| seen[key] += 1e-5);
            assert!(seen.iter().zip(shares).all(|(a, b)| (a - b).abs() < 0.005), "{seen:?}");
        }
    }

    #[test]
    fn a_distribution_needs_keys_to_draw_from() {
        assert!(
            ["zipf", "zipf:0", "uniform:x", "random"].iter().all(|k| k.parse::<Keys>().is_err())
        );
    }
}
