//! One client's non-blocking socket.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use bytes::{Buf, Bytes};
use mio::net::TcpStream;

use crate::{Builder, Error};

/// A plain or encrypted stream. Any call may fail with `WouldBlock`.
pub(super) trait Transport: Read + Write + Send {}

impl<T: Read + Write + Send> Transport for T {}

/// Wraps accepted streams as the cluster's settings demand.
pub(super) struct Acceptor {
    #[cfg(feature = "tls")]
    tls: Option<super::tls::TlsAcceptor>,
}

pub(super) struct Socket {
    transport: Box<dyn Transport>,
    outbox: VecDeque<Bytes>,
}

impl Acceptor {
    #[cfg_attr(not(feature = "tls"), allow(unused_variables))]
    pub fn new(settings: &Builder) -> Result<Acceptor, Error> {
        Ok(Acceptor {
            #[cfg(feature = "tls")]
            tls: settings.tls.as_ref().map(super::tls::TlsAcceptor::new).transpose()?,
        })
    }

    pub fn accept(&self, stream: TcpStream) -> io::Result<Socket> {
        stream.set_nodelay(true)?;
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return Ok(Socket::new(tls.accept(stream)?));
        }
        Ok(Socket::new(stream))
    }
}

impl Socket {
    fn new(transport: impl Transport + 'static) -> Socket {
        Socket { transport: Box::new(transport), outbox: VecDeque::new() }
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.transport.read(buffer)
    }

    pub fn queue(&mut self, bytes: Bytes) {
        self.outbox.push_back(bytes);
    }

    /// Succeeds once the kernel has all that was queued.
    pub fn flush(&mut self) -> io::Result<()> {
        while let Some(bytes) = self.outbox.front_mut() {
            bytes.advance(self.transport.write(bytes)?);
            if bytes.is_empty() {
                self.outbox.pop_front();
            }
        }
        self.transport.flush()
    }
}
