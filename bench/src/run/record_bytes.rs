//! What a record would take on the wire and on disk in production.

use kring::Compression;

use super::context::RunContext;
use super::resource_usage::ResourceUsage;
use crate::load::ratio_without_repeats;
use crate::result::RunResult;

/// A size that is lower by less than this factor is within the error of the comparison.
const INFLATED: f64 = 1.05;
/// Some batches are this many times the mean.
const BATCH_SPREAD: f64 = 4.0;

/// `used` and `records` are those of the whole load: batches cross from one phase to the next.
pub fn add_record_bytes(
    result: &mut RunResult,
    context: &RunContext<'_>,
    used: &ResourceUsage,
    records: u64,
) {
    if records == 0 || used.batches == 0 {
        return;
    }
    let RunContext { load, contents, .. } = context;
    let [raw, wire] = [used.raw_bytes, used.wire_bytes].map(|bytes| bytes as f64 / records as f64);
    let own = (raw - load.own_header_bytes() as f64).max(0.0);
    if load.settings.compression == Compression::None {
        result.bytes_per_record = Some(own);
        return;
    }
    // Compressed again here, each once and without our headers, whose share is not known otherwise.
    let per_batch = records as f64 / used.batches as f64;
    let topic = (0..load.topics.len()).min_by_key(|&topic| contents.count(topic)).unwrap_or(0);
    let ratio =
        ratio_without_repeats(contents.distinct(topic), per_batch.ceil() as usize, &load.settings);
    let unrepeated = ratio.map_or(wire, |ratio| own / ratio);
    let is_inflated =
        unrepeated > wire * INFLATED && may_repeat(context, per_batch, contents.count(topic));
    result.compression_ratio_without_repeats = ratio.filter(|_| is_inflated);
    result.bytes_per_record = Some(match is_inflated {
        true => unrepeated,
        false => unrepeated.clamp(wire - load.own_header_bytes() as f64, wire),
    });
}

/// Whether there are so few distinct records that a batch may hold one twice.
fn may_repeat(context: &RunContext<'_>, per_batch: f64, distinct: usize) -> bool {
    let RunContext { load, metadata, .. } = context;
    // While one batch fills, so do those of other senders, topics and keys.
    let places =
        if load.records.is_keyed() { metadata.partitions().count() } else { load.topics.len() };
    let side_by_side = places as f64 * f64::from(load.streams()) * f64::from(load.worker.of);
    per_batch * side_by_side * BATCH_SPREAD > distinct as f64
}
