//! Loading a properties file, in whichever dialect it turns out to be.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::keys::{self, Dialect};
use super::properties::{self, Property};
use super::{Config, Problem, invalid, text, typos};
use crate::Error;

const MAX_SIZE: usize = 1 << 20;

/// In librdkafka the first of each pair means something else, and the second is our setting.
const SUPERSEDED: [(&str, &str); 2] = [
    ("metadata.max.age.ms", "topic.metadata.refresh.interval.ms"),
    ("request.timeout.ms", "socket.timeout.ms"),
];

pub(super) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SIZE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| invalid(format!("cannot be read: {error}")))?;
    if bytes.len() > MAX_SIZE {
        return Err(invalid("is over 1 MiB, the limit for a properties file"));
    }
    Ok(bytes)
}

impl Config {
    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        text::decode(bytes).and_then(|text| load(&text)).map_err(invalid)
    }
}

fn load(text: &str) -> Result<Config, Problem> {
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
    config.implied.file_dialect = Some(dialect(&entries));
    for Property { line, key, value } in &entries {
        let superseded = |&(loser, winner): &(&str, &str)| {
            key == loser && entries.iter().any(|entry| entry.key == winner)
        };
        if SUPERSEDED.iter().any(superseded) {
            config.skipped.insert(key.clone());
            continue;
        }
        let quotable = typos::is_name(key) && key.contains('.') && !value.trim().is_empty();
        config = config.apply(key, value, quotable).map_err(|why| format!("line {line}: {why}"))?;
    }
    Ok(config)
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
        && dialect(entries) == Dialect::Librdkafka
}

fn dialect(entries: &[Property]) -> Dialect {
    let known = Vec::from_iter(entries.iter().map_while(|entry| Some(keys::find(&entry.key)?.0)));
    match (known.contains(&Dialect::Java), known.contains(&Dialect::Librdkafka)) {
        (true, false) => Dialect::Java,
        (false, true) => Dialect::Librdkafka,
        _ => Dialect::Either,
    }
}
