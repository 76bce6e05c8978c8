//! The records of an open batch: a chain of chunks, with large values spliced in by reference.

use std::mem;

use bytes::{Bytes, BytesMut};
use smallvec::SmallVec;

use super::body::{Body, Span};
use super::caller_buffer;
use super::encoding::{Content, Sink, field_len, varint_len};
use super::pool::LARGEST_CHUNK;
use super::prefetch::{prefetch_rest, prefetch_start};
use super::value_writer::Encoder;
use crate::Result;

pub type Chunks = SmallVec<[BytesMut; 1]>;

/// A record with its timestamp and size worked out.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub content: &'a Content<'a>,
    pub content_len: usize,
    pub timestamp: i64,
}

impl Entry<'_> {
    #[inline]
    pub fn referred_len(&self) -> usize {
        self.content.value.referred().map_or(0, Bytes::len)
    }
}

#[derive(Default)]
pub struct Buffer {
    tail: BytesMut,
    /// How much of the tail is written.
    used: usize,
    span: Span,
    /// Boxed to keep the rest small: most records need only that.
    earlier: Option<Box<EarlierParts>>,
}

#[derive(Default)]
pub struct EarlierParts {
    full_chunks: SmallVec<[BytesMut; 2]>,
    /// Each referred value, and how many copied bytes come before it.
    splices: Vec<(usize, Bytes)>,
}

impl EarlierParts {
    /// With room for the chunks of a batch of the default size, which double from the smallest.
    pub fn for_whole_batch() -> Box<Self> {
        Box::new(Self { full_chunks: SmallVec::with_capacity(12), splices: Vec::new() })
    }
}

/// What a record is given that its batch has no room for.
pub struct FreshMemory {
    /// They must cover its shortfall, with none to spare.
    pub chunks: Chunks,
    /// If these are needed and not given, they are allocated.
    pub parts: Option<Box<EarlierParts>>,
}

impl Buffer {
    /// For records that are encoded already. It must take no more.
    pub fn holding(body: Body) -> Self {
        let splices = body.parts.into_iter().map(|part| (0, part)).collect();
        let earlier = Some(Box::new(EarlierParts { splices, ..EarlierParts::default() }));
        Self { span: body.span, earlier, ..Self::default() }
    }

    #[inline]
    pub fn span(&self) -> &Span {
        &self.span
    }

    /// Appends the record if it fits in the current chunk and within `limit`. This is the path of
    /// almost every record.
    #[inline(always)]
    pub fn try_append(&mut self, entry: Entry<'_>, limit: usize) -> bool {
        let prefix = self.span.next_prefix(entry.content_len, entry.timestamp);
        let len = prefix.record_len();
        let Some(mut room) = self.tail.get_mut(self.used..self.used + len) else { return false };
        if self.span.len + len > limit || entry.referred_len() > 0 {
            return false;
        }
        prefetch_start(room);
        prefix.write(&mut room);
        entry.content.write(&mut room);
        self.used += len;
        self.span.add(len, entry.timestamp);
        self.prefetch(len);
        true
    }

    /// As `try_append`, for a value that the encoder writes, if there is room for the longest.
    /// Gives the size of the encoded content. Nothing counts as written until the encoder is done.
    #[inline]
    pub fn try_encode(
        &mut self,
        Entry { content, content_len, timestamp }: Entry<'_>,
        encoder: Encoder<'_>,
        limit: usize,
    ) -> Option<Result<usize>> {
        // For a value of this length: the record's prefix, its content's size, and the value's place.
        let layout = |value_len: usize| {
            let (key_len, length_len) = (field_len(content.key), varint_len(value_len as i64));
            let content_len = content_len - varint_len(0) + length_len + value_len;
            let prefix = self.span.next_prefix(content_len, timestamp);
            (prefix, content_len, prefix.record_len() - content_len + key_len + length_len)
        };
        let (longest, _, written_at) = layout(encoder.max_len);
        let room = self.tail.get_mut(self.used..self.used + longest.record_len())?;
        if self.span.len + room.len() > limit {
            return None;
        }
        prefetch_start(room);
        let value_len = match encoder.write(&mut room[written_at..][..encoder.max_len]) {
            Ok(len) => len,
            Err(error) => return Some(Err(error)),
        };
        let (prefix, content_len, at) = layout(value_len);
        // The lengths before a shorter value may take fewer bytes.
        if at < written_at {
            room.copy_within(written_at..written_at + value_len, at);
        }
        let (mut before, rest) = room.split_at_mut(at);
        prefix.write(&mut before);
        before.field(content.key);
        before.varint(value_len as i64);
        content.write_headers(&mut &mut rest[value_len..]);
        self.used += prefix.record_len();
        self.span.add(prefix.record_len(), timestamp);
        self.prefetch(prefix.record_len());
        Some(Ok(content_len))
    }

    /// Fetches the lines that a next record of this size will need.
    #[inline(always)]
    fn prefetch(&self, len: usize) {
        prefetch_rest(&self.tail[self.used..], len);
    }

    pub fn len_with(&self, entry: Entry<'_>) -> usize {
        self.span.len + self.span.next_prefix(entry.content_len, entry.timestamp).record_len()
    }

    /// How many bytes of further chunks the record needs.
    pub fn shortfall(&self, entry: Entry<'_>) -> usize {
        let copied = self.len_with(entry) - self.span.len - entry.referred_len();
        copied.saturating_sub(self.tail.len() - self.used)
    }

    /// Whether a record with this shortfall would be the first to go beyond the batch's first chunk.
    pub fn needs_parts(&self, shortfall: usize) -> bool {
        let first_chunk = if self.tail.is_empty() { LARGEST_CHUNK } else { 0 };
        self.earlier.is_none() && shortfall > first_chunk
    }

    /// Appends any record.
    pub fn append(&mut self, entry: Entry<'_>, FreshMemory { chunks, parts }: FreshMemory) {
        self.earlier = self.earlier.take().or(parts);
        let prefix = self.span.next_prefix(entry.content_len, entry.timestamp);
        let mut writer = ChunkWriter { buffer: self, fresh: chunks.into_iter() };
        prefix.write(&mut writer);
        entry.content.write(&mut writer);
        self.span.add(prefix.record_len(), entry.timestamp);
        self.prefetch(prefix.record_len());
    }

    pub fn seal(self) -> Body {
        let copied = self.copied();
        let Some(earlier) = self.earlier else {
            let chunk = self.tail.freeze();
            let parts = SmallVec::from_const([chunk.slice(..copied)]);
            return Body { span: self.span, parts, chunks: SmallVec::from_const([chunk]) };
        };
        let mut body = Body { span: self.span, ..Body::default() };
        let mut splices = earlier.splices.into_iter().peekable();
        let mut start = 0;
        for chunk in earlier.full_chunks.into_iter().chain([self.tail]) {
            let chunk = chunk.freeze();
            let end = copied.min(start + chunk.len());
            let mut from = start;
            while let Some((at, value)) = splices.next_if(|(at, _)| *at <= end) {
                body.parts.extend((from < at).then(|| chunk.slice(from - start..at - start)));
                body.parts.push(value);
                from = at;
            }
            if from < end {
                body.parts.push(chunk.slice(from - start..end - start));
            }
            body.chunks.extend((!chunk.is_empty()).then_some(chunk));
            start = end;
        }
        body
    }

    pub fn copied(&self) -> usize {
        let full = self.earlier.iter().flat_map(|earlier| &earlier.full_chunks);
        full.map(BytesMut::len).sum::<usize>() + self.used
    }
}

/// Writes across the ends of chunks.
struct ChunkWriter<'a> {
    buffer: &'a mut Buffer,
    fresh: smallvec::IntoIter<[BytesMut; 1]>,
}

impl Sink for ChunkWriter<'_> {
    fn put(&mut self, mut bytes: &[u8]) {
        let buffer = &mut *self.buffer;
        loop {
            let room = &mut buffer.tail[buffer.used..];
            let (now, later) = bytes.split_at(bytes.len().min(room.len()));
            room[..now.len()].copy_from_slice(now);
            buffer.used += now.len();
            if later.is_empty() {
                return;
            }
            let next = self.fresh.next().expect("the chunks cover the shortfall");
            let full = mem::replace(&mut buffer.tail, next);
            if !full.is_empty() {
                buffer.earlier.get_or_insert_default().full_chunks.push(full);
            }
            buffer.used = 0;
            bytes = later;
        }
    }

    fn refer(&mut self, bytes: &Bytes) {
        let splice = (self.buffer.copied(), caller_buffer::share(bytes));
        self.buffer.earlier.get_or_insert_default().splices.push(splice);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::encoding::{SHARE_FROM, Value};

    #[test]
    fn chunks_and_splices_spell_the_same_bytes_as_one_vector() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut buffer, mut expected) = (Buffer::default(), Vec::new());
            let mut referred = Vec::new();
            for _ in 0..random.usize(1..20) {
                let len = if random.u8(..5) == 0 { SHARE_FROM } else { random.usize(..600) };
                let value: Bytes = (0..len).map(|_| random.u8(..)).collect();
                let content = Content { value: Value::Shared(value), ..Content::default() };
                referred.extend(content.value.referred().map(|value| value.as_ptr()));
                let (content_len, timestamp) = (content.encoded_len(), random.i64(0..1 << 40));
                buffer.span.next_prefix(content_len, timestamp).write(&mut expected);
                content.write(&mut expected);

                let entry = Entry { content: &content, content_len, timestamp };
                if !buffer.try_append(entry, usize::MAX) {
                    let chunks = buffer.shortfall(entry).div_ceil(256);
                    let chunks = (0..chunks).map(|_| BytesMut::zeroed(256)).collect();
                    buffer.append(entry, FreshMemory { chunks, parts: None });
                }
            }
            let body = buffer.seal();
            assert_eq!(body.parts.concat(), expected, "seed {seed}");
            assert_eq!(body.span.len, expected.len());
            assert!(referred.iter().all(|at| body.parts.iter().any(|part| part.as_ptr() == *at)));
        }
    }
}
