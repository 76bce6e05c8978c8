//! The tables that both a summary and a page show. The first row is the heading.

use crate::output::escaped;
use crate::result::{Combination, Measurement, Spread, SweepResult, per};
use crate::units::{show_bytes, show_count, show_micros, show_rate, show_share};

pub type Table = Vec<Vec<String>>;

/// A heading, and how a row's cell is read. A column that no row has a cell for is left out.
type Column<'a, T> = (&'static str, &'a dyn Fn(&T) -> Option<String>);

fn table<T>(rows: &[T], columns: &[Column<'_, T>]) -> Table {
    let is_used = |(_, cell): &&Column<'_, T>| rows.iter().any(|row| cell(row).is_some());
    let columns = Vec::from_iter(columns.iter().filter(is_used));
    let cells = |row| columns.iter().map(|(_, cell)| cell(row).unwrap_or("-".into())).collect();
    let heading = columns.iter().map(|(name, _)| (*name).into()).collect();
    [heading].into_iter().chain(rows.iter().map(cells)).collect()
}

/// The steps of a load or the trials of a search, in the order in which they ran.
pub fn steps(steps: &[Measurement]) -> Table {
    let latency =
        |step: &Measurement, share| Some(show_micros(step.latency_us.quantile(share) as f64));
    table(
        steps,
        &[
            ("planned/s", &|it| Some(it.planned_rate.map_or("flat out".into(), show_rate))),
            ("delivered/s", &|it| Some(show_rate(it.records_per_sec))),
            ("by clock/s", &|it| it.higher_rate_by_clock().map(show_rate)),
            ("time", &|it| Some(show_micros(it.seconds * 1e6))),
            ("p50", &|it| latency(it, 0.5)),
            ("p99", &|it| latency(it, 0.99)),
            ("max", &|it| latency(it, 1.0)),
            ("failed or unsent", &|it| {
                Some(show_count(it.records.failed() + it.records.never_sent))
            }),
            ("end-to-end p99", &|it| it.end_to_end_us(0.99).map(show_micros)),
            ("unread", &|it| Some(show_count(it.consumed.as_ref()?.backlog))),
            ("outcome", &|it| Some(it.trial?.describe())),
        ],
    )
}

/// Each figure's median run, and the spread: the range over the median.
pub fn sweep(sweep: &SweepResult) -> Table {
    let median = |it: &Combination, name: &str, show: fn(f64) -> String| {
        Some(show(it.figures.get(name)?.median))
    };
    let spread = |it: &Combination, name: &str| {
        let &Spread { median, min, max, .. } = it.figures.get(name)?;
        Some(show_share(per(max - min, median)))
    };
    let figures = table(
        &sweep.combinations,
        &[
            ("records/s", &|it| median(it, "records_per_sec", show_rate)),
            ("spread", &|it| spread(it, "records_per_sec")),
            ("payload/s", &|it| median(it, "payload_bytes_per_sec", show_bytes)),
            ("p50", &|it| median(it, "p50_us", show_micros)),
            ("p99", &|it| median(it, "p99_us", show_micros)),
            ("spread", &|it| spread(it, "p99_us")),
            ("CPU ns", &|it| median(it, "cpu_ns_per_record", show_rate)),
            ("ratio", &|it| median(it, "compression_ratio", |ratio| format!("{ratio:.2}"))),
            ("failed", &|it| Some(show_count(it.failed_or_unsent))),
            ("read/s", &|it| median(it, "consumed_per_sec", show_rate)),
            ("end-to-end p99", &|it| median(it, "e2e_p99_us", show_micros)),
        ],
    );
    let values = [&sweep.varied].into_iter().chain(sweep.combinations.iter().map(|it| &it.values));
    values.zip(figures).map(|(values, figures)| [values.clone(), figures].concat()).collect()
}

/// Columns are aligned to the right, but for that of outcomes. Every row ends with a newline.
pub fn to_text(table: &Table) -> String {
    let rows = Vec::from_iter(table.iter().map(|row| Vec::from_iter(row.iter().map(escaped))));
    let width = |column: usize| match rows[0][column].as_str() {
        "outcome" => Some(0),
        _ => rows.iter().map(|row| row[column].chars().count()).max(),
    };
    let widths = Vec::from_iter((0..rows[0].len()).filter_map(width));
    let line = |row: &Vec<String>| {
        // The formatter takes no wider field.
        let cells =
            row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>0$}", width.min(1000)));
        Vec::from_iter(cells).join("  ") + "\n"
    };
    rows.iter().map(line).collect()
}
