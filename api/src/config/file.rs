//! Loading a properties file, in whichever dialect it turns out to be.

use std::collections::HashMap;
use std::path::Path;

use kring_engine::files;
use kring_engine::security::is_quotable_path;

use super::dialect::Dialect;
use super::fields::Config;
use super::keys::{self, KeyAction};
use super::problem::{Problem, invalid};
use super::properties::{self, Property};
use super::security::{JAAS, ValueKind, jaas_login};
use super::values;
use crate::Error;

const MAX_MIB: usize = 1;

/// In librdkafka the first of each pair means something else, and the second is our setting.
const SUPERSEDED: [(&str, &str); 2] = [
    ("metadata.max.age.ms", "topic.metadata.refresh.interval.ms"),
    ("request.timeout.ms", "socket.timeout.ms"),
];

impl Config {
    /// Reads a client's properties file, written for Java or for librdkafka, of at most 1 MiB.
    /// It is UTF-8, or UTF-16 with a byte-order mark.
    ///
    /// A file in librdkafka's dialect keeps that client's default partitioner, so that keys stay
    /// on their partitions. [`notices`](Self::notices) says so, and lists the skipped keys.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Config`](crate::ErrorKind::Config), with the line, for an unknown key or a
    /// value that kring cannot honour.
    pub fn from_properties(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        if !is_quotable_path(&path.to_string_lossy()) && !path.exists() {
            // It may be the text itself, with its passwords, so it is not quoted.
            return Err(invalid("no such file: from_properties takes a path, not properties"));
        }
        let bytes = files::read(path, MAX_MIB);
        let bytes = bytes.map_err(|error| invalid(format!("cannot be read: {error}")));
        let config = bytes.and_then(|bytes| Self::from_bytes(&bytes));
        config.map_err(|error| invalid(format!("{}: {error}", path.display())))
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (text, is_lossy) = files::decode(bytes);
        if text.contains('\0') {
            return Err(invalid(format!("is not text (is it a key store?): {}", files::HAS_NUL)));
        }
        // DOS tools end a file with Ctrl-Z.
        let text = text.trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n");
        load(&text, is_lossy).map_err(invalid)
    }
}

fn load(text: &str, is_lossy: bool) -> Result<Config, Problem> {
    let mut config = Config::new("");
    let entries = match properties::librdkafka(text).map(last_of_each) {
        Some(entries) if is_librdkafka(&entries) => {
            let kept = entries.iter().filter(|entry| entry.value.contains('\\'));
            config.property_notices.extend(kept.map(|Property { key, .. }| {
                format!("backslashes in {key} are kept, since the file is in librdkafka's dialect")
            }));
            entries
        }
        _ => last_of_each(properties::java(text)?),
    };
    config.implied.file_dialect = Some(dialect(keys_of(&entries)));
    for Property { line, key, value } in &entries {
        if is_superseded(key, keys_of(&entries)) {
            config.skipped.insert(key.clone());
            continue;
        }
        if is_lossy {
            check_encoding(key, value).map_err(|why| format!("line {line}: {why}"))?;
        }
        let quotable = values::is_name(key) && key.contains('.') && !value.trim().is_empty();
        config = config.apply(key, value, quotable).map_err(|why| format!("line {line}: {why}"))?;
    }
    Ok(config)
}

/// Refuses undecodable bytes where they would take effect, since a guess can change a password.
fn check_encoding(key: &str, value: &str) -> Result<(), Problem> {
    let is_damaged = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
    let refuse = |part: &str| Err(format!("{part} is not text in UTF-8; save the file as UTF-8"));
    if is_damaged(key) {
        return refuse("the key");
    }
    let is_harmless = match keys::find(key) {
        None | Some((_, KeyAction::Skip)) => true,
        Some((_, KeyAction::Security(ValueKind::Kerberos | ValueKind::OAuth))) => true,
        // A JAAS entry has comments and ignored options of its own.
        _ if key == JAAS && is_damaged(value) => jaas_login(value).is_ok_and(|login| {
            !login.username.iter().chain(&login.password).any(|text| is_damaged(text))
        }),
        _ => !is_damaged(value),
    };
    if is_harmless { Ok(()) } else { refuse(&format!("the value of {key}")) }
}

fn last_of_each(entries: Vec<Property>) -> Vec<Property> {
    let last: HashMap<_, _> = entries.into_iter().map(|entry| (entry.key.clone(), entry)).collect();
    let mut entries = Vec::from_iter(last.into_values());
    entries.sort_by_key(|entry| entry.line);
    entries
}

/// A line with no known key may continue the one before it, which only Java's syntax allows.
fn is_librdkafka(entries: &[Property]) -> bool {
    entries.iter().all(|entry| keys::find(&entry.key).is_some())
        && dialect(keys_of(entries)) == Dialect::Librdkafka
}

fn keys_of(entries: &[Property]) -> impl Iterator<Item = &str> {
    entries.iter().map(|entry| entry.key.as_str())
}

pub(super) fn is_superseded<'a>(key: &str, mut given: impl Iterator<Item = &'a str>) -> bool {
    SUPERSEDED.iter().any(|&(loser, winner)| key == loser && given.any(|other| other == winner))
}

pub(super) fn dialect<'a>(given: impl Iterator<Item = &'a str>) -> Dialect {
    let known = Vec::from_iter(given.map_while(|key| Some(keys::find(key)?.0)));
    match (known.contains(&Dialect::Java), known.contains(&Dialect::Librdkafka)) {
        (true, false) => Dialect::Java,
        (false, true) => Dialect::Librdkafka,
        _ => Dialect::Either,
    }
}
