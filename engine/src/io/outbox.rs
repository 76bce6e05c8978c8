//! Bytes on their way to a socket.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::TcpStream;

use bytes::{Buf, Bytes};
use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};
use smallvec::SmallVec;

/// The kernel refuses a call with more slices.
pub const IOV_MAX: usize = 1024;

#[derive(Default)]
pub struct Outbox {
    /// None is empty.
    pub parts: VecDeque<Bytes>,
    pushed: u64,
    consumed: u64,
}

impl Outbox {
    pub fn push(&mut self, part: Bytes) {
        if !part.is_empty() {
            self.pushed += part.len() as u64;
            self.parts.push_back(part);
        }
    }

    /// The bytes that have ever come in.
    pub fn pushed(&self) -> u64 {
        self.pushed
    }

    /// The bytes that have ever gone out.
    pub fn consumed(&self) -> u64 {
        self.consumed
    }

    pub fn is_empty(&self) -> bool {
        self.consumed == self.pushed
    }

    /// Offers `write` up to `limit` of the oldest bytes, and drops as many as it takes.
    pub fn write_with(
        &mut self,
        limit: usize,
        write: impl FnOnce(&[IoSlice<'_>]) -> io::Result<usize>,
    ) -> io::Result<()> {
        let written = {
            let mut slices = SmallVec::<[IoSlice<'_>; IOV_MAX]>::new();
            let mut room = limit;
            for part in self.parts.iter().take(IOV_MAX) {
                let length = part.len().min(room);
                slices.push(IoSlice::new(&part[..length]));
                room -= length;
                if room == 0 {
                    break;
                }
            }
            write(&slices)?
        };
        self.consume(written);
        Ok(())
    }

    /// Sends until nothing is left, or fails with `WouldBlock`.
    pub fn send_directly(&mut self, stream: &TcpStream) -> io::Result<()> {
        while !self.is_empty() {
            self.write_with(usize::MAX, |slices| send(stream, slices))?;
        }
        Ok(())
    }

    /// Drops the oldest bytes at once, so that their buffers can be used again.
    pub fn consume(&mut self, mut count: usize) {
        self.consumed += count as u64;
        while let Some(part) = self.parts.front_mut() {
            if count < part.len() {
                return part.advance(count);
            }
            count -= part.len();
            self.parts.pop_front();
        }
    }
}

/// Unlike `writev`, this cannot raise SIGPIPE, which would kill a host that does not ignore it.
pub fn send(stream: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    Ok(sendmsg(stream, slices, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)?)
}
