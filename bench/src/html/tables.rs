//! The parts of the page that are words and numbers.

use maud::{Markup, html};

use crate::output::escaped;
use crate::result::{RunResult, Sizing};
use crate::units::{show_bytes, show_count, show_micros, show_rate};

/// What `capacity` found. Empty for other results.
pub fn capacity(result: &RunResult) -> Markup {
    let Some(capacity) = &result.capacity else {
        return Markup::default();
    };
    let doubt = (!capacity.confirmed).then_some("The rate was not confirmed by a longer run.");
    let evidence = capacity.evidence.iter().map(String::as_str).chain(doubt);
    let limit = result.limited_by.map_or("nothing that was reached", |limit| limit.describe());
    html! {
        h2 { "Limited by " (limit) }
        ul { @for sentence in evidence { li { (escaped(sentence)) } } }
        @if let Some(found) = &capacity.sizing { (sizing(found)) }
    }
}

pub fn details(result: &RunResult) -> Markup {
    let errors = result.errors.iter().map(|(name, &count)| [name.clone(), show_count(count)]);
    let settings = result.config.iter().map(|(name, value)| [name.clone(), value.clone()]);
    html! {
        (steps(result))
        (table("Totals", ["figure", "value"], totals(result)))
        (table("Errors", ["error", "records"], errors))
        (topics(result))
        (table("Settings", ["setting", "value"], settings))
    }
}

fn sizing(sizing: &Sizing) -> Markup {
    let (rate, headroom) = (show_rate(sizing.target_rate), sizing.headroom * 100.0);
    let rows = sizing.needs.iter().map(|need| {
        let (resource, amount) = need.describe();
        let mark = if need.extrapolated { " (extrapolated)" } else { "" };
        [resource.into(), amount + mark, need.basis.clone()]
    });
    let title = format!("For {rate} records/s with {headroom:.0}% headroom");
    table(&title, ["resource", "needed", "basis"], rows)
}

fn steps(result: &RunResult) -> Markup {
    let rows = result.steps.iter().map(|step| {
        let latency = |share| show_micros(step.latency_us.quantile(share) as f64);
        [
            step.planned_rate.map_or("flat out".into(), show_rate),
            show_rate(step.records_per_sec),
            latency(0.5),
            latency(0.99),
            latency(1.0),
            show_count(step.records.failed() + step.records.never_sent),
        ]
    });
    table("Steps", ["planned/s", "achieved/s", "p50", "p99", "max", "failed or never sent"], rows)
}

fn totals(result: &RunResult) -> impl Iterator<Item = [String; 2]> {
    let (measured, transactions) = (&result.measured, &result.transactions);
    let mut counts = vec![
        ("records sent", measured.records.sent),
        ("acknowledged", measured.records.acked),
        ("not written", measured.records.not_written),
        ("maybe written", measured.records.maybe_written),
        ("never sent", measured.records.never_sent),
        ("batches", measured.batches),
        ("requests", measured.requests),
    ];
    if transactions.committed + transactions.aborted + transactions.failed > 0 {
        counts.extend([
            ("transactions committed", transactions.committed),
            ("transactions aborted", transactions.aborted),
            ("transactions failed", transactions.failed),
        ]);
    }
    if let Some(units) = &result.atomic {
        counts.extend([("units committed", units.committed), ("units failed", units.failed)]);
    }
    if let Some(found) = result.verification {
        counts.extend([
            ("records read back", found.read),
            ("lost", found.lost),
            ("duplicated", found.duplicated),
            ("reordered", found.reordered),
            ("aborted but visible", found.aborted_visible),
        ]);
    }
    let costs = [
        ("on the wire", format!("{}/s", show_bytes(measured.wire_bytes_per_sec))),
        ("compression ratio", show_rate(result.compression_ratio)),
        ("CPU per record", show_micros(measured.cpu_ns_per_record / 1000.0)),
        ("peak memory", show_bytes(result.peak_rss_bytes as f64)),
    ];
    let counts = counts.into_iter().map(|(name, count)| (name, show_count(count)));
    counts.chain(costs).map(|(name, value)| [name.into(), value])
}

fn topics(result: &RunResult) -> Markup {
    let rows = result.topics.iter().map(|topic| {
        [
            topic.name.clone(),
            topic.partitions.to_string(),
            topic.replication_factor.to_string(),
            topic.min_insync_replicas.map_or("unknown".into(), |count| count.to_string()),
        ]
    });
    table("Topics", ["topic", "partitions", "replication", "min.insync.replicas"], rows)
}

/// Empty if there are no rows.
fn table<const N: usize>(
    title: &str,
    columns: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Markup {
    let mut rows = rows.peekable();
    html! {
        @if rows.peek().is_some() {
            h2 { (title) }
            table {
                tr { @for name in columns { th { (name) } } }
                @for row in rows { tr { @for cell in row { td { (escaped(cell)) } } } }
            }
        }
    }
}
