//! Connections: framing, one request at a time, and everything that makes a request wait.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};

use super::Model;
use super::brokers::BrokerStatus;
use super::login::SaslSession;
use super::request_context::{HandlerOutcome, RequestContext};
use crate::sim::{ConnectionId, Output};
use crate::wire::{RequestBody, RequestFrame};
use crate::{Api, Effect, Request};

/// Kafka's `socket.request.max.bytes`, and its cap before login.
pub(crate) const MAX_FRAME: usize = 100 << 20;
const MAX_FRAME_BEFORE_LOGIN: usize = 512 << 10;
/// How much a connection buffers each way while it cannot go on.
const MAX_BUFFERED: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Connections {
    all: BTreeMap<ConnectionId, Box<Connection>>,
    timers: BTreeSet<(Duration, ConnectionId)>,
}

#[derive(Default)]
struct Connection {
    id: ConnectionId,
    broker: i32,
    inbox: BytesMut,
    session: SaslSession,
    state: ConnectionState,
    /// The next step is taken no earlier than this.
    not_before: Duration,
    /// A fault set `not_before`, and a release ends the wait.
    held: bool,
    timer: Option<Duration>,
    /// Reply bytes that the driver has not yet written.
    unsent: usize,
    /// Either side has closed it. Requests that arrived whole may still run.
    closed: bool,
}

#[derive(Default)]
enum ConnectionState {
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

    fn remove(&mut self, id: ConnectionId) -> Option<Box<Connection>> {
        let mut connection = self.all.remove(&id)?;
        if let Some(due) = connection.timer.take() {
            self.timers.remove(&(due, id));
        }
        Some(connection)
    }

    fn ids(&self, wanted: impl Fn(&Connection) -> bool) -> Vec<ConnectionId> {
        self.all.values().filter(|connection| wanted(connection)).map(|it| it.id).collect()
    }
}

impl Connection {
    fn next_frame_size(&self) -> Option<usize> {
        self.inbox.first_chunk().map(|prefix| u32::from_be_bytes(*prefix) as usize)
    }

    fn has_frame(&self) -> bool {
        self.next_frame_size().is_some_and(|size| self.inbox.len() - 4 >= size)
    }

    fn hold(&mut self, now: Duration, context: &RequestContext) {
        self.held = true;
        self.not_before =
            now.saturating_add(context.fault.as_ref().map_or(Duration::ZERO, |it| it.hold));
    }

    fn is_finished(&self) -> bool {
        self.closed
            && match self.state {
                ConnectionState::Read => !self.has_frame() || self.unsent >= MAX_BUFFERED,
                ConnectionState::Run(..) => false,
                ConnectionState::Answer { .. } => self.held,
            }
    }
}

impl Model {
    /// `None` if the broker does not exist or is not running.
    pub fn connect(&mut self, broker: i32) -> Option<ConnectionId> {
        self.brokers
            .find_mut(broker)
            .ok()
            .filter(|broker| broker.status == BrokerStatus::Running)?;
        let id = ConnectionId(self.history.counters.accepted_connections);
        self.history.counters.accepted_connections += 1;
        self.connections.all.insert(id, Box::new(Connection { id, broker, ..Default::default() }));
        Some(id)
    }

    /// Whether a driver should read more from this connection.
    pub fn wants_bytes(&self, id: ConnectionId) -> bool {
        self.connections
            .all
            .get(&id)
            .is_some_and(|it| it.inbox.len() < MAX_BUFFERED || !it.has_frame())
    }

    pub fn receive(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.drive(id, |connection| {
            if !connection.closed {
                connection.inbox.extend_from_slice(bytes);
            }
        });
    }

    /// The driver has passed on every reply so far.
    pub fn replies_sent(&mut self, id: ConnectionId) {
        self.drive(id, |connection| connection.unsent = 0);
    }

    pub fn client_closed(&mut self, id: ConnectionId) {
        self.drive(id, |connection| connection.closed = true);
    }

    pub fn release(&mut self) {
        for id in self.connections.ids(|connection| connection.held) {
            self.drive(id, |connection| connection.not_before = Duration::ZERO);
        }
    }

    /// Lets every connection notice that a pause has changed.
    pub fn reschedule(&mut self) {
        for id in self.connections.ids(|_| true) {
            self.drive(id, |_| {});
        }
    }

    /// Closes a broker's connections, and forgets their requests.
    pub fn disconnect(&mut self, broker: i32) {
        for id in self.connections.ids(|connection| connection.broker == broker) {
            if let Some(mut connection) = self.connections.remove(id) {
                self.close(&mut connection);
            }
        }
    }

    pub(super) fn drive_due_connections(&mut self) {
        while let Some(&(_, id)) =
            self.connections.timers.first().filter(|(due, _)| *due <= self.now)
        {
            self.drive(id, |_| {});
        }
    }

    /// Applies a change to a connection, then takes every step that it can.
    fn drive(&mut self, id: ConnectionId, change: impl FnOnce(&mut Connection)) {
        let Some(mut connection) = self.connections.remove(id) else { return };
        change(&mut connection);
        while !connection.is_finished() {
            if connection.next_frame_size().is_some_and(|size| size > MAX_FRAME) {
                self.close(&mut connection);
                continue;
            }
            let due = connection.not_before.max(self.brokers[connection.broker].paused_until);
            if due > self.now {
                connection.timer = Some(due);
                self.connections.timers.insert((due, id));
            } else if self.step(&mut connection) {
                continue;
            }
            self.connections.all.insert(id, connection);
            return;
        }
    }

    /// False if the connection must wait for its driver.
    fn step(&mut self, connection: &mut Connection) -> bool {
        connection.held = false;
        match mem::take(&mut connection.state) {
            ConnectionState::Read => {
                let Some(size) = connection.next_frame_size() else { return false };
                let anonymous = self.settings.sasl.is_some() && !connection.session.has_logged_in();
                if anonymous && size > MAX_FRAME_BEFORE_LOGIN || size > self.max_request_size {
                    self.close(connection);
                } else if !connection.has_frame() || connection.unsent >= MAX_BUFFERED {
                    return false;
                } else {
                    connection.inbox.advance(4);
                    let frame = connection.inbox.split_to(size).freeze();
                    if self.accept_request(connection, frame).is_none() {
                        self.close(connection);
                    }
                }
            }
            ConnectionState::Run(context, body) => self.run(connection, context, body),
            ConnectionState::Answer { reply, close, throttle } => {
                if let Some(bytes) = reply.filter(|_| !connection.closed) {
                    connection.unsent += bytes.len();
                    self.outputs.push_back(Output::Bytes(connection.id, bytes));
                }
                if close {
                    self.close(connection);
                }
                connection.not_before = self.now.saturating_add(throttle);
            }
        }
        true
    }

    /// Decodes a request and picks its fault. `None` if the connection must close.
    fn accept_request(&mut self, connection: &mut Connection, bytes: Bytes) -> Option<()> {
        let (size, broker, now) = (bytes.len(), connection.broker, self.now);
        let frame = RequestFrame::parse(bytes)?;
        let (api, version) = (frame.api, frame.header.request_api_version);
        let client_id = frame.header.client_id.as_deref().unwrap_or("").chars().take(256).collect();
        self.history.request(Request {
            api,
            version,
            broker,
            connection: connection.id.0,
            client_id,
            size,
            at: now,
        });
        let mut context = RequestContext {
            broker,
            version,
            correlation_id: frame.header.correlation_id,
            received: now,
            fault: None,
            throttle: Duration::ZERO,
            done: now,
        };
        if !self.versions(api).contains(&version) {
            let outcome = if api == Api::ApiVersions {
                self.refuse_api_versions(&mut context)
            } else {
                HandlerOutcome::Close
            };
            self.schedule_reply(connection, &context, outcome);
            return Some(());
        }
        if self.settings.sasl.is_some() && !connection.session.permits(api, now) {
            return None;
        }
        let body = Box::new(frame.into_body()?);
        context.fault = self.take_fault(broker, api, version, &body);
        match context.effect() {
            Some(Effect::Close) => return None,
            Some(Effect::HoldRequest) => connection.hold(now, &context),
            Some(Effect::RunAfterClose) => {
                self.close(connection);
                connection.hold(now, &context);
            }
            Some(Effect::Throttle(time)) => context.throttle = time,
            _ => {}
        }
        connection.state = ConnectionState::Run(context, body);
        Some(())
    }

    fn run(
        &mut self,
        connection: &mut Connection,
        mut context: RequestContext,
        body: Box<RequestBody>,
    ) {
        self.write_due_markers();
        let outcome = self.handle(connection.id, &mut connection.session, &mut context, &body);
        self.write_due_markers();
        if let HandlerOutcome::RetryAt(time) = outcome {
            // Nobody is left to wait for a long poll.
            if !(connection.closed && matches!(*body, RequestBody::Fetch(_))) {
                connection.not_before = time;
                connection.state = ConnectionState::Run(context, body);
            }
        } else {
            self.schedule_reply(connection, &context, outcome);
        }
    }

    fn schedule_reply(
        &mut self,
        connection: &mut Connection,
        context: &RequestContext,
        outcome: HandlerOutcome,
    ) {
        let (reply, close) = match outcome {
            _ if context.effect() == Some(Effect::DropReply) => (None, true),
            HandlerOutcome::Reply(bytes) => (Some(bytes), false),
            HandlerOutcome::ReplyAndClose(bytes) => (Some(bytes), true),
            HandlerOutcome::NoReply | HandlerOutcome::RetryAt(_) => (None, false),
            HandlerOutcome::Close => (None, true),
        };
        connection.state = ConnectionState::Answer { reply, close, throttle: context.throttle };
        connection.not_before =
            context.done.max(self.now).saturating_add(self.brokers[context.broker].delay);
        if context.effect() == Some(Effect::HoldReply) {
            connection.hold(self.now, context);
        }
    }

    fn close(&mut self, connection: &mut Connection) {
        connection.inbox = BytesMut::new();
        if !mem::replace(&mut connection.closed, true) {
            self.outputs.push_back(Output::Closed(connection.id));
        }
    }
}
