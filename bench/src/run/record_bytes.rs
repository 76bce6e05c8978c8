//! What a record would take on the wire and on disk in production.

use kring::Compression;

use super::context::RunContext;
use super::resource_usage::ResourceUsage;
use crate::load::ratio_without_repeats;
use crate::result::{RunResult, per};

/// A ratio that is higher by less than this factor is within the error of the comparison.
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
    let (raw, per_batch) = (used.raw_bytes as f64, records as f64 / used.batches as f64);
    let measured = per(raw, used.wire_bytes as f64);
    let unrepeated = unrepeated(context, per_batch).filter(|ratio| measured > ratio * INFLATED);
    let own_bytes = (raw / records as f64 - context.load.own_header_bytes() as f64).max(0.0);
    result.compression_ratio_without_repeats = unrepeated;
    result.bytes_per_record = Some(per(own_bytes, unrepeated.unwrap_or(measured)));
}

/// The ratio without repeats, if there are so few records that a batch may hold one twice.
fn unrepeated(context: &RunContext<'_>, per_batch: f64) -> Option<f64> {
    let RunContext { load, contents, metadata, .. } = context;
    let topic = (0..load.topics.len()).min_by_key(|&topic| contents.count(topic))?;
    // While one batch fills, so do those of other senders, topics and keys.
    let places =
        if load.records.is_keyed() { metadata.partitions().count() } else { load.topics.len() };
    let side_by_side = places as f64 * f64::from(load.streams()) * f64::from(load.worker.of);
    let may_repeat = per_batch * side_by_side * BATCH_SPREAD > contents.count(topic) as f64;
    if !may_repeat || load.settings.compression == Compression::None {
        return None;
    }
    ratio_without_repeats(contents.distinct(topic), per_batch.ceil() as usize, &load.settings)
}
