//! Snappy in the xerial framing of the Java client, which needs no contiguous input.

use snap::raw::{Encoder, max_compress_len};

use super::blocks::BlockFormat;

pub struct Snappy(Encoder);

impl Default for Snappy {
    fn default() -> Self {
        Self(Encoder::new())
    }
}

impl BlockFormat for Snappy {
    /// The magic number, the version and the oldest version that can read it.
    const HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
    const TRAILER: &[u8] = &[];

    fn bound(input: usize) -> usize {
        max_compress_len(input)
    }

    fn compress(&mut self, input: &[u8], output: &mut [u8]) -> (usize, [u8; 4]) {
        let length = self.0.compress(input, output).expect("the output has room for any block");
        (length, (length as u32).to_be_bytes())
    }
}
