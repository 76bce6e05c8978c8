//! The encoding of one record, in message format v2 (KIP-98), with its headers (KIP-82).

use bytes::Bytes;

use super::value_writer::Encoder;

/// From this size, a shared value is referred to. Below it, a copy is cheaper than another iovec.
pub const SHARE_FROM: usize = 4 << 10;

/// What a caller puts in a record.
#[derive(Clone, Default)]
pub struct Content<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Value<'a>,
    pub headers: Headers<'a>,
}

pub type RecordHeader<'a> = (&'a str, Option<&'a [u8]>);

/// Not a `SmallVec`, which would make the lifetime of a record invariant.
#[derive(Clone, Default)]
pub enum Headers<'a> {
    #[default]
    None,
    Few([RecordHeader<'a>; 4], usize),
    Many(Vec<RecordHeader<'a>>),
}

impl<'a> Headers<'a> {
    #[inline]
    pub fn push(&mut self, header: RecordHeader<'a>) {
        match self {
            Self::None => *self = Self::Few([header; 4], 1),
            Self::Few(few, len) if *len < few.len() => {
                few[*len] = header;
                *len += 1;
            }
            Self::Few(few, _) => *self = Self::Many([&few[..], &[header]].concat()),
            Self::Many(many) => many.push(header),
        }
    }
}

impl<'a> std::ops::Deref for Headers<'a> {
    type Target = [RecordHeader<'a>];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::None => &[],
            Self::Few(few, len) => &few[..*len],
            Self::Many(many) => many,
        }
    }
}

#[derive(Clone, Default)]
pub enum Value<'a> {
    #[default]
    Null,
    Borrowed(&'a [u8]),
    Shared(Bytes),
    Parts(Parts<'a>),
    /// It counts as empty until it has been written.
    Encoded(Encoder<'a>),
}

/// The slices of a value, in order.
#[derive(Clone, Copy)]
pub enum Parts<'a> {
    Borrowed(&'a [&'a [u8]]),
    Shared(&'a [Bytes]),
}

impl Parts<'_> {
    fn for_each(self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Borrowed(parts) => parts.iter().for_each(|part| visit(part)),
            Self::Shared(parts) => parts.iter().for_each(|part| visit(part)),
        }
    }

    #[cold]
    fn len(self) -> usize {
        let mut len = 0;
        self.for_each(|part| len += part.len());
        len
    }
}

impl Value<'_> {
    /// `None` for null.
    #[inline(always)]
    fn len(&self) -> Option<usize> {
        match self {
            Self::Null => None,
            Self::Borrowed(bytes) => Some(bytes.len()),
            Self::Shared(bytes) => Some(bytes.len()),
            Self::Parts(parts) => Some(parts.len()),
            Self::Encoded(_) => Some(0),
        }
    }

    #[inline(always)]
    fn write(&self, sink: &mut impl Sink) {
        // The usual kind first: a jump through the table costs each record ten instructions.
        if let Self::Borrowed(bytes) = self {
            return sink.field(Some(bytes));
        }
        sink.varint(self.len().map_or(-1, |len| len as i64));
        match self {
            Self::Shared(bytes) if bytes.len() >= SHARE_FROM => sink.refer(bytes),
            Self::Shared(bytes) => sink.put(bytes),
            Self::Parts(parts) => parts.for_each(|part| sink.put(part)),
            Self::Null | Self::Borrowed(_) | Self::Encoded(_) => {}
        }
    }

    /// The value, if the batch will refer to it and not copy it.
    #[inline]
    pub fn referred(&self) -> Option<&Bytes> {
        match self {
            Self::Shared(bytes) if bytes.len() >= SHARE_FROM => Some(bytes),
            _ => None,
        }
    }
}

/// Where encoded bytes go.
pub trait Sink {
    fn put(&mut self, bytes: &[u8]);

    fn refer(&mut self, bytes: &Bytes) {
        self.put(bytes);
    }

    #[inline(always)]
    fn varint(&mut self, number: i64) {
        let mut rest = zigzag(number);
        while rest >= 0x80 {
            self.put(&[rest as u8 | 0x80]);
            rest >>= 7;
        }
        self.put(&[rest as u8]);
    }

    #[inline(always)]
    fn field(&mut self, field: Option<&[u8]>) {
        match field {
            Some(bytes) => {
                self.varint(bytes.len() as i64);
                self.put(bytes);
            }
            None => self.varint(-1),
        }
    }
}

impl Sink for Vec<u8> {
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl Sink for &mut [u8] {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        let (head, rest) = std::mem::take(self).split_at_mut(bytes.len());
        head.copy_from_slice(bytes);
        *self = rest;
    }
}

impl Content<'_> {
    /// The size that users count: key, value and headers, without their lengths.
    pub fn payload_len(&self) -> usize {
        let len = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
        let headers: usize = self.headers.iter().map(|(key, value)| key.len() + len(*value)).sum();
        len(self.key) + self.value.len().unwrap_or(0) + headers
    }

    #[inline(always)]
    pub fn encoded_len(&self) -> usize {
        let mut len = field_len(self.key) + prefixed_len(self.value.len());
        len += varint_len(self.headers.len() as i64);
        for (key, value) in self.headers.iter() {
            len += field_len(Some(key.as_bytes())) + field_len(*value);
        }
        len
    }

    #[inline(always)]
    pub fn write(&self, sink: &mut impl Sink) {
        sink.field(self.key);
        self.value.write(sink);
        self.write_headers(sink);
    }

    #[inline(always)]
    pub fn write_headers(&self, sink: &mut impl Sink) {
        sink.varint(self.headers.len() as i64);
        for (key, value) in self.headers.iter() {
            sink.field(Some(key.as_bytes()));
            sink.field(*value);
        }
    }
}

/// The start of a record: the part that depends on its place in a batch.
#[derive(Clone, Copy)]
pub struct Prefix {
    /// Of all that follows the length itself.
    length: usize,
    timestamp_delta: i64,
    offset_delta: u32,
}

impl Prefix {
    /// A length, the attributes and both deltas, each at its widest.
    pub const MAX_LEN: usize = 5 + 1 + 10 + 5;

    #[inline(always)]
    pub fn new(content_len: usize, timestamp_delta: i64, offset_delta: u32) -> Self {
        let length =
            1 + varint_len(timestamp_delta) + varint_len(offset_delta.into()) + content_len;
        Self { length, timestamp_delta, offset_delta }
    }

    /// The size of the whole record.
    #[inline(always)]
    pub fn record_len(self) -> usize {
        varint_len(self.length as i64) + self.length
    }

    #[inline(always)]
    pub fn write(self, sink: &mut impl Sink) {
        sink.varint(self.length as i64);
        sink.put(&[0]);
        sink.varint(self.timestamp_delta);
        sink.varint(self.offset_delta.into());
    }
}

/// Takes one of our own records off the front, giving its timestamp delta and encoded content.
pub fn split_first<'a>(records: &mut &'a [u8]) -> (i64, &'a [u8]) {
    let length = read_varint(records) as usize;
    let (record, rest) = records.split_at(length);
    *records = rest;
    let mut record = &record[1..];
    let timestamp_delta = read_varint(&mut record);
    read_varint(&mut record);
    (timestamp_delta, record)
}

fn read_varint(bytes: &mut &[u8]) -> i64 {
    let len = bytes.iter().take_while(|byte| **byte >= 0x80).count() + 1;
    let (digits, rest) = bytes.split_at(len);
    *bytes = rest;
    let number = digits.iter().rev().fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f));
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

#[inline(always)]
fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

#[inline(always)]
pub fn varint_len(number: i64) -> usize {
    match zigzag(number) {
        ..0x80 => 1,
        0x80..0x4000 => 2,
        wide => wide.ilog2() as usize / 7 + 1,
    }
}

#[inline(always)]
pub fn field_len(field: Option<&[u8]>) -> usize {
    prefixed_len(field.map(<[u8]>::len))
}

#[inline(always)]
fn prefixed_len(len: Option<usize>) -> usize {
    len.map_or(1, |len| varint_len(len as i64) + len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_of_every_width_read_back_at_their_predicted_length() {
        for bit in 0..63 {
            for number in [(1 << bit) - 1, 1 << bit, -(1 << bit), -(1 << bit) - 1, i64::MIN] {
                let mut bytes = Vec::new();
                bytes.varint(number);
                assert_eq!(bytes.len(), varint_len(number), "{number}");
                assert_eq!(read_varint(&mut &bytes[..]), number);
            }
        }
    }

    #[test]
    fn null_and_empty_differ_on_the_wire() {
        let mut content = Content { key: Some(b""), ..Content::default() };
        content.headers.push(("h", None));
        let prefix = Prefix::new(content.encoded_len(), -1, 2);
        let mut bytes = Vec::new();
        prefix.write(&mut bytes);
        content.write(&mut bytes);
        assert_eq!(bytes, [18, 0, 1, 4, 0, 1, 2, 2, b'h', 1]);
        assert_eq!(prefix.record_len(), bytes.len());
    }
}
