//! Moves bytes between the sockets and the model.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::socket::{Acceptor, Socket};
use super::state::{ServerState, lock};
use crate::model::{ConnectionId, Model, Output};

/// Tokens below this are brokers' listeners, and those above it are connections.
pub(super) const WAKER: Token = Token(1 << 10);
const READ_SIZE: usize = 256 << 10;
/// How soon to try again when accepting fails, as it does when descriptors run out.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(10);

pub(super) struct EventLoop {
    poll: Poll,
    model: Arc<Mutex<Model>>,
    shared: Arc<ServerState>,
    acceptor: Acceptor,
    sockets: BTreeMap<ConnectionId, Socket>,
    /// Events are edges, so readiness is remembered until it runs out.
    acceptable: BTreeSet<i32>,
    readable: BTreeSet<ConnectionId>,
    buffer: Vec<u8>,
}

impl EventLoop {
    pub fn new(
        poll: Poll,
        model: Arc<Mutex<Model>>,
        shared: Arc<ServerState>,
        acceptor: Acceptor,
    ) -> EventLoop {
        let (sockets, acceptable, readable) = Default::default();
        EventLoop {
            poll,
            model,
            shared,
            acceptor,
            sockets,
            acceptable,
            readable,
            buffer: vec![0; READ_SIZE],
        }
    }

    pub fn run(mut self) {
        let mut events = Events::with_capacity(256);
        while !self.shared.stopping.load(Ordering::Acquire) {
            let timeout = self.timeout();
            if let Err(error) = self.poll.poll(&mut events, timeout) {
                assert_eq!(error.kind(), ErrorKind::Interrupted, "the mock cannot poll: {error}");
            }
            for event in &events {
                match event.token().0.checked_sub(WAKER.0) {
                    None => drop(self.acceptable.insert(event.token().0 as i32)),
                    Some(0) => {}
                    Some(number) => {
                        let id = ConnectionId(number as u64 - 1);
                        self.readable.insert(id);
                        self.flush(id);
                    }
                }
            }
            for broker in mem::take(&mut self.acceptable) {
                self.accept(broker);
            }
            for id in mem::take(&mut self.readable) {
                self.read(id);
                self.apply_outputs();
            }
            self.with_model(|_| {});
            self.apply_outputs();
        }
    }

    fn timeout(&self) -> Option<Duration> {
        let model = lock(&self.model);
        if !model.outputs.is_empty() || self.readable.iter().any(|id| model.wants_bytes(*id)) {
            return Some(Duration::ZERO);
        }
        let deadline =
            model.next_deadline().map(|due| due.saturating_sub(self.shared.start.elapsed()));
        let backoff = (!self.acceptable.is_empty()).then_some(ACCEPT_BACKOFF);
        deadline.into_iter().chain(backoff).min()
    }

    fn accept(&mut self, broker: i32) {
        loop {
            let accepted = lock(&self.shared.ports).accept(broker);
            match accepted {
                Ok(stream) => {
                    let Some(id) = self.with_model(|model| model.connect(broker)) else { continue };
                    if self.register(id, stream).is_err() {
                        self.drop_connection(id);
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => {
                    self.acceptable.insert(broker);
                    return;
                }
            }
        }
    }

    fn register(&mut self, id: ConnectionId, mut stream: TcpStream) -> io::Result<()> {
        let token = Token(WAKER.0 + 1 + id.0 as usize);
        self.poll.registry().register(
            &mut stream,
            token,
            Interest::READABLE | Interest::WRITABLE,
        )?;
        self.sockets.insert(id, self.acceptor.accept(stream)?);
        Ok(())
    }

    /// Reads once, so that no connection starves the others.
    fn read(&mut self, id: ConnectionId) {
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        if lock(&self.model).wants_bytes(id) {
            match socket.read(&mut self.buffer) {
                Ok(size @ 1..) => self.with_model(|model| model.receive(id, &self.buffer[..size])),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Ok(0) | Err(_) => return self.drop_connection(id),
            }
        }
        self.readable.insert(id);
    }

    /// Carries out what the model has decided.
    fn apply_outputs(&mut self) {
        loop {
            let output = lock(&self.model).outputs.pop_front();
            match output {
                None => return,
                Some(Output::Closed(id)) => drop(self.sockets.remove(&id)),
                Some(Output::Bytes(id, bytes)) => {
                    if let Some(socket) = self.sockets.get_mut(&id) {
                        socket.queue(bytes);
                        self.flush(id);
                    }
                }
            }
        }
    }

    fn flush(&mut self, id: ConnectionId) {
        match self.sockets.get_mut(&id).map(Socket::flush) {
            Some(Ok(())) => self.with_model(|model| model.replies_sent(id)),
            Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => self.drop_connection(id),
            _ => {}
        }
    }

    fn drop_connection(&mut self, id: ConnectionId) {
        self.sockets.remove(&id);
        self.with_model(|model| model.client_closed(id));
    }

    fn with_model<T>(&self, change: impl FnOnce(&mut Model) -> T) -> T {
        let mut model = lock(&self.model);
        model.advance(self.shared.start.elapsed());
        change(&mut model)
    }
}
