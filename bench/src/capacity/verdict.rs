//! Runs the search, and names what limits the rate only as far as the trials show it.

use super::bottleneck::{NOTABLE, Reason, suspect};
use super::grade::LatencyGoals;
use super::log::{TrialKind, TrialLog, Trials, delivered, has_errors, rate_of};
use super::more_clients::{Finding, try_more};
use crate::result::{Limit, Measurement, TrialGrade};
use crate::run::RunOutcome;
use crate::units::{show_count, show_micros, show_rate, show_share};

/// A range whose ends are further apart than this factor is no answer.
const WIDEST_RANGE: f64 = 2.0;
/// If the cluster took this many times the rate that missed the goal, it did not lack capacity.
const FAR_BELOW: f64 = 4.0;
/// Senders that wait for commits for this share of the time are held up by them.
const MOSTLY: f64 = 0.5;
/// A record has queued if it took this many times the p99 of the best rate.
const QUEUED: u64 = 3;
/// How often the limit may be found to have risen.
const MAX_ROUNDS: usize = 3;

pub struct Verdict {
    pub limit: Limit,
    pub evidence: Vec<String>,
}

pub struct Investigation {
    pub log: TrialLog,
    pub goals: LatencyGoals,
    pub is_keyed: bool,
}

impl Investigation {
    /// `None` if the trials were cut short.
    pub fn run(&mut self, trials: &mut impl Trials) -> Option<Verdict> {
        for _ in 0..MAX_ROUNDS {
            while let Some(probe) = self.log.search.next() {
                self.log.run(trials, probe, TrialKind::Search)?;
            }
            if !self.log.search.is_settled() {
                break;
            } else if let Some(verdict) = self.conclude(trials)? {
                return Some(verdict);
            }
        }
        Some(inconclusive(format!(
            "The answer kept changing over {} trials. Try a quieter host and cluster, or a longer \
             --duration.",
            self.log.trials.len()
        )))
    }

    /// `Some(None)` if a further trial has reopened the search.
    fn conclude(&mut self, trials: &mut impl Trials) -> Option<Option<Verdict>> {
        let log = &self.log;
        let (Some([low, _]), Some(best)) = (log.range(), log.best()) else {
            return Some(Some(self.without_a_pass()?));
        };
        let Some(rate) = log.search.telling_failure() else {
            let evidence = vec!["Even --max-rate met the goal, so no limit was reached.".into()];
            return Some(Some(Verdict { limit: Limit::Generator, evidence }));
        };
        let high = log.search.high().unwrap_or(log.search.ceiling);
        let (failure, trial) =
            log.own().rfind(|it| !it.1.passed && rate_of(&it.0) == rate)?.clone();
        let unqueued = best.result.measured.latency_us.quantile(0.99).saturating_mul(QUEUED);
        let quick_us = unqueued.min(self.goals.p99.unwrap_or(u64::MAX));
        let suspect = suspect(&failure, (trial.grade, &self.goals), quick_us, self.is_keyed);

        let doubt = self.doubt([low, high], &failure).filter(|_| suspect.0 != Limit::Quota);
        let (limit, sentences) = match (doubt, suspect.0) {
            (Some(doubt), _) => (Limit::Inconclusive, vec![doubt]),
            (_, Limit::Partition | Limit::Broker | Limit::Cluster) => {
                let finding = match log.search.has_overloaded() {
                    true => try_more(&mut self.log, trials, TrialKind::MoreProducers, high)?,
                    false => Finding::Unclear(
                        "Writes kept up with every rate that was tried, so nothing was shown to be \
                         full. Raise --max-rate, or --consumers if readers fell behind.".into(),
                    ),
                };
                let Some(found) = of_writes(suspect, finding, &failure) else { return Some(None) };
                found
            }
            (_, Limit::Consumers) if trial.grade == TrialGrade::ReadsBehind => {
                match try_more(&mut self.log, trials, TrialKind::MoreReaders, high)? {
                    Finding::LimitHasRisen => return Some(None),
                    Finding::DidNotHelp(why) => {
                        (Limit::Cluster, vec!["Reads fell behind first.".into(), why])
                    }
                    Finding::Helped(why) | Finding::Unclear(why) => {
                        (suspect.0, vec![suspect.1, why])
                    }
                }
            }
            (_, limit) => (limit, vec![suspect.1]),
        };
        let evidence = [vec![describe(&failure)], sentences, remarks(&failure, limit)].concat();
        Some(Some(Verdict { limit, evidence }))
    }

    /// Why the range is no measure of anything's capacity, if it is not.
    fn doubt(&self, [low, high]: [f64; 2], failure: &RunOutcome) -> Option<String> {
        let fastest = self.log.fastest()?;
        Some(if delivered(fastest) > high * FAR_BELOW {
            format!(
                "The goal was missed at {} records/s, yet the cluster took {}, with {}. So it did \
                 not lack capacity. Try a quieter host, a longer --duration or a looser goal.",
                show_rate(high),
                show_rate(delivered(fastest)),
                latencies(&fastest.result.measured),
            )
        } else if high > low * WIDEST_RANGE {
            format!(
                "Trials from {} to {} records/s both passed and failed. Try a quieter host and \
                 cluster, a longer --duration or a looser goal.",
                show_rate(low),
                show_rate(high),
            )
        } else if has_errors(failure) {
            "There were errors, which are no sign of a full cluster. Remove their cause.".into()
        } else {
            return None;
        })
    }

    fn without_a_pass(&self) -> Option<Verdict> {
        let p99 = |it: &RunOutcome| it.result.measured.goal_latency_us(0.99).unwrap_or(u64::MAX);
        let failures = self.log.own().rev().filter(|(_, trial)| !trial.passed);
        let (closest, trial) = failures.min_by_key(|(outcome, _)| p99(outcome))?;
        let (limit, sentence) = match suspect(closest, (trial.grade, &self.goals), 0, self.is_keyed)
        {
            reason @ (Limit::Quota, _) => reason,
            _ => (
                Limit::Inconclusive,
                "No rate kept to the goal. Try a quieter host or a looser goal, or look at any \
                 errors, the linger and the transactions' length."
                    .into(),
            ),
        };
        let evidence = [vec![describe(closest), sentence], remarks(closest, limit)].concat();
        Some(Verdict { limit, evidence })
    }
}

/// The limit, after a trial with more producers. `None` if that has reopened the search.
fn of_writes(
    (suspect, reason): Reason,
    finding: Finding,
    failure: &RunOutcome,
) -> Option<(Limit, Vec<String>)> {
    Some(match finding {
        Finding::LimitHasRisen => return None,
        Finding::Helped(why) if failure.utilization.between_transactions >= MOSTLY => {
            (Limit::Commits, vec![why])
        }
        Finding::Helped(why) if suspect != Limit::Broker => {
            (Limit::Connection, vec![why, "Raise --producers, or send larger requests.".into()])
        }
        Finding::Unclear(why) if suspect == Limit::Cluster => (Limit::Inconclusive, vec![why]),
        Finding::Helped(why) | Finding::DidNotHelp(why) | Finding::Unclear(why) => {
            (suspect, vec![reason, why])
        }
    })
}

pub fn inconclusive(sentence: String) -> Verdict {
    Verdict { limit: Limit::Inconclusive, evidence: vec![sentence] }
}

fn describe(trial: &RunOutcome) -> String {
    let [asked, found] = [rate_of(trial), delivered(trial)].map(show_rate);
    format!(
        "Asked for {asked} records/s, it delivered {found}, with {}.",
        latencies(&trial.result.measured)
    )
}

pub fn latencies(measured: &Measurement) -> String {
    let p99 = show_micros(measured.latency_us.quantile(0.99) as f64);
    match measured.end_to_end_us(0.99) {
        Some(end_to_end) => {
            format!("a p99 of {p99}, and {} from end to end", show_micros(end_to_end))
        }
        None => format!("a p99 of {p99}"),
    }
}

fn remarks(trial: &RunOutcome, limit: Limit) -> Vec<String> {
    let (result, waited) = (&trial.result, trial.utilization.between_transactions);
    let mut remarks = Vec::new();
    if let Some((name, count)) = result.errors.iter().max_by_key(|(_, count)| **count) {
        remarks.push(format!("{} records failed with {name}.", show_count(*count)));
    }
    remarks.extend(
        trial.first_errors.get("readers").map(|error| format!("A reader failed: {error}.")),
    );
    if waited >= NOTABLE {
        let remedy = match (limit, &result.atomic) {
            (Limit::Commits, Some(_)) => ": try more --callers",
            (Limit::Commits, None) => ": try larger transactions or more --producers",
            _ => "",
        };
        remarks.push(format!(
            "Senders waited for commits {} of the time{remedy}.",
            show_share(waited)
        ));
    }
    if result.measured.generator_behind && limit != Limit::Generator {
        remarks.push(
            "The generator fell behind too, so a busy host may have lowered the rate.".into(),
        );
    }
    remarks
}
