//! Loading a properties file, in whichever dialect it turns out to be.

use std::collections::HashMap;
use std::path::Path;

use kring_engine::files;
use kring_engine::security::is_quotable_path;

use super::dialect::{Dialect, Origin};
use super::fields::Config;
use super::jaas;
use super::keys::{self, KeyAction};
use super::leftovers::FileDialect;
use super::problem::{Problem, invalid};
use super::properties::{self, Property};
use super::run_on;
use super::security::{JAAS, ValueKind};
use crate::Error;

const MAX_MIB: usize = 1;

type DialectOf = fn(&[Property]) -> FileDialect;

impl Config {
    /// Reads a client's properties file, written for Java or for librdkafka, of at most 1 MiB.
    /// It is UTF-8, or UTF-16 with a byte-order mark.
    ///
    /// Its keys show which client it is for, and it is read as that client reads it: what the client
    /// ignores is skipped, and keys stay on their partitions. [`notices`](Self::notices) says how.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Config`](crate::ErrorKind::Config), with the line, for a misspelt key or a
    /// value that kring cannot honour.
    pub fn from_properties(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new("").and_file(path.as_ref(), FileDialect::of)
    }

    pub(super) fn and_file(self, path: &Path, dialect_of: DialectOf) -> Result<Self, Error> {
        if !is_quotable_path(&path.to_string_lossy()) && !path.exists() {
            // It may be the text itself, with its passwords, so it is not quoted.
            return Err(invalid("no such file: from_properties takes a path, not properties"));
        }
        let bytes = files::read(path, MAX_MIB);
        let bytes = bytes.map_err(|error| invalid(format!("cannot be read: {error}")));
        let config = bytes.and_then(|bytes| self.decode(&bytes, dialect_of));
        config.map_err(|error| invalid(format!("{}: {error}", path.display())))
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Self::new("").decode(bytes, FileDialect::of)
    }

    pub(super) fn decode(self, bytes: &[u8], dialect_of: DialectOf) -> Result<Self, Error> {
        let (text, is_lossy) = files::decode(bytes);
        if text.contains('\0') {
            return Err(invalid(format!("is not text (is it a key store?): {}", files::HAS_NUL)));
        }
        // DOS tools end a file with Ctrl-Z.
        let text = properties::with_line_feeds(text.trim_end_matches('\x1a'));
        load(self, &text, is_lossy, dialect_of).map_err(invalid)
    }
}

fn load(
    mut config: Config,
    text: &str,
    is_lossy: bool,
    dialect_of: DialectOf,
) -> Result<Config, Problem> {
    let entries = match properties::librdkafka(text).map(last_of_each) {
        Some(entries) if is_librdkafka(&entries, dialect_of) => {
            let kept = entries.iter().filter(|entry| entry.value.contains('\\'));
            config.property_notices.extend(kept.map(|Property { key, .. }| {
                format!("backslashes in {key} are kept, since the file is in librdkafka's dialect")
            }));
            entries
        }
        _ => last_of_each(properties::java(text, run_on::check_continuation)?),
    };
    let file = dialect_of(&entries);
    config.implied.file_dialect = Some(file.dialect);
    config.implied.dialect_shown_by = file.shown_by.clone();
    for Property { line, key, value } in &entries {
        let at_line = |why| format!("line {line}: {why}");
        if is_lossy && keys::find(key).is_none() && file.dialect != Dialect::Java {
            check_encoding(key, value).map_err(at_line)?;
        }
        if file
            .skips(&mut config, (key, value), &format!("line {line}"), &entries)
            .map_err(at_line)?
        {
            continue;
        }
        if is_lossy {
            check_encoding(key, value).map_err(at_line)?;
        }
        config = config.apply(key, value, Origin::File { line: *line }).map_err(at_line)?;
    }
    config.security_keys.check_used(&config.base.security)?;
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
        None | Some((_, KeyAction::Skip | KeyAction::Security(ValueKind::Unused))) => true,
        // A JAAS entry has comments, and options that only brokers read.
        _ if key == JAAS && is_damaged(value) => jaas::parse(value).is_ok_and(|login| {
            login
                .options
                .iter()
                .all(|(name, value)| name.starts_with("user_") || !is_damaged(value))
        }),
        _ => !is_damaged(value),
    };
    if is_harmless { Ok(()) } else { refuse(&format!("the value of {key}")) }
}

/// In the order in which they are to be applied.
fn last_of_each(entries: Vec<Property>) -> Vec<Property> {
    let last: HashMap<_, _> = entries.into_iter().map(|entry| (entry.key.clone(), entry)).collect();
    let mut entries = Vec::from_iter(last.into_values());
    entries.sort_by_key(|entry| (keys::turn(&entry.key), entry.line));
    entries
}

/// A line with no known key may continue the one before it, which only Java's syntax allows.
fn is_librdkafka(entries: &[Property], dialect_of: DialectOf) -> bool {
    entries.iter().all(|entry| keys::find(&entry.key).is_some())
        && dialect_of(entries).dialect == Dialect::Librdkafka
}
