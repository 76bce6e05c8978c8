//! The server's side of each mechanism. `None` is a failed login.

use super::scram::Scram;
use crate::{Mechanism, Sasl};

pub(super) enum Exchange {
    Start,
    Scram(Box<Scram>),
    /// OAUTHBEARER has reported a bad token, and fails once the client acknowledges that (RFC 7628).
    Rejected,
}

pub(super) enum Progress {
    Challenge(String, Exchange),
    Success { user: String, extensions: Vec<(String, String)>, last_word: String },
}

impl Exchange {
    pub fn step(
        self,
        sasl: &Sasl,
        mechanism: Mechanism,
        message: &[u8],
        nonce: &str,
    ) -> Option<Progress> {
        let message = str::from_utf8(message).ok()?;
        match (self, mechanism) {
            (Exchange::Start, Mechanism::Plain) => plain(sasl, message),
            (Exchange::Start, Mechanism::OAuthBearer) => bearer(sasl, message),
            (Exchange::Start, Mechanism::ScramSha256 | Mechanism::ScramSha512) => {
                let scram = Scram::begin(sasl, mechanism, message, nonce)?;
                Some(Progress::Challenge(scram.server_first.clone(), Exchange::Scram(scram.into())))
            }
            (Exchange::Scram(scram), _) => {
                let last_word = scram.finish(sasl, message)?;
                Some(Progress::Success { user: scram.user, extensions: Vec::new(), last_word })
            }
            (Exchange::Rejected, _) => None,
        }
    }
}

fn plain(sasl: &Sasl, message: &str) -> Option<Progress> {
    let (acting_as, credentials) = message.split_once('\0')?;
    let (user, password) = credentials.split_once('\0')?;
    let valid =
        sasl.passwords.get(user)? == password && (acting_as.is_empty() || acting_as == user);
    valid.then(|| Progress::Success {
        user: user.into(),
        extensions: Vec::new(),
        last_word: String::new(),
    })
}

fn bearer(sasl: &Sasl, message: &str) -> Option<Progress> {
    let (_acting_as, pairs) = message.strip_prefix("n,")?.split_once(",\x01")?;
    let mut pairs = pairs.strip_suffix("\x01\x01")?.split('\x01');
    let token = pairs.next()?.strip_prefix("auth=Bearer ")?;
    let extensions =
        pairs.map(|pair| pair.split_once('=').map(|(key, value)| (key.into(), value.into())));
    let extensions = extensions.collect::<Option<_>>()?;
    Some(match sasl.users_by_token.get(token) {
        Some(user) => {
            Progress::Success { user: user.clone(), extensions, last_word: String::new() }
        }
        None => Progress::Challenge(r#"{"status":"invalid_token"}"#.into(), Exchange::Rejected),
    })
}
