//! A link for one request at a time, to a given broker or to any.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;

use crate::network::{BrokerConnection, ConnectionEvent, Context, Sent, blame};
use crate::protocol::{self, ApiKey, Reply, Request, Versions};
use crate::runtime::hub::Hub;
use crate::time::Time;
use crate::{Address, Error};

pub struct ControlConnection {
    pub link: BrokerConnection<()>,
    /// With none, the known brokers take turns, and then the bootstrap addresses (KIP-899).
    target: Option<Address>,
    turn: usize,
}

pub struct RawReply {
    version: i16,
    frame: Bytes,
}

pub enum ControlEvent {
    RawReply(RawReply),
    /// The request may or may not have been carried out.
    Lost(Error),
    /// The link is down, and the target forgotten. This follows `Lost`.
    Down(Error),
}

impl ControlConnection {
    pub fn new(cx: &mut Context) -> Self {
        Self { link: BrokerConnection::new(Time(0)), target: None, turn: cx.random_index() }
    }

    pub fn aim(&mut self, cx: &mut Context, target: Option<Address>) {
        if target.is_some() && self.link.address() != target.as_ref() {
            self.link.hang_up(cx);
        }
        self.target = target;
    }

    pub fn target(&self) -> Option<&Address> {
        self.target.as_ref()
    }

    /// Leaves a broker that answers, but not usefully.
    pub fn move_on(&mut self, cx: &mut Context) {
        self.link.hang_up(cx);
        self.turn += 1;
    }

    /// Whether every address has had its turn since one last answered.
    pub fn has_tried_all(&self, hub: &Hub) -> bool {
        self.link.has_failed_to_connect(hub.brokers.lock().len() + hub.settings.bootstrap.len())
    }

    pub fn ready(&mut self, cx: &mut Context, hub: &Hub) -> Option<&Versions> {
        if self.link.in_flight() > 0 {
            return None;
        }
        let any = || {
            let brokers = hub.brokers.lock();
            let seeds = &hub.settings.bootstrap;
            let mut all = brokers.values().chain(seeds);
            all.nth(self.turn % (brokers.len() + seeds.len())).expect("in range").clone()
        };
        self.link.ready(cx, || self.target.clone().unwrap_or_else(any))
    }

    /// Sends the request if the link is ready, and tells whether it did.
    pub fn ask<R: Request>(
        &mut self,
        cx: &mut Context,
        hub: &Hub,
        request: &R,
        versions: RangeInclusive<i16>,
    ) -> Result<bool, Error> {
        let Some(theirs) = self.ready(cx, hub) else { return Ok(false) };
        let version = theirs.pick(R::KEY, versions)?;
        let sent = Sent { version, at: cx.now, timeout: timeout(cx, R::KEY), is_answered: true };
        self.link.send(cx, sent, |header| (vec![protocol::frame(request, header)], ()));
        Ok(true)
    }

    pub fn hear(&mut self, cx: &mut Context) -> Option<ControlEvent> {
        self.link.tick(cx);
        loop {
            match self.link.next_news()? {
                ConnectionEvent::Up | ConnectionEvent::Written(()) => {}
                ConnectionEvent::Reply((), Sent { version, .. }, frame) => {
                    return Some(ControlEvent::RawReply(RawReply { version, frame }));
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

    /// A reply that cannot be read costs the connection.
    pub fn read<R: Request>(
        &mut self,
        cx: &mut Context,
        answer: &RawReply,
    ) -> Result<R::Reply, Error> {
        let reply = protocol::decode::<R>(answer.version, &answer.frame).map_err(|error| {
            self.link.address().map_or(error.clone(), |address| blame(address, &error))
        });
        match &reply {
            Ok(reply) => self.link.throttle(cx, reply.throttle()),
            Err(error) => self.link.fail(cx, error.clone()),
        }
        reply
    }
}

/// Look-ups wait for no replica, and any other broker could answer them.
fn timeout(cx: &Context, key: ApiKey) -> Duration {
    let timeout = cx.settings.request_timeout;
    match key {
        ApiKey::Metadata | ApiKey::FindCoordinator => timeout.min(cx.settings.connect_timeout),
        _ => timeout,
    }
}
