//! One open connection: its queue of writes, its TLS session and its socket.

use std::collections::VecDeque;
use std::io;
use std::net::Shutdown;
use std::task::{Context, Poll};

use bytes::Bytes;

use super::backend::Socket;
use super::outbox::Outbox;
use super::tls::TlsSession;
use crate::io_event::{ConnectionId, Event};
use crate::{Address, Error, ErrorKind, Result};

pub struct Connection<S> {
    pub id: ConnectionId,
    pub address: Address,
    socket: S,
    tls: Option<TlsSession>,
    outbox: Outbox,
    /// Where each write ends that asked for confirmation.
    unconfirmed: VecDeque<u64>,
    write_state: WriteState,
}

enum WriteState {
    /// Empty, or waiting for the kernel.
    Flushed,
    /// There is something that `flush` has not seen.
    Unflushed,
    /// The peer may have sent the reason, so the failure is held until all input is read.
    Failed(io::Error),
}

impl<S: Socket> Connection<S> {
    pub fn new(id: ConnectionId, address: Address, socket: S, tls: Option<TlsSession>) -> Self {
        let (outbox, unconfirmed) = Default::default();
        let write_state = WriteState::Unflushed;
        Self { id, address, socket, tls, outbox, unconfirmed, write_state }
    }

    /// A plain connection is ready at once. Any other emits `Connected` after its handshake.
    pub fn is_plain(&self) -> bool {
        self.tls.is_none()
    }

    pub fn write(&mut self, parts: Vec<Bytes>, confirm: bool) {
        if matches!(self.write_state, WriteState::Failed(_)) {
            return;
        }
        parts.into_iter().for_each(|part| self.outbox.push(part));
        if confirm {
            self.unconfirmed.push_back(self.outbox.pushed());
        }
        self.write_state = WriteState::Unflushed;
    }

    pub fn needs_flush(&self) -> bool {
        matches!(self.write_state, WriteState::Unflushed)
    }

    /// Whether there is something to do as soon as the kernel has taken what the socket was given.
    pub fn awaits_send(&self) -> bool {
        let has_records = self.tls.as_ref().is_some_and(TlsSession::has_backlog);
        has_records || !self.outbox.parts.is_empty() || !self.unconfirmed.is_empty()
    }

    /// Sends as much as the kernel takes. `poll` goes on with the rest.
    pub fn flush(
        &mut self,
        cx: &mut Context<'_>,
        batch_submit: bool,
        emit: &mut impl FnMut(Event<'_>),
    ) {
        if matches!(self.write_state, WriteState::Failed(_)) {
            return;
        }
        let (progress, sent) = match &mut self.tls {
            Some(tls) => (tls.poll_send(cx, &mut self.socket, &mut self.outbox), tls.sent()),
            None => {
                (self.socket.poll_send(cx, &mut self.outbox, batch_submit), self.outbox.consumed())
            }
        };
        while self.unconfirmed.front().is_some_and(|&end| end <= sent) {
            self.unconfirmed.pop_front();
            emit(Event::Written);
        }
        self.write_state = match progress {
            Poll::Ready(Err(cause)) => {
                // This makes sure that reading comes to an end.
                let _ = self.socket.stream().shutdown(Shutdown::Both);
                WriteState::Failed(cause)
            }
            _ => WriteState::Flushed,
        };
    }

    /// Emits what has happened since the last call. After an error, only `close` is left.
    pub fn poll(&mut self, cx: &mut Context<'_>, emit: &mut impl FnMut(Event<'_>)) -> Result<()> {
        // Writes first: a request's buffers must be free by the time its reply is handled.
        self.flush(cx, false, emit);
        let still_open = self.socket.poll_receive(cx, |bytes| match &mut self.tls {
            _ if bytes.is_empty() => Ok(false),
            Some(tls) => tls.receive(bytes, &self.address, emit),
            None => {
                emit(Event::Received(bytes));
                Ok(true)
            }
        });
        match still_open {
            Poll::Pending => Ok(()),
            Poll::Ready(Ok(Ok(true))) => {
                if self.tls.is_some() {
                    // The handshake, or a key update, may have an answer to send.
                    self.flush(cx, false, emit);
                }
                Ok(())
            }
            Poll::Ready(Ok(Ok(false))) => Err(self.explain_end(None)),
            Poll::Ready(Ok(Err(refusal))) => Err(refusal),
            Poll::Ready(Err(cause)) => Err(self.explain_end(Some(&cause))),
        }
    }

    /// Gives up unsent output. The socket must be kept until it is released.
    pub fn close(mut self) -> S {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify(self.socket.stream());
        }
        // Only a shutdown ends the operations that are on the ring.
        let _ = self.socket.stream().shutdown(Shutdown::Both);
        self.socket
    }

    fn explain_end(&self, read_failure: Option<&io::Error>) -> Error {
        let address = &self.address;
        let in_handshake = self.tls.as_ref().and_then(|tls| tls.explain_end(address));
        in_handshake.unwrap_or_else(|| match (&self.write_state, read_failure) {
            (WriteState::Failed(cause), _) | (_, Some(cause)) => lost(address, cause),
            _ => Error::new(ErrorKind::Connection, format!("{address} closed the connection")),
        })
    }
}

fn lost(address: &Address, cause: &io::Error) -> Error {
    Error::new(ErrorKind::Connection, format!("lost the connection to {address}: {cause}"))
}
