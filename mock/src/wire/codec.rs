//! Decompression, in the framings that Kafka accepts.

use std::io::Read;

use bytes::Bytes;

use super::read_array;

/// The most that one batch may expand to.
const MAX_SIZE: usize = 128 << 20;
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const LZ4_INDEPENDENT_BLOCKS: u8 = 0x20;

pub(super) const ZSTD: u8 = 4;

/// `None` if `data` is malformed or expands too far.
pub(super) fn decompress(codec: u8, data: Bytes) -> Option<Bytes> {
    let plain = match codec {
        0 => return Some(data),
        1 => read_bounded(flate2::read::MultiGzDecoder::new(&data[..])),
        2 => snappy(&data),
        3 if data.get(4)? & LZ4_INDEPENDENT_BLOCKS != 0 => {
            read_bounded(lz4_flex::frame::FrameDecoder::new(&data[..]))
        }
        ZSTD => read_bounded(zstd::Decoder::with_buffer(&data[..]).ok()?),
        _ => None,
    };
    plain.map(Bytes::from)
}

fn read_bounded(decoder: impl Read) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    decoder.take(MAX_SIZE as u64 + 1).read_to_end(&mut plain).ok()?;
    (plain.len() <= MAX_SIZE).then_some(plain)
}

fn snappy(data: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    let Some(mut blocks) = data.strip_prefix(XERIAL_MAGIC) else {
        return snappy_block(data, &mut plain).map(|()| plain);
    };
    let _versions: [u8; 8] = read_array(&mut blocks)?;
    while !blocks.is_empty() {
        let size = u32::from_be_bytes(read_array(&mut blocks)?) as usize;
        snappy_block(blocks.split_off(..size)?, &mut plain)?;
    }
    Some(plain)
}

fn snappy_block(block: &[u8], plain: &mut Vec<u8>) -> Option<()> {
    let start = plain.len();
    let size = snap::raw::decompress_len(block).ok().filter(|size| *size <= MAX_SIZE - start)?;
    plain.resize(start + size, 0);
    snap::raw::Decoder::new().decompress(block, &mut plain[start..]).ok().map(drop)
}
