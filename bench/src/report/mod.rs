//! `report`: merges the results of workers, compares a result with a baseline, and sizes it.

mod compare;
mod merge;

use std::path::{Path, PathBuf};

use crate::capacity::SizingArgs;
use crate::exit::{Exit, Failure};
use crate::output::{Input, note};
use crate::result::{RunResult, Stored};
use crate::run::{OutputArgs, Outputs};
use crate::sweep;
use crate::units::{self, show_rate};
use compare::Comparison;
use merge::{MAX_WORKERS, merge};

/// Workers that start further apart than this get a warning.
const SKEW_MS: u64 = 1000;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// A JSON result, or one from each worker of a load
    #[arg(required = true, value_name = "FILE")]
    results: Vec<PathBuf>,
    /// A result to compare with. Repeat it for the workers of one load
    #[arg(long, value_name = "FILE")]
    baseline: Vec<PathBuf>,
    /// Exit with 1 if the rate, p99 or failures are worse than the baseline's by more, such as 10%
    #[arg(long, value_name = "SHARE", value_parser = units::ratio, requires = "baseline")]
    max_regression: Option<f64>,
    #[command(flatten)]
    sizing: SizingArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn execute(args: &ReportArgs) -> Result<Exit, Failure> {
    let results = args.results.iter().map(|path| Input::new("a result", path));
    let baseline = args.baseline.iter().map(|path| Input::new("--baseline", path));
    let inputs = Vec::from_iter(results.chain(baseline));
    let outputs = args.output.prepare(&inputs)?;
    let stands_alone =
        args.results.len() == 1 && args.baseline.is_empty() && args.sizing.target_rate.is_none();
    let mut result = match Stored::read(&args.results[0])? {
        Stored::Sweep(sweep) if stands_alone => {
            let Outputs { json, html } = outputs;
            return sweep::write(&sweep, [None, json, html]).map(|()| Exit::Success);
        }
        first => merge_all(first, &args.results)?,
    };
    args.sizing.add_to(&mut result)?;
    if args.baseline.is_empty() {
        return outputs.write(&result, [], "");
    }
    let baseline =
        Stored::read(&args.baseline[0]).and_then(|first| merge_all(first, &args.baseline));
    let baseline = baseline.map_err(|failure| failure.about("--baseline"))?;
    if baseline.capacity.is_some() != result.capacity.is_some() {
        return Err(Failure::usage("--baseline: a capacity result compares only with another"));
    }
    let comparison = Comparison { baseline: &baseline, result: &result };
    let table = format!("\n{comparison}");
    let regressions = args.max_regression.map(|allowed| comparison.regressions(allowed));
    result.missed_goals.extend(regressions.into_iter().flatten());
    outputs.write(&result, [], &table)
}

fn load_of(stored: Stored, path: &Path) -> Result<RunResult, Failure> {
    stored.into_load().map_err(|why| Failure::usage(why).about(path.display()))
}

/// One file or more, as one result. The first has been read.
fn merge_all(first: Stored, paths: &[PathBuf]) -> Result<RunResult, Failure> {
    if paths.len() > MAX_WORKERS {
        return Err(Failure::usage(format!("at most {MAX_WORKERS} files can be merged")));
    }
    let mut whole = load_of(first, &paths[0])?;
    let mut last_start = whole.started_at_ms;
    for path in &paths[1..] {
        let part = load_of(Stored::read(path)?, path)?;
        last_start = last_start.max(part.started_at_ms);
        merge(&mut whole, part).map_err(|why| {
            Failure::usage(format!(
                "cannot merge {} with {}: {why}",
                paths[0].display(),
                path.display()
            ))
        })?;
    }
    let (given, of) = (whole.workers.indexes.len(), whole.workers.of as usize);
    if given < of {
        note(format_args!("warning: this is only part of a load: {given} of {of} workers"));
    }
    let skew_ms = last_start - whole.started_at_ms;
    if skew_ms > SKEW_MS {
        let seconds = show_rate(skew_ms as f64 / 1000.0);
        note(format_args!(
            "warning: the workers started {seconds} s apart, which lowers the merged rates: \
             give them one --start-at, and check their clocks"
        ));
    }
    Ok(whole)
}
