//! Finds the record ids in fetched record batches.

use kring_engine::Error;
use kring_engine::protocol::Reader;
use kring_mock::decompress;

use super::checker::{HEADER, RecordId};
use crate::admin::{Fetched, malformed};

const MAX_DECOMPRESSED: usize = 1 << 30;
const CODEC: i16 = 0x07;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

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
            let (codec, data) = ((attributes & CODEC) as u8, r.take(r.remaining())?);
            let records = decompress(codec, data, MAX_DECOMPRESSED)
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
