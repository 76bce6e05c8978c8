//! The client's side of OAUTHBEARER (RFC 7628, KIP-255).

use std::collections::BTreeMap;
use std::time::SystemTime;

use crate::security::secret::Secret;

/// A bearer token, from the provider given to [`Sasl::oauth`](crate::security::Sasl::oauth).
/// `Debug` hides it.
#[derive(Clone, Debug)]
pub struct Token {
    value: Secret,
    pub(super) expiry: SystemTime,
    extensions: BTreeMap<String, Secret>,
}

impl Token {
    /// A token and the time at which it expires. The value is opaque: it need not be a JWT.
    /// White space around it is dropped.
    pub fn new(value: impl Into<String>, expiry: SystemTime) -> Self {
        Self { value: Secret(value.into().trim().into()), expiry, extensions: BTreeMap::new() }
    }

    /// Adds a SASL extension (KIP-342), such as Confluent Cloud's `logicalCluster`.
    /// The name is ASCII letters, and not `auth`. The value is printable ASCII.
    #[must_use]
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.insert(name.into(), Secret(value.into()));
        self
    }

    pub(super) fn client_response(&self) -> Vec<u8> {
        let mut message = format!("n,,\x01auth=Bearer {}\x01", self.value.0);
        for (name, value) in &self.extensions {
            message.extend([name, "=", &value.0, "\x01"]);
        }
        (message + "\x01").into()
    }

    pub(super) fn hide_in(&self, words: &str) -> String {
        let words = self.value.hide_in(words);
        self.extensions.values().fold(words, |words, secret| secret.hide_in(&words))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        fn made_of(text: &str, allowed: fn(&u8) -> bool) -> bool {
            !text.is_empty() && text.as_bytes().iter().all(allowed)
        }
        if !made_of(&self.value.0, u8::is_ascii_graphic) {
            return Err("gave a token that is empty, or is not ASCII without blanks".into());
        }
        for (name, value) in &self.extensions {
            if name == "auth" || !made_of(name, u8::is_ascii_alphabetic) {
                return Err(format!("gave the extension {name:?}, which is not a legal name"));
            }
            if !made_of(&value.0, |byte| matches!(byte, b' '..=b'~')) {
                return Err(format!("gave the extension {name} no printable ASCII value"));
            }
        }
        match SystemTime::now().duration_since(self.expiry) {
            Ok(age) => Err(format!("gave a token that expired {} s ago", age.as_secs())),
            Err(_) => Ok(()),
        }
    }
}
