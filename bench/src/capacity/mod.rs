//! `capacity`: the highest rate that meets a latency goal, what limits it, and what a target needs.

mod bottleneck;
mod search;
mod sizing;

use std::time::Duration;

use search::{Probe, RateSearch, TrialGrade};

use crate::exit::{Exit, Failure};
use crate::load::{Keys, Load, LoadArgs, LoadLength, Pace};
use crate::output::note;
use crate::result::{Capacity, Limit, Measurement, RunResult};
use crate::run::{Harness, OutputArgs, RunOutcome, print_notices, sleep_unless_interrupted};
use crate::units::{self, MAX_RATE, show_micros, show_rate};

const FIRST_RATE: f64 = 1000.0;
const TRIAL: Duration = Duration::from_secs(3);
const WARMUP: Duration = Duration::from_millis(500);
/// Kafka averages a quota over eleven seconds, so a shorter trial can exceed it unthrottled.
const QUOTA_WINDOW: Duration = Duration::from_secs(12);
/// The bottleneck is diagnosed from a trial this far past the limit, where it shows clearly.
const OVERLOAD: f64 = 1.25;
/// A backlog that grows by this share of a trial's time means that the rate cannot last.
const BACKLOG_GROWTH: f64 = 0.03;
/// Growth of fewer seconds than this cannot be told from jitter.
const JITTER: f64 = 0.05;

#[derive(clap::Args)]
#[command(mut_arg("rate", |rate| rate.help("The first rate to try [default: 1000]")))]
#[command(mut_arg("duration", |time| time.help("The length of each trial [default: 3s]")))]
#[command(mut_arg("warmup", |time| time.help("Before each trial [default: 500ms]")))]
#[command(mut_args(|arg| match arg.get_long() {
    Some("steps" | "ramp" | "records" | "worker" | "start-at") => arg.hide(true),
    _ => arg,
}))]
pub struct CapacityArgs {
    /// The goal for the 99th percentile of latency, such as 10ms
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    p99: Duration,
    /// How long the best rate is held to confirm it [default: five trials]
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    hold: Option<Duration>,
    /// Never send faster than this
    #[arg(long, value_name = "N", value_parser = units::rate)]
    max_rate: Option<f64>,
    /// Work out what this many records per second need
    #[arg(long, value_name = "N", value_parser = units::rate)]
    target_rate: Option<f64>,
    /// How long records are kept, to size the disks, such as 7d
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    #[arg(requires = "target_rate")]
    retention: Option<Duration>,
    /// The share of capacity to leave unused at the target rate
    #[arg(long, value_name = "SHARE", value_parser = headroom, default_value = "30%")]
    #[arg(requires = "target_rate")]
    headroom: f64,
    #[command(flatten)]
    load: LoadArgs,
    #[command(flatten)]
    output: OutputArgs,
}

fn headroom(text: &str) -> Result<f64, String> {
    Some(units::ratio(text)?).filter(|&share| share < 1.0).ok_or("must be below 100%".into())
}

pub fn execute(args: &CapacityArgs) -> Result<Exit, Failure> {
    let mut flags = args.load.clone();
    let pace = &mut flags.pace;
    let refused = [
        (
            "--worker",
            pace.worker.is_some(),
            "give each worker `run --steps`, and merge the results",
        ),
        ("--start-at", pace.start_at.is_some(), "it is for workers"),
        ("--steps", !pace.steps.is_empty(), "it chooses the rates"),
        ("--ramp", pace.ramp.is_some(), "it chooses the rates"),
        ("--records", pace.records.is_some(), "--duration sets the length of a trial"),
    ];
    if let Some((flag, _, advice)) = refused.iter().find(|(_, given, _)| *given) {
        return Err(Failure::usage(format!("capacity does not take {flag}: {advice}")));
    }
    let first_rate = *pace.rate.get_or_insert(FIRST_RATE);
    let trial = *pace.duration.get_or_insert(TRIAL);
    pace.warmup.get_or_insert(WARMUP);
    let load = Load::new(&flags)?;
    let outputs = args.output.prepare(&load.inputs)?;
    print_notices(&load);
    let trials = TrialRunner {
        harness: Harness::new(&load)?,
        load,
        goal_us: args.p99.as_micros() as u64,
        trial,
        hold: args.hold.unwrap_or(trial * 5),
        ceiling: args.max_rate.unwrap_or(MAX_RATE),
        curve: Vec::new(),
        throttled: false,
    };
    let mut outcome = trials.search(first_rate)?;
    add_sizing(args, &mut outcome.result);
    outputs.publish(&outcome)
}

fn add_sizing(args: &CapacityArgs, result: &mut RunResult) {
    let (Some(rate), Some(max_rate)) = (args.target_rate, result.max_rate) else { return };
    let target = sizing::SizingTarget { rate, headroom: args.headroom, retention: args.retention };
    let sizing = (max_rate > 0.0).then(|| sizing::size(&target, max_rate, result));
    let Some(capacity) = &mut result.capacity else { return };
    capacity.sizing = sizing;
    if result.limited_by != Some(Limit::Cluster) {
        let caveat =
            "The cluster as a whole was not the limit, so the sizing errs on the large side.";
        capacity.evidence.push(caveat.into());
    }
}

struct TrialRunner {
    harness: Harness,
    load: Load,
    goal_us: u64,
    trial: Duration,
    hold: Duration,
    ceiling: f64,
    curve: Vec<Measurement>,
    /// The last trial ran into a quota.
    throttled: bool,
}

impl TrialRunner {
    fn search(mut self, first_rate: f64) -> Result<RunOutcome, Failure> {
        let mut search = RateSearch::new(first_rate, self.ceiling);
        let (mut best, mut failure, mut last) = (None, None, RunOutcome::default());
        while let Some(probe) = search.next() {
            let grade;
            (last, grade) = self.run(probe)?;
            let result = &last.result;
            let failed_verification = result.verification.is_some_and(|found| !found.passed());
            if result.interrupted || failed_verification || !result.missed_goals.is_empty() {
                break;
            }
            search.record(probe, grade);
            match grade {
                TrialGrade::Met => best = Some(last.clone()),
                _ if search.lowest_failure() == Some(probe.rate) => {
                    failure = Some((last.clone(), grade))
                }
                _ => {}
            }
        }
        let finished = search.next().is_none();
        let (limited_by, evidence) = match failure {
            Some((failure, grade)) => {
                let overload =
                    finished && search.best().is_some() && grade != TrialGrade::Throttled;
                self.diagnose(failure, overload).map(|(limit, evidence)| (Some(limit), evidence))?
            }
            None if finished => {
                (Some(Limit::Generator), vec!["Even --max-rate met the goal.".into()])
            }
            None => (None, vec!["The search ended before any rate failed.".into()]),
        };

        let mut outcome = best.filter(|_| search.best().is_some()).unwrap_or(last.clone());
        let result = &mut outcome.result;
        result.interrupted = last.result.interrupted;
        if !finished {
            result.verification = last.result.verification;
            result.missed_goals = last.result.missed_goals;
        }
        if search.best().is_none() {
            result.missed_goals.push("no rate was found that meets --p99".into());
        }
        result.steps = self.curve;
        result.max_rate = Some(search.best().map_or(0.0, |best| best.rate));
        result.limited_by = limited_by;
        result.capacity = Some(Capacity {
            goal_p99_us: self.goal_us,
            confirmed: finished,
            evidence,
            sizing: None,
        });
        Ok(outcome)
    }

    /// Reads the lowest failure, or with `overload`, a trial somewhat past it.
    fn diagnose(
        &mut self,
        mut failure: RunOutcome,
        overload: bool,
    ) -> Result<(Limit, Vec<String>), Failure> {
        if overload {
            let rate = failure.result.measured.planned_rate.unwrap_or(0.0) * OVERLOAD;
            let (overloaded, grade) =
                self.run(Probe { rate: rate.min(self.ceiling), held: false })?;
            if grade != TrialGrade::Met && !overloaded.result.interrupted {
                failure = overloaded;
            }
        }
        Ok(bottleneck::diagnose(&failure, self.goal_us, self.load.keys != Keys::None))
    }

    fn run(&mut self, probe: Probe) -> Result<(RunOutcome, TrialGrade), Failure> {
        if self.throttled {
            self.hold = self.hold.max(QUOTA_WINDOW);
            note("Resting until the quota has forgotten the last trial.");
            sleep_unless_interrupted(QUOTA_WINDOW);
        }
        let time = if probe.held { self.hold } else { self.trial };
        (self.load.pace, self.load.length) = (Pace::Steady(probe.rate), LoadLength::Time(time));
        let outcome = self.harness.drive(&self.load, false)?;
        let grade = classify(&outcome.result, time, self.goal_us);
        let measured = &outcome.result.measured;
        if !outcome.result.interrupted {
            note(format_args!(
                "{:>11} records/s for {time:?}: p99 {}, {}",
                show_rate(probe.rate),
                show_micros(measured.latency_us.quantile(0.99) as f64),
                grade.describe()
            ));
            self.curve.push(measured.clone());
        }
        self.throttled = grade == TrialGrade::Throttled;
        Ok((outcome, grade))
    }
}

fn classify(result: &RunResult, time: Duration, goal_us: u64) -> TrialGrade {
    let (measured, time) = (&result.measured, time.as_secs_f64());
    // A backlog delays the last record more than most. Unlike a brief stall, it delays many.
    let latency = |share| measured.latency_us.quantile(share) as f64 / 1e6;
    let growth = (measured.seconds - time).min(latency(0.95)) - latency(0.25);
    let sustained = growth <= JITTER.max(time * BACKLOG_GROWTH);
    match measured.goal_latency_us(0.99).map(|p99| p99 <= goal_us) {
        _ if result.brokers.iter().any(|broker| broker.throttled_ms > 0) => TrialGrade::Throttled,
        _ if !result.errors.is_empty() || result.transactions.failed > 0 => TrialGrade::Overloaded,
        Some(true) if sustained => TrialGrade::Met,
        Some(quick) if quick || sustained => TrialGrade::Slow,
        _ => TrialGrade::Overloaded,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_must_be_quick_and_leave_no_backlog() {
        let grade = |latencies_ms: [u64; 2], seconds| {
            let mut result = RunResult::new();
            result.measured.latency_us =
                latencies_ms.map(|ms| (ms * 1000, 50)).into_iter().collect();
            result.measured.seconds = seconds;
            classify(&result, Duration::from_secs(3), 500_000)
        };
        assert_eq!(grade([400, 400], 3.4), TrialGrade::Met);
        assert_eq!(grade([10, 10], 3.4), TrialGrade::Met);
        assert_eq!(grade([600, 600], 3.6), TrialGrade::Slow);
        assert_eq!(grade([100, 400], 3.4), TrialGrade::Slow);
        assert_eq!(grade([600, 2000], 5.0), TrialGrade::Overloaded);
    }
}
