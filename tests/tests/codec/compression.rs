//! Each codec's output is read by a decoder that shares no code with its encoder.

use std::io::{Read, Seek, Write};
use std::process::Command;

use bytes::{Buf, Bytes};
use kring_engine::record::codec::Compressor;
use kring_engine::{Compression, ErrorKind};

use crate::allocation::measure;
use crate::random::{Random, cases};

/// Text or noise, in parts of sizes around every threshold.
fn parts(r: &mut Random) -> Vec<Bytes> {
    let compressible = r.rng.u8(..4) > 0;
    let part = |r: &mut Random| {
        let size = r.rng.choice([0, 1, 20, 3000, 32_767, 32_768, 65_536, 65_537]).unwrap();
        let mut part = Vec::new();
        while part.len() < size {
            if compressible {
                write!(part, r#"{{"order":{},"state":"paid"}}"#, r.rng.u16(..)).unwrap();
            } else {
                part.extend(r.i64().to_be_bytes());
            }
        }
        Bytes::from(part).slice(..size)
    };
    (0..r.rng.usize(..7)).map(|_| part(r)).collect()
}

fn check(compression: Compression, attribute: i16, decode: fn(&[u8]) -> Vec<u8>) {
    let mut compressor = Compressor::new(compression, None).unwrap();
    assert_eq!(compressor.attribute(), attribute);
    for mut r in cases(0..=0, 30) {
        let parts = parts(&mut r);
        assert!(decode(compressor.compress(&parts)) == parts.concat(), "{}", r.case);
    }
    // Too small to compress one by one, and more than a block together.
    let parts = vec![Bytes::from_static(b"a small record"); 10_000];
    let output = compressor.compress(&parts);
    assert!(decode(output) == parts.concat() && output.len() < 14_000, "{}", output.len());
    assert_eq!(measure(|| compressor.compress(&parts).len()).1.calls, 0);
}

fn read_all(mut decoder: impl Read) -> Vec<u8> {
    let mut output = Vec::new();
    decoder.read_to_end(&mut output).unwrap();
    output
}

#[test]
fn lz4_is_read_by_the_reference_library() {
    check(Compression::Lz4, 3, |frame| read_all(lz4::Decoder::new(frame).unwrap()));
}

#[test]
fn zstd_is_read_by_ruzstd() {
    check(Compression::Zstd, 4, |frame| {
        read_all(ruzstd::decoding::StreamingDecoder::new(frame).unwrap())
    });
}

#[test]
fn gzip_is_read_by_the_gzip_program() {
    check(Compression::Gzip, 1, |stream| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(stream).and_then(|()| file.rewind()).unwrap();
        let output = Command::new("gzip").arg("-dc").stdin(file).output().expect("gzip runs");
        assert!(output.status.success(), "{}", output.stderr.escape_ascii());
        output.stdout
    });
}

#[test]
fn snappy_is_read_as_xerial_blocks() {
    check(Compression::Snappy, 2, |mut stream| {
        let header = (stream.get_u64(), stream.get_u32(), stream.get_u32());
        assert_eq!(header, (0x8253_4e41_5050_5900, 1, 1));
        let mut output = Vec::new();
        while stream.has_remaining() {
            let length = stream.get_u32() as usize;
            output.extend(snappy_block(stream.split_off(..length).unwrap()));
        }
        output
    });
}

/// A decoder written from the format's description.
fn snappy_block(mut block: &[u8]) -> Vec<u8> {
    let digits = block.iter().position(|&byte| byte < 0x80).unwrap() + 1;
    let digits = block.split_off(..digits).unwrap().iter().rev();
    let declared = digits.fold(0, |sum, &digit| sum << 7 | usize::from(digit & 0x7f));
    let mut output = Vec::new();
    while block.has_remaining() {
        let tag = usize::from(block.get_u8());
        let mut number = |bytes| block.get_uint_le(bytes) as usize;
        let (length, distance) = match (tag & 3, tag >> 2) {
            (0, size @ 60..) => (number(size - 59) + 1, None),
            (0, size) => (size + 1, None),
            (1, bits) => ((bits & 7) + 4, Some((bits >> 3) << 8 | number(1))),
            (2, size) => (size + 1, Some(number(2))),
            (_, size) => (size + 1, Some(number(4))),
        };
        match distance {
            None => output.extend(block.split_off(..length).unwrap()),
            Some(distance) => {
                (0..length).for_each(|_| output.push(output[output.len() - distance]))
            }
        }
    }
    assert_eq!(output.len(), declared);
    output
}

#[test]
fn a_higher_level_compresses_better() {
    let text = [Bytes::from_static(include_bytes!("compression.rs"))];
    for (compression, low, high) in [(Compression::Gzip, 0, 9), (Compression::Zstd, -131_072, 22)] {
        let size = |level| Compressor::new(compression, Some(level)).unwrap().compress(&text).len();
        assert!(size(high) < size(low) / 2, "{compression:?}");
    }
}

#[test]
fn a_level_that_the_codec_lacks_is_refused() {
    for (compression, level, message) in [
        (Compression::Gzip, 10, "compression gzip takes a level from 0 to 9, not 10"),
        (Compression::Zstd, 23, "compression zstd takes a level from -131072 to 22, not 23"),
        (Compression::Lz4, 1, "compression lz4 has no levels, so level 1 cannot be set"),
    ] {
        let error = Compressor::new(compression, Some(level)).err().unwrap();
        assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Config, message));
    }
}

#[test]
fn the_buffers_of_a_huge_batch_are_not_kept() {
    let mut compressor = Compressor::new(Compression::None, None).unwrap();
    compressor.compress(&[vec![0; 5 << 20].into()]);
    let small = [Bytes::from_static(b"a"), Bytes::from_static(b"b")];
    let (same, allocated) = measure(|| compressor.compress(&small) == b"ab");
    assert!(same && allocated.calls > 0);
}
