//! A result as text, for people.

use std::fmt::{self, Display, Formatter};

use crate::output::escaped;
use crate::result::{Latency, Measurement, RunResult, Target, per};
use crate::tables;
use crate::units::{show_bytes, show_count, show_micros, show_rate};

/// Further topics are only counted.
const MAX_TOPICS: usize = 10;

pub struct Summary<'a>(pub &'a RunResult);

impl Display for Summary<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let result = self.0;
        setting(f, result)?;
        figures(f, result)?;
        if !result.steps.is_empty() {
            writeln!(f, "\n{}", tables::to_text(&tables::steps(&result.steps)))?;
        }
        findings(f, result)?;
        capacity(f, result)?;
        sizing(f, result)
    }
}

fn row(f: &mut Formatter<'_>, label: &str, text: impl Display) -> fmt::Result {
    writeln!(f, "{label:<14}{}", escaped(text))
}

fn setting(f: &mut Formatter<'_>, result: &RunResult) -> fmt::Result {
    let target = match result.target {
        Target::Mock => "embedded mock",
        Target::Cluster => "cluster",
    };
    let local = if result.is_local() { ", local producers" } else { "" };
    let (brokers, io) = (result.brokers.len(), &result.io);
    row(f, "Target", format!("{target}, brokers: {brokers}, io: {io}{local}"))?;
    for topic in result.topics.iter().take(MAX_TOPICS) {
        let in_sync = topic.min_insync_replicas.map_or("unknown".into(), |n| n.to_string());
        let (name, partitions, replicas) =
            (&topic.name, topic.partitions, topic.replication_factor);
        let shape = format!("partitions: {partitions}, replicas: {replicas}");
        let codec = topic.compression_type.as_ref().map(|it| format!(", compression.type: {it}"));
        let codec = codec.unwrap_or_default();
        row(f, "Topic", format!("{name}, {shape}, min.insync.replicas: {in_sync}{codec}"))?;
    }
    match result.topics.len().saturating_sub(MAX_TOPICS) {
        0 => Ok(()),
        more => row(f, "", format!("and {} more topics", show_count(more as u64))),
    }
}

fn figures(f: &mut Formatter<'_>, result: &RunResult) -> fmt::Result {
    let RunResult { measured, transactions, .. } = result;
    if let Some(warmup) = &result.warmup {
        let p99 = show_micros(warmup.latency_us.quantile(0.99) as f64);
        row(f, "Warm-up", format!("{}, p99 {p99}", records(warmup)))?;
    }
    row(f, "Records", records(measured))?;
    let throughput = format!(
        "{} records/s, {}/s of payload, {}/s on the wire",
        show_rate(measured.records_per_sec),
        show_bytes(measured.payload_bytes_per_sec),
        show_bytes(measured.wire_bytes_per_sec),
    );
    row(f, "Throughput", throughput)?;
    if let Some(rate) = measured.higher_rate_by_clock() {
        let text = format!("{} records/s, with late records of the warm-up", show_rate(rate));
        row(f, "  by clock", text)?;
    }
    row(f, "Latency", percentiles(&measured.latency_us))?;
    if measured.planned_rate.is_some() {
        row(f, "  uncorrected", percentiles(&measured.uncorrected_latency_us))?;
    }
    if transactions.committed + transactions.aborted + transactions.failed > 0 {
        let counts = format!(
            "{} committed ({}/s), {} aborted, {} failed",
            show_count(transactions.committed),
            show_rate(transactions.per_sec),
            show_count(transactions.aborted),
            show_count(transactions.failed),
        );
        row(f, "Transactions", counts)?;
        row(f, "  from begin", percentiles(&transactions.latency_us))?;
        row(f, "  commit", percentiles(&transactions.commit_latency_us))?;
    }
    if let Some(units) = &result.atomic {
        let [committed, failed] = [units.committed, units.failed].map(show_count);
        let rate = show_rate(units.per_sec);
        row(f, "Units", format!("{committed} committed ({rate}/s), {failed} failed"))?;
        row(f, "  to commit", percentiles(&units.latency_us))?;
    }
    reads(f, result)?;
    let by_clock = measured.by_clock();
    let batched = by_clock.acked + measured.records.failed();
    let batches = format!(
        "{} records each, {} requests/s, compression ratio {:.2}",
        show_rate(per(batched as f64, measured.batches as f64)),
        show_rate(per(measured.requests as f64, by_clock.seconds)),
        result.compression_ratio,
    );
    row(f, "Batches", batches)?;
    let (without, with) = match result.target {
        Target::Mock => (" without the mock", " with it"),
        Target::Cluster => ("", ""),
    };
    let cpu = show_rate(measured.cpu_ns_per_record);
    let memory = show_bytes(result.peak_rss_bytes as f64);
    row(f, "Cost", format!("{cpu} ns of CPU per record{without}, {memory} peak memory{with}"))
}

fn reads(f: &mut Formatter<'_>, result: &RunResult) -> fmt::Result {
    let Measurement { consumed: Some(consumed), end_to_end_latency_us: Some(latency), .. } =
        &result.measured
    else {
        return Ok(());
    };
    let [records, backlog] = [consumed.records, consumed.backlog].map(show_count);
    let (rate, subscriptions) = (show_rate(consumed.per_sec), consumed.subscriptions);
    let aborted = match consumed.aborted {
        0 => String::new(),
        count => format!("{} skipped as aborted, ", show_count(count)),
    };
    let isolation = result.config.get("isolation").map_or("", String::as_str);
    row(
        f,
        "Consumed",
        format!(
            "{records} ({rate}/s), {aborted}{backlog} left unread, subscriptions: {subscriptions}, {isolation}"
        ),
    )?;
    row(f, "  end to end", percentiles(latency))?;
    let Some(drain) = &result.drain else { return Ok(()) };
    row(f, "Backlog", drain.describe())?;
    drain.latencies().into_iter().try_for_each(|(stage, latency)| {
        row(f, &format!("  {stage}"), format!("writes: {}", percentiles(latency)))
    })
}

fn records(measurement: &Measurement) -> String {
    let records = &measurement.records;
    let acked = show_count(records.acked);
    let mut text = format!("{acked} acknowledged in {}", show_micros(measurement.seconds * 1e6));
    for (count, fate) in [
        (records.not_written, "not written"),
        (records.maybe_written, "maybe written"),
        (records.never_sent, "never sent"),
    ] {
        if count > 0 {
            text += &format!(", {} {fate}", show_count(count));
        }
    }
    text
}

fn percentiles(latency: &Latency) -> String {
    if latency.count() == 0 {
        return "no samples".into();
    }
    let shares = [("p50", 0.5), ("p95", 0.95), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)];
    let show = |(name, share)| format!("{name} {}", show_micros(latency.quantile(share) as f64));
    shares.map(show).join(", ")
}

fn findings(f: &mut Formatter<'_>, result: &RunResult) -> fmt::Result {
    if let Some(found) = &result.verification {
        let counts = [found.read, found.lost, found.duplicated, found.reordered];
        let [read, lost, duplicated, reordered] = counts.map(show_count);
        let verdict = if found.passed() { "passed" } else { "FAILED" };
        let text = format!(
            "{verdict}: {read} read, {lost} lost, {duplicated} duplicated, {reordered} reordered, \
             {} aborted but visible",
            show_count(found.aborted_visible)
        );
        row(f, "Verification", text)?;
    }
    for (name, count) in &result.errors {
        row(f, "Failed", format!("{} records: {name}", show_count(*count)))?;
    }
    for broker in result.brokers.iter().filter(|broker| broker.throttled_ms > 0) {
        let time = show_micros(broker.throttled_ms as f64 * 1e3);
        row(f, "Throttled", format!("by broker {} for {time}", broker.id))?;
    }
    if let Some(consumed) = result.measured.consumed.as_ref().filter(|it| it.throttled_ms > 0) {
        row(
            f,
            "Throttled",
            format!("readers, for {}", show_micros(consumed.throttled_ms as f64 * 1e3)),
        )?;
    }
    result.warnings().iter().try_for_each(|warning| row(f, "Warning", warning))?;
    if result.measured.generator_behind {
        row(
            f,
            "Warning",
            "the generator fell behind its plan, so latencies include its own delay",
        )?;
    }
    if result.interrupted {
        row(f, "Warning", "a signal ended the load early")?;
    }
    result.missed_goals.iter().try_for_each(|goal| row(f, "Missed", goal))
}

fn capacity(f: &mut Formatter<'_>, result: &RunResult) -> fmt::Result {
    let (Some(rate), Some(capacity)) = (result.max_rate, &result.capacity) else { return Ok(()) };
    let held = if capacity.confirmed || rate == 0.0 { "" } else { " (not confirmed)" };
    row(f, "Capacity", format!("{} records/s {}{held}", show_rate(rate), capacity.goals()))?;
    result.describe_range().iter().try_for_each(|range| row(f, "Range", range))?;
    if let Some(limit) = result.limited_by {
        row(f, "Limited by", limit.describe())?;
    }
    capacity.evidence.iter().try_for_each(|sentence| row(f, "", sentence))
}

fn sizing(f: &mut Formatter<'_>, result: &RunResult) -> fmt::Result {
    let Some(sizing) = result.sizing() else { return Ok(()) };
    let (target, headroom) = (show_rate(sizing.target_rate), sizing.headroom * 100.0);
    writeln!(f, "\nFor {target} records/s with {headroom:.0}% headroom:")?;
    for need in &sizing.needs {
        let (name, amount) = need.describe();
        let mark = if need.extrapolated { "extrapolated: " } else { "" };
        writeln!(f, "  {name:<21}{amount:>12}  {mark}{}", escaped(&need.basis))?;
    }
    sizing.notes.iter().try_for_each(|note| writeln!(f, "  {}", escaped(note)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_control_characters_do_not_reach_the_terminal() {
        let mut result =
            RunResult::from_json(include_bytes!("../tests/fixtures/format-1.json")).unwrap();
        result.io = "\x1b[2J\n".into();
        result.capacity.as_mut().unwrap().sizing.as_mut().unwrap().needs[0].basis =
            result.io.clone();
        assert_eq!(Summary(&result).to_string().matches(r"\u{1b}[2J\n").count(), 2);
    }
}
