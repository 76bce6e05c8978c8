//! Finds the record ids in fetched record batches.

use std::borrow::Cow;
use std::io::{self, Read};

use kring_engine::Error;
use kring_engine::protocol::Reader;

use super::checker::{HEADER, RecordId};
use crate::admin::{Fetched, malformed};

const MAX_INFLATED: usize = 1 << 30;
const CODEC: i16 = 0x07;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";

/// Visits the id of each visible record in batches that reach `from` or beyond. Gives the
/// offset to fetch next.
pub fn scan(fetched: Fetched, from: i64, mut visit: impl FnMut(RecordId)) -> Result<i64, Error> {
    let Fetched { batches, mut aborted } = fetched;
    let mut log = Reader::new(&batches, false);
    let mut next = from;
    while let (Ok(base_offset), Ok(batch)) = (log.i64(), log.bytes()) {
        let r = &mut Reader::new(batch, false);
        let (_leader_epoch, magic) = (r.i32()?, r.i8()?);
        if magic < 2 {
            // Not ours, and in these old formats the offset is that of the last record.
            next = next.max(base_offset.saturating_add(1));
            continue;
        }
        if r.u32()? != crc32c::crc32c(&batch[9..]) {
            return Err(malformed(format_args!("the batch at offset {base_offset} is corrupt")));
        }
        let (attributes, last_offset) = (r.i16()?, base_offset.saturating_add(r.i32()?.into()));
        let (_first_time, _last_time, producer) = (r.i64()?, r.i64()?, r.i64()?);
        let (_epoch, _sequence, count) = (r.i16()?, r.i32()?, r.i32()?);
        let covers = |&(id, first): &(i64, i64)| id == producer && first <= last_offset;
        let hidden = attributes & TRANSACTIONAL != 0 && aborted.iter().any(covers);
        if attributes & CONTROL != 0 {
            aborted.retain(|transaction| !covers(transaction));
        } else if !hidden && last_offset >= next {
            let records = inflate(attributes & CODEC, r.take(r.remaining())?)
                .map_err(|why| malformed(format_args!("the batch at {base_offset}: {why}")))?;
            let records = &mut Reader::new(&records, false);
            for _ in 0..count {
                read_record_id(records)?.map(&mut visit);
            }
        }
        next = next.max(last_offset.saturating_add(1));
    }
    Ok(next)
}

/// Reads one record.
fn read_record_id(r: &mut Reader<'_>) -> Result<Option<RecordId>, Error> {
    let r = &mut Reader::new(field(r)?, false);
    let (_attributes, _time, _offset) = (r.i8()?, r.varlong()?, r.varint()?);
    let (_key, _value) = (field(r)?, field(r)?);
    for _ in 0..r.varint()? {
        let (name, value) = (field(r)?, field(r)?);
        if name == HEADER.as_bytes() {
            return Ok(RecordId::decode(value));
        }
    }
    Ok(None)
}

/// Null reads as empty.
fn field<'a>(r: &mut Reader<'a>) -> Result<&'a [u8], Error> {
    let length = r.varint()?;
    r.take(length.try_into().unwrap_or(0))
}

fn inflate(codec: i16, data: &[u8]) -> io::Result<Cow<'_, [u8]>> {
    let stream: Box<dyn Read> = match codec {
        0 => return Ok(data.into()),
        1 => Box::new(flate2::read::MultiGzDecoder::new(data)),
        2 => return unsnap(data).map(Cow::Owned),
        3 => Box::new(lz4_flex::frame::FrameDecoder::new(data)),
        4 => Box::new(zstd::Decoder::with_buffer(data)?),
        _ => return Err(io::Error::other("its codec is unknown")),
    };
    let mut records = Vec::new();
    stream.take(MAX_INFLATED as u64).read_to_end(&mut records)?;
    Ok(records.into())
}

/// Java frames snappy in blocks. Other clients send one bare block.
fn unsnap(data: &[u8]) -> io::Result<Vec<u8>> {
    let mut records = Vec::new();
    let mut append = |block| {
        // No block grows by more than 22 times, so a false length allocates nothing.
        let room = (MAX_INFLATED - records.len()).min(22 * <[u8]>::len(block));
        if snap::raw::decompress_len(block)? > room {
            return Err(io::Error::other("it is too large"));
        }
        records.extend(snap::raw::Decoder::new().decompress_vec(block)?);
        Ok(())
    };
    match data.strip_prefix(XERIAL_MAGIC).and_then(|rest| rest.get(8..)) {
        None => append(data)?,
        Some(blocks) => {
            let mut blocks = Reader::new(blocks, false);
            while blocks.remaining() > 0 {
                append(blocks.bytes().map_err(io::Error::other)?)?;
            }
        }
    }
    Ok(records)
}
