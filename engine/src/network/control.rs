//! A connection for one request at a time, to a given broker or to any.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;

use super::channel::naming_sender;
use super::connection::{BrokerConnection, ConnectionEvent, SentRequest};
use super::context::Context;
use crate::protocol::{self, ApiKey, Request, Versions};
use crate::time::Time;
use crate::{Address, Error, Result};

pub struct ControlConnection {
    pub connection: BrokerConnection<()>,
    /// With none, the known brokers take turns, and then the bootstrap addresses (KIP-899).
    target: Option<Address>,
    turn: usize,
}

pub struct RawReply {
    version: i16,
    frame: Bytes,
}

pub enum ControlEvent {
    Reply(RawReply),
    /// The request may or may not have been carried out.
    Lost(Error),
    /// The connection is down, and the target forgotten. This follows `Lost`.
    Down(Error),
}

impl ControlConnection {
    pub fn new(cx: &mut Context) -> Self {
        Self { connection: BrokerConnection::new(Time(0)), target: None, turn: cx.random_index() }
    }

    pub fn set_target(&mut self, cx: &mut Context, target: Option<Address>) {
        if target.is_some() && self.connection.address() != target.as_ref() {
            self.connection.close(cx);
        }
        self.target = target;
    }

    pub fn target(&self) -> Option<&Address> {
        self.target.as_ref()
    }

    /// Leaves a broker that answers, but not usefully.
    pub fn try_next_broker(&mut self, cx: &mut Context) {
        self.connection.close(cx);
        self.turn += 1;
    }

    /// Whether every address has had its turn since one last answered.
    pub fn has_tried_all(&self, cx: &Context) -> bool {
        self.connection.has_failed_to_connect(cx.brokers.len() + cx.settings.bootstrap.len())
    }

    pub fn ready(&mut self, cx: &mut Context) -> Option<&Versions> {
        if self.connection.in_flight() > 0 {
            return None;
        }
        self.connection.ready(cx, |cx| {
            let all = cx.brokers.values().chain(&cx.settings.bootstrap);
            let any = || all.clone().nth(self.turn % all.count());
            self.target.as_ref().or_else(any).expect("in range").clone()
        })
    }

    /// Sends the request if the connection is ready, and tells whether it did.
    pub fn send<R: Request>(
        &mut self,
        cx: &mut Context,
        request: &R,
        versions: RangeInclusive<i16>,
    ) -> Result<bool> {
        let Some(theirs) = self.ready(cx) else { return Ok(false) };
        let (version, timeout) = (theirs.pick(R::KEY, versions)?, timeout(cx, R::KEY));
        let sent = SentRequest { version, at: cx.now, timeout, is_answered: true };
        let frame = protocol::frame(request, self.connection.header(&cx.settings, version));
        self.connection.send(cx, sent, vec![frame], ());
        Ok(true)
    }

    pub fn next_event(&mut self, cx: &mut Context) -> Option<ControlEvent> {
        self.connection.tick(cx);
        loop {
            match self.connection.next_event()? {
                ConnectionEvent::Up | ConnectionEvent::Written(()) => {}
                ConnectionEvent::Reply((), SentRequest { version, .. }, frame) => {
                    return Some(ControlEvent::Reply(RawReply { version, frame }));
                }
                ConnectionEvent::Lost((), _, error) => return Some(ControlEvent::Lost(error)),
                ConnectionEvent::Down(error) => {
                    self.turn += 1;
                    self.target = None;
                    return Some(ControlEvent::Down(error));
                }
            }
        }
    }

    /// A reply that cannot be read closes the connection.
    pub fn decode<R: Request>(&mut self, cx: &mut Context, raw: &RawReply) -> Result<R::Reply> {
        let reply = protocol::decode::<R>(raw.version, &raw.frame).map_err(|error| {
            self.connection.address().map_or(error.clone(), |it| naming_sender(it, &error))
        });
        match &reply {
            Ok((_, throttle)) => _ = self.connection.throttle(cx, *throttle),
            Err(error) => self.connection.fail(cx, error.clone()),
        }
        reply.map(|(reply, _)| reply)
    }
}

/// Look-ups wait for no replica, and another broker may be able to answer them.
fn timeout(cx: &Context, key: ApiKey) -> Duration {
    let timeout = cx.settings.request_timeout;
    match key {
        ApiKey::Metadata | ApiKey::FindCoordinator | ApiKey::DescribeTransactions => {
            timeout.min(cx.settings.connect_timeout)
        }
        _ => timeout,
    }
}
