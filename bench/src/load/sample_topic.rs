//! Takes samples from a real topic.

use bytes::Bytes;
use kring_engine::Settings;

use super::samples::{OWN_HEADERS, Sample};
use crate::admin::{Admin, LogEnd, scan};
use crate::exit::Failure;

pub const DEFAULT_RECORDS: u64 = 100_000;
const MAX_DOUBLINGS: u32 = 10;
const MAX_BYTES: usize = 256 << 20;

/// The latest committed records: `count` at most, from each partition by its share of the topic.
pub fn take(settings: &Settings, topic: &str, count: u64) -> Result<Vec<Sample>, Failure> {
    let mut admin = Admin::new(settings.clone());
    let metadata = admin.describe_once(&[topic.to_owned()])?;
    let starts = admin.offsets(&metadata, LogEnd::Start)?;
    let ends = admin.offsets(&metadata, LogEnd::HighWatermark)?;
    let spans = Vec::from_iter(
        starts.iter().zip(&ends).map(|(start, end)| end.saturating_sub(*start).max(0)),
    );
    let total: f64 = spans.iter().map(|&span| span as f64).sum();

    let mut placed = Vec::new();
    for (partition, (&span, &end)) in (0..).zip(spans.iter().zip(&ends)).filter(|it| *it.1.0 > 0) {
        let share = span as f64 / total;
        let wanted = span.min((count as f64 * share).ceil() as i64);
        let budget = (MAX_BYTES as f64 * share) as usize;
        // Markers, aborted records and compaction take offsets too, so it may look further back.
        let (mut samples, mut window) = (Vec::new(), wanted);
        for _ in 0..MAX_DOUBLINGS {
            let is_full;
            let limits = (wanted as usize, budget);
            (samples, is_full) = read(&mut admin, (topic, partition), end - window..end, limits)?;
            if is_full || window == span {
                break;
            }
            window = span.min(window * 2);
        }
        let length = samples.len() as f64;
        placed.extend((0..).zip(samples).map(|(nth, it)| ((f64::from(nth) + 0.5) / length, it)));
    }
    // Interleaved, or their keys would send the load to one partition after another.
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(placed.into_iter().map(|(_, sample)| sample).take(count as usize).collect())
}

/// Also tells whether it reached the count or the bytes.
fn read(
    admin: &mut Admin,
    (topic, partition): (&str, u32),
    offsets: std::ops::Range<i64>,
    (wanted, budget): (usize, usize),
) -> Result<(Vec<Sample>, bool), Failure> {
    let (mut samples, mut bytes, mut offset) = (Vec::new(), 0, offsets.start);
    let has_room = |samples: &[Sample], bytes| samples.len() < wanted && bytes <= budget;
    while offset < offsets.end && has_room(&samples, bytes) {
        let next = scan(admin.fetch(topic, partition, offset)?, offset, |record| {
            if record.is_aborted || !has_room(&samples, bytes) {
                return Ok(());
            }
            let (copy, mut headers) =
                (|it: Option<&[u8]>| it.map(Bytes::copy_from_slice), Vec::new());
            let (key, value) = record.decode(|name, value| {
                let name = String::from_utf8_lossy(name).into_owned();
                headers
                    .extend((!OWN_HEADERS.contains(&name.as_str())).then(|| (name, copy(value))));
            })?;
            samples.push(Sample { key: copy(key), value: copy(value), headers });
            bytes += record.bytes.len();
            Ok(())
        })?;
        // An open transaction hides the rest.
        if next == offset {
            break;
        }
        offset = next;
    }
    let is_full = !has_room(&samples, bytes);
    Ok((samples, is_full))
}
