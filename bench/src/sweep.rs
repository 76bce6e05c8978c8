//! `sweep`: a load for each combination of some settings, with repeats.

use std::path::PathBuf;

use crate::exit::{Exit, Failure};
use crate::load::{Load, LoadArgs, codec};
use crate::output::{Output, note, publish};
use crate::result::RunResult;
use crate::run::{Goals, Harness, exit_for, print_notices};
use crate::summary::table;
use crate::units::{self, show_bytes, show_count, show_micros, show_rate};

const MAX_COMBINATIONS: usize = 1000;

#[derive(clap::Args)]
pub struct SweepArgs {
    /// A flag and its values, such as linger=0,1ms. Repeatable. The flags are compression,
    /// linger, batch-size, record-size, shards, txn-records and rate
    #[arg(long, value_name = "FLAG=VALUES", value_parser = varied_flag, required = true)]
    vary: Vec<VariedFlag>,
    /// Runs of each combination. They take turns, so that drift touches all alike
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100))]
    repeats: u32,
    /// Write the table as CSV. With -, it goes to stdout and the table to stderr
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    load: LoadArgs,
    #[command(flatten)]
    goals: Goals,
}

#[derive(Clone)]
struct VariedFlag {
    flag: String,
    values: Vec<String>,
}

fn varied_flag(text: &str) -> Result<VariedFlag, String> {
    let (flag, values) = text.split_once('=').ok_or("expected FLAG=VALUES, as in linger=0,1ms")?;
    let values = values.split(',').map(|value| value.trim().into()).collect();
    Ok(VariedFlag { flag: flag.trim_start_matches('-').into(), values })
}

/// Tells whether the flag, or one that excludes it, was set already.
fn set(args: &mut LoadArgs, flag: &str, value: &str) -> Result<bool, String> {
    let LoadArgs { producer, records, transactions, pace, .. } = args;
    let shards = || u16::try_from(units::count(value)?).map_err(|_| "is too many".to_string());
    Ok(match flag {
        "compression" => producer.compression.replace(codec(value)?).is_some(),
        "linger" => producer.linger.replace(units::duration(value)?).is_some(),
        "batch-size" => producer.batch_size.replace(units::size(value)?).is_some(),
        "shards" => producer.shards.replace(shards()?).is_some(),
        "record-size" => {
            records.record_size.replace(value.parse()?).is_some() || records.payload_file.is_some()
        }
        "txn-records" => {
            transactions.txn_records.replace(units::count(value)?).is_some()
                || transactions.txn_duration.is_some()
                || transactions.atomic.is_some()
        }
        "rate" => {
            let shaped = pace.ramp.is_some() || !pace.steps.is_empty();
            pace.rate.replace(units::rate(value)?).is_some() || shaped
        }
        _ => return Err("this flag cannot be varied; see --help".into()),
    })
}

/// One combination, and what its runs measured.
struct Combination {
    values: Vec<String>,
    load: Load,
    /// Each run's value for each of [`COLUMNS`].
    runs: Vec<[f64; COLUMNS.len()]>,
    failed: u64,
}

/// A column's name in the CSV, and how it is read from a result.
type Column = (&'static str, fn(&RunResult) -> f64);

const COLUMNS: [Column; 9] = [
    ("records_per_sec", |result| result.measured.records_per_sec),
    ("payload_bytes_per_sec", |result| result.measured.payload_bytes_per_sec),
    ("p50_us", |result| result.measured.latency_us.quantile(0.5) as f64),
    ("p99_us", |result| result.measured.latency_us.quantile(0.99) as f64),
    ("cpu_ns_per_record", |result| result.measured.cpu_ns_per_record),
    ("compression_ratio", |result| result.compression_ratio),
    ("p999_us", |result| result.measured.latency_us.quantile(0.999) as f64),
    ("wire_bytes_per_sec", |result| result.measured.wire_bytes_per_sec),
    ("transactions_per_sec", |result| result.transactions.per_sec),
];

pub fn execute(args: &SweepArgs) -> Result<Exit, Failure> {
    let mut combinations = grid(args)?;
    let prepare = |path| Output::prepare("--csv", path, &combinations[0].load.inputs);
    let csv = args.csv.as_deref().map(prepare).transpose()?;
    print_notices(&combinations[0].load);
    let ran = run_all(args, &mut combinations);
    combinations.retain(|combination| !combination.runs.is_empty());
    if !combinations.is_empty() {
        let csv = csv.as_ref().map(|csv| (csv, to_csv(&args.vary, &combinations)));
        publish(csv.as_slice(), &[], &to_table(&args.vary, &combinations))?;
    }
    ran
}

/// Every combination, each checked before any runs.
fn grid(args: &SweepArgs) -> Result<Vec<Combination>, Failure> {
    if args.load.pace.worker.is_some() || args.load.pace.start_at.is_some() {
        return Err(Failure::usage("sweep does not take --worker or --start-at"));
    }
    let mut grid = vec![(Vec::new(), args.load.clone())];
    for VariedFlag { flag, values } in &args.vary {
        if grid.len() * values.len() > MAX_COMBINATIONS {
            return Err(Failure::usage(format!("--vary: at most {MAX_COMBINATIONS} combinations")));
        }
        let mut wider = Vec::new();
        for (chosen, flags) in &grid {
            for value in values {
                let refuse = |why| Failure::usage(why).about(format_args!("--vary {flag}={value}"));
                let mut flags = flags.clone();
                if set(&mut flags, flag, value).map_err(refuse)? {
                    return Err(refuse("another flag already decides this".into()));
                }
                wider.push(([chosen.clone(), vec![value.clone()]].concat(), flags));
            }
        }
        grid = wider;
    }
    let combination = |(values, flags)| {
        Ok(Combination { values, load: Load::new(&flags)?, runs: Vec::new(), failed: 0 })
    };
    grid.into_iter().map(combination).collect()
}

fn run_all(args: &SweepArgs, combinations: &mut [Combination]) -> Result<Exit, Failure> {
    let (mut exit, total) = (Exit::Success, combinations.len() * args.repeats as usize);
    // Such a sweep asks which rates are too high, so one that is gives an answer and not a failure.
    let varies_rate = args.vary.iter().any(|it| it.flag == "rate");
    for number in 0..total {
        let combination = &mut combinations[number % combinations.len()];
        let outcome = Harness::new(&combination.load)?.drive(&combination.load, false)?;
        let mut result = outcome.result;
        result.missed_goals.extend(args.goals.missed(&result).into_iter().chain(outcome.cut_short));
        let rate = show_rate(result.measured.records_per_sec);
        let ending = if result.interrupted { ", interrupted and left out" } else { "" };
        let values = combination.values.join(" ");
        note(format_args!("[{}/{total}] {values}: {rate} records/s{ending}", number + 1));
        outcome.first_errors.values().for_each(|error| note(format_args!("  error: {error}")));
        result.missed_goals.iter().for_each(|goal| note(format_args!("  missed: {goal}")));
        if let Some(found) = result.verification.filter(|found| !found.passed()) {
            note(format_args!("  failed: {found:?}"));
        }
        if result.measured.generator_behind {
            note("  warning: the generator fell behind its plan");
        }
        if let Some(why) = result.shortfall() {
            note(format_args!("  {why}"));
            exit = if varies_rate { exit } else { Exit::Failed };
        }
        exit = exit.max(exit_for(&result));
        if result.interrupted {
            break;
        }
        combination.failed += result.measured.records.failed() + result.measured.records.never_sent;
        combination.runs.push(COLUMNS.map(|(_, read)| read(&result)));
    }
    Ok(exit)
}

/// The median, least and greatest of some values.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    [(values[last / 2] + values[values.len() / 2]) / 2.0, values[0], values[last]]
}

impl Combination {
    fn spreads(&self) -> [[f64; 3]; COLUMNS.len()] {
        std::array::from_fn(|column| spread(self.runs.iter().map(|run| run[column])))
    }
}

fn flags(varied: &[VariedFlag]) -> impl Iterator<Item = String> {
    varied.iter().map(|it| it.flag.clone())
}

fn to_table(varied: &[VariedFlag], combinations: &[Combination]) -> String {
    let heading =
        ["records/s", "spread", "payload/s", "p50", "p99", "spread", "CPU ns", "ratio", "failed"];
    let mut rows = vec![flags(varied).chain(heading.map(String::from)).collect()];
    for combination in combinations {
        let [rate, bytes, p50, p99, cpu, ratio, ..] = combination.spreads();
        let range = |[median, least, most]: [f64; 3]| {
            format!("{:.0}%", crate::result::per(most - least, median) * 100.0)
        };
        let figures = vec![
            show_rate(rate[0]),
            range(rate),
            show_bytes(bytes[0]),
            show_micros(p50[0]),
            show_micros(p99[0]),
            range(p99),
            show_rate(cpu[0]),
            format!("{:.2}", ratio[0]),
            show_count(combination.failed),
        ];
        rows.push([combination.values.clone(), figures].concat());
    }
    table(&rows)
}

/// Nothing needs quoting: every value has been parsed as a number or a codec.
fn to_csv(varied: &[VariedFlag], combinations: &[Combination]) -> String {
    let names =
        COLUMNS.iter().flat_map(|(name, _)| ["", "_min", "_max"].map(|s| format!("{name}{s}")));
    let counts = ["runs", "failed_or_unsent"].map(String::from);
    let mut rows = vec![Vec::from_iter(flags(varied).chain(counts).chain(names))];
    for combination in combinations {
        let counts = [combination.runs.len().to_string(), combination.failed.to_string()];
        let figures =
            combination.spreads().into_iter().flatten().map(|column| format!("{column:.2}"));
        rows.push(combination.values.iter().cloned().chain(counts).chain(figures).collect());
    }
    rows.iter().map(|row| row.join(",") + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spread_is_the_median_and_both_extremes() {
        assert_eq!(spread([7.0].into_iter()), [7.0; 3]);
        assert_eq!(spread([9.0, 1.0, 2.0].into_iter()), [2.0, 1.0, 9.0]);
        assert_eq!(spread([9.0, 1.0, 2.0, 4.0].into_iter()), [3.0, 1.0, 9.0]);
    }
}
