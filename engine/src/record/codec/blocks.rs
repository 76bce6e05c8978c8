//! The framing that lz4 and snappy share: independent blocks, each behind a four-byte prefix.

use bytes::Bytes;

use super::interface::Codec;

/// The most input in one block, as lz4's frame header declares.
const BLOCK: usize = 64 << 10;
/// A part this large makes a good block by itself. Smaller ones compress better together.
const LARGE_PART: usize = BLOCK / 2;
const PREFIX: usize = 4;

pub trait BlockFormat: Send {
    const HEADER: &[u8];
    const TRAILER: &[u8];

    /// The most room that `compress` needs for this much input.
    fn bound(input: usize) -> usize;

    /// Writes one block, and returns its length and its prefix.
    fn compress(&mut self, input: &[u8], output: &mut [u8]) -> (usize, [u8; PREFIX]);
}

pub struct BlockCodec<F> {
    format: F,
    gathered: Vec<u8>,
    output: OutputBuffer,
}

impl<F: BlockFormat> BlockCodec<F> {
    pub fn new(format: F) -> Self {
        Self { format, gathered: Vec::new(), output: OutputBuffer::default() }
    }

    fn flush_gathered(&mut self) {
        if !self.gathered.is_empty() {
            self.output.block(&mut self.format, &self.gathered);
            self.gathered.clear();
        }
    }
}

impl<F: BlockFormat> Codec for BlockCodec<F> {
    fn compress(&mut self, parts: &[Bytes]) -> &[u8] {
        self.output.length = 0;
        self.output.push(F::HEADER);
        let pieces = parts.iter().flat_map(|part| part.chunks(BLOCK));
        let mut pieces = pieces.peekable();
        while let Some(piece) = pieces.next() {
            let large = piece.len() >= LARGE_PART;
            if large || self.gathered.len() + piece.len() > BLOCK {
                self.flush_gathered();
            }
            if large || (self.gathered.is_empty() && pieces.peek().is_none()) {
                self.output.block(&mut self.format, piece);
            } else {
                self.gathered.extend_from_slice(piece);
            }
        }
        self.flush_gathered();
        self.output.push(F::TRAILER);
        &self.output.buffer[..self.output.length]
    }
}

/// The buffer is never truncated, so that it is zeroed only when it grows.
#[derive(Default)]
struct OutputBuffer {
    buffer: Vec<u8>,
    length: usize,
}

impl OutputBuffer {
    fn room(&mut self, size: usize) -> &mut [u8] {
        let end = self.length + size;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        &mut self.buffer[self.length..end]
    }

    fn push(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.length += bytes.len();
    }

    fn block<F: BlockFormat>(&mut self, format: &mut F, input: &[u8]) {
        let (before, room) = self.room(PREFIX + F::bound(input.len())).split_at_mut(PREFIX);
        let (length, prefix) = format.compress(input, room);
        before.copy_from_slice(&prefix);
        self.length += PREFIX + length;
    }
}
