//! Parsers that the mock's flags share.

use std::fmt::Display;
use std::str::FromStr;

pub fn split<'a>(text: &'a str, at: char, form: &str) -> Result<(&'a str, &'a str), String> {
    text.split_once(at).ok_or_else(|| format!("expected {form}"))
}

pub fn number<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error| format!("{text:?} is not a fitting number: {error}"))
}
