//! The forms that a property's value takes.

use std::str::FromStr;
use std::time::Duration;

use super::check::{LONGEST, MAX_BUFFER, MAX_CORE};
use super::problem::Problem;
use crate::{Acks, Compression, Io};

/// The names of an enum's values. The first name of each is the one that is printed.
pub(super) type EnumNames<T> = &'static [(&'static str, T)];

pub(super) const ACKS: EnumNames<Acks> =
    &[("all", Acks::All), ("-1", Acks::All), ("1", Acks::Leader), ("0", Acks::None)];
pub(super) const IO: EnumNames<Io> =
    &[("auto", Io::Auto), ("uring", Io::Uring), ("epoll", Io::Epoll)];
pub(super) const CODECS: EnumNames<Compression> = &[
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("snappy", Compression::Snappy),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
];

pub(super) fn one_of<T: Clone>(value: &str, names: &[(&str, T)]) -> Result<T, Problem> {
    let found = names.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
    found.map(|(_, meaning)| meaning.clone()).ok_or_else(|| {
        let names = Vec::from_iter(names.iter().map(|(name, _)| *name));
        expected(&format!("one of {}", names.join(", ")), value)
    })
}

/// The one of `words` that the value is, in any letter case.
pub(super) fn word(value: &str, words: &[&str]) -> Result<String, Problem> {
    let names = Vec::from_iter(words.iter().map(|word| (*word, *word)));
    one_of(value, &names).map(String::from)
}

pub(super) fn name_of<T: PartialEq>(value: T, names: EnumNames<T>) -> &'static str {
    names.iter().find(|(_, meaning)| *meaning == value).map_or("other", |(name, _)| name)
}

pub(super) fn flag(value: &str) -> Result<bool, Problem> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err(expected("true or false", value)),
    }
}

pub(super) fn flag_or_auto(value: &str) -> Result<Option<bool>, Problem> {
    if value.eq_ignore_ascii_case("auto") {
        return Ok(None);
    }
    flag(value).map(Some).map_err(|_| expected("auto, true or false", value))
}

pub(super) fn count<T: FromStr>(value: &str) -> Result<T, Problem> {
    value.parse().map_err(|_| expected("a whole number in range, with no sign or unit", value))
}

/// A level, or -1 for the codec's default.
pub(super) fn level(value: &str) -> Result<Option<i32>, Problem> {
    let level = value.parse().map_err(|_| expected("a whole number", value))?;
    Ok((level != -1).then_some(level))
}

/// Bytes, or for the kernel's choice Java's -1 or librdkafka's 0.
pub(super) fn socket_buffer(value: &str) -> Result<Option<usize>, Problem> {
    let bytes = if value == "-1" { 0 } else { count::<usize>(value)? };
    Ok((bytes > 0).then_some(bytes.min(MAX_BUFFER)))
}

/// Milliseconds, with a fraction if need be. Java users write `Long.MAX_VALUE` for "forever".
pub(super) fn millis(value: &str) -> Result<Duration, Problem> {
    let millis = value.parse::<f64>().ok().filter(|ms| ms.is_finite() && *ms >= 0.0);
    let millis = millis.ok_or_else(|| expected("milliseconds, with no sign or unit", value))?;
    Ok(Duration::from_nanos((millis * 1e6).round() as u64).min(LONGEST))
}

/// As [`millis`], where 0 and less mean never.
pub(super) fn millis_or_never(value: &str) -> Result<Duration, Problem> {
    if value.parse().is_ok_and(|millis: i64| millis <= 0) { Ok(LONGEST) } else { millis(value) }
}

/// A list as `taskset` takes it: `2,3` or `4-7`.
pub(super) fn cores(value: &str) -> Result<Vec<usize>, Problem> {
    let core = |text: &str| text.trim().parse::<usize>().ok().filter(|core| *core <= MAX_CORE);
    let mut cores = Vec::new();
    for item in value.split_terminator(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        match (core(first), core(last)) {
            (Some(first), Some(last)) if first <= last && cores.len() <= MAX_CORE => {
                cores.extend(first..=last);
            }
            _ => return Err(expected("cores from 0 to 1023, such as 2,3 or 4-7", value)),
        }
    }
    Ok(cores)
}

/// Whether the text could be a key, and not other text from a file.
pub(super) fn is_name(text: &str) -> bool {
    (1..=100).contains(&text.len())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
}

/// The number at the start of the value, as librdkafka has C read it. A whole number is hexadecimal
/// after `0x`, and octal after `0`.
pub(super) fn as_c_reads(value: &str, has_fraction: bool) -> Option<String> {
    let (sign, rest) =
        value.strip_prefix('-').map_or((1, value.trim_start_matches('+')), |it| (-1, it));
    let (radix, digits) = match rest.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &rest[2..]),
        _ if has_fraction => {
            let mut starts = (1..=value.len().min(32)).rev().filter_map(|end| value.get(..end));
            return starts.find(|start| start.parse::<f64>().is_ok()).map(String::from);
        }
        [b'0', ..] => (8, rest),
        _ => (10, rest),
    };
    let digits = digits.split(|c: char| !c.is_digit(radix)).next()?;
    Some((sign * i64::from_str_radix(digits, radix).ok()?).to_string())
}

/// Quotes only a short, plain value: a line that ran on into the next may hold a password.
fn expected(what: &str, value: &str) -> Problem {
    let hint = if value.is_empty() {
        ", and is empty".into()
    } else if value.len() <= 20 && is_name(value) {
        format!(", not {value:?}")
    } else if value.contains(['#', '!']) || value.contains("//") {
        "; a comment needs a line of its own".into()
    } else if value.starts_with(['"', '\'']) {
        "; remove the quotes".into()
    } else {
        String::new()
    };
    format!("must be {what}{hint}")
}
