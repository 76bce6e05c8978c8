//! Keeps secrets from reaching a log by accident.

use std::fmt;

/// What is printed in a secret's place.
pub const HIDDEN: &str = "[hidden]";

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Secret<T = String>(pub T);

impl Secret {
    /// A broker's words may echo what it was sent.
    pub fn hide_in(&self, words: &str) -> String {
        if self.0.is_empty() { words.into() } else { words.replace(&self.0, HIDDEN) }
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// A key pasted in place of its path, or a line that ran on into the next, may hold a secret.
pub fn is_quotable_path(path: &str) -> bool {
    !path.contains("-----") && !path.contains('=')
}

/// A client or transactional id, fit to print: a line that ran on may have left a password in it.
pub fn shown_id(id: &str) -> &str {
    if id.contains(char::is_whitespace) && id.contains('=') { HIDDEN } else { id }
}
