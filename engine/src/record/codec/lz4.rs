//! One LZ4 frame, with the standard header checksum (KIP-57).

use lz4_flex::block::{CompressTable, compress_into_with_table, get_maximum_output_size};

use super::blocks::BlockFormat;

/// Marks a block that is not compressed.
const STORED: u32 = 1 << 31;

pub struct Lz4(CompressTable);

impl Default for Lz4 {
    fn default() -> Self {
        Self(CompressTable::large())
    }
}

impl BlockFormat for Lz4 {
    /// The magic number; independent blocks and no checksums; 64 KiB blocks; the header's hash.
    const HEADER: &[u8] = &[0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
    const TRAILER: &[u8] = &[0; 4];

    fn bound(input: usize) -> usize {
        get_maximum_output_size(input)
    }

    fn compress(&mut self, input: &[u8], output: &mut [u8]) -> (usize, [u8; 4]) {
        match compress_into_with_table(input, output, &mut self.0) {
            Ok(length) if length < input.len() => (length, (length as u32).to_le_bytes()),
            _ => {
                output[..input.len()].copy_from_slice(input);
                (input.len(), (input.len() as u32 | STORED).to_le_bytes())
            }
        }
    }
}
