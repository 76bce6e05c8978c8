//! A connection's SASL session.

mod exchange;
mod scram;

use std::mem;
use std::time::Duration;

use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

use super::request_context::{HandlerOutcome, RequestContext, with_fault};
use super::{ClusterState, ConnectionId};
use crate::wire::{Code, code_of};
use crate::{Api, Login, Mechanism};
use exchange::{SaslExchange, SaslStep};

/// Kafka refuses to re-authenticate a connection more often than this.
const MIN_REAUTHENTICATION_GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct SaslSession {
    state: SaslState,
    /// Who logged in, and how. Re-authentication may change neither.
    owner: Option<(Mechanism, String)>,
    last_reauthentication: Option<Duration>,
}

#[derive(Default)]
enum SaslState {
    #[default]
    Connected,
    AwaitingHandshake,
    Exchanging(Mechanism, SaslExchange),
    LoggedIn {
        expires: Option<Duration>,
    },
}

impl SaslSession {
    pub fn has_logged_in(&self) -> bool {
        self.owner.is_some()
    }

    /// Whether this request may come now, on a cluster that demands a login.
    pub fn permits(&mut self, api: Api, now: Duration) -> bool {
        match (&self.state, api) {
            (SaslState::Connected, Api::ApiVersions) => {
                self.state = SaslState::AwaitingHandshake;
                true
            }
            (SaslState::Exchanging(..), _) => api == Api::SaslAuthenticate,
            (_, Api::SaslHandshake) => true,
            (SaslState::LoggedIn { expires }, _) => expires.is_none_or(|expires| now <= expires),
            (SaslState::Connected | SaslState::AwaitingHandshake, _) => false,
        }
    }

    fn begin(&mut self, mechanism: Mechanism, now: Duration) -> Result<(), Code> {
        if let Some((first, _)) = &self.owner {
            let too_soon = self
                .last_reauthentication
                .is_some_and(|last| now - last < MIN_REAUTHENTICATION_GAP);
            if too_soon || *first != mechanism {
                return Err(Code::IllegalSaslState);
            }
            self.last_reauthentication = Some(now);
        }
        self.state = SaslState::Exchanging(mechanism, SaslExchange::Start);
        Ok(())
    }
}

impl ClusterState {
    pub(super) fn sasl_handshake(
        &self,
        session: &mut SaslSession,
        context: &RequestContext,
        request: &SaslHandshakeRequest,
    ) -> HandlerOutcome {
        let offered = self.settings.sasl.as_ref().map(|sasl| &sasl.mechanisms[..]);
        let result = with_fault(context.effect(), || {
            let offered = offered.ok_or(Code::IllegalSaslState)?;
            let chosen = offered.iter().find(|it| request.mechanism == *it.name());
            session.begin(*chosen.ok_or(Code::UnsupportedSaslMechanism)?, self.now)
        });
        let names = offered.unwrap_or_default().iter().map(|it| it.name().into()).collect();
        let response = SaslHandshakeResponse::default().with_error_code(code_of(&result));
        close_if(
            result.is_err() && offered.is_some(),
            context.reply(response.with_mechanisms(names)),
        )
    }

    pub(super) fn sasl_authenticate(
        &mut self,
        connection: ConnectionId,
        session: &mut SaslSession,
        context: &RequestContext,
        request: &SaslAuthenticateRequest,
    ) -> HandlerOutcome {
        let result = with_fault(context.effect(), || {
            self.authenticate(connection, session, &request.auth_bytes)
        });
        let failed = result.is_err();
        let response = result.unwrap_or_else(|code| {
            let message = match code {
                Code::IllegalSaslState => "SaslAuthenticate came without a SaslHandshake",
                _ => "Authentication failed: invalid credentials",
            };
            SaslAuthenticateResponse::default()
                .with_error_code(code.code())
                .with_error_message(Some(message.into()))
        });
        close_if(failed && self.settings.sasl.is_some(), context.reply(response))
    }

    fn authenticate(
        &mut self,
        connection: ConnectionId,
        session: &mut SaslSession,
        message: &[u8],
    ) -> Result<SaslAuthenticateResponse, Code> {
        let (Some(sasl), SaslState::Exchanging(mechanism, exchange)) =
            (&self.settings.sasl, mem::take(&mut session.state))
        else {
            return Err(Code::IllegalSaslState);
        };
        // The mock guards no secret, so a nonce need only differ between exchanges.
        let nonce = format!("mock{}x{}", connection.0, self.now.as_nanos());
        let progress = exchange.step(sasl, mechanism, message, &nonce);
        let response = SaslAuthenticateResponse::default().with_error_message(None);
        match progress.ok_or(Code::SaslAuthenticationFailed)? {
            SaslStep::Challenge(challenge, next) => {
                session.state = SaslState::Exchanging(mechanism, next);
                Ok(response.with_auth_bytes(challenge.into()))
            }
            SaslStep::Success { user, extensions, server_final } => {
                if session.owner.get_or_insert_with(|| (mechanism, user.clone())).1 != user {
                    return Err(Code::SaslAuthenticationFailed);
                }
                let lifetime = sasl.session_lifetime;
                session.state =
                    SaslState::LoggedIn { expires: lifetime.map(|it| self.now.saturating_add(it)) };
                self.history.login(Login { connection: connection.0, mechanism, user, extensions });
                let millis =
                    lifetime.map_or(0, |it| it.as_millis().clamp(1, i64::MAX as u128) as i64);
                Ok(response.with_auth_bytes(server_final.into()).with_session_lifetime_ms(millis))
            }
        }
    }
}

fn close_if(close: bool, outcome: HandlerOutcome) -> HandlerOutcome {
    match outcome {
        HandlerOutcome::Reply(bytes) if close => HandlerOutcome::ReplyAndClose(bytes),
        other => other,
    }
}
