//! Keeps secrets from reaching a log by accident.

use std::fmt;

/// What is printed in a secret's place.
pub const HIDDEN: &str = "[hidden]";

/// The longest path or id that is printed.
const MAX_SHOWN: usize = 512;

/// The endings of the keys whose values are secret, in any client or registry.
const SECRET_KEYS: [&str; 10] = [
    ".password",
    ".passphrase",
    "client.secret",
    "jaas.config",
    "ssl.key.pem",
    "ssl.keystore.key",
    "private.key.pem",
    "oauthbearer.config",
    "auth.user.info",
    "bearer.auth.token",
];

/// These count only before `=`, since a host or a service may be named so.
const SECRET_WORDS: [&str; 4] = ["password", "passwd", "passphrase", "secret"];

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Secret<T = String>(pub T);

impl Secret {
    /// A broker's message may repeat what it was sent.
    pub fn hide_in(&self, words: &str) -> String {
        if self.0.is_empty() { words.into() } else { words.replace(&self.0, HIDDEN) }
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// Whether the text sets a secret, as it does when one property has run on into the next.
pub fn holds_secret(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let after = |name: &'static str| text.split(name).skip(1);
    // A properties file may also have a colon or a blank after a key.
    let ends_key = |c: char| c == '=' || c == ':' || c.is_whitespace();
    SECRET_KEYS.into_iter().flat_map(after).any(|rest| rest.starts_with(ends_key))
        || SECRET_WORDS.into_iter().flat_map(after).any(|rest| rest.trim_start().starts_with('='))
}

/// A key pasted in place of its path, or a line that ran on into the next, may hold a secret.
pub fn is_quotable_path(path: &str) -> bool {
    path.len() <= MAX_SHOWN && !path.contains("-----") && !path.contains('=') && !holds_secret(path)
}

/// A client or transactional id, fit to print: a line that ran on may have left a password in it.
pub fn shown_id(id: &str) -> &str {
    if id.len() > MAX_SHOWN {
        "[too long to show]"
    } else if holds_secret(id) || id.contains(char::is_whitespace) && id.contains('=') {
        HIDDEN
    } else {
        id
    }
}

#[derive(Clone, Debug)]
pub(super) struct Credentials {
    pub user: String,
    pub password: Secret,
}

impl Credentials {
    pub fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: user.into(), password: Secret(password.into()) }
    }
}
