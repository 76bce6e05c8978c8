//! The records of a sealed batch, and how batches are merged and split.

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};

use super::encoding::{self, Prefix};

/// What the batch header says of a run of records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub count: u32,
    /// Encoded bytes, before compression.
    pub len: usize,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
}

impl Span {
    #[inline(always)]
    pub fn next_prefix(&self, content_len: usize, timestamp: i64) -> Prefix {
        let delta = if self.count == 0 { 0 } else { timestamp - self.base_timestamp };
        Prefix::new(content_len, delta, self.count)
    }

    /// Timestamps are never negative.
    #[inline(always)]
    pub fn add(&mut self, len: usize, timestamp: i64) {
        if self.count == 0 {
            self.base_timestamp = timestamp;
        }
        self.max_timestamp = self.max_timestamp.max(timestamp);
        self.count += 1;
        self.len += len;
    }
}

#[derive(Default)]
pub struct Body {
    pub span: Span,
    /// The encoded records, in order.
    pub parts: SmallVec<[Bytes; 1]>,
    /// The pooled memory that the parts lie in.
    pub chunks: SmallVec<[Bytes; 1]>,
}

/// Where a body is split.
#[derive(Clone, Copy)]
pub enum Boundary<'a> {
    /// Before the records with these indexes, which ascend.
    Before(&'a [u32]),
    /// Wherever a piece would pass this many bytes.
    Every(usize),
}

impl Body {
    /// The pieces, in order. None is empty.
    pub fn split(&self, boundary: Boundary<'_>) -> Vec<Self> {
        let (mut pieces, mut piece, mut index) = (Vec::new(), Rewrite::default(), 0);
        self.visit(|timestamp, content| {
            let len = piece.span.next_prefix(content.len(), timestamp).record_len();
            let starts_a_piece = match boundary {
                Boundary::Before(indexes) => indexes.binary_search(&index).is_ok(),
                Boundary::Every(limit) => piece.span.len + len > limit,
            };
            if starts_a_piece && index > 0 {
                pieces.push(std::mem::take(&mut piece).finish());
            }
            piece.push(timestamp, content);
            index += 1;
        });
        pieces.push(piece.finish());
        pieces
    }

    /// Gives each record to the piece with the next of these indexes, which leave no piece empty.
    pub fn distribute(&self, mut indexes: impl Iterator<Item = u32>) -> Vec<Self> {
        let mut pieces = Vec::new();
        self.visit(|timestamp, content| {
            let index = indexes.next().expect("an index for each record") as usize;
            pieces.resize_with(pieces.len().max(index + 1), Rewrite::default);
            pieces[index].push(timestamp, content);
        });
        pieces.into_iter().map(Rewrite::finish).collect()
    }

    /// The index of the first record that is larger than this.
    pub fn first_over(&self, len: usize) -> Option<u32> {
        let (mut index, mut found) = (0, None);
        self.visit(|_, content| {
            found = found.or((content.len() > len).then_some(index));
            index += 1;
        });
        found
    }

    /// Shows each record's timestamp and encoded content.
    fn visit(&self, mut visitor: impl FnMut(i64, &[u8])) {
        let joined;
        let mut records = match &self.parts[..] {
            [only] => &only[..],
            parts => {
                joined = parts.concat();
                &joined[..]
            }
        };
        for _ in 0..self.span.count {
            let (delta, content) = encoding::split_first(&mut records);
            visitor(self.span.base_timestamp + delta, content);
        }
    }
}

/// Encodes records of other bodies afresh, since each record holds its place in its batch.
#[derive(Default)]
pub struct Rewrite {
    span: Span,
    bytes: Vec<u8>,
}

impl Rewrite {
    /// Records of this size may grow a little, as their deltas do.
    pub fn with_capacity(len: usize) -> Self {
        Self { span: Span::default(), bytes: Vec::with_capacity(len + len / 32) }
    }

    pub fn add(&mut self, body: &Body) {
        body.visit(|timestamp, content| self.push(timestamp, content));
    }

    #[inline]
    fn push(&mut self, timestamp: i64, content: &[u8]) {
        let prefix = self.span.next_prefix(content.len(), timestamp);
        prefix.write(&mut self.bytes);
        self.bytes.extend_from_slice(content);
        self.span.add(prefix.record_len(), timestamp);
    }

    pub fn finish(self) -> Body {
        let bytes = self.bytes.into_boxed_slice().into();
        Body { span: self.span, parts: smallvec![bytes], chunks: SmallVec::new() }
    }
}
