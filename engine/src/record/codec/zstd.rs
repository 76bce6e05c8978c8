//! One zstd frame (KIP-110).

use bytes::Bytes;
use zstd::bulk::Compressor;
use zstd::zstd_safe::compress_bound;

use super::interface::{Codec, Concatenate};

pub struct Zstd {
    context: Compressor<'static>,
    concatenate: Concatenate,
    output: Vec<u8>,
}

impl Zstd {
    pub fn new(level: i32) -> Self {
        let context = Compressor::new(level).expect("the level was checked");
        Self { context, concatenate: Concatenate::default(), output: Vec::new() }
    }
}

impl Codec for Zstd {
    fn compress(&mut self, parts: &[Bytes]) -> &[u8] {
        // Streaming would copy too, into zstd's own window. With the whole input in view, the
        // frame states its size and the window is no larger than the batch.
        let input = if let [whole] = parts { whole } else { self.concatenate.compress(parts) };
        self.output.clear();
        self.output.reserve(compress_bound(input.len()));
        (self.context.compress_to_buffer(input, &mut self.output))
            .expect("the output has room for any frame");
        &self.output
    }
}
