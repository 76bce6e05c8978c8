//! One connection's SASL exchange with a broker.

use std::fmt::Display;
use std::sync::Arc;

use super::mechanism::{Mechanism, Sasl};
use super::provider::{SentToken, TokenProvider};
use super::scram;
use crate::io_event::{Job, JobResult};
use crate::protocol::{Code, printable};
use crate::security::secret::{Credentials, Secret};
use crate::{Address, Error, ErrorKind};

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
    SentToken(SentToken),
}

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
        step.map_err(|reason: String| self.failed(printable(reason.as_bytes())))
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
                let (sent, message) = SentToken::new(provider, *token);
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

fn run<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Step {
    Step::Run(Box::new(|| match work() {
        Ok(output) => Ok(Box::new(output)),
        Err(reason) => Err(Error::new(ErrorKind::Authentication, reason)),
    }))
}
