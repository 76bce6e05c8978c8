//! A result as text, for people.

use std::fmt::{self, Display, Formatter};

use crate::output::escaped;
use crate::result::{Latency, Measurement, RunResult, Target, per};
use crate::units::{show_bytes, show_count, show_micros, show_rate};

pub struct Summary<'a>(pub &'a RunResult);

impl Display for Summary<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let result = self.0;
        setting(f, result)?;
        figures(f, result)?;
        if !result.steps.is_empty() {
            writeln!(f, "\n{}", curve(&result.steps))?;
        }
        findings(f, result)?;
        capacity(f, result)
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
    for topic in &result.topics {
        let in_sync = topic.min_insync_replicas.map_or("unknown".into(), |n| n.to_string());
        let (name, partitions, replicas) =
            (&topic.name, topic.partitions, topic.replication_factor);
        let shape = format!("partitions: {partitions}, replicas: {replicas}");
        row(f, "Topic", format!("{name}, {shape}, min.insync.replicas: {in_sync}"))?;
    }
    Ok(())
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
    let batches = format!(
        "{} records each, {} requests/s, compression ratio {:.2}",
        show_rate(per(measured.records.sent as f64, measured.batches as f64)),
        show_rate(per(measured.requests as f64, measured.seconds)),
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

fn curve(steps: &[Measurement]) -> String {
    let mut steps = Vec::from_iter(steps);
    let planned = |step: &Measurement| step.planned_rate.unwrap_or(0.0);
    steps.sort_by(|a, b| planned(a).total_cmp(&planned(b)));
    let heading = ["planned/s", "delivered/s", "time", "p50", "p99", "max", "failed or unsent"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for step in steps {
        let latency = |share| show_micros(step.latency_us.quantile(share) as f64);
        rows.push(vec![
            show_rate(planned(step)),
            show_rate(step.records_per_sec),
            show_micros(step.seconds * 1e6),
            latency(0.5),
            latency(0.99),
            latency(1.0),
            show_count(step.records.failed() + step.records.never_sent),
        ]);
    }
    table(&rows)
}

/// Columns aligned to the right. Every row ends with a newline.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths = Vec::from_iter((0..rows[0].len()).filter_map(width));
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}"));
        Vec::from_iter(cells).join("  ") + "\n"
    };
    rows.iter().map(line).collect()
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
    let goal = show_micros(capacity.goal_p99_us as f64);
    let held = if capacity.confirmed || rate == 0.0 { "" } else { " (not confirmed)" };
    row(f, "Capacity", format!("{} records/s at a p99 of {goal}{held}", show_rate(rate)))?;
    if let Some(limit) = result.limited_by {
        row(f, "Limited by", limit.describe())?;
    }
    capacity.evidence.iter().try_for_each(|sentence| row(f, "", sentence))?;
    let Some(sizing) = &capacity.sizing else { return Ok(()) };
    let (target, headroom) = (show_rate(sizing.target_rate), sizing.headroom * 100.0);
    writeln!(f, "\nFor {target} records/s with {headroom:.0}% headroom:")?;
    for need in &sizing.needs {
        let (name, amount) = need.describe();
        let mark = if need.extrapolated { "extrapolated: " } else { "" };
        writeln!(f, "  {name:<21}{amount:>12}  {mark}{}", escaped(&need.basis))?;
    }
    Ok(())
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
