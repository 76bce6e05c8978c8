//! A connection to one broker that is made when it is needed, and made again when it breaks.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use self::ConnectionState::*;
use super::channel::Channel;
use super::context::{Context, SHORTEST_CYCLE};
use super::login::{Greeting, Login};
use super::pacing::Pacer;
use crate::io_event::{Action, ConnectionId, Event};
use crate::protocol::{Header, Versions};
use crate::time::Time;
use crate::{Address, Error, ErrorKind, Result, Settings};

/// Brokers refuse a login that follows another more closely.
const SHORTEST_LOGIN: Duration = Duration::from_millis(1050);

/// Its owner calls `tick` at every turn, and then reads its events.
/// Each request carries a tag, which comes back exactly once.
pub struct BrokerConnection<T> {
    state: ConnectionState,
    in_flight: VecDeque<(T, SentRequest)>,
    events: VecDeque<ConnectionEvent<T>>,
    /// Since the last reply to a request.
    failures: u32,
    /// Since it was last up, the end of that connection included.
    failures_to_connect: usize,
    last_error: Option<Error>,
    /// A failure was logged as a warning, and the recovery has yet to be.
    has_warned: bool,
    /// The last connection ended as one does whose listener wants a login.
    may_need_login: bool,
}

enum ConnectionState {
    Down { until: Time },
    LoggingIn { channel: Box<Channel>, login: Box<Login>, deadline: Time },
    Up { channel: Box<Channel>, times: ConnectionTimes },
}

struct ConnectionTimes {
    last_active: Time,
    /// The broker reads nothing until then (KIP-219).
    muted_until: Time,
    log_in_again: Time,
}

#[derive(Clone, Copy)]
pub struct SentRequest {
    pub version: i16,
    pub at: Time,
    pub timeout: Duration,
    pub is_answered: bool,
}

pub enum ConnectionEvent<T> {
    Up,
    Reply(T, SentRequest, Bytes),
    /// A request that gets no reply is on the socket.
    Written(T),
    /// The request may or may not have been carried out. `Down` follows.
    Lost(T, SentRequest, Error),
    Down(Error),
}

impl<T> BrokerConnection<T> {
    pub fn new(first_attempt: Time) -> Self {
        Self {
            state: Down { until: first_attempt },
            in_flight: VecDeque::new(),
            events: VecDeque::new(),
            failures: 0,
            failures_to_connect: 0,
            last_error: None,
            has_warned: false,
            may_need_login: false,
        }
    }

    /// Gives the broker's versions if a request can be sent now. If not, works towards that.
    pub fn ready(
        &mut self,
        cx: &mut Context,
        address: impl FnOnce(&Context) -> Address,
    ) -> Option<&Versions> {
        match &mut self.state {
            Down { until } if cx.is_due(*until) => {
                let greeting =
                    Greeting { api_versions: cx.api_versions, asks_for_sasl: self.may_need_login };
                let channel = Box::new(Channel::open(cx, address(cx)));
                self.log_in(cx, channel, Login::Connecting(greeting));
            }
            Up { times, .. } if !cx.is_due(times.muted_until) => return None,
            Up { times, .. } if cx.now >= times.log_in_again => {
                if !self.in_flight.is_empty() {
                    return None;
                }
                self.log_in_again(cx);
            }
            _ => {}
        }
        self.versions()
    }

    pub fn versions(&self) -> Option<&Versions> {
        self.channel().filter(|_| self.is_up()).map(|channel| &channel.versions)
    }

    /// That of the next request. Here and below, only right after `ready` has agreed.
    pub fn header<'a>(&self, settings: &'a Settings, version: i16) -> Header<'a> {
        self.channel().expect("the connection is ready").header(settings, version)
    }

    pub fn send(&mut self, cx: &mut Context, sent: SentRequest, parts: Vec<Bytes>, tag: T) {
        let Up { channel, times } = &mut self.state else { unreachable!("not ready") };
        channel.write(cx, parts, sent.is_answered);
        if sent.is_answered {
            channel.pacer.on_sent(cx.now);
        }
        if self.in_flight.is_empty() {
            times.last_active = cx.now;
        }
        cx.wake_by(times.last_active + sent.timeout);
        self.in_flight.push_back((tag, sent));
    }

    /// Tells until when.
    pub fn throttle(&mut self, cx: &Context, span: Duration) -> Time {
        /// No quota asks for this long, so a wild figure cannot mute the connection for good.
        const LONGEST: Duration = Duration::from_secs(600);
        let until = cx.now + span.min(LONGEST);
        if let Up { times, .. } = &mut self.state {
            times.muted_until = times.muted_until.max(until);
        }
        until
    }

    /// For an owner that has another address to try.
    pub fn skip_backoff(&mut self) {
        if let Down { until } = &mut self.state {
            *until = Time::AT_ONCE;
        }
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    pub fn pacer(&self) -> Option<&Pacer> {
        self.channel().map(|channel| &channel.pacer)
    }

    /// From when it takes a request whose batches can still grow, and whether it takes one whose
    /// batches are full. An idle connection takes both at once.
    pub fn openings(&self) -> (Time, bool) {
        match self.pacer().filter(|_| !self.in_flight.is_empty()) {
            Some(pacer) => (pacer.next_send(), self.in_flight.len() < pacer.window()),
            None => (Time::AT_ONCE, true),
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.state, Up { .. })
    }

    /// Whether so many attempts to connect have failed in a row.
    pub fn has_failed_to_connect(&self, attempts: usize) -> bool {
        self.failures_to_connect > attempts
    }

    /// Whether the next connection will ask if the listener wants a login.
    pub fn may_need_login(&self) -> bool {
        self.may_need_login
    }

    pub fn id(&self) -> Option<ConnectionId> {
        self.channel().map(|channel| channel.id)
    }

    pub fn last_error(&self) -> Option<&Error> {
        self.last_error.as_ref()
    }

    pub fn address(&self) -> Option<&Address> {
        self.channel().map(|channel| &channel.address)
    }

    pub fn owns(&self, id: ConnectionId) -> bool {
        self.id() == Some(id)
    }

    fn channel(&self) -> Option<&Channel> {
        match &self.state {
            Down { .. } => None,
            LoggingIn { channel, .. } | Up { channel, .. } => Some(channel),
        }
    }

    pub fn next_event(&mut self) -> Option<ConnectionEvent<T>> {
        self.events.pop_front()
    }

    pub fn tick(&mut self, cx: &mut Context) {
        match (&self.state, self.in_flight.front()) {
            (LoggingIn { channel, login, deadline }, _) if cx.is_due(*deadline) => {
                self.fail(cx, login.timed_out(cx, channel));
            }
            // A broker serves one request at a time, so each is timed from the reply before it.
            (Up { channel, times }, Some((_, SentRequest { timeout, .. })))
                if cx.is_due(times.last_active.max(times.muted_until) + *timeout) =>
            {
                let message = format!("{} did not answer within {timeout:?}", channel.address);
                self.fail(cx, Error::new(ErrorKind::Connection, message));
            }
            (Up { times, .. }, None)
                if cx.is_due(times.last_active + cx.settings.idle_timeout.max(SHORTEST_CYCLE)) =>
            {
                self.close(cx);
            }
            _ => {}
        }
    }

    pub fn on_event(&mut self, cx: &mut Context, event: Event<'_>) {
        if let Err(error) = self.handle(cx, event) {
            self.fail(cx, error);
        }
    }

    fn handle(&mut self, cx: &mut Context, event: Event<'_>) -> Result<()> {
        match (event, &mut self.state) {
            (Event::Closed(error), state) => {
                if let LoggingIn { channel, login, .. } = state
                    && let Some(greeting) = login.older_greeting(cx)
                    && error.kind() == ErrorKind::Connection
                {
                    tracing::debug!(%error, greeting.api_versions, "trying an older ApiVersions");
                    **channel = Channel::open(cx, channel.address.clone());
                    **login = Login::Connecting(greeting);
                    return Ok(());
                }
                let error = self.explain(cx, error);
                self.go_down(cx, error);
            }
            (Event::Connected, LoggingIn { channel, login, .. }) => {
                login.on_connected(cx, channel);
            }
            (Event::JobDone(result), LoggingIn { channel, login, .. }) => {
                login.on_job(cx, channel, result)?;
                self.come_up_if_logged_in(cx);
            }
            (Event::Received(bytes), LoggingIn { channel, .. } | Up { channel, .. }) => {
                channel.frames.push(bytes);
                while self.read_reply(cx)? {}
            }
            (Event::Written, Up { times, .. }) => {
                times.last_active = cx.now;
                let written = self.in_flight.pop_front();
                self.events.extend(written.map(|(tag, _)| ConnectionEvent::Written(tag)));
                self.on_success(cx);
            }
            _ => {}
        }
        Ok(())
    }

    fn read_reply(&mut self, cx: &mut Context) -> Result<bool> {
        match &mut self.state {
            Down { .. } => return Ok(false),
            LoggingIn { channel, login, .. } => {
                let Some(frame) = channel.next_reply()? else { return Ok(false) };
                login.on_reply(cx, channel, &frame)?;
                self.come_up_if_logged_in(cx);
            }
            Up { channel, times } => {
                let Some(frame) = channel.next_reply()? else { return Ok(false) };
                times.last_active = cx.now;
                channel.pacer.on_reply(cx.now);
                let reply = |(tag, sent)| ConnectionEvent::Reply(tag, sent, frame);
                self.events.extend(self.in_flight.pop_front().map(reply));
                self.on_success(cx);
            }
        }
        Ok(true)
    }

    fn on_success(&mut self, cx: &Context) {
        (self.failures, self.last_error, self.may_need_login) = (0, None, false);
        if std::mem::take(&mut self.has_warned) {
            let address = self.address().map(tracing::field::display);
            let transactional_id = cx.settings.shown_id();
            tracing::info!(transactional_id, address, "a connection works again");
        }
    }

    fn log_in(&mut self, cx: &mut Context, channel: Box<Channel>, login: Login) {
        let deadline = cx.now + cx.settings.connect_timeout;
        cx.wake_by(deadline);
        self.state = LoggingIn { channel, login: Box::new(login), deadline };
    }

    fn log_in_again(&mut self, cx: &mut Context) {
        let Up { channel, .. } = &mut self.state else { return };
        match Login::ask_mechanism(cx, channel) {
            Ok(login) => {
                let channel = self.take_channel(cx.now).expect("the connection is up");
                self.log_in(cx, channel, login);
            }
            Err(_) => self.close(cx),
        }
    }

    fn come_up_if_logged_in(&mut self, cx: &mut Context) {
        let LoggingIn { login, .. } = &self.state else { return };
        let Login::Done { lifetime } = **login else { return };
        let Some(mut channel) = self.take_channel(cx.now) else { return };
        if std::mem::replace(&mut channel.has_been_up, true) {
            tracing::debug!(address = %channel.address, ?lifetime, "logged in again");
        } else {
            tracing::debug!(address = %channel.address, ?lifetime, "connected");
            self.events.push_back(ConnectionEvent::Up);
        }
        self.failures_to_connect = 0;
        let renewal = |lifetime| cx.now + cx.portion(lifetime, 70..85).max(SHORTEST_LOGIN);
        let log_in_again = lifetime.map_or(Time::NEVER, renewal);
        let times = ConnectionTimes { last_active: cx.now, muted_until: cx.now, log_in_again };
        self.state = Up { channel, times };
    }

    /// A broker that wants a login hangs up at the first ordinary request, so it names no brokers.
    fn explain(&mut self, cx: &Context, error: Error) -> Error {
        let has_no_login = cx.brokers.is_empty() && cx.settings.security.sasl.is_none();
        match &self.state {
            // It hangs up on the question too, so the next connection does not ask.
            LoggingIn { login, .. } if matches!(**login, Login::AskedForSasl) => {
                self.may_need_login = false;
                error
            }
            Up { channel, .. } if has_no_login && channel.is_at_first_request() => {
                self.may_need_login = true;
                let hint = "the broker hung up at the first request, as one that needs SASL does";
                Error::new(ErrorKind::Connection, hint).after(Some(error))
            }
            // A broker that restarts hangs up on a TLS handshake, just as a plaintext port does.
            LoggingIn { .. } if error.kind() == ErrorKind::Tls && self.failures < 2 => {
                error.last_cause().cloned().unwrap_or(error)
            }
            _ => error,
        }
    }

    /// Closes a connection that can no longer be trusted.
    pub fn fail(&mut self, cx: &mut Context, error: Error) {
        if let Some(channel) = self.channel() {
            cx.actions.push_back(Action::Close { id: channel.id });
            self.go_down(cx, error);
        }
    }

    /// Closes a connection that has nothing in flight, with no event and no backoff.
    pub fn close(&mut self, cx: &mut Context) {
        debug_assert!(self.in_flight.is_empty());
        if let Some(channel) = self.take_channel(cx.now) {
            cx.actions.push_back(Action::Close { id: channel.id });
        }
    }

    fn go_down(&mut self, cx: &mut Context, error: Error) {
        let (first, longest) = (cx.settings.reconnect_backoff, cx.settings.reconnect_backoff_max);
        let first = if error.kind() == ErrorKind::Authentication { longest } else { first };
        let was_idle = self.is_up() && self.in_flight.is_empty();
        if !was_idle && !std::mem::replace(&mut self.has_warned, true) {
            let transactional_id = cx.settings.shown_id();
            tracing::warn!(transactional_id, %error, "a connection failed");
        } else {
            tracing::debug!(%error, "a connection ended");
        }
        self.failures = self.failures.saturating_add(1);
        self.failures_to_connect += 1;
        let until = cx.back_off(first, longest, self.failures);
        self.take_channel(until);
        let lost = |(tag, sent)| ConnectionEvent::Lost(tag, sent, error.clone());
        self.events.extend(self.in_flight.drain(..).map(lost));
        self.events.push_back(ConnectionEvent::Down(error.clone()));
        self.last_error = Some(error);
    }

    fn take_channel(&mut self, until: Time) -> Option<Box<Channel>> {
        match std::mem::replace(&mut self.state, Down { until }) {
            Down { .. } => None,
            LoggingIn { channel, .. } | Up { channel, .. } => Some(channel),
        }
    }
}

/// Whether trying again is futile, as it is if the address or the credentials are wrong.
pub fn is_lasting(error: &Error) -> bool {
    error.kind() != ErrorKind::Connection
}
