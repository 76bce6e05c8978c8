//! The admin client's connections and retries.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kring_engine::protocol::{Reader, Versions, Writer};
use kring_engine::{Address, Error, ErrorKind, Settings};

use super::connection::BlockingConnection;
use super::metadata::ClusterMetadata;

/// How long a cluster may take to elect a leader, or to tell every broker of a new topic.
pub const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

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
}

pub(super) struct Reply {
    pub version: i16,
    pub body: Bytes,
    is_flexible: bool,
}

impl Reply {
    pub fn reader(&self) -> Reader<'_> {
        Reader::new(&self.body, self.is_flexible)
    }
}

/// Blocking connections, made as they are needed.
pub struct Admin {
    pub(super) settings: Settings,
    connections: HashMap<Address, BlockingConnection>,
    /// The last description of the cluster, until a request fails.
    pub(super) metadata: Option<ClusterMetadata>,
}

impl Admin {
    pub fn new(settings: Settings) -> Self {
        Self { settings, connections: HashMap::new(), metadata: None }
    }

    /// `body` gets the version, and writes all but the closing tags.
    pub(super) fn call(
        &mut self,
        to: &Address,
        api: RequestType,
        body: impl Fn(i16, &mut Writer),
    ) -> Result<Reply, Error> {
        let connection = match self.connections.entry(to.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => free.insert(BlockingConnection::connect(&self.settings, to)?),
        };
        let version = api.require(connection.versions(), to)?;
        let is_flexible = version >= api.flexible_from;
        let mut writer = Writer::new(is_flexible);
        body(version, &mut writer);
        writer.no_tags();
        let body = connection.call(api.key, version, is_flexible, writer.as_slice());
        let body = body.inspect_err(|_| drop(self.connections.remove(to)))?;
        Ok(Reply { version, body, is_flexible })
    }

    /// Asks whichever broker answers.
    pub(super) fn call_any(
        &mut self,
        api: RequestType,
        body: impl Fn(i16, &mut Writer),
    ) -> Result<Reply, Error> {
        let open = self.connections.keys().take(1);
        let candidates: Vec<_> = open.chain(&self.settings.bootstrap).cloned().collect();
        let mut outcome = Err(Error::new(ErrorKind::Config, "there is no broker to ask"));
        for address in candidates {
            outcome = outcome.or_else(|_| self.call(&address, api.clone(), &body));
        }
        outcome
    }

    /// Retries the passing errors of a leader election or a new topic.
    pub(super) fn with_retries<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        use ErrorKind::*;
        let deadline = Instant::now() + RETRY_TIMEOUT;
        loop {
            match attempt(self) {
                Err(error)
                    if matches!(error.kind(), Broker | Connection | TimedOut | UnknownTopic)
                        && Instant::now() < deadline =>
                {
                    self.metadata = None;
                    sleep(RETRY_PAUSE);
                }
                outcome => return outcome,
            }
        }
    }
}
