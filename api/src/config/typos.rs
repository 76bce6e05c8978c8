//! The error for an unknown key, with a spelling hint.

use super::problem::Problem;
use super::values::is_name;
use super::{keys, skipped};

/// What people write for a key, though it is many edits away.
const SHORT_FORMS: [(&str, &str); 2] = [("compression", "compression.type"), ("retry", "retries")];

/// A key that is neither `quotable` nor near a known one may be a stray piece of a password.
pub(super) fn unknown(key: &str, quotable: bool) -> Problem {
    match nearest(key) {
        Some(known) if known == bare(key) => {
            format!("unknown key: write {known} with no quotes or other marks around it")
        }
        Some(known) => format!("unknown key {:?}; did you mean {known}?", bare(key)),
        None if quotable => format!("unknown key {key:?}; no key is spelled like it"),
        None => "unknown key, not shown since it may be part of a secret; write key=value, and \
                 end a line with a backslash to continue it"
            .into(),
    }
}

/// Whether an unknown key was most likely meant as one of ours. A real key behind a prefix is
/// another program's, unless frameworks use that prefix for a producer and the file lacks the key
/// itself, which `is_set` tells.
pub(super) fn is_near_miss(key: &str, is_set: impl Fn(&str) -> bool) -> bool {
    let is_producers = |prefix: &str| {
        ["kafka.", "producer.", "properties.", "override."].iter().any(|it| prefix.ends_with(it))
            && !["consumer.", "admin."].iter().any(|it| prefix.contains(it))
    };
    let is_anothers = |real: &str| {
        let prefix = key.strip_suffix(real).filter(|it| it.ends_with('.'));
        prefix.is_some_and(|prefix| is_set(real) || !is_producers(prefix))
    };
    key.starts_with("kring.") || nearest(key).is_some_and(|real| !is_anothers(real))
}

pub(super) fn nearest(key: &str) -> Option<&'static str> {
    let key = bare(key);
    if !is_name(key) {
        return None;
    }
    let key = key.to_ascii_lowercase().replace(['_', '-'], ".");
    if let Some((_, real)) = SHORT_FORMS.iter().find(|(short, _)| *short == key) {
        return Some(real);
    }
    let candidates = keys::names().chain(skipped::names()).filter(|name| !name.ends_with('*'));
    let scored = candidates.map(|name| {
        // A name that only lacks its unit or our prefix, or has a framework's, is a near miss.
        let bare = name.trim_start_matches("kring.").trim_end_matches(".ms");
        let prefixed = key.strip_suffix(name).is_some_and(|prefix| {
            let is_ours = ["kafka.", "producer."].iter().any(|it| prefix.ends_with(it));
            is_ours || prefix.ends_with('.') && name.contains('.')
        });
        let edits = match (key == bare, prefixed) {
            (true, _) => 1,
            (_, true) => 2,
            _ => strsim::levenshtein(&key, name),
        };
        (edits, name)
    });
    let (edits, name) = scored.min_by_key(|(edits, _)| *edits)?;
    (edits <= (key.len() / 4).clamp(1 + usize::from(key.len() > 5), 4)).then_some(name)
}

/// Without the quotes or dashes of another format.
fn bare(key: &str) -> &str {
    key.trim_matches(|c: char| !c.is_ascii_alphanumeric())
}
