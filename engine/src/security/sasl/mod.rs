//! Logging in: the credentials, and one connection's exchange with a broker.

mod oauth;
mod provider;
mod scram;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

pub use oauth::Token;
use provider::TokenProvider;
use scram::{ScramAccount, ScramHash};

use super::secret::Secret;
use crate::io_event::{Job, JobResult};
use crate::protocol::{Code, printable};
use crate::{Address, Error, ErrorKind};

/// A SASL mechanism and its credentials. `Debug` hides the secrets.
///
/// Connections log in again by themselves before the broker's session expires (KIP-368).
#[derive(Clone, Debug)]
pub struct Sasl(Mechanism);

#[derive(Clone, Debug)]
enum Mechanism {
    Plain(Credentials),
    Scram(Arc<ScramAccount>),
    OAuth { provider: Arc<TokenProvider>, timeout: Duration },
}

#[derive(Clone, Debug)]
struct Credentials {
    user: String,
    password: Secret,
}

impl Sasl {
    /// PLAIN. It sends the password as it is, so use it with TLS.
    pub fn plain(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self(Mechanism::Plain(Credentials::new(user, password)))
    }

    /// SCRAM-SHA-256 (KIP-84).
    pub fn scram_sha_256(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::scram(ScramHash::Sha256, Credentials::new(user, password))
    }

    /// SCRAM-SHA-512 (KIP-84).
    pub fn scram_sha_512(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::scram(ScramHash::Sha512, Credentials::new(user, password))
    }

    /// OAUTHBEARER (KIP-255), with tokens from your own async function.
    ///
    /// All connections share one token and one call. The provider is called when a login finds
    /// the token past half its lifetime, or after a broker has refused the token.
    /// If the call fails, the old token serves until it expires.
    ///
    /// A call is given up at its [timeout](Self::provider_timeout), and the next login starts
    /// another, even if the first still blocks. At most 8 run at once.
    ///
    /// The future is polled on a thread of its own, outside any runtime. A provider that needs
    /// tokio takes a `Handle` with it, and spawns its work there:
    ///
    /// ```text
    /// let runtime = tokio::runtime::Handle::current();
    /// Sasl::oauth(move || {
    ///     let call = runtime.spawn(fetch_token());
    ///     async { call.await? }
    /// })
    /// ```
    pub fn oauth<F>(provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, Box<dyn std::error::Error + Send + Sync>>> + 'static,
    {
        let provider = Arc::new(TokenProvider::new(Box::new(move || Box::pin(provider()))));
        Self(Mechanism::OAuth { provider, timeout: Duration::from_secs(8) })
    }

    /// How long an OAUTHBEARER provider may take: 8 s unless set. Keep it under the connect
    /// timeout, which covers the whole login. Other mechanisms have no use for it.
    #[must_use]
    pub fn provider_timeout(mut self, limit: Duration) -> Self {
        if let Mechanism::OAuth { timeout, .. } = &mut self.0 {
            *timeout = limit;
        }
        self
    }

    /// The mechanism's name, such as `SCRAM-SHA-512`.
    pub fn mechanism(&self) -> &'static str {
        match &self.0 {
            Mechanism::Plain(_) => "PLAIN",
            Mechanism::Scram(account) => account.hash.mechanism(),
            Mechanism::OAuth { .. } => "OAUTHBEARER",
        }
    }

    fn scram(hash: ScramHash, credentials: Credentials) -> Self {
        Self(Mechanism::Scram(Arc::new(ScramAccount::new(hash, credentials))))
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let Credentials { user, password } = match &self.0 {
            Mechanism::Plain(credentials) => credentials,
            Mechanism::Scram(account) => &account.credentials,
            Mechanism::OAuth { .. } => return Ok(()),
        };
        for (name, value) in [("user name", user), ("password", &password.0)] {
            if value.is_empty() || value.contains('\0') {
                let mechanism = self.mechanism();
                let message = format!("the {name} for SASL {mechanism} is empty or holds a NUL");
                return Err(Error::new(ErrorKind::Config, message));
            }
        }
        Ok(())
    }
}

impl Credentials {
    fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: user.into(), password: Secret(password.into()) }
    }
}

/// What a login needs next.
pub enum Step {
    /// Send the bytes in a SaslAuthenticate request, and pass its reply to `on_reply`.
    Send(Vec<u8>),
    /// Run the job off the shard, and pass its result to `on_job`.
    Run(Job),
    Done,
}

/// The SaslAuthenticate requests of one login (KIP-152). It does no I/O and reads no clock.
pub struct Exchange {
    /// `None` once the login has ended, either way.
    state: Option<ExchangeState>,
    mechanism: &'static str,
    address: Address,
}

enum ExchangeState {
    SentPassword(Secret),
    SentClientFirst(scram::ClientFirst),
    DerivingKey(scram::ServerFirst),
    SentClientFinal(scram::ClientFinal),
    FetchingToken(Arc<TokenProvider>),
    SentToken(oauth::SentToken),
}

/// Why a login failed, as the end of a sentence.
type Reason = String;

impl Exchange {
    pub fn start(sasl: &Sasl, address: &Address) -> (Self, Step) {
        let (state, step) = match &sasl.0 {
            Mechanism::Plain(Credentials { user, password }) => {
                let message = format!("\0{user}\0{}", password.0);
                (ExchangeState::SentPassword(password.clone()), Step::Send(message.into()))
            }
            Mechanism::Scram(account) => {
                let (first, message) = scram::ClientFirst::new(account.clone(), scram::nonce());
                (ExchangeState::SentClientFirst(first), Step::Send(message))
            }
            Mechanism::OAuth { provider, timeout } => {
                let (shared, timeout) = (provider.clone(), *timeout);
                (ExchangeState::FetchingToken(provider.clone()), run(move || shared.token(timeout)))
            }
        };
        (Self { state: Some(state), mechanism: sasl.mechanism(), address: address.clone() }, step)
    }

    /// Takes the bytes of a SaslAuthenticate reply that has no error code.
    pub fn on_reply(&mut self, reply: &[u8]) -> Result<Step, Error> {
        let step = match self.state.take() {
            Some(ExchangeState::SentPassword(_)) => Ok(Step::Done),
            Some(ExchangeState::SentClientFirst(first)) => first.on_reply(reply).map(|challenge| {
                let derive = challenge.derivation();
                self.state = Some(ExchangeState::DerivingKey(challenge));
                run(move || Ok(derive()))
            }),
            Some(ExchangeState::SentClientFinal(proof)) => {
                proof.on_reply(reply).map(|()| Step::Done)
            }
            Some(ExchangeState::SentToken(sent)) => sent.on_reply(reply).map(|()| Step::Done),
            Some(ExchangeState::DerivingKey(_) | ExchangeState::FetchingToken(_)) | None => {
                Err("the broker spoke out of turn".into())
            }
        };
        step.map_err(|reason| self.failed(reason))
    }

    /// The error for a SaslAuthenticate reply that has an error code.
    pub fn refused(&self, code: Code, message: &[u8]) -> Error {
        let Self { state, mechanism, address } = self;
        let said = match state {
            Some(ExchangeState::SentToken(sent)) => {
                printable(sent.hide_secrets(message).as_bytes())
            }
            Some(ExchangeState::SentPassword(password)) => {
                printable(password.hide_in(&String::from_utf8_lossy(message)).as_bytes())
            }
            _ => printable(message),
        };
        let said = if said.is_empty() { said } else { format!(" ({said})") };
        code.error(format_args!("logging in with {mechanism} to {address}{said}"))
    }

    pub fn on_job(&mut self, result: JobResult) -> Result<Step, Error> {
        let state = self.state.take();
        let output = result.map_err(|error| match error.kind() {
            // The job did not start, which says nothing about the credentials.
            ErrorKind::Connection | ErrorKind::System => error,
            _ => self.failed(error),
        })?;
        let next = match state {
            Some(ExchangeState::DerivingKey(challenge)) => output.downcast().ok().map(|key| {
                let (proof, message) = challenge.prove(*key);
                (ExchangeState::SentClientFinal(proof), message)
            }),
            Some(ExchangeState::FetchingToken(provider)) => output.downcast().ok().map(|token| {
                let (sent, message) = oauth::SentToken::new(provider, *token);
                (ExchangeState::SentToken(sent), message)
            }),
            _ => None,
        };
        let (state, message) = next.ok_or_else(|| {
            Error::new(ErrorKind::Internal, "a login got the result of a job it did not start")
        })?;
        self.state = Some(state);
        Ok(Step::Send(message))
    }

    fn failed(&self, reason: impl Display) -> Error {
        let Self { mechanism, address, .. } = self;
        let message = format!("the {mechanism} login to {address} failed: {reason}");
        Error::new(ErrorKind::Authentication, message)
    }
}

fn run<T: Send + 'static>(work: impl FnOnce() -> Result<T, Reason> + Send + 'static) -> Step {
    Step::Run(Box::new(|| match work() {
        Ok(output) => Ok(Box::new(output)),
        Err(reason) => Err(Error::new(ErrorKind::Authentication, reason)),
    }))
}

/// A broker's message, short and on one line, for an error message.
fn quoted(text: &str) -> String {
    printable(text.as_bytes()).chars().take(200).collect()
}
