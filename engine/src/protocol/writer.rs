//! Writes the fields of a request.

use std::time::Duration;

use bytes::Bytes;

use super::{ProducerIdAndEpoch, TopicId};

#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    pub version: i16,
    pub correlation: i32,
    pub client_id: &'a str,
}

/// Strings, bytes, arrays and tags follow the encoding that it was made with, flexible or classic.
pub struct Writer {
    buffer: Vec<u8>,
    flexible: bool,
}

macro_rules! big_endian {
    ($($int:ident)*) => {$(
        pub fn $int(&mut self, value: $int) {
            self.raw(&value.to_be_bytes());
        }
    )*};
}

impl Writer {
    /// A writer of a body for [`raw_frame`](super::raw_frame).
    pub fn new(flexible: bool) -> Self {
        Self { buffer: Vec::new(), flexible }
    }

    /// A writer that holds room for the length prefix, and the header.
    pub(super) fn request(key: i16, flexible: bool, header: Header<'_>, capacity: usize) -> Self {
        // The client id has a classic length even in a flexible header.
        let mut writer = Self { buffer: Vec::with_capacity(capacity), flexible: false };
        writer.i32(0);
        writer.i16(key);
        writer.i16(header.version);
        writer.i32(header.correlation);
        writer.string(header.client_id);
        writer.flexible = flexible;
        writer.no_tags();
        writer
    }

    /// Fills in the length prefix, counting `elsewhere` bytes that will be spliced in.
    pub(super) fn into_frame(mut self, elsewhere: usize) -> Bytes {
        let length = classic_length(self.buffer.len() - 4 + elsewhere);
        self.buffer[..4].copy_from_slice(&length.to_be_bytes());
        self.buffer.into()
    }

    pub fn as_slice(&self) -> &[u8] {
        &self.buffer
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    big_endian!(i8 i16 i32 i64);

    pub fn bool(&mut self, value: bool) {
        self.buffer.push(value.into());
    }

    pub fn uvarint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.buffer.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.buffer.push(value as u8);
    }

    /// The length of an array, or of bytes.
    pub fn count(&mut self, count: usize) {
        let count = classic_length(count);
        if self.flexible { self.uvarint(count as u32 + 1) } else { self.i32(count) }
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.raw(bytes);
    }

    /// A classic string is cut at 32,767 bytes, which is all that its length can say.
    pub fn string(&mut self, string: &str) {
        if self.flexible {
            return self.bytes(string.as_bytes());
        }
        let mut length = i16::try_from(string.len()).unwrap_or(i16::MAX);
        while !string.is_char_boundary(length as usize) {
            length -= 1;
        }
        self.i16(length);
        self.raw(&string.as_bytes()[..length as usize]);
    }

    pub fn nullable_string(&mut self, string: Option<&str>) {
        match string {
            Some(string) => self.string(string),
            None if self.flexible => self.uvarint(0),
            None => self.i16(-1),
        }
    }

    /// An array. Where its elements are structs, `element` must write their tags too.
    pub fn array<T>(&mut self, elements: &[T], mut element: impl FnMut(&mut Self, &T)) {
        self.count(elements.len());
        for each in elements {
            element(self, each);
        }
    }

    /// Ends a struct.
    pub fn no_tags(&mut self) {
        if self.flexible {
            self.buffer.push(0);
        }
    }

    /// Milliseconds as an i32, rounded up and capped.
    pub fn millis(&mut self, span: Duration) {
        self.i32(span.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX));
    }

    pub fn topic_id(&mut self, id: TopicId) {
        self.raw(&id.0);
    }

    pub(super) fn identity(&mut self, identity: ProducerIdAndEpoch) {
        self.i64(identity.producer_id);
        self.i16(identity.epoch);
    }
}

fn classic_length(length: usize) -> i32 {
    length.try_into().expect("the size limits keep a request under 2 GiB")
}
