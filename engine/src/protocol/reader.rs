//! Reads what a broker sent, trusting none of it.

use std::time::Duration;

use super::{Code, ProducerIdAndEpoch, TopicId};
use crate::{Address, Error, ErrorKind, Result};

/// The arrays decoded from a frame may take this many times its size, plus [`SPARE_MEMORY`].
const MEMORY_PER_BYTE: usize = 8;
const SPARE_MEMORY: usize = 16 << 10;
const MAX_TEXT_CHARS: usize = 512;
const MAX_HOST_BYTES: usize = 255;

/// A cursor over one frame. It never panics, and allocates only in proportion to the frame.
///
/// Strings, bytes, arrays and tags follow the encoding that it was made with, flexible or classic.
pub struct Reader<'a> {
    rest: &'a [u8],
    flexible: bool,
    memory_left: usize,
    pub(super) throttle: Duration,
}

macro_rules! big_endian {
    ($($int:ident)*) => {$(
        pub fn $int(&mut self) -> Result<$int> {
            self.fixed().map($int::from_be_bytes)
        }
    )*};
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], flexible: bool) -> Self {
        let memory_left = bytes.len().saturating_mul(MEMORY_PER_BYTE).saturating_add(SPARE_MEMORY);
        Self { rest: bytes, flexible, memory_left, throttle: Duration::ZERO }
    }

    /// A reader at the body of a reply, past its header.
    pub fn reply(frame: &'a [u8], flexible: bool) -> Result<Self> {
        let mut reader = Self::new(frame, flexible);
        reader.i32()?;
        reader.skip_tags()?;
        Ok(reader)
    }

    pub(super) fn set_flexible(&mut self, flexible: bool) {
        self.flexible = flexible;
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(length).ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(taken)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*taken)
    }

    big_endian!(i8 i16 i32 i64 u32);

    pub fn bool(&mut self) -> Result<bool> {
        Ok(self.i8()? != 0)
    }

    pub fn uvarint(&mut self) -> Result<u32> {
        self.uvarlong()?.try_into().map_err(|_| overlong_varint())
    }

    fn uvarlong(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.fixed()?;
            if shift == 63 && byte > 1 {
                break;
            }
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(overlong_varint())
    }

    /// A zigzag varint, as in records.
    pub fn varint(&mut self) -> Result<i32> {
        self.varlong()?.try_into().map_err(|_| overlong_varint())
    }

    pub fn varlong(&mut self) -> Result<i64> {
        let zigzag = self.uvarlong()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// `None` for null. Whatever is counted takes at least a byte each, so it must fit the frame.
    fn length<T: Into<i64>>(
        &mut self,
        classic: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<usize>> {
        let length =
            if self.flexible { i64::from(self.uvarint()?) - 1 } else { classic(self)?.into() };
        match usize::try_from(length) {
            Ok(length) if length <= self.rest.len() => Ok(Some(length)),
            Ok(_) => Err(cut_short()),
            Err(_) if length == -1 => Ok(None),
            Err(_) => Err(malformed("a length is negative")),
        }
    }

    pub fn nullable_bytes(&mut self) -> Result<Option<&'a [u8]>> {
        self.length(Self::i32)?.map(|length| self.take(length)).transpose()
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        self.nullable_bytes()?.ok_or_else(unexpected_null)
    }

    pub(super) fn string_bytes(&mut self) -> Result<Option<&'a [u8]>> {
        self.length(Self::i16)?.map(|length| self.take(length)).transpose()
    }

    pub fn nullable_string(&mut self) -> Result<Option<&'a str>> {
        let string = self.string_bytes()?.map(str::from_utf8).transpose();
        string.map_err(|_| malformed("a string is not UTF-8"))
    }

    pub fn string(&mut self) -> Result<&'a str> {
        self.nullable_string()?.ok_or_else(unexpected_null)
    }

    /// A nullable string meant for people, made [`printable`]. An empty one is `None`.
    pub fn text(&mut self) -> Result<Option<String>> {
        Ok(self.string_bytes()?.filter(|text| !text.is_empty()).map(printable))
    }

    /// The length of an array, no greater than the bytes that remain. Null counts as empty.
    pub fn count(&mut self) -> Result<usize> {
        Ok(self.length(Self::i32)?.unwrap_or(0))
    }

    /// An array. Where its elements are structs, `element` must read their tags too.
    pub fn array<T>(&mut self, mut element: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.count()?;
        self.memory_left = (self.memory_left.checked_sub(count.saturating_mul(size_of::<T>())))
            .ok_or_else(|| malformed("it lists more entries than its size allows"))?;
        let mut elements = Vec::with_capacity(count);
        for _ in 0..count {
            elements.push(element(self)?);
        }
        Ok(elements)
    }

    /// Gives its length.
    pub fn skip_i32_array(&mut self) -> Result<usize> {
        let count = self.count()?;
        self.take(count.saturating_mul(4)).map(|_| count)
    }

    /// The tagged fields that end a flexible struct. `field` can read no further than its own.
    pub fn tags(&mut self, mut field: impl FnMut(u32, &mut Self) -> Result<()>) -> Result<()> {
        if !self.flexible {
            return Ok(());
        }
        for _ in 0..self.uvarint()? {
            let (tag, size) = (self.uvarint()?, self.uvarint()?);
            let content = self.take(size as usize)?;
            let after = std::mem::replace(&mut self.rest, content);
            field(tag, self)?;
            self.rest = after;
        }
        Ok(())
    }

    pub fn skip_tags(&mut self) -> Result<()> {
        self.tags(|_, _| Ok(()))
    }

    pub fn code(&mut self) -> Result<Code> {
        self.i16().map(Code)
    }

    pub fn topic_id(&mut self) -> Result<TopicId> {
        self.fixed().map(TopicId)
    }

    pub(super) fn identity(&mut self) -> Result<ProducerIdAndEpoch> {
        Ok(ProducerIdAndEpoch { producer_id: self.i64()?, epoch: self.i16()? })
    }

    pub(super) fn throttle_time(&mut self) -> Result<()> {
        self.i32().map(|millis| self.throttle = Duration::from_millis(millis.max(0) as u64))
    }

    /// A broker's id and address, as Metadata and Produce list them.
    pub(super) fn broker(&mut self) -> Result<(i32, Address)> {
        let (node, host, port) = (self.i32()?, self.string()?, self.i32()?);
        let _rack = self.string_bytes()?;
        self.skip_tags()?;
        Ok((node, address(host, port)?))
    }
}

/// Hosts are checked here because they go on to appear in errors and logs.
pub(super) fn address(host: &str, port: i32) -> Result<Address> {
    if host.len() > MAX_HOST_BYTES || host.contains(is_unprintable) {
        return Err(malformed("a broker's host is not a host name"));
    }
    let port = port.try_into().map_err(|_| malformed("a broker's port is out of range"))?;
    Ok(Address { host: host.to_owned(), port })
}

/// A broker's text, fit for an error or a log: one line of at most 512 characters and an ellipsis.
pub fn printable(text: &[u8]) -> String {
    let mut chars = text.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
    let kept = chars.by_ref().take(MAX_TEXT_CHARS);
    let mut line: String = kept.map(|c| if is_unprintable(c) { ' ' } else { c }).collect();
    if chars.next().is_some() {
        line.push_str("...");
    }
    line
}

/// Control characters, and Unicode's line separators and overrides of direction.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cold]
fn malformed(why: &str) -> Error {
    Error::new(ErrorKind::Protocol, format!("the broker's reply is malformed: {why}"))
}

fn cut_short() -> Error {
    malformed("it ends too soon")
}

fn overlong_varint() -> Error {
    malformed("a varint is too long")
}

fn unexpected_null() -> Error {
    malformed("a required field is null")
}
