//! Drives the loads that a search asks for.

use std::time::Duration;

use super::grade::LatencyGoals;
use super::log::{TrialKind, Trials};
use super::search::Probe;
use super::verdict::latencies;
use crate::exit::Failure;
use crate::load::{Load, LoadLength, MAX_THREADS, Pace, TransactionSize};
use crate::output::note;
use crate::result::{Trial, TrialGrade};
use crate::run::{Harness, RunOutcome, sleep_unless_interrupted};
use crate::units::show_rate;

/// Kafka averages a quota over eleven seconds, so a shorter trial can exceed it unthrottled.
const QUOTA_WINDOW: Duration = Duration::from_secs(12);
/// How many times the clients to try, in order of preference.
const FACTORS: [u32; 3] = [4, 3, 2];

pub struct TrialTimes {
    pub trial: Duration,
    pub hold: Duration,
    /// For the first trial, in place of the load's own.
    pub first_warmup: Option<Duration>,
}

pub struct TrialRunner {
    harness: Harness,
    load: Load,
    goals: LatencyGoals,
    times: TrialTimes,
    last: Option<Trial>,
    /// What ended the search early.
    pub ending: Option<Result<RunOutcome, Failure>>,
}

impl TrialRunner {
    pub fn new(mut load: Load, goals: LatencyGoals, times: TrialTimes) -> Result<Self, Failure> {
        let harness = Harness::new(&mut load)?;
        Ok(Self { harness, load, goals, times, last: None, ending: None })
    }

    /// The load with as many more clients as this kind of trial can have.
    fn with_more(&self, kind: TrialKind) -> Option<Load> {
        if !matches!(kind, TrialKind::MoreProducers | TrialKind::MoreReaders) {
            return None;
        }
        let partitions: u32 = self.harness.topics.iter().map(|topic| topic.partitions).sum();
        FACTORS.into_iter().find_map(|factor| {
            let mut load = self.load.clone();
            load.producers *= factor;
            load.threads *= if load.local { factor } else { 1 };
            if let Some((_, rule)) = &mut load.transactions
                && let TransactionSize::Units { callers, .. } = &mut rule.size
            {
                *callers *= factor;
            }
            if kind == TrialKind::MoreReaders {
                let reading =
                    load.reading.as_mut().filter(|it| it.consumers * factor <= partitions)?;
                reading.consumers *= factor;
                reading.fetch.partition_bytes =
                    reading.fetch.partition_bytes.saturating_mul(factor as i32);
            }
            (load.threads <= MAX_THREADS && self.harness.limits.holds(&load)).then_some(load)
        })
    }

    fn drive(&mut self, probe: Probe, kind: TrialKind) -> Result<(RunOutcome, Trial), Failure> {
        if self.last.is_some_and(|last| last.grade == TrialGrade::Throttled) {
            self.times.hold = self.times.hold.max(QUOTA_WINDOW);
            note("Resting until the quota has forgotten the last trial.");
            sleep_unless_interrupted(QUOTA_WINDOW);
        }
        let more = self.with_more(kind);
        let more_producers = more.as_ref().map(|load| load.producers);
        let more_readers = self.more(kind).filter(|_| kind == TrialKind::MoreReaders);
        let mut load = more.unwrap_or_else(|| self.load.clone());
        let time = if probe.held { self.times.hold } else { self.times.trial };
        (load.pace, load.length) = (Pace::Steady(probe.rate), LoadLength::Time(time));
        load.warmup = match kind {
            TrialKind::Search => self.times.first_warmup.take().unwrap_or(load.warmup),
            _ => Duration::ZERO,
        };
        let had_more = self.last.is_some_and(|last| last.more_producers.is_some());
        if probe.held || had_more != more_producers.is_some() {
            self.harness.reconnect(&load)?;
        }
        let outcome = self.harness.drive(&load, false)?;
        let grade = self.goals.grade(&outcome.result, time);
        let trial = Trial {
            passed: grade == TrialGrade::Met,
            grade,
            held: probe.held,
            more_producers,
            more_readers,
        };
        self.last = Some(trial);
        if !outcome.result.interrupted {
            let (rate, latencies) = (show_rate(probe.rate), latencies(&outcome.result.measured));
            note(format_args!(
                "{rate:>11} records/s for {time:?}, with {latencies}: {}",
                trial.describe()
            ));
        }
        Ok((outcome, trial))
    }
}

impl Trials for TrialRunner {
    fn more(&self, kind: TrialKind) -> Option<u32> {
        let load = self.with_more(kind)?;
        let reading = load.reading.filter(|_| kind == TrialKind::MoreReaders);
        Some(reading.map_or(load.producers, |it| it.consumers * it.subscriptions))
    }

    fn run(&mut self, probe: Probe, kind: TrialKind) -> Option<(RunOutcome, Trial)> {
        let is_sound = |RunOutcome { result, .. }: &RunOutcome| {
            let is_verified = result.verification.is_none_or(|found| found.passed());
            is_verified && !result.interrupted && result.missed_goals.is_empty()
        };
        match self.drive(probe, kind) {
            Ok((outcome, trial)) if is_sound(&outcome) => return Some((outcome, trial)),
            ending => self.ending = Some(ending.map(|(outcome, _)| outcome)),
        }
        None
    }
}
