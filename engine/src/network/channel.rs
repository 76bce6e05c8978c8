//! Requests and replies on one connection, matched by correlation id.

use std::collections::VecDeque;
use std::fmt::Display;

use bytes::Bytes;

use super::Context;
use crate::io_event::{Action, ConnectionId};
use crate::protocol::{self, Frames, Header, Request, Versions};
use crate::{Address, Error, ErrorKind};

pub struct Channel {
    pub id: ConnectionId,
    pub address: Address,
    pub versions: Versions,
    pub frames: Frames,
    pub has_been_up: bool,
    next_correlation: i32,
    awaited: VecDeque<i32>,
    /// Some servers answer a request with acks=0 all the same.
    may_get_strays: bool,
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
            next_correlation: 0,
            awaited: VecDeque::new(),
            may_get_strays: false,
        }
    }

    pub fn ask(&mut self, cx: &mut Context, request: &impl Request, version: i16) {
        self.write(cx, version, true, |header| (vec![protocol::frame(request, header)], ()));
    }

    pub fn decode<R: Request>(&self, version: i16, frame: &[u8]) -> Result<R::Reply, Error> {
        protocol::decode::<R>(version, frame).map_err(|error| blame(&self.address, &error))
    }

    pub fn write<T>(
        &mut self,
        cx: &mut Context,
        version: i16,
        is_answered: bool,
        encode: impl FnOnce(Header<'_>) -> (Vec<Bytes>, T),
    ) -> T {
        let correlation = self.next_correlation;
        self.next_correlation = correlation.wrapping_add(1) & i32::MAX;
        if is_answered {
            self.awaited.push_back(correlation);
        } else {
            self.may_get_strays = true;
        }
        let (parts, tag) =
            encode(Header { version, correlation, client_id: &cx.settings.client_id });
        cx.actions.push_back(Action::Write { id: self.id, parts, confirm: !is_answered });
        tag
    }

    /// Whether the only request after ApiVersions is still unanswered.
    pub fn is_at_first_request(&self) -> bool {
        self.awaited == [1]
    }

    /// The reply to the oldest request that awaits one, if it is whole.
    pub fn next_reply(&mut self) -> Result<Option<Bytes>, Error> {
        let from = |error| blame(&self.address, &error);
        while let Some(frame) = self.frames.next().map_err(from)? {
            let correlation = protocol::correlation(&frame).map_err(from)?;
            if self.awaited.front() == Some(&correlation) {
                self.awaited.pop_front();
                return Ok(Some(frame));
            }
            if !self.may_get_strays {
                let message =
                    format!("the reply with correlation id {correlation} is to no request");
                return Err(from(Error::new(ErrorKind::Protocol, message)));
            }
        }
        Ok(None)
    }
}

/// Says who sent a reply that cannot be read.
pub fn blame(sender: &impl Display, error: &Error) -> Error {
    Error::new(error.kind(), format!("{sender}: {error}"))
}
