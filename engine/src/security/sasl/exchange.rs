//! One connection's SASL exchange with a broker.

use std::fmt::Display;
use std::sync::Arc;

use self::ExchangeState::*;
use super::mechanism::{Mechanism, Sasl};
use super::oauth::Token;
use super::provider::TokenProvider;
use super::scram;
use crate::io_event::{Job, JobResult};
use crate::protocol::{Code, printable};
use crate::security::secret::{Credentials, Secret};
use crate::{Address, Error, ErrorKind, Result};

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
    DerivingKey,
    SentClientFinal(scram::ClientFinal),
    FetchingToken(Arc<TokenProvider>),
    SentToken(TokenInFlight),
}

impl Exchange {
    pub fn start(sasl: &Sasl, address: &Address) -> (Self, Step) {
        let (state, step) = match &sasl.0 {
            Mechanism::Plain(Credentials { user, password }) => {
                let message = format!("\0{user}\0{}", password.0);
                (SentPassword(password.clone()), Step::Send(message.into()))
            }
            Mechanism::Scram(account) => {
                let (first, message) = scram::ClientFirst::new(account.clone(), scram::nonce());
                (SentClientFirst(first), Step::Send(message))
            }
            Mechanism::OAuth { provider, timeout, .. } => {
                let (shared, broker, timeout) = (provider.clone(), address.host.clone(), *timeout);
                (FetchingToken(provider.clone()), run(move || shared.token(broker, timeout)))
            }
        };
        (Self { state: Some(state), mechanism: sasl.mechanism(), address: address.clone() }, step)
    }

    /// Takes the bytes of a SaslAuthenticate reply that has no error code.
    pub fn on_reply(&mut self, reply: &[u8]) -> Result<Step> {
        let step = match self.state.take() {
            Some(SentPassword(_)) => Ok(Step::Done),
            Some(SentClientFirst(first)) => first.on_reply(reply).map(|prove| {
                self.state = Some(DerivingKey);
                run(move || Ok(prove()))
            }),
            Some(SentClientFinal(last)) => last.on_reply(reply).map(|()| Step::Done),
            Some(SentToken(token)) => token.on_reply(reply).map(|()| Step::Done),
            Some(DerivingKey | FetchingToken(_)) | None => {
                Err("the broker spoke out of turn".into())
            }
        };
        step.map_err(|reason: String| self.failed(printable(reason.as_bytes())))
    }

    /// The error for a SaslAuthenticate reply that has an error code.
    pub fn refused(&self, code: Code, message: &[u8]) -> Error {
        let Self { state, mechanism, address } = self;
        let message = String::from_utf8_lossy(message);
        let said = match state {
            Some(SentToken(sent)) => sent.token.hide_in(&message),
            Some(SentPassword(password)) => password.hide_in(&message),
            _ => message.into(),
        };
        let said = printable(said.as_bytes());
        let said = if said.is_empty() { said } else { format!(" ({said})") };
        code.error(format_args!("logging in with {mechanism} to {address}{said}"))
    }

    pub fn on_job(&mut self, result: JobResult) -> Result<Step> {
        let state = self.state.take();
        let output = result.map_err(|error| match error.kind() {
            // The job did not start, which says nothing about the credentials.
            ErrorKind::Connection | ErrorKind::System => error,
            _ => self.failed(error),
        })?;
        let next = match state {
            Some(DerivingKey) => output.downcast().ok().map(|proof| {
                let (last, message) = *proof;
                (SentClientFinal(last), message)
            }),
            Some(FetchingToken(provider)) => output.downcast::<Arc<Token>>().ok().map(|token| {
                let message = token.client_response();
                (SentToken(TokenInFlight { provider, token: *token, accepted: false }), message)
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

fn run<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Step {
    Step::Run(Box::new(|| match work() {
        Ok(output) => Ok(Box::new(output)),
        Err(reason) => Err(Error::new(ErrorKind::Authentication, reason)),
    }))
}

/// A token that is sent. Unless the broker accepts it, the next login asks for another.
struct TokenInFlight {
    provider: Arc<TokenProvider>,
    token: Arc<Token>,
    accepted: bool,
}

impl TokenInFlight {
    fn on_reply(mut self, reply: &[u8]) -> Result<(), String> {
        self.accepted = reply.is_empty();
        self.accepted.then_some(()).ok_or_else(|| {
            let said = self.token.hide_in(&String::from_utf8_lossy(reply));
            let remedy = "check a JWT's issuer, audience, scope and expiry, or for Amazon MSK the \
                          credentials, region and IAM policy";
            format!("the broker refused the token with {said:.200}; {remedy}")
        })
    }
}

// A refusal by error code never reaches `on_reply`: the connection just drops the exchange.
impl Drop for TokenInFlight {
    fn drop(&mut self) {
        if !self.accepted {
            self.provider.invalidate(&self.token);
        }
    }
}
