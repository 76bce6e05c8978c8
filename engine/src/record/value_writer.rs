//! A value that the caller's code writes.

use std::{fmt, io};

use crate::{Error, ErrorKind, Result};

type EncodeFn<'a> =
    dyn Fn(&mut ValueWriter<'_>) -> Result<(), Box<dyn std::error::Error>> + Sync + 'a;

#[derive(Clone, Copy)]
pub struct Encoder<'a> {
    pub max_len: usize,
    pub encode: &'a EncodeFn<'a>,
}

/// Where `Record::value_with` has a value written. It is an [`io::Write`].
///
/// A write that would pass the bound fails whole, and fails the record even if its error is ignored.
pub struct ValueWriter<'a> {
    room: Room<'a>,
    len: usize,
    max_len: usize,
    has_overflowed: bool,
}

/// Either may hold earlier records, which the caller's code must not see or send.
enum Room<'a> {
    InBatch(&'a mut [u8]),
    Aside(&'a mut Vec<u8>),
}

impl Encoder<'_> {
    /// Gives the value's length. There must be room for the longest.
    #[inline]
    pub fn write(self, room: &mut [u8]) -> Result<usize> {
        self.write_to(Room::InBatch(room), self.max_len)
    }

    /// Takes only the memory that the value needs, which is at most `max_record_size`.
    pub fn write_aside(self, aside: &mut Vec<u8>, max_record_size: usize) -> Result<&[u8]> {
        let len = self.write_to(Room::Aside(aside), self.max_len.min(max_record_size))?;
        Ok(&aside[..len])
    }

    #[inline]
    fn write_to(self, room: Room<'_>, max_len: usize) -> Result<usize> {
        let mut writer = ValueWriter { room, len: 0, max_len, has_overflowed: false };
        match (self.encode)(&mut writer) {
            _ if writer.has_overflowed => {
                let limit = if max_len < self.max_len { "max_record_size" } else { "its bound" };
                let message = format!("an encoded value is too large for {limit}, {max_len} bytes");
                Err(Error::new(ErrorKind::TooLarge, message))
            }
            Ok(()) => Ok(writer.len),
            Err(cause) => {
                let message = format!("the encoder of a value failed: {cause}");
                Err(Error::new(ErrorKind::InvalidRecord, message))
            }
        }
    }
}

impl ValueWriter<'_> {
    /// Adds this many zero bytes to the value, and lends them: for encoders that fill a slice.
    #[inline]
    pub fn zeroed(&mut self, len: usize) -> io::Result<&mut [u8]> {
        let bytes = self.extend(len)?;
        bytes.fill(0);
        Ok(bytes)
    }

    /// Cuts the value to this length, if it is longer: for a slice that was not filled.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    #[inline]
    fn extend(&mut self, len: usize) -> io::Result<&mut [u8]> {
        if len > self.max_len - self.len {
            self.has_overflowed = true;
            return Err(io::ErrorKind::WriteZero.into());
        }
        let start = self.len;
        self.len += len;
        Ok(match &mut self.room {
            Room::InBatch(room) => &mut room[start..self.len],
            Room::Aside(aside) => {
                aside.resize(aside.len().max(self.len), 0);
                &mut aside[start..self.len]
            }
        })
    }
}

impl io::Write for ValueWriter<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.extend(bytes.len()).map(|room| room.copy_from_slice(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for ValueWriter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ValueWriter").finish_non_exhaustive()
    }
}
