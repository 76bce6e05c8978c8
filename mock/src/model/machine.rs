//! Serves each connection's requests in order, with everything that makes a request wait.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, Bytes};

use super::brokers::{Broker, BrokerStatus};
use super::connection::{Connection, Connections, PendingRequest, earlier};
use super::output::{ConnectionId, Output};
use super::replies::Reply;
use super::request_context::{HandlerOutcome, RequestContext};
use super::state::{ClusterState, MAX_FRAME};
use super::wait::Wait;
use crate::wire::RequestFrame;
use crate::{Api, Builder, Counters, Effect, Error, Request};

/// Kafka's default `sasl.server.max.receive.size`.
const MAX_FRAME_BEFORE_LOGIN: usize = 512 << 10;
/// How many requests of a connection are in service at once, where they overlap.
const MAX_OVERLAP: usize = 1024;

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
            self.wake_fetches();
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
            held: self.connections.held(self.state.now) as u64,
            open_transactions: self.state.transactions.unfinished() as u64,
            ..self.state.history.counters
        }
    }

    /// `None` if the broker does not exist or is not running.
    pub fn connect(&mut self, broker: i32) -> Option<ConnectionId> {
        self.state.brokers.find_mut(broker).ok().filter(|it| it.status == BrokerStatus::Running)?;
        let id = ConnectionId(self.state.history.counters.accepted_connections);
        self.state.history.counters.accepted_connections += 1;
        self.connections.insert(Box::new(Connection::new(id, broker)), None);
        Some(id)
    }

    /// Whether a driver should read more from this connection.
    pub fn wants_bytes(&self, id: ConnectionId) -> bool {
        let connection = self.connections.all.get(&id);
        connection.is_some_and(|it| it.wants_bytes(self.state.brokers[it.broker].one_way))
    }

    pub fn receive(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.drive(id, |connection, now, one_way| connection.receive(bytes, now, one_way));
    }

    /// The driver has passed on every reply so far.
    pub fn replies_sent(&mut self, id: ConnectionId) {
        self.drive(id, |connection, _, _| connection.unsent = 0);
    }

    pub fn client_closed(&mut self, id: ConnectionId) {
        self.drive(id, |connection, now, one_way| {
            connection.close_by_client(now.saturating_add(one_way))
        });
    }

    pub fn release(&mut self) {
        for id in self.connections.ids(Connection::has_hold) {
            self.drive(id, |connection, _, _| connection.release());
        }
    }

    /// Lets every connection notice that a pause has changed.
    pub fn reschedule(&mut self) {
        for id in self.connections.ids(|_| true) {
            self.drive(id, |_, _, _| {});
        }
    }

    /// Closes a broker's connections, and forgets their requests.
    pub fn disconnect(&mut self, broker: i32) {
        for id in self.connections.ids(|connection| connection.broker == broker) {
            self.drive(id, |connection, now, one_way| {
                connection.close_by_broker(now.saturating_add(one_way));
                connection.forget_requests();
            });
        }
    }

    fn drive_due_connections(&mut self) {
        while let Some(&(_, id)) =
            self.connections.timers.first().filter(|(due, _)| *due <= self.state.now)
        {
            self.drive(id, |_, _, _| {});
        }
    }

    /// Applies a change, which is told the time and the network's delay one way, then takes every
    /// step that the connection can.
    fn drive(
        &mut self,
        id: ConnectionId,
        change: impl FnOnce(&mut Connection, Duration, Duration),
    ) {
        let Some(mut connection) = self.connections.remove(id) else { return };
        let (now, one_way) = (self.state.now, self.state.brokers[connection.broker].one_way);
        change(&mut connection, now, one_way);
        connection.deliver_inbound(now);
        let next_step = self.serve(&mut connection);
        let due = earlier(next_step, connection.next_arrival());
        if due.is_some() || !connection.is_finished() {
            self.connections.insert(connection, due);
        }
        self.wake_fetches();
    }

    /// Makes due the Fetch requests that waited for what has just been written.
    fn wake_fetches(&mut self) {
        let now = self.state.now;
        for id in self.state.topics.woken_fetches.drain(..) {
            let Some(mut connection) = self.connections.remove(id) else { continue };
            let is_long_poll =
                |it: &&mut PendingRequest| it.context.api == Api::Fetch && !it.wait.is_hold;
            if let Some(request) = connection.request.as_mut().filter(is_long_poll) {
                request.wait = Wait::until(now);
            }
            self.connections.insert(connection, Some(now));
        }
    }

    /// Does all that the broker can do now, and returns when it can do more.
    fn serve(&mut self, connection: &mut Connection) -> Option<Duration> {
        let now = self.state.now;
        let Broker { paused_until, one_way, .. } = self.state.brokers[connection.broker];
        let max_in_service = if self.state.settings.overlap_requests { MAX_OVERLAP } else { 1 };
        loop {
            connection.deliver_outbound(now, &mut self.outputs);
            if connection.is_finished() {
                connection.forget_requests();
                return None;
            } else if connection.next_frame_size().is_some_and(|size| size > MAX_FRAME) {
                connection.close_by_broker(now.saturating_add(one_way));
            } else if paused_until > now {
                return Some(paused_until);
            } else if let Some(reply) = connection.replies.pop(now) {
                // Before any read, since the reply may start a throttle.
                connection.answer(reply, now, one_way);
            } else {
                let due = connection.next_request_due(max_in_service);
                if due.is_none_or(|due| due > now) {
                    return earlier(due, connection.replies.next_due());
                } else if let Some(request) = connection.request.take() {
                    self.run(connection, request);
                } else if !self.read(connection) {
                    return connection.replies.next_due();
                }
            }
        }
    }

    /// Takes the next request from the inbox. False if that must wait for the client.
    fn read(&mut self, connection: &mut Connection) -> bool {
        let Some(size) = connection.next_frame_size() else { return false };
        let anonymous = self.state.settings.sasl.is_some() && !connection.session.has_logged_in();
        if anonymous && size > MAX_FRAME_BEFORE_LOGIN || size > self.state.max_request_size {
            connection.replies.push_close();
        } else if !connection.has_frame() || !connection.has_room_for_reply() {
            return false;
        } else {
            connection.inbox.advance(4);
            let frame = connection.inbox.split_to(size).freeze();
            if self.accept_request(connection, frame).is_none() {
                connection.replies.push_close();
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
            api,
            version,
            correlation_id: frame.header.correlation_id,
            received: now,
            fault: None,
            throttle: Duration::ZERO,
            done: now,
        };
        if !self.state.offers(api) || !self.state.versions(api).contains(&version) {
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
        let mut wait = Wait::NONE;
        match context.effect() {
            Some(Effect::Close) => return None,
            Some(Effect::HoldRequest) => wait = context.hold(now),
            Some(Effect::RunAfterClose) => {
                connection.replies.push_close();
                wait = context.hold(now);
            }
            Some(Effect::Throttle(time)) => context.throttle = time,
            _ => {}
        }
        connection.request = Some(PendingRequest { wait, context, body });
        Some(())
    }

    fn run(&mut self, connection: &mut Connection, mut request: PendingRequest) {
        let PendingRequest { context, body, .. } = &mut request;
        self.state.write_due_markers();
        let outcome = self.state.handle(connection.id, &mut connection.session, context, body);
        self.state.write_due_markers();
        if let HandlerOutcome::RetryAt(time) = outcome {
            // Nobody is left to wait for a long poll.
            if !(connection.closed && context.api == Api::Fetch) {
                connection.request = Some(PendingRequest { wait: Wait::until(time), ..request });
            }
        } else {
            self.schedule_reply(connection, context, outcome);
        }
    }

    fn schedule_reply(
        &mut self,
        connection: &mut Connection,
        context: &RequestContext,
        outcome: HandlerOutcome,
    ) {
        let (bytes, close) = match outcome {
            _ if context.effect() == Some(Effect::DropReply) => (None, true),
            HandlerOutcome::Reply(bytes) => (Some(bytes), false),
            HandlerOutcome::ReplyAndClose(bytes) => (Some(bytes), true),
            HandlerOutcome::NoReply | HandlerOutcome::RetryAt(_) => (None, false),
            HandlerOutcome::Close => (None, true),
        };
        let service_time = match context.api {
            // A real broker answers it from memory, whatever its other requests cost.
            Api::ApiVersions => Duration::ZERO,
            _ => self.state.brokers[context.broker].delay,
        };
        let wait = match context.effect() {
            Some(Effect::HoldReply) => context.hold(self.state.now),
            _ => Wait::until(context.done.max(self.state.now).saturating_add(service_time)),
        };
        connection.replies.push(Reply { wait, bytes, close, throttle: context.throttle });
    }
}
