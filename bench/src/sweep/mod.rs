//! `sweep`: a load for each combination of some settings, with repeats.

mod figures;
mod grid;

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::exit::{Exit, Failure};
use crate::load::{Load, LoadArgs, Sources};
use crate::output::{Output, escaped, note, prepare_all, publish};
use crate::result::{Combination, RunResult, SweepResult, to_json};
use crate::run::{Goals, Harness, OutputArgs, RunOutcome, exit_for, print_notices};
use crate::units::show_rate;
use crate::{html, tables};
use grid::{VariedFlag, varied_flag};

#[derive(clap::Args)]
pub struct SweepArgs {
    /// A flag and its values, such as linger=0,1ms. Repeatable. The flags are compression,
    /// linger, batch-size, record-size, shards, txn-records, rate, producers, acks, partitions,
    /// subscriptions and consumers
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
    #[command(flatten)]
    output: OutputArgs,
}

impl SweepArgs {
    fn varies(&self, flag: &str) -> bool {
        self.vary.iter().any(|it| it.flag == flag)
    }
}

pub fn execute(args: &SweepArgs) -> Result<Exit, Failure> {
    let (grid, sources) = (grid::grid(&args.vary, &args.load)?, Sources::read(&args.load)?);
    let varied = args.vary.iter().map(|it| it.flag.clone()).collect();
    let (mut sweep, mut loads) = (SweepResult { varied, ..SweepResult::default() }, Vec::new());
    for (values, flags) in grid {
        let mut load = grid::load_of(&flags, &sources, args.varies("partitions"))?;
        args.goals.apply_to(&mut load)?;
        loads.push(load);
        sweep.combinations.push(Combination { values, ..Combination::default() });
    }
    let flags =
        [("--csv", &args.csv), ("--json", &args.output.json), ("--html", &args.output.html)];
    let outputs = prepare_all(flags, &sources.inputs)?;
    print_notices(&loads[0]);
    let mut harness = Harness::new(&mut loads[0].clone())?;
    loads.iter().try_for_each(|load| harness.check(load, args.varies("partitions")))?;
    drop(harness);
    let ran = run_all(args, &mut loads, &mut sweep);
    sweep.combinations.retain(|combination| combination.runs > 0);
    if !sweep.combinations.is_empty() {
        write(&sweep, outputs)?;
    }
    ran
}

/// The outputs are for CSV, JSON and HTML.
pub fn write(sweep: &SweepResult, outputs: [Option<Output>; 3]) -> Result<(), Failure> {
    let forms: [fn(&SweepResult) -> String; 3] = [figures::to_csv, to_json, html::render_sweep];
    let texts =
        outputs.iter().zip(forms).filter_map(|(to, form)| Some((to.as_ref()?, form(sweep))));
    let mut summary = tables::to_text(&tables::sweep(sweep));
    for Combination { values, remarks, .. } in &sweep.combinations {
        let line = |remark| escaped(format_args!("{}: {remark}", values.join(" "))) + "\n";
        summary.extend(BTreeSet::from_iter(remarks).into_iter().map(line));
    }
    publish(&Vec::from_iter(texts), &[], &summary)
}

fn run_all(args: &SweepArgs, loads: &mut [Load], sweep: &mut SweepResult) -> Result<Exit, Failure> {
    let (mut exit, total) = (Exit::Success, loads.len() * args.repeats as usize);
    for number in 0..total {
        let index = number % loads.len();
        let mut outcome = Harness::new(&mut loads[index])?.drive(&loads[index], false)?;
        let missed = args.goals.missed(&outcome.result).into_iter().chain(outcome.cut_short.take());
        outcome.result.missed_goals.extend(missed);
        let (result, remarks) = (&outcome.result, remarks(&outcome));
        let rate = show_rate(result.measured.records_per_sec);
        let ending = if result.interrupted { ", interrupted and left out" } else { "" };
        let values = sweep.combinations[index].values.join(" ");
        note(format_args!("[{}/{total}] {values}: {rate} records/s{ending}", number + 1));
        remarks.iter().for_each(|remark| note(format_args!("  {remark}")));

        // Such a sweep asks which rates are too high, so one that is gives an answer and not a failure.
        let fell_behind = result.shortfall().or(result.unread()).is_some() && !args.varies("rate");
        exit = exit.max(if fell_behind { Exit::Failed } else { exit_for(result) });
        if result.interrupted {
            break;
        }
        figures::add_run(&mut sweep.combinations[index], result);
        sweep.combinations[index].remarks.extend(remarks);
        describe(sweep, result, number == 0);
    }
    Ok(exit)
}

fn remarks(RunOutcome { result, first_errors, .. }: &RunOutcome) -> Vec<String> {
    let mut remarks = Vec::from_iter(first_errors.values().map(|error| format!("error: {error}")));
    remarks.extend(result.missed_goals.iter().map(|goal| format!("missed: {goal}")));
    let unverified = result.verification.filter(|found| !found.passed());
    remarks.extend(unverified.map(|found| format!("failed: {found:?}")));
    if result.measured.generator_behind {
        remarks.push("warning: the generator fell behind its plan".into());
    }
    remarks.extend(result.warnings().into_iter().map(|warning| format!("warning: {warning}")));
    remarks.into_iter().chain(result.shortfall()).chain(result.unread()).collect()
}

fn describe(sweep: &mut SweepResult, run: &RunResult, is_first: bool) {
    if is_first {
        (sweep.format, sweep.started_at_ms) = (run.format, run.started_at_ms);
        (sweep.version, sweep.config) = (run.version.clone(), run.config.clone());
        (sweep.cluster_id, sweep.command) = (run.cluster_id.clone(), run.command.clone());
    }
    sweep.config.retain(|key, value| run.config.get(key) == Some(value));
}
