//! `capacity`: the highest rate that meets a latency goal, what limits it, and what a target needs.

mod answer;
mod bottleneck;
mod grade;
mod log;
mod more_clients;
mod search;
mod sizing;
#[cfg(test)]
mod tests;
mod trials;
mod verdict;

use std::time::Duration;

use crate::exit::{Exit, Failure};
use crate::load::{Load, LoadArgs, LoadLength, Pace, Reading, Sources, needs_readers};
use crate::run::{Goals, OutputArgs, RunOutcome, print_notices};
use crate::units::{self, MAX_RATE, Rate};
use grade::LatencyGoals;
use log::TrialLog;
use search::RateSearch;
pub use sizing::SizingArgs;
use trials::{TrialRunner, TrialTimes};
use verdict::Investigation;

const FIRST_RATE: f64 = 1000.0;
const TRIAL: Duration = Duration::from_secs(3);
const WARMUP: Duration = Duration::from_millis(500);
const REPEATS: u32 = 3;

#[derive(clap::Args)]
#[command(mut_arg("rate", |rate| rate.help("The first rate to try [default: 1000]")))]
#[command(mut_arg("duration", |time| time.help("The length of each trial [default: 3s]")))]
#[command(mut_arg("warmup", |time| time.help("Before each trial [default: 500ms]")))]
#[command(mut_args(|arg| match arg.get_long() {
    Some("steps" | "ramp" | "records" | "worker" | "start-at" | "backlog") => arg.hide(true),
    _ => arg,
}))]
pub struct CapacityArgs {
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    sizing: SizingArgs,
    #[command(flatten)]
    load: LoadArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Args)]
struct SearchArgs {
    /// The goal for the 99th percentile of latency, such as 10ms
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    #[arg(required_unless_present_any = ["e2e_p99", "workload"])]
    p99: Option<Duration>,
    /// The same from the planned send time to the read
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    e2e_p99: Option<Duration>,
    /// How long the best rate is held, each time [default: five trials]
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    hold: Option<Duration>,
    /// How many times the best rate must be held, and the next one must fail
    #[arg(long, value_name = "N", default_value_t = REPEATS)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100))]
    repeats: u32,
    /// Never send faster than this
    #[arg(long, value_name = "N", value_parser = units::rate)]
    max_rate: Option<Rate>,
}

pub fn execute(args: &CapacityArgs) -> Result<Exit, Failure> {
    let sources = Sources::read(&args.load)?;
    let outputs = args.output.prepare(&sources.inputs)?;
    let mut outcome = search(&args.search, &args.load, &sources, ("capacity", "--e2e-p99"))?;
    let result = &mut outcome.result;
    // Bytes and multiples cannot be checked sooner, and a search is too long to throw away.
    if let Err(failure) = args.sizing.add_to(result) {
        result.missed_goals.push(failure.message);
    }
    outputs.publish(&outcome)
}

/// For `run`, where a workload's rate of 0 asks for the highest that can be sustained.
pub fn search_workload(
    flags: &LoadArgs,
    sources: &Sources,
    goals: &Goals,
) -> Result<RunOutcome, Failure> {
    let mut flags = flags.clone();
    // There, `--duration` is the time for which the rate is measured.
    let hold = flags.pace.duration.map(|total| total / REPEATS);
    flags.pace.duration = hold.map(|hold| hold.min(TRIAL));
    let args = SearchArgs {
        p99: goals.max_p99,
        e2e_p99: goals.max_e2e_p99,
        hold,
        repeats: REPEATS,
        max_rate: None,
    };
    search(
        &args,
        &flags,
        sources,
        ("a search, which a producerRate of 0 asks for,", "--max-e2e-p99"),
    )
}

/// The names are those that errors give the search and its end-to-end goal.
fn search(
    args: &SearchArgs,
    flags: &LoadArgs,
    sources: &Sources,
    (name, goal_name): (&str, &str),
) -> Result<RunOutcome, Failure> {
    refuse_other_paces(flags, sources, name)?;
    let mut flags = flags.clone();
    let (pace, workload) = (&mut flags.pace, sources.workload.as_ref());
    let trial = pace.duration.unwrap_or(TRIAL);
    let measured = workload.and_then(|it| it.duration).filter(|_| pace.duration.is_none());
    let times = TrialTimes {
        trial,
        hold: args.hold.or(measured.map(|total| total / args.repeats)).unwrap_or(trial * 5),
        first_warmup: workload.map(|it| it.warmup).filter(|_| pace.warmup.is_none()),
    };
    pace.warmup.get_or_insert(WARMUP);
    let has_own_rate =
        pace.rate.is_some() || !flags.topics.topic_rate.is_empty() || sources.has_rate();
    if !has_own_rate {
        pace.rate = Some(Rate::Records(FIRST_RATE));
    }
    let mut load = Load::new(&flags, sources)?;
    load.length = LoadLength::Time(trial);
    let Pace::Steady(first_rate) = load.pace else { unreachable!("other paces are refused") };
    let ceiling = args.max_rate.map_or(Ok(MAX_RATE), |rate| rate.records(|| load.mean_size()));
    let ceiling = ceiling.map_err(|why| Failure::usage(why).about("--max-rate"))?;
    if let Some(goal) = args.e2e_p99 {
        load.reading.as_mut().ok_or_else(|| needs_readers(goal_name))?.allow(goal);
    }
    let micros = |goal: Option<Duration>| goal.map(|time| (time.as_micros() as u64).max(1));
    let goals = LatencyGoals {
        p99: micros(args.p99),
        end_to_end_p99: micros(args.e2e_p99),
        fetch_wait: load.reading.as_ref().map_or(Duration::ZERO, Reading::fetch_wait),
    };

    print_notices(&load);
    let mut investigation = Investigation {
        log: TrialLog::new(RateSearch::new(first_rate, ceiling, args.repeats)),
        goals,
        is_keyed: load.records.is_keyed(),
    };
    let mut trials = TrialRunner::new(load, goals, times)?;
    let verdict = investigation.run(&mut trials);
    let given_rate = has_own_rate.then_some(first_rate);
    answer::assemble(&investigation, verdict, trials.ending.take(), (args.repeats, given_rate))
}

fn refuse_other_paces(flags: &LoadArgs, sources: &Sources, name: &str) -> Result<(), Failure> {
    let pace = &flags.pace;
    let has_backlog = flags.consumers.backlog.is_some()
        || sources.workload.as_ref().is_some_and(|it| it.backlog.is_some());
    let refused = [
        (
            "--worker",
            pace.worker.is_some(),
            "give each worker `run --steps`, and merge the results",
        ),
        ("--start-at", pace.start_at.is_some(), "it is for workers"),
        ("--steps", !pace.steps.is_empty(), "it chooses the rates"),
        ("--ramp", pace.ramp.is_some(), "it chooses the rates"),
        ("--records", pace.records.is_some(), "--duration sets its length"),
        ("--backlog or consumerBacklogSizeGB", has_backlog, "drain one with `run` at a given rate"),
    ];
    match refused.iter().find(|(_, given, _)| *given) {
        Some((flag, _, advice)) => {
            Err(Failure::usage(format!("{name} does not take {flag}: {advice}")))
        }
        None => Ok(()),
    }
}
