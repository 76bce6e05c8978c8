//! The state of each connection, and when it is next due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::{Bytes, BytesMut};

use super::login::SaslSession;
use super::output::ConnectionId;
use super::request_context::RequestContext;
use crate::wire::RequestBody;

/// How much a connection buffers each way while it cannot go on.
pub(super) const MAX_BUFFERED: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Connections {
    pub all: BTreeMap<ConnectionId, Box<Connection>>,
    pub timers: BTreeSet<(Duration, ConnectionId)>,
}

#[derive(Default)]
pub(super) struct Connection {
    pub id: ConnectionId,
    pub broker: i32,
    pub inbox: BytesMut,
    pub session: SaslSession,
    pub state: ConnectionState,
    /// The next step is taken no earlier than this.
    pub not_before: Duration,
    /// A fault set `not_before`, and a release ends the wait.
    pub held: bool,
    pub timer: Option<Duration>,
    /// Reply bytes that the driver has not yet written.
    pub unsent: usize,
    /// Either side has closed it. Requests that arrived whole may still run.
    pub closed: bool,
}

#[derive(Default)]
pub(super) enum ConnectionState {
    #[default]
    Read,
    Run(RequestContext, Box<RequestBody>),
    Answer {
        reply: Option<Bytes>,
        close: bool,
        throttle: Duration,
    },
}

impl Connections {
    pub fn next_deadline(&self) -> Option<Duration> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub fn open(&self) -> usize {
        self.all.values().filter(|connection| !connection.closed).count()
    }

    pub fn held(&self) -> usize {
        self.all.values().filter(|connection| connection.held).count()
    }

    pub fn remove(&mut self, id: ConnectionId) -> Option<Box<Connection>> {
        let mut connection = self.all.remove(&id)?;
        if let Some(due) = connection.timer.take() {
            self.timers.remove(&(due, id));
        }
        Some(connection)
    }

    pub fn ids(&self, wanted: impl Fn(&Connection) -> bool) -> Vec<ConnectionId> {
        self.all.values().filter(|connection| wanted(connection)).map(|it| it.id).collect()
    }
}

impl Connection {
    pub fn next_frame_size(&self) -> Option<usize> {
        self.inbox.first_chunk().map(|prefix| u32::from_be_bytes(*prefix) as usize)
    }

    pub fn has_frame(&self) -> bool {
        self.next_frame_size().is_some_and(|size| self.inbox.len() - 4 >= size)
    }

    pub fn hold(&mut self, now: Duration, context: &RequestContext) {
        self.held = true;
        self.not_before =
            now.saturating_add(context.fault.as_ref().map_or(Duration::ZERO, |it| it.hold));
    }

    pub fn is_finished(&self) -> bool {
        self.closed
            && match self.state {
                ConnectionState::Read => !self.has_frame() || self.unsent >= MAX_BUFFERED,
                ConnectionState::Run(..) => false,
                ConnectionState::Answer { .. } => self.held,
            }
    }
}
