//! What a connection does before it carries requests: agree on versions, and log in.

use std::time::Duration;

use super::channel::Channel;
use super::context::Context;
use super::pacing::Pacer;
use crate::io_event::{Action, JobResult};
use crate::protocol::{
    ApiKey, ApiVersions, ApiVersionsReply, Code, Request, SaslAuthenticate, SaslHandshake,
};
use crate::security::{Exchange, Step};
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

const SOFTWARE: ApiVersions<'_> =
    ApiVersions { software_name: "kring", software_version: env!("CARGO_PKG_VERSION") };

/// The first version of ApiVersions whose reply has the cluster's features.
const FEATURES_FROM: i16 = 3;

/// How a connection opens.
#[derive(Clone, Copy)]
pub struct Greeting {
    pub api_versions: i16,
    /// With no SASL configured, it asks whether the listener wants a login.
    pub asks_for_sasl: bool,
}

pub enum Login {
    Connecting(Greeting),
    AskedVersions { greeting: Greeting, at: Time },
    AskedForSasl,
    AskedMechanism,
    Exchanging { exchange: Exchange, version: i16, lifetime: Option<Duration> },
    Done { lifetime: Option<Duration> },
}

impl Login {
    pub fn on_connected(&mut self, cx: &mut Context, to: &mut Channel) {
        if let Self::Connecting(greeting) = *self {
            self.ask_versions(cx, to, greeting);
        }
    }

    fn ask_versions(&mut self, cx: &mut Context, to: &mut Channel, greeting: Greeting) {
        to.send(cx, &SOFTWARE, greeting.api_versions);
        *self = Self::AskedVersions { greeting, at: cx.now };
    }

    /// What to try after a hang-up. Some servers do that at an ApiVersions that is too new for them.
    pub fn older_greeting(&self, cx: &Context) -> Option<Greeting> {
        let Self::AskedVersions { greeting, .. } = *self else { return None };
        if cx.is_api_versions_proven && greeting.api_versions <= cx.api_versions {
            return None;
        }
        let older = [FEATURES_FROM, 0].into_iter().find(|it| *it < greeting.api_versions)?;
        Some(Greeting { api_versions: older, ..greeting })
    }

    /// Logging in again starts here (KIP-368).
    pub fn ask_mechanism(cx: &mut Context, to: &mut Channel) -> Result<Self> {
        let Some(sasl) = &cx.settings.security.sasl else {
            return Ok(Self::Done { lifetime: None });
        };
        let request = SaslHandshake { mechanism: sasl.mechanism() };
        to.send(cx, &request, to.versions.pick(ApiKey::SaslHandshake, SaslHandshake::VERSIONS)?);
        Ok(Self::AskedMechanism)
    }

    pub fn on_reply(&mut self, cx: &mut Context, to: &mut Channel, frame: &[u8]) -> Result<()> {
        match self {
            Self::Connecting { .. } | Self::Done { .. } => {}
            &mut Self::AskedVersions { greeting, at } => {
                self.on_versions(cx, to, (greeting, at), frame)?;
            }
            Self::AskedForSasl => {
                let reply = to.decode::<SaslHandshake>(*SaslHandshake::VERSIONS.end(), frame)?;
                if reply.code == Code::UNSUPPORTED_SASL_MECHANISM && !reply.mechanisms.is_empty() {
                    return Err(missing_login(to, &reply.mechanisms));
                }
                *self = Self::Done { lifetime: None };
            }
            Self::AskedMechanism => self.on_mechanism(cx, to, frame)?,
            Self::Exchanging { exchange, version, lifetime } => {
                let reply = to.decode::<SaslAuthenticate>(*version, frame)?;
                if reply.code != Code::NONE {
                    return Err(exchange.refused(reply.code, &reply.message));
                }
                *lifetime = reply.lifetime;
                let step = exchange.on_reply(&reply.bytes)?;
                self.take_step(cx, to, step);
            }
        }
        Ok(())
    }

    fn on_versions(
        &mut self,
        cx: &mut Context,
        to: &mut Channel,
        (greeting, asked): (Greeting, Time),
        frame: &[u8],
    ) -> Result<()> {
        let version = greeting.api_versions;
        let ApiVersionsReply { code, versions } = to.decode::<ApiVersions>(version, frame)?;
        let (_, newest) = versions.range(ApiKey::ApiVersions as i16).unwrap_or_default();
        if code == Code::UNSUPPORTED_VERSION && version > 0 {
            let api_versions = newest.clamp(0, version - 1);
            self.ask_versions(cx, to, Greeting { api_versions, ..greeting });
            return Ok(());
        }
        if code != Code::NONE {
            return Err(code.error(format!("asking {} for its versions", to.address)));
        }
        // A proxy with no broker behind it hangs up too, which must not cost the features for good.
        cx.api_versions = version.max(newest.min(FEATURES_FROM));
        cx.is_api_versions_proven = cx.api_versions == version;
        cx.note_features(&versions);
        (to.versions, to.pacer) = (versions, Pacer::new(&cx.settings, cx.now - asked));
        *self = match to.versions.pick(ApiKey::SaslHandshake, SaslHandshake::VERSIONS) {
            Ok(version) if greeting.asks_for_sasl => {
                // No listener has this mechanism, so one that wants a login lists its own.
                to.send(cx, &SaslHandshake { mechanism: "NONE" }, version);
                Self::AskedForSasl
            }
            _ => Self::ask_mechanism(cx, to)?,
        };
        Ok(())
    }

    pub fn on_job(&mut self, cx: &mut Context, to: &mut Channel, result: JobResult) -> Result<()> {
        let Self::Exchanging { exchange, .. } = self else { return Ok(()) };
        exchange.on_job(result).map(|step| self.take_step(cx, to, step))
    }

    fn on_mechanism(&mut self, cx: &mut Context, to: &mut Channel, frame: &[u8]) -> Result<()> {
        let reply = to.decode::<SaslHandshake>(*SaslHandshake::VERSIONS.end(), frame)?;
        let sasl = cx.settings.security.sasl.as_ref().expect("a mechanism was asked for");
        if reply.code != Code::NONE {
            let offer = match reply.mechanisms.join(", ") {
                none if none.is_empty() => "which takes no SASL: is it the right port?".into(),
                mechanisms => format!("which offers {mechanisms}"),
            };
            let doing = format!("logging in with {} to {}, {offer}", sasl.mechanism(), to.address);
            return Err(reply.code.error(doing));
        }
        let version = to.versions.pick(ApiKey::SaslAuthenticate, SaslAuthenticate::VERSIONS)?;
        let (exchange, step) = Exchange::start(sasl, &to.address);
        *self = Self::Exchanging { exchange, version, lifetime: None };
        self.take_step(cx, to, step);
        Ok(())
    }

    fn take_step(&mut self, cx: &mut Context, to: &mut Channel, step: Step) {
        let Self::Exchanging { version, lifetime, .. } = *self else { return };
        match step {
            Step::Send(bytes) => to.send(cx, &SaslAuthenticate { bytes: &bytes }, version),
            Step::Run(job) => cx.actions.push_back(Action::Run { id: to.id, job }),
            Step::Done => *self = Self::Done { lifetime },
        }
    }

    pub fn timed_out(&self, cx: &Context, channel: &Channel) -> Error {
        let stage = match self {
            Self::Connecting { .. } if cx.settings.security.tls.is_some() => {
                "accept a connection and complete the TLS handshake"
            }
            Self::Connecting { .. } => "accept a connection",
            Self::AskedVersions { .. } => "answer as a Kafka broker does",
            _ => "complete the login",
        };
        let (address, timeout) = (&channel.address, cx.settings.connect_timeout);
        Error::new(ErrorKind::Connection, format!("{address} did not {stage} within {timeout:?}"))
    }
}

fn missing_login(to: &Channel, mechanisms: &[String]) -> Error {
    let message = format!(
        "{} needs a SASL login, and none is set; it offers {}: set security.protocol to SASL_SSL or \
         SASL_PLAINTEXT, sasl.mechanism and the credentials, or call Config::sasl",
        to.address,
        mechanisms.join(", ")
    );
    Error::new(ErrorKind::Authentication, message)
}
