//! How well records compress when none of them comes twice in a batch.

use bytes::Bytes;
use kring_engine::Settings;
use kring_engine::protocol::Writer;
use kring_engine::record::codec::Compressor;

use super::samples::Sample;

const BATCH_HEADER: f64 = 61.0;
/// Enough for a steady ratio.
const MAX_BYTES: f64 = 4e6;

/// The ratio in batches of `per_batch` records, or in one of all the records if they are fewer.
pub fn ratio_without_repeats(
    mut records: impl Iterator<Item = Sample>,
    per_batch: usize,
    settings: &Settings,
) -> Option<f64> {
    let mut compressor = Compressor::new(settings.compression, settings.compression_level).ok()?;
    let (mut raw, mut compressed) = (0.0, 0.0);
    while raw < MAX_BYTES {
        let (mut batch, mut count) = (Writer::new(false), 0);
        for sample in records.by_ref().take(per_batch) {
            write_field(&mut batch, Some(encode(&sample, count).as_slice()));
            count += 1;
        }
        // A last, short batch would compress worse than the load's do.
        if count == 0 || count < per_batch && raw > 0.0 {
            break;
        }
        let header = BATCH_HEADER * count as f64 / per_batch as f64;
        let batch = Bytes::copy_from_slice(batch.as_slice());
        raw += header + batch.len() as f64;
        compressed += header + compressor.compress(&[batch]).len() as f64;
    }
    (compressed > 0.0).then(|| raw / compressed)
}

fn encode(sample: &Sample, offset: usize) -> Writer {
    let mut w = Writer::new(false);
    w.raw(&[0, 0]); // no attributes, and the batch's own time
    w.uvarint(offset as u32 * 2);
    write_field(&mut w, sample.key.as_deref());
    write_field(&mut w, sample.value.as_deref());
    w.uvarint(sample.headers.len() as u32 * 2);
    for (name, value) in &sample.headers {
        write_field(&mut w, Some(name.as_bytes()));
        write_field(&mut w, value.as_deref());
    }
    w
}

/// Its length is a zigzag varint, and -1 for null.
fn write_field(w: &mut Writer, field: Option<&[u8]>) {
    w.uvarint(field.map_or(1, |bytes| bytes.len() as u32 * 2));
    w.raw(field.unwrap_or_default());
}
