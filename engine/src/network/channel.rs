//! Requests and replies on one connection, matched by correlation id.

use std::collections::VecDeque;
use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;

use super::context::Context;
use super::pacing::Pacer;
use crate::io_event::{Action, ConnectionId};
use crate::protocol::{self, Frames, Header, Request, Versions};
use crate::{Address, Error, ErrorKind, Result, Settings};

pub struct Channel {
    pub id: ConnectionId,
    pub address: Address,
    pub versions: Versions,
    pub frames: Frames,
    pub has_been_up: bool,
    /// It is told of every request but those of a login.
    pub pacer: Pacer,
    next_correlation: i32,
    awaited: VecDeque<i32>,
    /// Some servers answer a request with acks=0 all the same.
    may_get_unawaited: bool,
}

impl Channel {
    pub fn open(cx: &mut Context, address: Address) -> Self {
        let id = cx.fresh_id();
        cx.actions.push_back(Action::Connect { id, address: address.clone() });
        Self {
            id,
            address,
            versions: Versions::default(),
            frames: Frames::default(),
            has_been_up: false,
            pacer: Pacer::new(&cx.settings, Duration::ZERO),
            next_correlation: 0,
            awaited: VecDeque::new(),
            may_get_unawaited: false,
        }
    }

    pub fn send(&mut self, cx: &mut Context, request: &impl Request, version: i16) {
        let frame = protocol::frame(request, self.header(&cx.settings, version));
        self.write(cx, vec![frame], true);
    }

    pub fn decode<R: Request>(&self, version: i16, frame: &[u8]) -> Result<R::Reply> {
        let decoded = protocol::decode::<R>(version, frame);
        decoded.map(|(reply, _)| reply).map_err(|error| naming_sender(&self.address, &error))
    }

    /// That of the next request.
    pub fn header<'a>(&self, settings: &'a Settings, version: i16) -> Header<'a> {
        Header { version, correlation: self.next_correlation, client_id: &settings.client_id }
    }

    pub fn write(&mut self, cx: &mut Context, parts: Vec<Bytes>, is_answered: bool) {
        self.awaited.extend(is_answered.then_some(self.next_correlation));
        self.may_get_unawaited |= !is_answered;
        self.next_correlation = self.next_correlation.wrapping_add(1) & i32::MAX;
        cx.actions.push_back(Action::Write { id: self.id, parts, confirm: !is_answered });
    }

    /// Whether the only request after ApiVersions is still unanswered.
    pub fn is_at_first_request(&self) -> bool {
        self.awaited == [1]
    }

    /// The reply to the oldest request that awaits one, if it is whole.
    pub fn next_reply(&mut self) -> Result<Option<Bytes>> {
        let from = |error| naming_sender(&self.address, &error);
        while let Some(frame) = self.frames.next().map_err(from)? {
            let correlation = protocol::correlation(&frame).map_err(from)?;
            if self.awaited.front() == Some(&correlation) {
                self.awaited.pop_front();
                return Ok(Some(frame));
            }
            if !self.may_get_unawaited {
                let message =
                    format!("the reply with correlation id {correlation} is to no request");
                return Err(from(Error::new(ErrorKind::Protocol, message)));
            }
        }
        Ok(None)
    }
}

/// Says who sent a reply that cannot be read.
pub fn naming_sender(sender: &impl Display, error: &Error) -> Error {
    Error::new(error.kind(), format!("{sender}: {error}"))
}
