//! The admin client's connections and retries.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::thread::sleep;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kring_engine::protocol::{Reader, Writer};
use kring_engine::{Address, Error, ErrorKind, Settings};

use super::common::is_retriable;
use super::connection::BlockingConnection;
use super::metadata::ClusterMetadata;
use super::request::RequestType;

/// How long a cluster may take to elect a leader, or to tell every broker of a new topic.
pub const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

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
        let request = api.encode(api.require(connection.versions(), to)?, body);
        let (version, is_flexible) = (request.version, request.is_flexible);
        let body = connection.call(request);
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

    pub(super) fn with_retries<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + RETRY_TIMEOUT;
        loop {
            match attempt(self) {
                Err(error) if is_retriable(&error) && Instant::now() < deadline => {
                    self.metadata = None;
                    sleep(RETRY_PAUSE);
                }
                outcome => return outcome,
            }
        }
    }
}
