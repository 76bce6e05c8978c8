//! Decompression, in the framings that Kafka's clients write.

use std::borrow::Cow;
use std::io::{self, Read};

use super::primitives::read_array;

const NONE: u8 = 0;
const GZIP: u8 = 1;
const SNAPPY: u8 = 2;
pub(super) const LZ4: u8 = 3;
pub(super) const ZSTD: u8 = 4;

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// No snappy block grows by more than this factor.
const MAX_SNAPPY_GROWTH: usize = 22;

/// The records of a batch, by Kafka's number for its codec. Fails if they expand past `max_size`.
///
/// `kring-bench` reads loads back with it. It carries no compatibility promise.
pub fn decompress(codec: u8, data: &[u8], max_size: usize) -> io::Result<Cow<'_, [u8]>> {
    let plain = match codec {
        NONE => return Ok(data.into()),
        GZIP => read_bounded(flate2::read::MultiGzDecoder::new(data), max_size),
        SNAPPY => snappy(data, max_size),
        LZ4 => read_bounded(lz4_flex::frame::FrameDecoder::new(data), max_size),
        ZSTD => read_bounded(zstd::Decoder::with_buffer(data)?, max_size),
        _ => Err(io::Error::other("its codec is unknown")),
    };
    plain.map(Cow::Owned)
}

fn read_bounded(decoder: impl Read, max_size: usize) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    decoder.take(max_size as u64 + 1).read_to_end(&mut plain)?;
    if plain.len() <= max_size { Ok(plain) } else { Err(too_large()) }
}

/// Java frames snappy in blocks. Other clients send one bare block.
fn snappy(data: &[u8], max_size: usize) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    let Some(mut blocks) = data.strip_prefix(XERIAL_MAGIC) else {
        return snappy_block(data, &mut plain, max_size).map(|()| plain);
    };
    let truncated = io::ErrorKind::UnexpectedEof;
    let _versions: [u8; 8] = read_array(&mut blocks).ok_or(truncated)?;
    while !blocks.is_empty() {
        let size = u32::from_be_bytes(read_array(&mut blocks).ok_or(truncated)?) as usize;
        snappy_block(blocks.split_off(..size).ok_or(truncated)?, &mut plain, max_size)?;
    }
    Ok(plain)
}

fn snappy_block(block: &[u8], plain: &mut Vec<u8>, max_size: usize) -> io::Result<()> {
    let (start, size) = (plain.len(), snap::raw::decompress_len(block)?);
    // Checked first, so that a false length allocates nothing.
    if size > (max_size - start).min(block.len().saturating_mul(MAX_SNAPPY_GROWTH)) {
        return Err(too_large());
    }
    plain.resize(start + size, 0);
    snap::raw::Decoder::new().decompress(block, &mut plain[start..])?;
    Ok(())
}

fn too_large() -> io::Error {
    io::Error::other("it is too large")
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn every_framing_expands_to_the_bound_and_no_further() {
        let plain = vec![0; 100_000];
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&plain).unwrap();
        let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
        lz4.write_all(&plain).unwrap();
        let snap = |bytes| snap::raw::Encoder::new().compress_vec(bytes).unwrap();
        let half = snap(&plain[..50_000]);
        let block = [&(half.len() as u32).to_be_bytes()[..], &half].concat();
        for (codec, data) in [
            (GZIP, gzip.finish().unwrap()),
            (SNAPPY, snap(&plain)),
            (SNAPPY, [XERIAL_MAGIC, &[0; 8], &block, &block].concat()),
            (LZ4, lz4.finish().unwrap()),
            (ZSTD, zstd::encode_all(&plain[..], 1).unwrap()),
        ] {
            assert_eq!(decompress(codec, &data, plain.len()).unwrap(), plain, "codec {codec}");
            let error = decompress(codec, &data, plain.len() - 1).unwrap_err();
            assert_eq!(error.to_string(), "it is too large", "codec {codec}");
        }
    }
}
