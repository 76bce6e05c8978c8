//! Quantities with units: parsers for flags (clap's `value_parser`), and their printed forms.

use std::time::Duration;

const TIME_UNITS: &[(&str, f64)] = &[
    ("ns", 1e-9),
    ("us", 1e-6),
    ("µs", 1e-6),
    ("ms", 1e-3),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
    ("d", 86_400.0),
];
const COUNT_UNITS: &[(&str, f64)] = &[("", 1.0), ("k", 1e3), ("K", 1e3), ("M", 1e6), ("G", 1e9)];
const RATIO_UNITS: &[(&str, f64)] = &[("", 1.0), ("%", 0.01)];

const MAX_SECONDS: f64 = 3650.0 * 86_400.0;
const MAX_WHOLE: f64 = 1e15;
pub const MIN_RATE: f64 = 0.001;
pub const MAX_RATE: f64 = 1e9;

/// `200us`, `1.5s`, `7d`, or a bare `0`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = if text.trim() == "0" { 0.0 } else { quantity(text, TIME_UNITS)? };
    if seconds > MAX_SECONDS {
        return Err("must be at most 3650d".into());
    }
    Ok(Duration::from_nanos((seconds * 1e9).round() as u64))
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|span| !span.is_zero()).ok_or_else(above_zero)
}

/// Per second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    Records(f64),
    /// Of keys, values and headers, before compression.
    Bytes(f64),
}

impl Rate {
    /// In records of this mean size.
    pub fn records(self, size: impl FnOnce() -> f64) -> Result<f64, String> {
        let rate = match self {
            Self::Records(records) => records,
            Self::Bytes(bytes) => bytes / size(),
        };
        match (MIN_RATE..=MAX_RATE).contains(&rate) {
            true => Ok(rate),
            false => Err(format!("must be from {MIN_RATE} to 1G records per second")),
        }
    }
}

/// Records, as in `0.5`, `50k` or `1.2M/s`, or with a final `B` bytes, as in `10MB`.
pub fn rate(text: &str) -> Result<Rate, String> {
    let text = text.trim().strip_suffix("/s").unwrap_or(text).trim();
    let rate = match text.ends_with('B') {
        true => Rate::Bytes(size(text)? as f64),
        false => Rate::Records(quantity(text, COUNT_UNITS).map_err(|why| match why {
            why if why.starts_with("unknown unit") => why + ", or for bytes B, kB, MB, GB, MiB",
            why => why,
        })?),
    };
    match rate {
        Rate::Records(0.0) | Rate::Bytes(0.0) => Err(above_zero()),
        Rate::Records(_) => rate.records(|| 1.0).map(Rate::Records),
        Rate::Bytes(_) => Ok(rate),
    }
}

/// A whole number above zero: `500`, `10k`, `1.5M`.
pub fn count(text: &str) -> Result<u64, String> {
    Some(whole(quantity(text, COUNT_UNITS)?)?).filter(|&count| count > 0).ok_or_else(above_zero)
}

/// Bytes: `100`, `1kB`, `256KiB`.
pub fn size(text: &str) -> Result<usize, String> {
    // `ByteSize` itself would refuse `1_000`, and round `1.5` down without a word.
    let (number, unit) = number_and_unit(text)?;
    let scale = match unit.parse::<bytesize::Unit>() {
        Ok(unit) => unit.bytes(),
        Err(_) if unit.is_empty() => 1,
        Err(_) => return Err(unknown_unit(unit, "B, kB, KB, MB, GB, KiB, MiB, GiB")),
    };
    Ok(whole(number * scale as f64)? as usize)
}

/// From 0 to 1: `0.1` or `10%`.
pub fn ratio(text: &str) -> Result<f64, String> {
    Some(quantity(text, RATIO_UNITS)?)
        .filter(|&ratio| ratio <= 1.0)
        .ok_or_else(|| "must be from 0 to 1, or from 0% to 100%".into())
}

fn quantity(text: &str, units: &[(&str, f64)]) -> Result<f64, String> {
    let (number, unit) = number_and_unit(text)?;
    if let Some((_, scale)) = units.iter().find(|(name, _)| *name == unit) {
        return Ok(number * scale);
    }
    let names: Vec<_> = units.iter().map(|unit| unit.0).filter(|name| !name.is_empty()).collect();
    Err(unknown_unit(unit, &names.join(", ")))
}

fn number_and_unit(text: &str) -> Result<(f64, &str), String> {
    let text = text.trim();
    if text.starts_with('-') {
        return Err("must not be negative".into());
    }
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != '_');
    let (number, unit) = text.split_at(digits.unwrap_or(text.len()));
    let number = number.replace('_', "").parse().map_err(|_| "expected a number")?;
    Ok((number, unit.trim_start()))
}

fn unknown_unit(unit: &str, known: &str) -> String {
    let problem = if unit.is_empty() { "no unit".into() } else { format!("unknown unit {unit:?}") };
    format!("{problem}: the units are {known}")
}

fn whole(number: f64) -> Result<u64, String> {
    if number > MAX_WHOLE {
        Err("must be at most 10^15".into())
    } else if (number - number.round()).abs() > 1e-6 {
        Err("must be a whole number".into())
    } else {
        Ok(number.round() as u64)
    }
}

fn above_zero() -> String {
    "must be above zero".into()
}

/// `1,234,567`.
pub fn show_count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", show_count(count / 1000), count % 1000),
    }
}

/// `12,500` or `0.25`, without the unit.
pub fn show_rate(rate: f64) -> String {
    if rate >= 100.0 { show_count(rate.round() as u64) } else { three_digits(rate) }
}

/// `35%`.
pub fn show_share(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// `850 us`, `1.25 ms`, `12 s`.
pub fn show_micros(micros: f64) -> String {
    scaled(micros, 1000.0, &["us", "ms", "s"])
}

/// `100 B`, `1.5 MiB`.
pub fn show_bytes(bytes: f64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

fn scaled(value: f64, step: f64, units: &[&str]) -> String {
    match units {
        [_, larger @ ..] if value >= step && !larger.is_empty() => {
            scaled(value / step, step, larger)
        }
        _ => format!("{} {}", three_digits(value), units[0]),
    }
}

fn three_digits(value: f64) -> String {
    let scale = match value {
        100.0.. => 1.0,
        10.0.. => 10.0,
        1.0.. => 100.0,
        _ => 1000.0,
    };
    ((value * scale).round() / scale).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_take_units() {
        assert_eq!(duration("200us"), Ok(Duration::from_micros(200)));
        assert_eq!(duration("1.5 m"), Ok(Duration::from_secs(90)));
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        assert_eq!(rate("1.2M/s"), Ok(Rate::Records(1_200_000.0)));
        assert_eq!(rate("10MB/s").unwrap().records(|| 500.0), Ok(20_000.0));
        assert_eq!(count("1.1k"), Ok(1100));
        assert_eq!(count("1_000_000"), Ok(1_000_000));
        assert_eq!(size("1KiB"), Ok(1024));
        assert_eq!(size("1kB"), Ok(1000));
        assert_eq!(ratio("25%"), Ok(0.25));
    }

    #[test]
    fn every_released_spelling_of_a_size_keeps_its_number() {
        let decimal = [("", 1), ("B", 1), ("kB", 1000), ("KB", 1000), ("MB", 1_000_000)];
        let others = [("GB", 1_000_000_000), ("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)];
        for (unit, bytes) in decimal.into_iter().chain(others) {
            assert_eq!(size(&format!("1{unit}")), Ok(bytes));
            assert_eq!(size(&format!(" 1_0.0 {unit} ")), Ok(10 * bytes));
        }
        assert_eq!((size("2.01kB"), size(".5KiB")), (Ok(2010), Ok(512)));
        assert_eq!(size("0.1KiB").unwrap_err(), "must be a whole number");
        assert!(size("1 byte").unwrap_err().starts_with("unknown unit \"byte\""));
    }

    #[test]
    fn bad_quantities_say_what_is_wrong() {
        assert!(duration("30").unwrap_err().starts_with("no unit"));
        assert!(duration("3 weeks").unwrap_err().starts_with("unknown unit \"weeks\""));
        assert!(duration(&format!("{}s", "9".repeat(400))).unwrap_err().contains("at most"));
        assert_eq!(positive_duration("0s").unwrap_err(), "must be above zero");
        assert_eq!(rate("0").unwrap_err(), "must be above zero");
        assert_eq!(rate("-5").unwrap_err(), "must not be negative");
        assert!(rate("10Mb").unwrap_err().contains("for bytes"));
        assert!(rate("1B").unwrap().records(|| 0.0).is_err());
        assert_eq!(rate("NaN").unwrap_err(), "expected a number");
        assert_eq!(count("1.5").unwrap_err(), "must be a whole number");
        assert!(ratio("30").is_err());
    }

    #[test]
    fn figures_print_with_three_digits() {
        assert_eq!(show_count(1_002_030), "1,002,030");
        assert_eq!(show_rate(0.25), "0.25");
        assert_eq!(show_micros(1254.0), "1.25 ms");
        assert_eq!(show_micros(120e6), "120 s");
        assert_eq!(show_bytes(1536.0), "1.5 KiB");
    }
}
