//! The figures that a sweep keeps of each run, and their CSV.

use crate::result::{Combination, RunResult, SweepResult};

/// A figure's name, and how it is read from a result that has it.
type Figure = (&'static str, fn(&RunResult) -> Option<f64>);

const FIGURES: [Figure; 12] = [
    ("records_per_sec", |it| Some(it.measured.records_per_sec)),
    ("payload_bytes_per_sec", |it| Some(it.measured.payload_bytes_per_sec)),
    ("p50_us", |it| Some(it.measured.latency_us.quantile(0.5) as f64)),
    ("p99_us", |it| Some(it.measured.latency_us.quantile(0.99) as f64)),
    ("cpu_ns_per_record", |it| Some(it.measured.cpu_ns_per_record)),
    ("compression_ratio", |it| Some(it.compression_ratio)),
    ("p999_us", |it| Some(it.measured.latency_us.quantile(0.999) as f64)),
    ("wire_bytes_per_sec", |it| Some(it.measured.wire_bytes_per_sec)),
    ("transactions_per_sec", |it| Some(it.transactions.per_sec)),
    ("consumed_per_sec", |it| Some(it.measured.consumed.as_ref()?.per_sec)),
    ("e2e_p50_us", |it| it.measured.end_to_end_us(0.5)),
    ("e2e_p99_us", |it| it.measured.end_to_end_us(0.99)),
];

pub fn add_run(combination: &mut Combination, result: &RunResult) {
    let records = result.measured.records;
    combination.runs += 1;
    combination.failed_or_unsent += records.failed() + records.never_sent;
    for (name, value) in FIGURES.iter().filter_map(|(name, read)| Some((name, read(result)?))) {
        combination.figures.entry((*name).into()).or_default().add(value);
    }
}

/// Nothing needs quoting: every value has been parsed as a number or a name from a list.
pub fn to_csv(sweep: &SweepResult) -> String {
    let is_measured =
        |name: &&str| sweep.combinations.iter().any(|it| it.figures.contains_key(*name));
    let names = Vec::from_iter(FIGURES.iter().map(|(name, _)| *name).filter(is_measured));
    let columns =
        names.iter().flat_map(|name| ["", "_min", "_max"].map(|end| format!("{name}{end}")));
    let counts = ["runs", "failed_or_unsent"].map(String::from);
    let mut rows = vec![Vec::from_iter(sweep.varied.iter().cloned().chain(counts).chain(columns))];
    for Combination { values, runs, failed_or_unsent, figures, .. } in &sweep.combinations {
        let cells = names.iter().flat_map(|name| match figures.get(*name) {
            Some(it) => [it.median, it.min, it.max].map(|figure| format!("{figure:.2}")),
            None => Default::default(),
        });
        let counts = [runs.to_string(), failed_or_unsent.to_string()];
        rows.push(values.iter().cloned().chain(counts).chain(cells).collect());
    }
    rows.iter().map(|row| row.join(",") + "\n").collect()
}
