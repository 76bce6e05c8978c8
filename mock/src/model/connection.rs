//! The state of each connection, and when it is next due.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use bytes::{Bytes, BytesMut};

use super::link::{Link, Piece};
use super::login::SaslSession;
use super::output::{ConnectionId, Output};
use super::replies::{Replies, Reply};
use super::request_context::RequestContext;
use super::wait::Wait;
use crate::wire::RequestBody;

/// How much a connection buffers each way while it cannot go on.
const MAX_BUFFERED: usize = 1 << 20;
/// How much a connection has on its way in each direction, and so carries in one network delay.
const MAX_ON_THE_WAY: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Connections {
    pub all: BTreeMap<ConnectionId, Box<Connection>>,
    pub timers: BTreeSet<(Duration, ConnectionId)>,
}

/// A request passes through `inbound`, `inbox` and `request`, and its reply through `replies` and `outbound`.
#[derive(Default)]
pub(super) struct Connection {
    pub id: ConnectionId,
    pub broker: i32,
    pub session: SaslSession,
    inbound: Link,
    pub inbox: BytesMut,
    pub request: Option<PendingRequest>,
    pub replies: Replies,
    outbound: Link,
    /// Reply bytes that the driver has not yet written.
    pub unsent: usize,
    throttled_until: Duration,
    timer: Option<Duration>,
    /// The client has closed it, though the broker may not know yet.
    client_gone: bool,
    /// The broker has closed it, or knows that the client has. Requests that arrived whole may still run.
    pub closed: bool,
}

/// A request that has been read, and has yet to run.
pub(super) struct PendingRequest {
    pub wait: Wait,
    pub context: RequestContext,
    pub body: Box<RequestBody>,
}

impl Connections {
    pub fn next_deadline(&self) -> Option<Duration> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub fn open(&self) -> usize {
        self.all.values().filter(|connection| !connection.closed).count()
    }

    pub fn held(&self, now: Duration) -> usize {
        self.all.values().flat_map(|it| it.waits()).filter(|wait| wait.is_held(now)).count()
    }

    pub fn insert(&mut self, mut connection: Box<Connection>, due: Option<Duration>) {
        connection.timer = due;
        if let Some(due) = due {
            self.timers.insert((due, connection.id));
        }
        self.all.insert(connection.id, connection);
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
    pub fn new(id: ConnectionId, broker: i32) -> Connection {
        Connection { id, broker, ..Default::default() }
    }

    pub fn next_frame_size(&self) -> Option<usize> {
        self.inbox.first_chunk().map(|prefix| u32::from_be_bytes(*prefix) as usize)
    }

    pub fn has_frame(&self) -> bool {
        self.next_frame_size().is_some_and(|size| self.inbox.len() - 4 >= size)
    }

    pub fn wants_bytes(&self, one_way: Duration) -> bool {
        // Bytes left in the socket have not begun their delay, so a busy broker must read further ahead.
        let limit = if one_way.is_zero() { MAX_BUFFERED } else { MAX_ON_THE_WAY };
        let waiting = if self.has_frame() { self.inbox.len() } else { 0 };
        waiting + self.inbound.size() < limit
    }

    pub fn has_room_for_reply(&self) -> bool {
        self.unsent < MAX_BUFFERED && self.replies.size() + self.outbound.size() < MAX_ON_THE_WAY
    }

    pub fn receive(&mut self, bytes: &[u8], now: Duration, one_way: Duration) {
        if self.closed || self.client_gone {
            return;
        }
        if one_way.is_zero() && self.inbound.is_empty() {
            // Saves a copy.
            self.inbox.extend_from_slice(bytes);
        } else {
            let piece = Piece::Bytes(Bytes::copy_from_slice(bytes));
            self.inbound.push(now.saturating_add(one_way), piece);
        }
    }

    pub fn close_by_client(&mut self, arrival: Duration) {
        if !mem::replace(&mut self.client_gone, true) {
            self.outbound = Link::default();
            self.inbound.push(arrival, Piece::Close);
        }
    }

    pub fn close_by_broker(&mut self, arrival: Duration) {
        (self.inbound, self.inbox) = Default::default();
        self.send(arrival, Piece::Close);
        self.closed = true;
    }

    pub fn answer(&mut self, reply: Reply, now: Duration, one_way: Duration) {
        let arrival = now.saturating_add(one_way);
        if let Some(bytes) = reply.bytes {
            self.send(arrival, Piece::Bytes(bytes));
        }
        if reply.close {
            self.close_by_broker(arrival);
        }
        self.throttled_until = self.throttled_until.max(now.saturating_add(reply.throttle));
    }

    /// Gives the broker what has reached it.
    pub fn deliver_inbound(&mut self, now: Duration) {
        while let Some(piece) = self.inbound.pop(now) {
            match piece {
                Piece::Bytes(bytes) => self.inbox.extend_from_slice(&bytes),
                Piece::Close => self.closed = true,
            }
        }
    }

    /// Gives the driver what has reached the client.
    pub fn deliver_outbound(&mut self, now: Duration, outputs: &mut VecDeque<Output>) {
        while let Some(piece) = self.outbound.pop(now) {
            outputs.push_back(match piece {
                Piece::Bytes(bytes) => {
                    self.unsent += bytes.len();
                    Output::Bytes(self.id, bytes)
                }
                Piece::Close => Output::Closed(self.id),
            });
        }
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        earlier(self.inbound.next_arrival(), self.outbound.next_arrival())
    }

    /// When the next request may be read or run. `None` if a reply must leave first.
    pub fn next_request_due(&self, max_in_service: usize) -> Option<Duration> {
        if self.replies.count() >= max_in_service || self.replies.ends_with_close() {
            return None;
        }
        Some(self.request.as_ref().map_or(self.throttled_until, |request| request.wait.until))
    }

    pub fn has_hold(&self) -> bool {
        self.waits().any(|wait| wait.is_hold)
    }

    pub fn release(&mut self) {
        self.request.iter_mut().for_each(|request| request.wait.release());
        self.replies.release();
    }

    /// Whether the broker has nothing more to do for it.
    pub fn is_finished(&self) -> bool {
        self.closed
            && self.request.is_none()
            && match self.replies.count() {
                0 => !self.has_frame() || self.unsent >= MAX_BUFFERED,
                _ => self.has_hold(),
            }
    }

    pub fn forget_requests(&mut self) {
        (self.inbox, self.request, self.replies) = Default::default();
    }

    fn send(&mut self, arrival: Duration, piece: Piece) {
        if !self.closed && !self.client_gone {
            self.outbound.push(arrival, piece);
        }
    }

    fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.request.iter().map(|request| &request.wait).chain(self.replies.waits())
    }
}

pub(super) fn earlier(a: Option<Duration>, b: Option<Duration>) -> Option<Duration> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}
