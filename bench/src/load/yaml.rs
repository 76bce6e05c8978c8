//! The fields of one of OpenMessaging's files, each with its line.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use kring_engine::files;
use kring_engine::security::holds_secret;
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::output::{escaped, note};

const MAX_MIB: usize = 1;

/// Errors quote no text of the file but the names of fields, since it may hold a password.
pub struct Fields(BTreeMap<String, Spanned<Value>>);

impl Fields {
    /// Fields that are not `known` are skipped, as OpenMessaging does, unless they look misspelt.
    pub fn read(path: &Path, known: &[&str]) -> Result<Self, String> {
        let bytes = files::read(path, MAX_MIB).map_err(|error| error.to_string())?;
        let (text, _) = files::decode(&bytes);
        if text.contains('\0') {
            return Err(files::HAS_NUL.into());
        }
        let parsed = serde_saphyr::from_str(text.trim_end_matches('\x1a'));
        let fields = Self(parsed.map_err(|error: serde_saphyr::Error| {
            let line = error.location().map_or(1, |at| at.line());
            let why = escaped(error.without_snippet());
            let why = if holds_secret(&why) { "" } else { &why };
            format!("line {line}: not a list of fields in YAML: {why}")
        })?);
        for name in fields.0.keys().filter(|name| !known.contains(&name.as_str())) {
            let is_near = |real: &&&str| {
                strsim::damerau_levenshtein(&real.to_lowercase(), &name.to_lowercase()) <= 2
            };
            let line = fields.line(name);
            let is_name = name.len() < 64 && name.chars().all(|c| c.is_ascii_alphanumeric());
            let shown = if is_name { name } else { "its field" };
            match known.iter().find(is_near) {
                Some(real) => {
                    return Err(format!("line {line}: {shown} is unknown; is it {real}?"));
                }
                None => {
                    note(format_args!("Note: {}, line {line}: {shown} is skipped.", path.display()))
                }
            }
        }
        Ok(fields)
    }

    /// Where its value starts.
    pub fn line(&self, name: &str) -> u64 {
        self.0.get(name).map_or(1, |field| field.defined.line())
    }

    pub fn refuse(&self, name: &str, why: impl std::fmt::Display) -> String {
        format!("line {}: {name} {why}", self.line(name))
    }

    /// `None` if it is absent or null.
    pub fn text(&self, name: &str) -> Result<Option<String>, String> {
        match self.0.get(name).map(|field| &field.value) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err(self.refuse(name, "is not text in UTF-8; save the file as UTF-8"))
            }
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(Value::Array(_) | Value::Object(_)) => {
                Err(self.refuse(name, "must be one value, or after | a block of text"))
            }
            Some(other) => Ok(Some(other.to_string())),
        }
    }

    pub fn number(&self, name: &str, range: RangeInclusive<f64>) -> Result<Option<f64>, String> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        let (least, most) = (range.start(), range.end());
        match text.trim().parse() {
            Ok(number) if range.contains(&number) => Ok(Some(number)),
            Ok(number) => {
                Err(self
                    .refuse(name, format_args!("is {number}, but must be from {least} to {most}")))
            }
            Err(_) => Err(self.refuse(name, "must be a plain number")),
        }
    }

    pub fn count(&self, name: &str, range: RangeInclusive<u32>) -> Result<Option<u32>, String> {
        match self.number(name, f64::from(*range.start())..=f64::from(*range.end()))? {
            Some(number) if number.fract() > 0.0 => {
                Err(self.refuse(name, "must be a whole number"))
            }
            number => Ok(number.map(|number| number as u32)),
        }
    }

    pub fn required_count(&self, name: &str, range: RangeInclusive<u32>) -> Result<u32, String> {
        self.count(name, range)?.ok_or_else(|| format!("it has no {name}"))
    }
}
