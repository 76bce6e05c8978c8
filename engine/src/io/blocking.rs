//! A blocking connection for tools that have requests of their own.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;

use super::backend::Backend;
use super::clock::Clock;
use super::driver::Driver;
use super::epoll::Epoll;
use crate::io_event::{Action, ConnectionId, Event, Machine};
use crate::network::{BrokerConnection, ConnectionEvent, Context, Sent};
use crate::protocol::{self, ApiKey, Reader, Versions};
use crate::time::Time;
use crate::{Address, Error, Settings};

/// A logged-in connection to one broker, with the timeouts of its settings.
///
/// No request is repeated, but the next call after a failure connects again. It has a runtime of
/// its own, so it must not be used or dropped in an async task.
pub struct BlockingConnection {
    driver: Driver<Epoll>,
    backend: Epoll,
    request: SingleRequest,
}

impl BlockingConnection {
    pub fn connect(settings: &Settings, address: &Address) -> Result<Self, Error> {
        let settings = Arc::new(Settings { spin: Duration::ZERO, ..settings.clone() });
        let backend = Epoll::new()?;
        let driver = backend.0.block_on(async { Driver::new(settings.clone()) })?;
        let now = Clock::System.now();
        let request = SingleRequest {
            cx: Context::new(settings, now, fastrand::u64(..)),
            connection: BrokerConnection::new(now),
            address: address.clone(),
            versions: Versions::default(),
            state: State::Sent,
        };
        let mut connection = Self { driver, backend, request };
        connection.run(None)?;
        Ok(connection)
    }

    pub fn versions(&self) -> &Versions {
        &self.request.versions
    }

    /// Sends the body of a request, and gives the body of its reply.
    pub fn call(
        &mut self,
        api_key: i16,
        version: i16,
        flexible: bool,
        body: &[u8],
    ) -> Result<Bytes, Error> {
        let request = RawRequest { api_key, version, flexible, body: body.to_vec() };
        let frame = self.run(Some(request))?;
        let tagged_header = flexible && api_key != ApiKey::ApiVersions as i16;
        let length = Reader::reply(&frame, tagged_header)?.remaining();
        Ok(frame.slice(frame.len() - length..))
    }

    fn run(&mut self, request: Option<RawRequest>) -> Result<Bytes, Error> {
        self.request.state = State::Unsent { request, is_connecting: false };
        self.backend.0.block_on(async {
            // Learn first whether the broker has closed the connection since the last call.
            Epoll::yield_to_reactor().await;
            self.driver.run(&mut self.request).await;
        });
        match std::mem::replace(&mut self.request.state, State::Sent) {
            State::Done(outcome) => outcome,
            _ => unreachable!("the driver runs until the request is done"),
        }
    }
}

struct RawRequest {
    api_key: i16,
    version: i16,
    flexible: bool,
    body: Vec<u8>,
}

/// Connects and, given a request, gets its reply.
struct SingleRequest {
    cx: Context,
    connection: BrokerConnection<()>,
    address: Address,
    versions: Versions,
    state: State,
}

enum State {
    Unsent { request: Option<RawRequest>, is_connecting: bool },
    Sent,
    Done(Result<Bytes, Error>),
}

impl SingleRequest {
    fn handle_events(&mut self) {
        while let Some(event) = self.connection.next_news() {
            let outcome = match (event, &self.state) {
                (ConnectionEvent::Reply((), _, frame), _) => Ok(frame),
                (ConnectionEvent::Lost((), _, cause), _)
                | (ConnectionEvent::Down(cause), State::Unsent { is_connecting: true, .. }) => {
                    Err(cause)
                }
                _ => continue,
            };
            self.state = State::Done(outcome);
        }
    }

    fn send(&mut self) {
        let State::Unsent { request, is_connecting } = &mut self.state else { return };
        let Some(versions) = self.connection.ready(&mut self.cx, || self.address.clone()) else {
            *is_connecting = true;
            return;
        };
        self.versions = versions.clone();
        let Some(RawRequest { api_key, version, flexible, body }) = request.take() else {
            self.state = State::Done(Ok(Bytes::new()));
            return;
        };
        let timeout = self.cx.settings.request_timeout;
        let sent = Sent { version, at: self.cx.now, timeout, is_answered: true };
        self.connection.send(&mut self.cx, sent, |header| {
            (vec![protocol::raw_frame(api_key, flexible, header, &body)], ())
        });
        self.state = State::Sent;
    }
}

impl Machine for SingleRequest {
    fn on_event(&mut self, now: Time, id: ConnectionId, event: Event<'_>) {
        self.cx.now = now;
        if self.connection.owns(id) {
            self.connection.on_event(&mut self.cx, event);
        }
    }

    fn turn(&mut self, now: Time) {
        (self.cx.now, self.cx.deadline) = (now, Time::NEVER);
        self.connection.tick(&mut self.cx);
        self.handle_events();
        self.send();
    }

    fn next_action(&mut self) -> Option<Action> {
        self.cx.actions.pop_front()
    }

    fn park(&mut self, _: &Waker) -> Option<Time> {
        Some(self.cx.deadline)
    }

    fn has_mail(&self) -> bool {
        false
    }

    fn is_finished(&self) -> bool {
        matches!(self.state, State::Done(_))
    }
}
