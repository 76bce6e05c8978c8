//! Whole searches, of clusters that exist only as figures.

use std::time::Duration;

use super::grade::LatencyGoals;
use super::log::{TrialKind, TrialLog, Trials};
use super::search::{Probe, RateSearch};
use super::verdict::{Investigation, Verdict};
use crate::result::{BrokerLoad, Consumed, Limit, Trial, TrialGrade};
use crate::run::RunOutcome;

/// Rates are records per second.
struct Model {
    /// By the number of the trial.
    capacity: Box<dyn Fn(usize) -> f64>,
    quota: f64,
    /// What the load's own producers can send. More of them send four times that.
    producers: f64,
    /// The same for its readers, and what the cluster can serve them.
    reads: Option<(f64, f64)>,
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
        capacity: Box::new(|_| 100_000.0),
        quota: 1e9,
        producers: 1e9,
        reads: None,
        waits_for_commits: false,
        p99: |_, _| 5.0,
        random: fastrand::Rng::with_seed(0),
        trials: 0,
    }
}

impl Trials for Model {
    fn more(&self, _: TrialKind) -> Option<u32> {
        Some(4)
    }

    fn run(&mut self, Probe { rate, held }: Probe, kind: TrialKind) -> Option<(RunOutcome, Trial)> {
        let more_readers = (kind == TrialKind::MoreReaders).then_some(4);
        let more_producers = more_readers.or((kind == TrialKind::MoreProducers).then_some(4));
        let times = |more: Option<u32>| f64::from(more.unwrap_or(1));
        let offered = rate.min(self.producers * times(more_producers));
        let written = offered.min(self.quota).min((self.capacity)(self.trials));
        self.trials += 1;
        let (time, p99) = (if held { 15.0 } else { 3.0 }, (self.p99)(rate, self.random.f64()));
        let stretch = |served: f64, least_ms: f64| {
            let seconds = time * rate / served;
            let at = |n| (least_ms * 1e3 + (seconds - time) * 1e4 * f64::from(n)) as u64;
            (seconds + least_ms / 1e3, (1..=100).map(|n| (at(n), 1)).collect())
        };
        let mut outcome = RunOutcome::default();
        let measured = &mut outcome.result.measured;
        (measured.planned_rate, measured.records_per_sec) = (Some(rate), written);
        (measured.seconds, measured.latency_us) = stretch(written, p99);
        measured.uncorrected_latency_us = measured.latency_us.clone();
        if let Some((readers, served)) = self.reads {
            let (seconds, latency) =
                stretch(written.min(readers * times(more_readers)).min(served), p99 + 500.0);
            let records = (rate * time) as u64;
            measured.consumed =
                Some(Consumed { subscriptions: 1, records, seconds, ..Consumed::default() });
            measured.end_to_end_latency_us = Some(latency);
        }
        let throttled_ms = u64::from(offered > self.quota);
        outcome.result.brokers = vec![BrokerLoad { throttled_ms, ..BrokerLoad::default() }];
        outcome.result.partitions = vec![Default::default()];
        outcome.utilization.between_transactions = if self.waits_for_commits { 0.98 } else { 0.0 };
        let grade = GOALS.grade(&outcome.result, Duration::from_secs_f64(time));
        Some((
            outcome,
            Trial { passed: grade == TrialGrade::Met, grade, held, more_producers, more_readers },
        ))
    }
}

/// Gives the verdict, the best rate, and how many trials there were.
fn investigate(mut model: Model, ceiling: f64) -> (Verdict, f64, usize) {
    let log = TrialLog::new(RateSearch::new(1000.0, ceiling, 3));
    let mut investigation = Investigation { log, goals: GOALS, is_keyed: false };
    let verdict = investigation.run(&mut model).unwrap();
    (verdict, investigation.log.search.best().map_or(0.0, |best| best.rate), model.trials)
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
    assert_answer(
        Model { producers: 3000.0, quota: 3300.0, ..model() },
        Limit::Inconclusive,
        3000.0,
    );
}

#[test]
fn reads_that_fall_behind_are_the_clusters_only_if_more_readers_read_no_more() {
    assert_answer(Model { reads: Some((8000.0, 1e9)), ..model() }, Limit::Consumers, 8000.0);
    assert_answer(Model { reads: Some((1e9, 8000.0)), ..model() }, Limit::Cluster, 8000.0);
}

#[test]
fn latency_that_rises_toward_saturation_is_the_clusters_however_slow_the_reads() {
    for reads in [None, Some((1e9, 1e9))] {
        assert_answer(
            Model { p99: |rate, _| rate / 2500.0, reads, ..model() },
            Limit::Cluster,
            50_000.0,
        );
    }
}

/// Stalls put the p99 of most trials above the goal, whatever their rate.
#[test]
fn a_busy_host_never_makes_a_small_cluster_of_a_large_one() {
    let mut doubts = 0;
    for seed in 0..300 {
        let random = fastrand::Rng::with_seed(seed);
        let p99 = |rate: f64, chance: f64| if chance < 0.2 || rate < 300.0 { 5.0 } else { 57.0 };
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
fn the_range_is_wider_where_repeats_differ() {
    let steady: fn(f64, f64) -> f64 = |rate, _| if rate > 50_000.0 { 30.0 } else { 5.0 };
    let varying = |rate, chance| if rate > 50_000.0 { 30.0 + 300.0 * chance } else { 5.0 };
    for (p99, widths) in [(steady, 1.0..1.05), (varying, 1.25..1.32)] {
        let log = TrialLog::new(RateSearch::new(1000.0, 1e9, 3));
        let mut investigation = Investigation { log, goals: GOALS, is_keyed: false };
        investigation.run(&mut Model { p99, ..model() }).unwrap();
        let [low, high] = investigation.log.range().unwrap();
        assert!(widths.contains(&(high / low)), "{low} to {high}");
    }
}

#[test]
fn a_cluster_that_was_never_full_is_not_blamed() {
    let (verdict, rate, _) = investigate(model(), 2000.0);
    assert_eq!((verdict.limit, rate), (Limit::Generator, 2000.0));
    let (verdict, ..) = investigate(Model { p99: |rate, _| rate / 2500.0, ..model() }, 80_000.0);
    assert_eq!(verdict.limit, Limit::Inconclusive);
    assert!(verdict.evidence[1].contains("Raise --max-rate"), "{:?}", verdict.evidence);
    let (verdict, rate, _) = investigate(Model { p99: |_, _| 30.0, ..model() }, 1e9);
    assert_eq!((verdict.limit, rate), (Limit::Inconclusive, 0.0));
}

#[test]
fn a_ceiling_that_is_lifted_up_to_the_trials_with_more_producers_is_not_put_down_to_them() {
    let (.., trials) = investigate(Model { capacity: Box::new(|_| 3000.0), ..model() }, 1e9);
    for (at, lifted) in (0..trials - 1).flat_map(|at| [(at, 4500.0), (at, 12_000.0)]) {
        let capacity = Box::new(move |trial| if trial < at { 3000.0 } else { lifted });
        assert_answer(Model { capacity, ..model() }, Limit::Cluster, lifted);
    }
}
