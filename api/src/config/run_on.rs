//! Properties that have run on into the next. The second is lost, and its value, which may be a
//! password, would be printed and sent to brokers as part of the first.

use kring_engine::security::holds_secret;

use super::keys::{self, KeyAction};
use super::problem::Problem;
use super::security::{JAAS, ValueKind};

pub(super) const HOLDS_SECRET: &str = "holds a password or another secret property, so it is not \
    shown; set each property by itself, and end no line with a stray backslash";

/// A password may hold any text, and is never printed. Brokers and errors do quote a user's name.
pub(super) fn would_show_secret(key: &str, action: &KeyAction, value: &str) -> bool {
    let is_shown = matches!(action, KeyAction::Set(_) | KeyAction::Security(ValueKind::Path));
    (is_shown || key == "sasl.username") && holds_secret(value)
}

/// `next` is a line that continues `key`'s value, and `name` is its first word.
pub(super) fn check_continuation(key: &str, next: &str, name: &str) -> Result<(), Problem> {
    // Without its `=`, a word that matches only a pattern may be a host: `metrics.example.com:9092`.
    let is_property = match next[name.len()..].trim_start().starts_with('=') {
        true => keys::find(name).is_some(),
        false => name.contains('.') && keys::names().any(|known| known == name),
    };
    // A JAAS entry has options that look like properties, and its parser refuses what follows it.
    if key != JAAS && is_property {
        return Err("ends with a backslash, so the next line's property would be part of this \
                    one; remove the backslash, or write \\\\ for \\"
            .into());
    }
    Ok(())
}
