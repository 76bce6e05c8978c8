//! Finds the records in fetched record batches.

use kring_engine::Error;
use kring_engine::protocol::Reader;
use kring_mock::decompress;

use super::common::malformed;
use super::fetch::Fetched;

const MAX_DECOMPRESSED: usize = 1 << 30;
const CODEC: i16 = 0x07;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

/// One record, which is decoded only if asked.
pub struct StoredRecord<'a> {
    /// All that follows its length.
    pub bytes: &'a [u8],
    /// Only a `read_committed` fetch tells.
    pub is_aborted: bool,
}

/// A key or a value, which may be null.
type Field<'a> = Option<&'a [u8]>;

impl<'a> StoredRecord<'a> {
    /// Gives the key and the value, and visits the headers.
    pub fn decode(
        &self,
        mut header: impl FnMut(&'a [u8], Field<'a>),
    ) -> Result<(Field<'a>, Field<'a>), Error> {
        let r = &mut Reader::new(self.bytes, false);
        let (_attributes, _time, _offset) = (r.i8()?, r.varlong()?, r.varint()?);
        let (key, value) = (field(r)?, field(r)?);
        for _ in 0..r.varint()? {
            header(field(r)?.unwrap_or_default(), field(r)?);
        }
        Ok((key, value))
    }
}

/// Visits each record of the batches that reach `from` or beyond. Gives the offset to fetch next.
pub fn scan(
    fetched: Fetched,
    from: i64,
    mut visit: impl FnMut(StoredRecord<'_>) -> Result<(), Error>,
) -> Result<i64, Error> {
    let Fetched { batches, mut aborted, .. } = fetched;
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
        if attributes & CONTROL != 0 {
            aborted.retain(|transaction| !covers(transaction));
        } else if last_offset >= next {
            let is_aborted = attributes & TRANSACTIONAL != 0 && aborted.iter().any(covers);
            let (codec, data) = ((attributes & CODEC) as u8, r.take(r.remaining())?);
            let records = decompress(codec, data, MAX_DECOMPRESSED)
                .map_err(|why| malformed(format_args!("the batch at {base_offset}: {why}")))?;
            let records = &mut Reader::new(&records, false);
            for _ in 0..count {
                visit(StoredRecord { bytes: field(records)?.unwrap_or_default(), is_aborted })?;
            }
        }
        next = next.max(last_offset.saturating_add(1));
    }
    Ok(next)
}

#[inline]
fn field<'a>(r: &mut Reader<'a>) -> Result<Field<'a>, Error> {
    usize::try_from(r.varint()?).ok().map(|length| r.take(length)).transpose()
}
