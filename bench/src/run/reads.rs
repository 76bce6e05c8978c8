//! From what the readers counted to their part of a result.

use std::ops::Range;

use super::context::RunContext;
use super::readers::ReaderStats;
use super::sender_stats::SenderStats;
use crate::result::{Consumed, Drain, Latency, Measurement, per};

/// Adds the reads of these phases to their measurement.
pub fn add_reads(
    total: &mut Measurement,
    context: &RunContext<'_>,
    readers: &[ReaderStats<'_>],
    phases: Range<usize>,
) {
    let Some(reading) = &context.load.reading else { return };
    let mut consumed = Consumed { subscriptions: reading.subscriptions, ..Consumed::default() };
    let (mut latency, mut last_read) = (Latency::default(), 0);
    for part in readers.iter().flat_map(|stats| &stats.phases[phases.clone()]) {
        consumed.records += part.records;
        consumed.aborted += part.aborted;
        consumed.early += part.early;
        latency.merge(&part.latency.latency());
        last_read = last_read.max(part.last_read);
    }
    let reading_time = last_read.saturating_sub(context.plan.phases[phases.start].start);
    consumed.seconds = total.seconds.max(reading_time as f64 / 1e9);
    (total.consumed, total.end_to_end_latency_us) = (Some(consumed), Some(latency));
    if context.load.worker.of == 1 {
        total.count_backlog();
    }
}

/// `None` without `--backlog`. The senders `stopped` at this time.
pub fn drain<'a, 'env: 'a>(
    context: &RunContext<'_>,
    senders: impl Iterator<Item = &'a SenderStats<'env>>,
    readers: &[ReaderStats<'_>],
    stopped: u64,
) -> Option<Drain> {
    let (pause, reading) = (context.pause.as_ref()?, context.load.reading.as_ref()?);
    let mut latencies: [Latency; 3] = Default::default();
    for stats in senders {
        latencies
            .iter_mut()
            .zip(&stats.drain_latency)
            .for_each(|(all, own)| all.merge(&own.latency()));
    }
    let [building, draining, drained] = latencies;
    let end = context.drained_at().unwrap_or_else(|| context.now());
    let seconds = end.saturating_sub(pause.end) as f64 / 1e9;
    let reads: u64 = readers.iter().map(|stats| stats.while_draining).sum();
    Some(Drain {
        build_seconds: pause.end.min(stopped).saturating_sub(pause.start) as f64 / 1e9,
        backlog: building.count() * u64::from(reading.subscriptions),
        // Readers go on for a little after a load that was given up.
        finished: context.drained_at().is_some_and(|at| at <= context.early_end()),
        seconds,
        per_sec: per(reads as f64, seconds),
        building_latency_us: building,
        draining_latency_us: draining,
        drained_latency_us: drained,
    })
}
