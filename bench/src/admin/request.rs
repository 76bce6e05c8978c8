//! Requests that the engine has no types for: their versions, and how they are sent.

use std::ops::RangeInclusive;
use std::time::Duration;

use kring_engine::network::{BrokerConnection, Context, SentRequest};
use kring_engine::protocol::{self, Versions, Writer};
use kring_engine::{Address, Error, ErrorKind};

/// A request, and the versions of it that we speak.
#[derive(Clone)]
pub struct RequestType {
    pub name: &'static str,
    pub key: i16,
    pub versions: RangeInclusive<i16>,
    pub flexible_from: i16,
}

impl RequestType {
    /// The highest version that the broker speaks too.
    pub fn pick(&self, theirs: &Versions) -> Option<i16> {
        let (oldest, newest) = theirs.range(self.key)?;
        self.versions.clone().rfind(|version| (oldest..=newest).contains(version))
    }

    pub fn require(&self, theirs: &Versions, broker: &Address) -> Result<i16, Error> {
        self.pick(theirs).ok_or_else(|| {
            let (oldest, newest) = (self.versions.start(), self.versions.end());
            let message = format!("{broker} speaks none of {} v{oldest} to v{newest}", self.name);
            Error::new(ErrorKind::UnsupportedVersion, message)
        })
    }

    /// `body` writes all but the closing tags.
    pub fn encode(&self, version: i16, body: impl FnOnce(i16, &mut Writer)) -> RawRequest {
        let is_flexible = version >= self.flexible_from;
        let mut writer = Writer::new(is_flexible);
        body(version, &mut writer);
        writer.no_tags();
        RawRequest { key: self.key, version, is_flexible, body: writer }
    }
}

pub struct RawRequest {
    pub(super) key: i16,
    pub(super) version: i16,
    pub(super) is_flexible: bool,
    body: Writer,
}

impl RawRequest {
    /// The broker may take `wait` longer than the request timeout. The reply comes with `tag`.
    pub fn send<T>(
        self,
        cx: &mut Context,
        connection: &mut BrokerConnection<T>,
        wait: Duration,
        tag: T,
    ) {
        let Self { key, version, is_flexible, body } = self;
        let header = connection.header(&cx.settings, version);
        let frame = protocol::raw_frame(key, is_flexible, header, body.as_slice());
        let timeout = cx.settings.request_timeout.saturating_add(wait);
        let sent = SentRequest { version, at: cx.now, timeout, is_answered: true };
        connection.send(cx, sent, vec![frame], tag);
    }
}
