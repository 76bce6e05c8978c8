//! The error for an unknown key, with a spelling hint.

use super::problem::Problem;
use super::values::is_name;
use super::{keys, skipped};

/// A key that is neither `quotable` nor near a known one may be a stray piece of a password.
pub(super) fn unknown(key: &str, quotable: bool) -> Problem {
    match nearest(key) {
        Some(known) => format!("unknown key {key:?}; did you mean {known}?"),
        None if quotable => format!("unknown key {key:?}; no key is spelled like it"),
        None => "unknown key, not shown since it may be part of a secret; write key=value, and \
                 end a line with a backslash to continue it"
            .into(),
    }
}

pub(super) fn nearest(key: &str) -> Option<&'static str> {
    if !is_name(key) {
        return None;
    }
    let key = key.to_ascii_lowercase().replace(['_', '-'], ".");
    let candidates = keys::names().chain(skipped::names()).filter(|name| !name.ends_with('*'));
    let scored = candidates.map(|name| {
        // A name that only lacks its unit or our prefix, or has a framework's, is a near miss.
        let bare = name.trim_start_matches("kring.").trim_end_matches(".ms");
        let prefixed = key.strip_suffix(name).is_some_and(|prefix| prefix.ends_with('.'));
        let edits = match (key == bare, prefixed) {
            (true, _) => 1,
            (_, true) => 2,
            _ => strsim::levenshtein(&key, name),
        };
        (edits, name)
    });
    let (edits, name) = scored.min_by_key(|(edits, _)| *edits)?;
    (edits <= (key.len() / 4).clamp(2, 4)).then_some(name)
}
