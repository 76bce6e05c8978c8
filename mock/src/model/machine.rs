//! Serves each connection one request at a time, with everything that makes a request wait.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};

use super::brokers::BrokerStatus;
use super::connection::{Connection, ConnectionState, Connections, MAX_BUFFERED};
use super::output::{ConnectionId, Output};
use super::request_context::{HandlerOutcome, RequestContext};
use super::state::{ClusterState, MAX_FRAME};
use crate::wire::{RequestBody, RequestFrame};
use crate::{Api, Builder, Counters, Effect, Error, Request};

/// Kafka's default `sasl.server.max.receive.size`.
const MAX_FRAME_BEFORE_LOGIN: usize = 512 << 10;

pub(crate) struct Model {
    pub state: ClusterState,
    connections: Connections,
    pub outputs: VecDeque<Output>,
}

impl Model {
    pub fn new(settings: Builder, start: Option<Duration>) -> Result<Model, Error> {
        let state = ClusterState::new(settings, start)?;
        Ok(Model { state, connections: Connections::default(), outputs: VecDeque::new() })
    }

    /// Does all that is due by `now`, each thing at its own time. Time never goes back.
    pub fn advance(&mut self, now: Duration) {
        while let Some(due) = self.next_deadline().filter(|due| *due <= now) {
            self.state.now = self.state.now.max(due);
            self.state.write_due_markers();
            self.drive_due_connections();
        }
        self.state.now = self.state.now.max(now);
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        let deadlines = [self.connections.next_deadline(), self.state.transactions.next_deadline()];
        deadlines.into_iter().flatten().min().filter(|due| *due < Duration::MAX)
    }

    /// Starts again from empty disks, and closes every connection.
    pub fn rebuild(&mut self) -> Result<(), Error> {
        (0..self.state.brokers.count()).for_each(|broker| self.disconnect(broker));
        self.state.rebuild()
    }

    /// A broker that no longer runs loses its connections.
    pub fn set_status(&mut self, broker: i32, status: BrokerStatus) -> Result<(), Error> {
        self.state.set_status(broker, status)?;
        if status != BrokerStatus::Running {
            self.disconnect(broker);
        }
        Ok(())
    }

    pub fn counters(&self) -> Counters {
        Counters {
            open_connections: self.connections.open() as u64,
            held: self.connections.held() as u64,
            open_transactions: self.state.transactions.unfinished() as u64,
            ..self.state.history.counters
        }
    }

    /// `None` if the broker does not exist or is not running.
    pub fn connect(&mut self, broker: i32) -> Option<ConnectionId> {
        self.state.brokers.find_mut(broker).ok().filter(|it| it.status == BrokerStatus::Running)?;
        let id = ConnectionId(self.state.history.counters.accepted_connections);
        self.state.history.counters.accepted_connections += 1;
        self.connections.all.insert(id, Box::new(Connection { id, broker, ..Default::default() }));
        Some(id)
    }

    /// Whether a driver should read more from this connection.
    pub fn wants_bytes(&self, id: ConnectionId) -> bool {
        let connection = self.connections.all.get(&id);
        connection.is_some_and(|it| it.inbox.len() < MAX_BUFFERED || !it.has_frame())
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

    fn drive_due_connections(&mut self) {
        while let Some(&(_, id)) =
            self.connections.timers.first().filter(|(due, _)| *due <= self.state.now)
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
            let due = connection.not_before.max(self.state.brokers[connection.broker].paused_until);
            if due > self.state.now {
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
                let anonymous =
                    self.state.settings.sasl.is_some() && !connection.session.has_logged_in();
                if anonymous && size > MAX_FRAME_BEFORE_LOGIN || size > self.state.max_request_size
                {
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
                connection.not_before = self.state.now.saturating_add(throttle);
            }
        }
        true
    }

    /// Decodes a request and picks its fault. `None` if the connection must close.
    fn accept_request(&mut self, connection: &mut Connection, bytes: Bytes) -> Option<()> {
        let (size, broker, now) = (bytes.len(), connection.broker, self.state.now);
        let frame = RequestFrame::parse(bytes)?;
        let (api, version) = (frame.api, frame.header.request_api_version);
        let client_id = frame.header.client_id.as_deref().unwrap_or("").chars().take(256).collect();
        self.state.history.request(Request {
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
        if !self.state.versions(api).contains(&version) {
            let outcome = if api == Api::ApiVersions {
                self.state.refuse_api_versions(&mut context)
            } else {
                HandlerOutcome::Close
            };
            self.schedule_reply(connection, &context, outcome);
            return Some(());
        }
        if self.state.settings.sasl.is_some() && !connection.session.permits(api, now) {
            return None;
        }
        let body = Box::new(frame.into_body()?);
        context.fault = self.state.take_fault(broker, api, version, &body);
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
        self.state.write_due_markers();
        let outcome =
            self.state.handle(connection.id, &mut connection.session, &mut context, &body);
        self.state.write_due_markers();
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
        connection.not_before = context
            .done
            .max(self.state.now)
            .saturating_add(self.state.brokers[context.broker].delay);
        if context.effect() == Some(Effect::HoldReply) {
            connection.hold(self.state.now, context);
        }
    }

    fn close(&mut self, connection: &mut Connection) {
        connection.inbox = BytesMut::new();
        if !mem::replace(&mut connection.closed, true) {
            self.outputs.push_back(Output::Closed(connection.id));
        }
    }
}
