//! The server's side of each mechanism. `None` is a failed login.

use super::scram::Scram;
use crate::{Mechanism, Sasl};

pub(super) enum SaslExchange {
    Start,
    Scram(Box<Scram>),
    /// OAUTHBEARER has reported a bad token, and fails once the client acknowledges that (RFC 7628).
    Rejected,
}

pub(super) enum SaslStep {
    Challenge(String, SaslExchange),
    Success { user: String, extensions: Vec<(String, String)>, server_final: String },
}

impl SaslExchange {
    pub fn step(
        self,
        sasl: &Sasl,
        mechanism: Mechanism,
        message: &[u8],
        nonce: &str,
    ) -> Option<SaslStep> {
        let message = str::from_utf8(message).ok()?;
        match (self, mechanism) {
            (SaslExchange::Start, Mechanism::Plain) => plain(sasl, message),
            (SaslExchange::Start, Mechanism::OAuthBearer) => bearer(sasl, message),
            (SaslExchange::Start, Mechanism::ScramSha256 | Mechanism::ScramSha512) => {
                let scram = Scram::begin(sasl, mechanism, message, nonce)?;
                Some(SaslStep::Challenge(
                    scram.server_first.clone(),
                    SaslExchange::Scram(scram.into()),
                ))
            }
            (SaslExchange::Scram(scram), _) => {
                let server_final = scram.finish(sasl, message)?;
                Some(SaslStep::Success { user: scram.user, extensions: Vec::new(), server_final })
            }
            (SaslExchange::Rejected, _) => None,
        }
    }
}

fn plain(sasl: &Sasl, message: &str) -> Option<SaslStep> {
    let (acting_as, credentials) = message.split_once('\0')?;
    let (user, password) = credentials.split_once('\0')?;
    let valid =
        sasl.passwords.get(user)? == password && (acting_as.is_empty() || acting_as == user);
    valid.then(|| SaslStep::Success {
        user: user.into(),
        extensions: Vec::new(),
        server_final: String::new(),
    })
}

fn bearer(sasl: &Sasl, message: &str) -> Option<SaslStep> {
    let (_acting_as, pairs) = message.strip_prefix("n,")?.split_once(",\x01")?;
    let mut pairs = pairs.strip_suffix("\x01\x01")?.split('\x01');
    let token = pairs.next()?.strip_prefix("auth=Bearer ")?;
    let extensions =
        pairs.map(|pair| pair.split_once('=').map(|(key, value)| (key.into(), value.into())));
    let extensions = extensions.collect::<Option<_>>()?;
    Some(match sasl.users_by_token.get(token) {
        Some(user) => {
            SaslStep::Success { user: user.clone(), extensions, server_final: String::new() }
        }
        None => SaslStep::Challenge(r#"{"status":"invalid_token"}"#.into(), SaslExchange::Rejected),
    })
}
