//! Compresses the records of a batch, with contexts and buffers that are used again.

#[cfg(any(feature = "lz4", feature = "snappy"))]
mod blocks;
#[cfg(feature = "gzip")]
mod gzip;
mod interface;
#[cfg(feature = "lz4")]
mod lz4;
#[cfg(feature = "snappy")]
mod snappy;
#[cfg(feature = "zstd")]
mod zstd;

use bytes::Bytes;

use self::interface::{Codec, Concatenate};
use crate::{Compression, Error, ErrorKind, Result};

/// Buffers that grew for a larger batch are freed at the next smaller one.
const KEPT_INPUT: usize = 4 << 20;

type Build = fn(level: i32) -> Box<dyn Codec>;

pub struct Compressor {
    attribute: i16,
    level: i32,
    build: Build,
    codec: Option<Box<dyn Codec>>,
    oversized: bool,
}

impl Compressor {
    /// Checks the choice, and allocates nothing until the first batch.
    pub fn new(compression: Compression, level: Option<i32>) -> Result<Self> {
        let (name, attribute, default_level, levels) = match compression {
            Compression::None => ("none", 0, 0, None),
            Compression::Gzip => ("gzip", 1, 6, Some(0..=9)),
            Compression::Snappy => ("snappy", 2, 0, None),
            Compression::Lz4 => ("lz4", 3, 0, None),
            Compression::Zstd => ("zstd", 4, 1, Some(-131_072..=22)),
        };
        let refuse = |why| Error::new(ErrorKind::Config, format!("compression {name} {why}"));
        let build = builder(compression).ok_or_else(|| {
            refuse(format!("is not compiled in; turn on kring's Cargo feature \"{name}\""))
        })?;
        let level = match (level, levels) {
            (None, _) => default_level,
            (Some(level), Some(levels)) if levels.contains(&level) => level,
            (Some(level), Some(levels)) => {
                let (min, max) = levels.into_inner();
                return Err(refuse(format!("takes a level from {min} to {max}, not {level}")));
            }
            (Some(level), None) => {
                return Err(refuse(format!("has no levels, so level {level} cannot be set")));
            }
        };
        Ok(Self { attribute, level, build, codec: None, oversized: false })
    }

    /// The codec's bits in a batch's attributes.
    pub fn attribute(&self) -> i16 {
        self.attribute
    }

    /// The concatenation of `parts`, compressed and framed as brokers expect.
    pub fn compress(&mut self, parts: &[Bytes]) -> &[u8] {
        let oversized = parts.iter().map(Bytes::len).sum::<usize>() > KEPT_INPUT;
        if self.oversized && !oversized {
            self.codec = None;
        }
        self.oversized = oversized;
        self.codec.get_or_insert_with(|| (self.build)(self.level)).compress(parts)
    }
}

fn builder(compression: Compression) -> Option<Build> {
    match compression {
        Compression::None => Some(|_| Box::new(Concatenate::default())),
        #[cfg(feature = "gzip")]
        Compression::Gzip => Some(|level| Box::new(gzip::Gzip::new(level))),
        #[cfg(feature = "snappy")]
        Compression::Snappy => {
            Some(|_| Box::new(blocks::BlockCodec::new(snappy::Snappy::default())))
        }
        #[cfg(feature = "lz4")]
        Compression::Lz4 => Some(|_| Box::new(blocks::BlockCodec::new(lz4::Lz4::default()))),
        #[cfg(feature = "zstd")]
        Compression::Zstd => Some(|level| Box::new(zstd::Zstd::new(level))),
        #[allow(unreachable_patterns, reason = "reached when a feature is off")]
        _ => None,
    }
}
