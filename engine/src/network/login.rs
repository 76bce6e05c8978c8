//! What a connection does before it carries requests: agree on versions, and log in.

use std::time::Duration;

use super::channel::Channel;
use super::context::Context;
use super::pacing::Pacer;
use crate::io_event::{Action, JobResult};
use crate::protocol::{ApiKey, ApiVersions, Code, Request, SaslAuthenticate, SaslHandshake};
use crate::security::{Exchange, Step};
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

const SOFTWARE: ApiVersions<'_> =
    ApiVersions { software_name: "kring", software_version: env!("CARGO_PKG_VERSION") };

pub enum Login {
    Connecting { api_versions: i16 },
    AskedVersions { version: i16, at: Time },
    AskedMechanism,
    Exchanging { exchange: Exchange, version: i16, lifetime: Option<Duration> },
    Done { lifetime: Option<Duration> },
}

impl Login {
    pub fn on_connected(&mut self, cx: &mut Context, to: &mut Channel) {
        if let Self::Connecting { api_versions } = *self {
            self.ask_versions(cx, to, api_versions);
        }
    }

    fn ask_versions(&mut self, cx: &mut Context, to: &mut Channel, version: i16) {
        to.send(cx, &SOFTWARE, version);
        *self = Self::AskedVersions { version, at: cx.now };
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
            &mut Self::AskedVersions { version, at } => {
                let reply = to.decode::<ApiVersions>(version, frame)?;
                let (code, versions) = (reply.code, reply.versions);
                if code == Code::UNSUPPORTED_VERSION && version > 0 {
                    let range = versions.range(ApiKey::ApiVersions as i16).unwrap_or_default();
                    self.ask_versions(cx, to, range.1.clamp(0, version - 1));
                } else if code == Code::NONE {
                    cx.note_features(&versions);
                    (to.versions, to.pacer) = (versions, Pacer::new(&cx.settings, cx.now - at));
                    *self = Self::ask_mechanism(cx, to)?;
                } else {
                    return Err(code.error(format!("asking {} for its versions", to.address)));
                }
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
