//! The TLS handshake and record layer, over either back end.

use std::io::{self, BufRead, IoSlice, Write};
use std::net::TcpStream;
use std::task::{Context, Poll, ready};

use rustls::ClientConnection;

use super::backend::Socket;
use super::offload::offload;
use super::outbox::{Outbox, send};
use crate::io_event::Event;
use crate::security::{tls_error, tls_session};
use crate::{Address, Error, ErrorKind, Result, Settings};

/// Plain text per system call: sixteen full records, which are sent while still in cache.
const SEND_SIZE: usize = 256 << 10;
/// Below this, a copy of the records costs less than a system call for them.
const COPY_BELOW: usize = 8 << 10;

pub struct TlsSession {
    tls: Box<ClientConnection>,
    /// Records that were not sent at once.
    backlog: Outbox,
    /// The plain text whose records the kernel has taken.
    sent: u64,
    established: bool,
}

impl TlsSession {
    /// Gives a session if TLS is configured.
    pub async fn prepare(settings: &Settings, address: &Address) -> Result<Option<Self>> {
        let Some(config) = settings.security.tls.clone() else { return Ok(None) };
        let host = address.host.clone();
        // It may read certificate files.
        let what = format!("TLS setup for {address}");
        let mut tls = offload(what, move || tls_session(&config, &host).map(Box::new)).await?;
        tls.set_buffer_limit(None);
        Ok(Some(Self { tls, backlog: Outbox::default(), sent: 0, established: false }))
    }

    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// Whether there are records that the socket has yet to be given.
    pub fn has_backlog(&self) -> bool {
        !self.backlog.parts.is_empty()
    }

    /// Sends handshake messages, and `plain` once the handshake is over.
    pub fn poll_send<S: Socket>(
        &mut self,
        cx: &mut Context<'_>,
        socket: &mut S,
        plain: &mut Outbox,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(socket.poll_send(cx, &mut self.backlog, false))?;
            self.sent = plain.consumed();
            if self.established && !plain.is_empty() {
                plain.write_with(SEND_SIZE, |slices| self.tls.writer().write_vectored(slices))?;
            }
            if !self.tls.wants_write() {
                return Poll::Ready(Ok(()));
            }
            let (stream, backlog) = (socket.stream(), &mut self.backlog);
            let copy_below = if S::SENDS_WHILE_WAITING { COPY_BELOW } else { 0 };
            let mut writer = SocketWriter { stream, backlog, copy_below };
            while self.tls.wants_write() {
                self.tls.write_tls(&mut writer)?;
            }
        }
    }

    /// Takes bytes from the socket. Gives `false` once the peer has said that it is closing.
    pub fn receive(
        &mut self,
        mut records: &[u8],
        address: &Address,
        emit: &mut impl FnMut(Event<'_>),
    ) -> Result<bool> {
        while !records.is_empty() {
            let taken = self.tls.read_tls(&mut records);
            taken.map_err(|cause| {
                self.explain(address, &rustls::Error::General(cause.to_string()))
            })?;
            let state = self.tls.process_new_packets().map_err(|e| self.explain(address, &e))?;
            if !self.established && !self.tls.is_handshaking() {
                self.established = true;
                emit(Event::Connected);
            }
            let mut reader = self.tls.reader();
            while let Ok(text @ [_, ..]) = reader.fill_buf() {
                let length = text.len();
                emit(Event::Received(text));
                reader.consume(length);
            }
            if state.peer_has_closed() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What it means that the connection ended, if more than that it did.
    pub fn explain_end(&self, address: &Address) -> Option<Error> {
        (!self.established).then(|| not_tls(address, "closed the connection during"))
    }

    /// Sends any alert and `close_notify`, if that can be done without waiting.
    pub fn send_close_notify(&mut self, stream: &TcpStream) {
        self.tls.send_close_notify();
        let backlog = &mut self.backlog;
        let _ = self.tls.write_tls(&mut SocketWriter { stream, backlog, copy_below: 0 });
    }

    fn explain(&self, address: &Address, cause: &rustls::Error) -> Error {
        match cause {
            rustls::Error::InvalidMessage(_) if !self.established => {
                not_tls(address, "gave an answer that is not TLS to")
            }
            _ => tls_error(address, cause),
        }
    }
}

/// A guess, with what was seen as its last cause.
fn not_tls(address: &Address, did: &str) -> Error {
    let advice = "if this is a plaintext port, use the broker's TLS port or turn TLS off";
    let seen = Error::new(ErrorKind::Connection, format!("{address} {did} the TLS handshake"));
    Error::new(ErrorKind::Tls, advice).after(Some(seen))
}

/// Sends records from rustls's own buffers, and copies only those that are to wait.
struct SocketWriter<'a> {
    stream: &'a TcpStream,
    backlog: &'a mut Outbox,
    copy_below: usize,
}

impl Write for SocketWriter<'_> {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(record)])
    }

    fn write_vectored(&mut self, records: &[IoSlice<'_>]) -> io::Result<usize> {
        let length = records.iter().map(|record| record.len()).sum();
        if self.backlog.is_empty() && length >= self.copy_below {
            match send(self.stream, records) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                sent => return sent,
            }
        }
        let mut copy = Vec::with_capacity(length);
        records.iter().for_each(|record| copy.extend_from_slice(record));
        self.backlog.push(copy.into());
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
