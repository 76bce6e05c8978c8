//! Runs the search, and names what limits the rate only as far as the trials show it.

use super::bottleneck::{NOTABLE, Reason, busy_generator, suspect};
use super::grade::LatencyGoals;
use super::search::{MAX_TRIALS, Probe, RateSearch};
use crate::result::{Limit, Measurement, Trial};
use crate::run::RunOutcome;
use crate::units::{show_count, show_micros, show_rate, show_share};

/// A range whose ends are further apart than this factor is no answer.
const WIDEST_RANGE: f64 = 2.0;
/// If the cluster took this many times the rate that missed the goal, it did not lack capacity.
const FAR_BELOW: f64 = 4.0;
/// More producers have helped if they deliver more by this factor.
const GAIN: f64 = 1.2;
/// A trial that delivers less than this share of its rate was saturated, not just stalled.
const SATURATED: f64 = 0.9;
/// Senders that wait for commits for this share of the time are held up by them.
const MOSTLY: f64 = 0.5;
/// A record has queued if it took this many times the p99 of the best rate.
const QUEUED: u64 = 3;

/// What drives the loads.
pub trait Trials {
    /// How many producers a trial with more of them would have, if this host can hold more.
    fn more_producers(&self) -> Option<u32>;

    /// `None` if the search must end here.
    fn run(&mut self, probe: Probe, kind: TrialKind) -> Option<(RunOutcome, Trial)>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum TrialKind {
    Search,
    /// Without a warm-up, whose backlog would lower the rate that is delivered. So is the next.
    MoreProducers,
    /// As the one before, with the load's own producers.
    Control,
}

pub struct Verdict {
    pub limit: Limit,
    pub evidence: Vec<String>,
}

pub struct Investigation {
    pub search: RateSearch,
    pub goals: LatencyGoals,
    pub is_keyed: bool,
    /// Every trial, in order.
    pub log: Vec<(RunOutcome, Trial)>,
}

impl Investigation {
    /// `None` if the trials were cut short.
    pub fn run(&mut self, trials: &mut impl Trials) -> Option<Verdict> {
        for _ in 0..3 {
            while let Some(probe) = self.search.next() {
                self.try_rate(trials, probe, TrialKind::Search)?;
            }
            if !self.search.is_settled() {
                break;
            } else if let Some(verdict) = self.conclude(trials)? {
                return Some(verdict);
            }
        }
        Some(inconclusive(format!(
            "The answer kept changing, over up to {MAX_TRIALS} trials. Try a quieter host and \
             cluster, or a longer --duration."
        )))
    }

    fn try_rate(
        &mut self,
        trials: &mut impl Trials,
        probe: Probe,
        kind: TrialKind,
    ) -> Option<&RunOutcome> {
        let (outcome, trial) = trials.run(probe, kind)?;
        if kind != TrialKind::MoreProducers {
            self.search.record(probe, trial.grade);
        }
        self.log.push((outcome, trial));
        self.log.last().map(|(outcome, _)| outcome)
    }

    /// The trials with the load's own producers.
    fn own(&self) -> impl DoubleEndedIterator<Item = &(RunOutcome, Trial)> {
        self.log.iter().filter(|(_, trial)| trial.more_producers.is_none())
    }

    /// The last pass at the best rate.
    pub fn best(&self) -> Option<&RunOutcome> {
        let Probe { rate, held } = self.search.best()?;
        let is_it =
            |it: &&(RunOutcome, Trial)| it.1.passed && it.1.held == held && rate_of(&it.0) == rate;
        self.own().rfind(is_it).map(|(outcome, _)| outcome)
    }

    /// The trial that delivered the most.
    pub fn fastest(&self) -> Option<&RunOutcome> {
        self.own().map(|(outcome, _)| outcome).max_by(|a, b| delivered(a).total_cmp(&delivered(b)))
    }

    /// `Some(None)` if a further trial has reopened the search.
    fn conclude(&mut self, trials: &mut impl Trials) -> Option<Option<Verdict>> {
        let (Some([low, high]), Some(best)) = (self.search.range(), self.best()) else {
            return Some(Some(self.without_a_pass()?));
        };
        let Some(rate) = self.search.telling_failure() else {
            let evidence = vec!["Even --max-rate met the goal, so no limit was reached.".into()];
            return Some(Some(Verdict { limit: Limit::Generator, evidence }));
        };
        let (failure, trial) =
            self.own().rfind(|it| !it.1.passed && rate_of(&it.0) == rate)?.clone();
        let failure = &failure;
        let unqueued = best.result.measured.latency_us.quantile(0.99).saturating_mul(QUEUED);
        let quick_us = unqueued.min(self.goals.p99.unwrap_or(u64::MAX));
        let reason = suspect(failure, trial.grade, quick_us, self.is_keyed);
        let (fastest, mut evidence) = (self.fastest()?, vec![describe(failure)]);
        let (carried, waited) = (delivered(fastest), failure.utilization.between_transactions);

        let (limit, sentence) = match reason {
            (Limit::Quota, _) => reason,
            _ if carried > high * FAR_BELOW => doubt(format!(
                "The goal was missed at {} records/s, yet the cluster took {}, with {}. So the \
                 latency does not come from the load. Try a quieter host, a longer --duration or a \
                 looser goal.",
                show_rate(high),
                show_rate(carried),
                latencies(&fastest.result.measured),
            )),
            _ if high > low * WIDEST_RANGE => doubt(format!(
                "Trials from {} to {} records/s both passed and failed. Try a quieter host and \
                 cluster, a longer --duration or a looser goal.",
                show_rate(low),
                show_rate(high),
            )),
            (Limit::Generator | Limit::Consumers | Limit::Buffer, _) => reason,
            _ if !failure.result.errors.is_empty() || failure.result.transactions.failed > 0 => {
                doubt(
                    "Records or transactions failed, which is no sign of a full cluster. Remove the cause.",
                )
            }
            _ => {
                let rate = (2.0 * carried.max(high)).min(self.search.ceiling);
                let (limit, finding) = match self.try_more_producers(trials, rate, carried)? {
                    MoreProducers::LimitHasMoved => return Some(None),
                    MoreProducers::Helped(finding) if waited >= MOSTLY => (Limit::Commits, finding),
                    MoreProducers::Helped(finding) if reason.0 != Limit::Broker => (
                        Limit::Connection,
                        finding + " Raise --producers or --shards, or send larger requests.",
                    ),
                    MoreProducers::Unclear(why) if reason.0 == Limit::Cluster => doubt(why),
                    MoreProducers::Helped(finding)
                    | MoreProducers::DidNotHelp(finding)
                    | MoreProducers::Unclear(finding) => (reason.0, finding),
                };
                evidence.extend((limit == reason.0).then_some(reason.1));
                (limit, finding)
            }
        };
        evidence.push(sentence);
        evidence.extend(remarks(failure, limit));
        Some(Some(Verdict { limit, evidence }))
    }

    fn without_a_pass(&self) -> Option<Verdict> {
        let p99 = |it: &RunOutcome| it.result.measured.goal_latency_us(0.99).unwrap_or(u64::MAX);
        let failures = self.own().rev().filter(|(_, trial)| !trial.passed);
        let (closest, trial) = failures.min_by_key(|(outcome, _)| p99(outcome))?;
        let (limit, sentence) = match suspect(closest, trial.grade, 0, self.is_keyed) {
            reason @ (Limit::Quota, _) => reason,
            _ => doubt(
                "No rate met the goal for good. Loosen it, or look at the errors, the linger and the transactions' length.",
            ),
        };
        let evidence = [describe(closest), sentence].into_iter().chain(remarks(closest, limit));
        Some(Verdict { limit, evidence: evidence.collect() })
    }

    /// `carried` is the most that the load's own producers have delivered.
    fn try_more_producers(
        &mut self,
        trials: &mut impl Trials,
        rate: f64,
        carried: f64,
    ) -> Option<MoreProducers> {
        if !self.search.has_overloaded() {
            return Some(MoreProducers::Unclear(format!(
                "Writes kept up with every rate that was tried, up to {} records/s, so nothing was \
                 shown to be full. Raise --max-rate, or --consumers if readers fell behind.",
                show_rate(carried)
            )));
        }
        let Some(producers) = trials.more_producers() else {
            return Some(MoreProducers::Unclear(
                "This process cannot hold more producers, to show that they are not the limit. Use \
                 fewer, or add workers.".into(),
            ));
        };
        let probe = Probe { rate, held: false };
        let is_gain = |found: f64| found >= carried * GAIN || found >= rate * 0.99;
        let (mut found, mut busy) = ([0.0; 2], None);
        for found in &mut found {
            let outcome = self.try_rate(trials, probe, TrialKind::MoreProducers)?;
            (*found, busy) = (delivered(outcome), busy.or(busy_generator(outcome)));
        }
        let [first, second] = found.map(show_rate);
        let finding = format!(
            "Asked for {} records/s, {} producers delivered {first} and {second}, against at most \
             {} before.",
            show_rate(rate),
            show_count(producers.into()),
            show_rate(carried),
        );
        Some(if found.into_iter().all(is_gain) {
            match is_gain(delivered(self.try_rate(trials, probe, TrialKind::Control)?)) {
                true => MoreProducers::LimitHasMoved,
                false => MoreProducers::Helped(finding),
            }
        } else if let Some((_, why)) = busy {
            MoreProducers::Unclear(format!("{finding} {why}"))
        } else if found.into_iter().all(|found| !is_gain(found) && found < rate * SATURATED) {
            MoreProducers::DidNotHelp(finding)
        } else {
            MoreProducers::Unclear(
                finding + " Search again with that many, and any --max-rate higher.",
            )
        })
    }
}

/// Each with its evidence.
enum MoreProducers {
    Helped(String),
    DidNotHelp(String),
    Unclear(String),
    /// The load's own producers now do as well.
    LimitHasMoved,
}

fn doubt(sentence: impl Into<String>) -> Reason {
    (Limit::Inconclusive, sentence.into())
}

pub fn inconclusive(sentence: String) -> Verdict {
    Verdict { limit: Limit::Inconclusive, evidence: vec![sentence] }
}

fn rate_of(trial: &RunOutcome) -> f64 {
    trial.result.measured.planned_rate.unwrap_or(0.0)
}

fn delivered(trial: &RunOutcome) -> f64 {
    trial.result.measured.records_per_sec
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::result::{Consumed, TrialGrade};

    /// A cluster in figures. Rates are records per second.
    struct Model {
        capacity: fn(usize) -> f64,
        /// What the load's own producers can send. More of them send four times that.
        producers: f64,
        readers: Option<f64>,
        waits_for_commits: bool,
        /// The p99 in milliseconds while there is no backlog, by the rate and a random share.
        p99: fn(f64, f64) -> f64,
        random: fastrand::Rng,
        trials: usize,
    }

    const GOALS: LatencyGoals =
        LatencyGoals { p99: Some(20_000), end_to_end_p99: None, fetch_wait: Duration::ZERO };

    fn model() -> Model {
        Model {
            capacity: |_| 100_000.0,
            producers: 1e9,
            readers: None,
            waits_for_commits: false,
            p99: |_, _| 5.0,
            random: fastrand::Rng::with_seed(0),
            trials: 0,
        }
    }

    impl Trials for Model {
        fn more_producers(&self) -> Option<u32> {
            Some(4)
        }

        fn run(
            &mut self,
            Probe { rate, held }: Probe,
            kind: TrialKind,
        ) -> Option<(RunOutcome, Trial)> {
            let more_producers = (kind == TrialKind::MoreProducers).then_some(4);
            let producers = self.producers * f64::from(more_producers.unwrap_or(1));
            let written = rate.min(producers).min((self.capacity)(self.trials));
            self.trials += 1;
            let (time, p99) = (if held { 15.0 } else { 3.0 }, (self.p99)(rate, self.random.f64()));
            let stretch = |served: f64| {
                let seconds = time * rate / served;
                let at = |n| (p99 * 1e3 + (seconds - time) * 1e4 * f64::from(n)) as u64;
                (seconds, (1..=100).map(|n| (at(n), 1)).collect())
            };
            let mut outcome = RunOutcome::default();
            let measured = &mut outcome.result.measured;
            (measured.planned_rate, measured.records_per_sec) = (Some(rate), written);
            (measured.seconds, measured.latency_us) = stretch(written);
            measured.uncorrected_latency_us = measured.latency_us.clone();
            if let Some((seconds, latency)) = self.readers.map(|most| stretch(written.min(most))) {
                measured.consumed = Some(Consumed { seconds, ..Consumed::default() });
                measured.end_to_end_latency_us = Some(latency);
            }
            outcome.utilization.between_transactions =
                if self.waits_for_commits { 0.98 } else { 0.0 };
            let grade = GOALS.grade(&outcome.result, Duration::from_secs_f64(time));
            Some((outcome, Trial { passed: grade == TrialGrade::Met, grade, held, more_producers }))
        }
    }

    fn investigate(mut model: Model, ceiling: f64) -> (Verdict, f64, usize) {
        let search = RateSearch::new(1000.0, ceiling, 3);
        let mut investigation =
            Investigation { search, goals: GOALS, is_keyed: false, log: Vec::new() };
        let verdict = investigation.run(&mut model).unwrap();
        (verdict, investigation.search.best().map_or(0.0, |best| best.rate), model.trials)
    }

    #[track_caller]
    fn assert_answer(model: Model, limit: Limit, rate: f64) {
        let (verdict, found, _) = investigate(model, 1e9);
        assert_eq!(verdict.limit, limit, "{:?}", verdict.evidence);
        assert!((0.9 * rate..=1.02 * rate).contains(&found), "{found} for {rate}");
    }

    #[test]
    fn the_cluster_is_blamed_only_if_more_producers_deliver_no_more() {
        assert_answer(model(), Limit::Cluster, 100_000.0);
        assert_answer(Model { producers: 3004.0, ..model() }, Limit::Connection, 3004.0);
        assert_answer(
            Model { producers: 150.0, waits_for_commits: true, ..model() },
            Limit::Commits,
            150.0,
        );
        assert_answer(Model { waits_for_commits: true, ..model() }, Limit::Cluster, 100_000.0);
        assert_answer(Model { readers: Some(8000.0), ..model() }, Limit::Consumers, 8000.0);
    }

    #[test]
    fn latency_that_rises_toward_saturation_is_the_clusters() {
        assert_answer(Model { p99: |rate, _| rate / 2500.0, ..model() }, Limit::Cluster, 50_000.0);
    }

    /// Stalls put the p99 of most trials above the goal, whatever their rate.
    #[test]
    fn a_busy_host_never_makes_a_small_cluster_of_a_large_one() {
        let mut doubts = 0;
        for seed in 0..300 {
            let random = fastrand::Rng::with_seed(seed);
            let p99 =
                |rate: f64, chance: f64| if chance < 0.2 || rate < 300.0 { 5.0 } else { 57.0 };
            let (verdict, rate, _) = investigate(Model { p99, random, ..model() }, 1e9);
            match verdict.limit {
                Limit::Inconclusive => {
                    doubts += usize::from(verdict.evidence.concat().contains("Try "))
                }
                limit => assert!(limit == Limit::Cluster && rate > 12_000.0, "{limit:?} at {rate}"),
            }
        }
        assert!(doubts > 280, "{doubts}");
    }

    #[test]
    fn a_cluster_that_was_never_full_is_not_blamed() {
        let (verdict, rate, _) = investigate(model(), 2000.0);
        assert_eq!((verdict.limit, rate), (Limit::Generator, 2000.0));
        let (verdict, ..) =
            investigate(Model { p99: |rate, _| rate / 2500.0, ..model() }, 80_000.0);
        assert_eq!(verdict.limit, Limit::Inconclusive);
        assert!(verdict.evidence[1].contains("Raise --max-rate"), "{:?}", verdict.evidence);
        let (verdict, rate, _) = investigate(Model { p99: |_, _| 30.0, ..model() }, 1e9);
        assert_eq!((verdict.limit, rate), (Limit::Inconclusive, 0.0));
    }

    #[test]
    fn a_ceiling_that_is_lifted_just_before_more_producers_are_tried_is_not_put_down_to_them() {
        let (.., trials) = investigate(Model { capacity: |_| 3000.0, ..model() }, 1e9);
        assert_eq!(trials, 15);
        let capacity = |trial| if trial < 13 { 3000.0 } else { 12_000.0 };
        assert_answer(Model { capacity, ..model() }, Limit::Cluster, 12_000.0);
    }
}
