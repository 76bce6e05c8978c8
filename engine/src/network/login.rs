//! What a connection does before it carries requests: agree on versions, and log in.

use std::time::Duration;

use super::Context;
use super::channel::Channel;
use crate::io_event::{Action, JobResult};
use crate::protocol::{ApiKey, ApiVersions, Code, Request, SaslAuthenticate, SaslHandshake};
use crate::security::{Exchange, Step};
use crate::{Error, ErrorKind};

const SOFTWARE: ApiVersions<'_> =
    ApiVersions { software_name: "kring", software_version: env!("CARGO_PKG_VERSION") };

pub enum Login {
    Connecting { api_versions: i16 },
    AskedVersions(i16),
    AskedMechanism,
    Exchanging { exchange: Exchange, version: i16, lifetime: Option<Duration> },
}

pub enum Progress {
    Waiting,
    /// With how long the login lasts, if it expires.
    Done(Option<Duration>),
}

impl Login {
    pub fn on_connected(&mut self, cx: &mut Context, channel: &mut Channel) {
        if let Self::Connecting { api_versions } = *self {
            self.ask_versions(cx, channel, api_versions);
        }
    }

    fn ask_versions(&mut self, cx: &mut Context, channel: &mut Channel, version: i16) {
        channel.ask(cx, &SOFTWARE, version);
        *self = Self::AskedVersions(version);
    }

    /// Logging in again starts here (KIP-368).
    pub fn ask_mechanism(cx: &mut Context, channel: &mut Channel) -> Result<Option<Self>, Error> {
        let Some(sasl) = &cx.settings.security.sasl else { return Ok(None) };
        let request = SaslHandshake { mechanism: sasl.mechanism() };
        let version = channel.versions.pick(ApiKey::SaslHandshake, SaslHandshake::VERSIONS)?;
        channel.ask(cx, &request, version);
        Ok(Some(Self::AskedMechanism))
    }

    pub fn on_reply(
        &mut self,
        cx: &mut Context,
        channel: &mut Channel,
        frame: &[u8],
    ) -> Result<Progress, Error> {
        match self {
            Self::Connecting { .. } => Ok(Progress::Waiting),
            &mut Self::AskedVersions(version) => self.on_versions(cx, channel, version, frame),
            Self::AskedMechanism => self.on_mechanism(cx, channel, frame),
            Self::Exchanging { exchange, version, lifetime } => {
                let reply = channel.decode::<SaslAuthenticate>(*version, frame)?;
                if reply.code != Code::NONE {
                    return Err(exchange.refused(reply.code, &reply.message));
                }
                *lifetime = reply.lifetime;
                let step = exchange.on_reply(&reply.bytes)?;
                Ok(take_step(cx, channel, step, *version, *lifetime))
            }
        }
    }

    pub fn on_job(
        &mut self,
        cx: &mut Context,
        channel: &mut Channel,
        result: JobResult,
    ) -> Result<Progress, Error> {
        let Self::Exchanging { exchange, version, lifetime } = self else {
            return Ok(Progress::Waiting);
        };
        Ok(take_step(cx, channel, exchange.on_job(result)?, *version, *lifetime))
    }

    fn on_versions(
        &mut self,
        cx: &mut Context,
        channel: &mut Channel,
        version: i16,
        frame: &[u8],
    ) -> Result<Progress, Error> {
        let reply = channel.decode::<ApiVersions>(version, frame)?;
        if reply.code == Code::UNSUPPORTED_VERSION && version > 0 {
            let highest =
                reply.versions.range(ApiKey::ApiVersions as i16).map_or(0, |(_, max)| max);
            self.ask_versions(cx, channel, highest.clamp(0, version - 1));
            return Ok(Progress::Waiting);
        }
        if reply.code != Code::NONE {
            return Err(reply.code.error(format!("asking {} for its versions", channel.address)));
        }
        cx.note_features(&reply.versions);
        channel.versions = reply.versions;
        let Some(next) = Self::ask_mechanism(cx, channel)? else { return Ok(Progress::Done(None)) };
        *self = next;
        Ok(Progress::Waiting)
    }

    fn on_mechanism(
        &mut self,
        cx: &mut Context,
        channel: &mut Channel,
        frame: &[u8],
    ) -> Result<Progress, Error> {
        let reply = channel.decode::<SaslHandshake>(*SaslHandshake::VERSIONS.end(), frame)?;
        let settings = cx.settings.clone();
        let sasl = settings.security.sasl.as_ref().expect("a mechanism was asked for");
        if reply.code != Code::NONE {
            let offer = match reply.mechanisms.join(", ") {
                none if none.is_empty() => "which takes no SASL: is it the right port?".into(),
                mechanisms => format!("which offers {mechanisms}"),
            };
            let (mechanism, address) = (sasl.mechanism(), &channel.address);
            return Err(reply
                .code
                .error(format!("logging in with {mechanism} to {address}, {offer}")));
        }
        let version =
            channel.versions.pick(ApiKey::SaslAuthenticate, SaslAuthenticate::VERSIONS)?;
        let (exchange, step) = Exchange::start(sasl, &channel.address);
        *self = Self::Exchanging { exchange, version, lifetime: None };
        Ok(take_step(cx, channel, step, version, None))
    }

    pub fn timed_out(&self, cx: &Context, channel: &Channel) -> Error {
        let stage = match self {
            Self::Connecting { .. } if cx.settings.security.tls.is_some() => {
                "accept a connection and complete the TLS handshake"
            }
            Self::Connecting { .. } => "accept a connection",
            Self::AskedVersions(_) => "answer as a Kafka broker does",
            Self::AskedMechanism | Self::Exchanging { .. } => "complete the login",
        };
        let (address, timeout) = (&channel.address, cx.settings.connect_timeout);
        Error::new(ErrorKind::Connection, format!("{address} did not {stage} within {timeout:?}"))
    }
}

fn take_step(
    cx: &mut Context,
    channel: &mut Channel,
    step: Step,
    version: i16,
    lifetime: Option<Duration>,
) -> Progress {
    match step {
        Step::Send(bytes) => channel.ask(cx, &SaslAuthenticate { bytes: &bytes }, version),
        Step::Run(job) => cx.actions.push_back(Action::Run { id: channel.id, job }),
        Step::Done => return Progress::Done(lifetime),
    }
    Progress::Waiting
}
