//! One gzip stream. The wrapping is done here, because flate2's own cannot reuse a context.

use bytes::Bytes;
use flate2::{Compress, Compression, Crc, FlushCompress, Status};

use super::interface::Codec;

/// The magic number, deflate, no flags, no time, no hint of the level, an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const STEP: usize = 16 << 10;

pub struct Gzip {
    context: Compress,
    output: Vec<u8>,
}

impl Gzip {
    pub fn new(level: i32) -> Self {
        let zlib_header = false;
        let context = Compress::new(Compression::new(level as u32), zlib_header);
        Self { context, output: Vec::new() }
    }

    /// Takes what it can from `input`.
    fn deflate(&mut self, input: &mut &[u8], flush: FlushCompress) -> Status {
        self.output.reserve(STEP);
        let before = self.context.total_in();
        let status = self.context.compress_vec(input, &mut self.output, flush);
        *input = &input[(self.context.total_in() - before) as usize..];
        status.expect("deflate takes any input")
    }
}

impl Codec for Gzip {
    fn compress(&mut self, parts: &[Bytes]) -> &[u8] {
        self.context.reset();
        self.output.clear();
        self.output.extend(HEADER);
        let mut crc = Crc::new();
        for part in parts {
            crc.update(part);
            let mut rest = &part[..];
            while !rest.is_empty() {
                self.deflate(&mut rest, FlushCompress::None);
            }
        }
        while self.deflate(&mut &[][..], FlushCompress::Finish) != Status::StreamEnd {}
        self.output.extend(crc.sum().to_le_bytes());
        self.output.extend(crc.amount().to_le_bytes());
        &self.output
    }
}
