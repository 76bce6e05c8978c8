//! The parts of the page that are words and numbers.

use maud::{Markup, html};

use crate::output::escaped;
use crate::result::{Limit, RunResult, Sizing, SweepResult};
use crate::tables::Table;
use crate::units::{show_bytes, show_count, show_micros, show_rate};

/// Further topics are only counted.
const MAX_TOPICS: usize = 50;

/// What `capacity` found, and the sizing. Empty for other results.
pub fn capacity(result: &RunResult) -> Markup {
    let heading = match result.limited_by {
        Some(Limit::Inconclusive) => "Why the search is inconclusive".into(),
        Some(limit) => format!("Limited by {}", limit.describe()),
        None => "No limit was named".into(),
    };
    html! {
        @if let Some(capacity) = &result.capacity {
            h2 { (heading) }
            ul {
                @for sentence in &capacity.evidence { li { (escaped(sentence)) } }
                @if let Some(range) = result.describe_range() { li { "The range is " (range) "." } }
                @if !capacity.confirmed { li { "The rate was not confirmed by longer runs." } }
            }
        }
        @if let Some(found) = result.sizing() { (sizing(found)) }
    }
}

pub fn sweep(sweep: &SweepResult) -> Markup {
    let mut rows = crate::tables::sweep(sweep);
    for (number, row) in rows.iter_mut().enumerate() {
        row.insert(0, if number == 0 { "#".into() } else { number.to_string() });
    }
    headed("Combinations", rows)
}

pub fn sweep_details(sweep: &SweepResult) -> Markup {
    let remarks = (1..).zip(&sweep.combinations).flat_map(|(number, combination): (u32, _)| {
        combination.remarks.iter().map(move |remark| [number.to_string(), remark.clone()])
    });
    let settings = sweep.config.iter().map(|(name, value)| [name.clone(), value.clone()]);
    html! {
        (table("Remarks", ["#", "remark"], remarks))
        (table("Settings of every run", ["setting", "value"], settings))
    }
}

pub fn details(result: &RunResult) -> Markup {
    let errors = result.errors.iter().map(|(name, &count)| [name.clone(), show_count(count)]);
    let settings = result.config.iter().map(|(name, value)| [name.clone(), value.clone()]);
    html! {
        (drain(result))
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
    html! {
        (table(&title, ["resource", "needed", "basis"], rows))
        @for note in &sizing.notes { p.note { (escaped(note)) } }
    }
}

fn steps(result: &RunResult) -> Markup {
    let title = if result.capacity.is_some() { "Trials, in order" } else { "Steps" };
    headed(title, crate::tables::steps(&result.steps))
}

fn drain(result: &RunResult) -> Markup {
    let Some(drain) = &result.drain else { return Markup::default() };
    let rows =
        drain.latencies().into_iter().filter(|(_, it)| !it.is_empty()).map(|(stage, latency)| {
            let [p50, p99, max] =
                [0.5, 0.99, 1.0].map(|it| show_micros(latency.quantile(it) as f64));
            [stage.into(), p50, p99, max]
        });
    table(&format!("Backlog: {}", drain.describe()), ["writes while", "p50", "p99", "max"], rows)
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
    if let Some(consumed) = &measured.consumed {
        counts.extend([
            ("subscriptions", consumed.subscriptions.into()),
            ("consumed", consumed.records),
            ("skipped as aborted", consumed.aborted),
            ("left unread", consumed.backlog),
        ]);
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
    let by_clock = measured.higher_rate_by_clock().map(show_rate);
    let by_clock = by_clock.map(|rate| ("records/s with late ones of the warm-up", rate));
    counts.chain(by_clock).chain(costs).map(|(name, value)| [name.into(), value])
}

fn topics(result: &RunResult) -> Markup {
    let rows = result.topics.iter().take(MAX_TOPICS).map(|topic| {
        [
            topic.name.clone(),
            topic.partitions.to_string(),
            topic.replication_factor.to_string(),
            topic.min_insync_replicas.map_or("unknown".into(), |count| count.to_string()),
        ]
    });
    let title = match result.topics.len() {
        ..=MAX_TOPICS => "Topics".into(),
        count => format!("Topics: the first {MAX_TOPICS} of {}", show_count(count as u64)),
    };
    table(&title, ["topic", "partitions", "replication", "min.insync.replicas"], rows)
}

fn table<const N: usize>(
    title: &str,
    columns: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Markup {
    headed(title, [columns.map(String::from)].into_iter().chain(rows).map(Vec::from).collect())
}

/// Empty if there is only the heading.
fn headed(title: &str, table: Table) -> Markup {
    let [columns, rows @ ..] = &table[..] else { return Markup::default() };
    let is_outcome = |column: usize| columns[column] == "outcome";
    html! {
        @if !rows.is_empty() {
            h2 { (title) }
            table {
                tr { @for name in columns { th { (escaped(name)) } } }
                @for row in rows {
                    tr {
                        @for (column, cell) in row.iter().enumerate() {
                            @let mark = if cell.starts_with("passed") { "passed" } else { "failed" };
                            td class=[is_outcome(column).then_some(mark)] { (escaped(cell)) }
                        }
                    }
                }
            }
        }
    }
}
