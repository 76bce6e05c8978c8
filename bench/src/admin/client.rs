//! The admin client's connections and retries.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::thread::sleep;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kring_engine::protocol::Writer;
use kring_engine::{Address, Error, ErrorKind, Settings};

use super::connection::BlockingConnection;
use super::metadata::ClusterMetadata;

/// How long a cluster may take to elect a leader, or to tell every broker of a new topic.
pub const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// One version of a request: flexible, and spoken by Kafka from 2.8 on.
pub(super) struct RequestType {
    pub name: &'static str,
    pub key: i16,
    pub version: i16,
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

    /// `body` writes all but the closing tags.
    pub(super) fn call(
        &mut self,
        to: &Address,
        api: RequestType,
        body: impl Fn(&mut Writer),
    ) -> Result<Bytes, Error> {
        let connection = match self.connections.entry(to.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => free.insert(BlockingConnection::connect(&self.settings, to)?),
        };
        let range = connection.versions().range(api.key);
        if !range.is_some_and(|(oldest, newest)| (oldest..=newest).contains(&api.version)) {
            let message = format!("{to} does not speak {} version {}", api.name, api.version);
            return Err(Error::new(ErrorKind::UnsupportedVersion, message));
        }
        let mut writer = Writer::new(true);
        body(&mut writer);
        writer.no_tags();
        let reply = connection.call(api.key, api.version, true, writer.as_slice());
        reply.inspect_err(|_| drop(self.connections.remove(to)))
    }

    /// Asks whichever broker answers.
    pub(super) fn call_any(
        &mut self,
        api: RequestType,
        body: impl Fn(&mut Writer),
    ) -> Result<Bytes, Error> {
        let open = self.connections.keys().take(1);
        let candidates: Vec<_> = open.chain(&self.settings.bootstrap).cloned().collect();
        let mut outcome = Err(Error::new(ErrorKind::Config, "there is no broker to ask"));
        for address in candidates {
            outcome = outcome.or_else(|_| self.call(&address, RequestType { ..api }, &body));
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
