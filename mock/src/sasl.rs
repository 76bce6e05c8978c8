//! Who may log in, and how.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// A SASL mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mechanism {
    /// PLAIN.
    Plain,
    /// SCRAM-SHA-256.
    ScramSha256,
    /// SCRAM-SHA-512.
    ScramSha512,
    /// OAUTHBEARER.
    OAuthBearer,
}

impl Mechanism {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
            Mechanism::OAuthBearer => "OAUTHBEARER",
        }
    }
}

/// A SCRAM answer that a client must refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScramLie {
    /// The server's nonce does not start with the client's.
    ForeignNonce,
    /// The server's final signature is wrong.
    WrongSignature,
}

/// Makes every connection log in; see [`Builder::sasl`](crate::Builder::sasl).
#[derive(Clone)]
#[must_use]
pub struct Sasl {
    pub(crate) mechanisms: Vec<Mechanism>,
    pub(crate) passwords: BTreeMap<String, String>,
    pub(crate) users_by_token: BTreeMap<String, String>,
    pub(crate) session_lifetime: Option<Duration>,
    pub(crate) scram_iterations: u32,
    pub(crate) scram_lie: Option<ScramLie>,
}

impl Sasl {
    /// All four mechanisms, no users yet, and sessions that never expire.
    pub fn new() -> Sasl {
        use Mechanism::*;
        Sasl {
            mechanisms: vec![Plain, ScramSha256, ScramSha512, OAuthBearer],
            passwords: BTreeMap::new(),
            users_by_token: BTreeMap::new(),
            session_lifetime: None,
            scram_iterations: 4096,
            scram_lie: None,
        }
    }

    /// Offers only these mechanisms.
    pub fn mechanisms(self, mechanisms: impl IntoIterator<Item = Mechanism>) -> Sasl {
        Sasl { mechanisms: mechanisms.into_iter().collect(), ..self }
    }

    /// Adds a user for PLAIN and SCRAM.
    pub fn user(mut self, user: &str, password: &str) -> Sasl {
        self.passwords.insert(user.to_owned(), password.to_owned());
        self
    }

    /// Adds an OAUTHBEARER token for a user, who may have many. It is compared, not parsed.
    pub fn token(mut self, user: &str, token: &str) -> Sasl {
        self.users_by_token.insert(token.to_owned(), user.to_owned());
        self
    }

    /// Ends sessions after this long: the next ordinary request closes the connection (KIP-368).
    pub fn session_lifetime(self, lifetime: Duration) -> Sasl {
        Sasl { session_lifetime: Some(lifetime), ..self }
    }

    /// The SCRAM iteration count to announce; 4,096 by default. With 0, or over a million, no login succeeds.
    pub fn scram_iterations(self, scram_iterations: u32) -> Sasl {
        Sasl { scram_iterations, ..self }
    }

    /// Misbehaves in every SCRAM exchange.
    pub fn scram_lie(self, lie: ScramLie) -> Sasl {
        Sasl { scram_lie: Some(lie), ..self }
    }
}

impl Default for Sasl {
    fn default() -> Sasl {
        Sasl::new()
    }
}

impl fmt::Debug for Sasl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sasl").field("mechanisms", &self.mechanisms).finish_non_exhaustive()
    }
}
