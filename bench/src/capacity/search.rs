//! The search for the highest rate: double until the load is not sustained, bisect, and confirm.
//!
//! The answer is a range. Its low end passed every hold, and its high end failed every trial. A pass
//! cancels the earlier failures below it, so a stall or a limit that has gone does not decide.

use crate::result::TrialGrade::{self, Met, Overloaded, Slow, Throttled};

/// Bisecting ends when a failure is within this factor of a pass.
const PRECISION: f64 = 1.05;
/// The last trial is this far past the range, where its cause shows clearly.
const OVERLOAD: f64 = 1.25;
/// Short trials that pass at this many times the rate of holds that fail have had burst credit.
const BURST: f64 = 1.5;
const LOWEST_RATE: f64 = 1.0;
const MAX_TRIALS: usize = 100;

/// A rate to try.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probe {
    pub rate: f64,
    /// For the hold time and with new producers, instead of a short trial.
    pub held: bool,
}

#[derive(Clone, Copy)]
struct Tried {
    rate: f64,
    held: bool,
    grade: TrialGrade,
}

pub struct RateSearch {
    start: f64,
    pub ceiling: f64,
    repeats: usize,
    /// The trials that still count, in order.
    trials: Vec<Tried>,
    count: usize,
    /// Rates that failed, although a trial of the same length passed at that rate or above.
    disputed: Vec<f64>,
    /// Short trials passed only thanks to a quota's window or a disk's cache, so all are held.
    holds_all: bool,
}

impl RateSearch {
    pub fn new(start: f64, ceiling: f64, repeats: u32) -> Self {
        let (start, repeats) = (start.min(ceiling), repeats as usize);
        Self {
            start,
            ceiling,
            repeats,
            trials: Vec::new(),
            count: 0,
            disputed: Vec::new(),
            holds_all: false,
        }
    }

    /// The next probe, or `None` when the search is over.
    pub fn next(&self) -> Option<Probe> {
        self.wanted().filter(|_| self.count < MAX_TRIALS + 2 * self.repeats)
    }

    /// False if it ran out of trials, or was cut short.
    pub fn is_settled(&self) -> bool {
        self.wanted().is_none()
    }

    fn wanted(&self) -> Option<Probe> {
        let probe = |rate| Some(Probe { rate, held: self.holds_all });
        let Some(highest) = self.highest(|_| true) else { return probe(self.start) };
        if highest < self.ceiling && !self.is_past_saturation() {
            return probe((highest * 2.0).min(self.ceiling));
        }
        let Some(top) = self.top() else {
            let lowest = self.lowest(|_| true).filter(|&lowest| lowest > LOWEST_RATE)?;
            return probe((lowest / 2.0).max(LOWEST_RATE));
        };
        let Some(high) = self.high() else { return self.next_hold(top) };
        if high > top * PRECISION {
            return probe((top * high).sqrt());
        }
        if self.count(|it| it.rate == high && it.grade == Throttled) > 0 {
            return self.next_hold(top);
        }
        if self.count(|it| it.rate == high) + 1 < self.repeats {
            return probe(high);
        }
        // These two come last, to notice a limit that has gone during the holds.
        let recent = self.trials.rsplit(|it| it.grade == Met).next().unwrap_or_default();
        let is_untried = |&rate: &f64| recent.iter().all(|it| it.rate != rate);
        self.next_hold(top).or_else(|| probe([high, self.past(high)].into_iter().find(is_untried)?))
    }

    /// Looks for the highest rate that passes every hold.
    fn next_hold(&self, top: f64) -> Option<Probe> {
        let rate = match (self.held_pass(), self.held_failure()) {
            (Some(passed), Some(failed)) if failed > passed * PRECISION => (passed * failed).sqrt(),
            (Some(passed), None) if top > passed * PRECISION => top,
            (Some(passed), _) if self.is_confirmed(passed) => return None,
            (Some(passed), _) => passed,
            (None, None) => top,
            (None, Some(failed)) if failed <= LOWEST_RATE => return None,
            (None, Some(failed)) => {
                // Each failure in a row doubles the step.
                let holds = self.trials.iter().rev().filter(|it| it.held);
                let failures = holds.take_while(|it| it.grade != Met).count().clamp(1, 5);
                (failed * 0.955f64.powi(1 << (failures - 1)).max(0.5)).max(LOWEST_RATE)
            }
        };
        Some(Probe { rate, held: true })
    }

    pub fn record(&mut self, Probe { rate, held }: Probe, grade: TrialGrade) {
        // A short trial says nothing against a hold, unless it shows that the limit has moved.
        let has_moved = grade == Met && self.top().is_none_or(|top| rate > top * PRECISION);
        let is_outdone = |it: &Tried| match it.held {
            true => (held || has_moved) && rate > it.rate * PRECISION,
            false => rate >= it.rate,
        };
        let alike = self.trials.iter().filter(|it| it.held == held);
        self.disputed.extend(alike.filter_map(|it| match (it.grade, grade) {
            (Met, Met) => None,
            (Met, _) => (it.rate >= rate).then_some(rate),
            (_, Met) => (it.rate <= rate).then_some(it.rate),
            _ => None,
        }));
        match grade {
            Met => {
                let is_cancelled = |it: &&Tried| it.grade != Met && is_outdone(it);
                let cancelled = Vec::from_iter(
                    self.trials.iter().filter(is_cancelled).map(|it| (it.rate, it.held)),
                );
                // The passes beside a failed hold go with it, or they would confirm its rate.
                self.trials.retain(|it| !cancelled.contains(&(it.rate, it.held)));
            }
            Slow => {
                let outdone = self.trials.iter_mut().filter(|it| is_outdone(it));
                outdone.filter(|it| it.grade == Overloaded).for_each(|it| it.grade = Slow);
            }
            _ => {}
        }
        self.trials.push(Tried { rate, held, grade });
        self.count += 1;

        let far_below = self.top().unwrap_or(0.0) / BURST;
        let unsustained = self.count(|it| it.held && it.grade == Overloaded && it.rate < far_below);
        if grade == Throttled || unsustained >= 2 {
            self.holds_all = true;
            self.trials.retain(|it| it.held || it.grade != Met);
        }
    }

    /// A trial has carried this rate, although it was asked for more and failed.
    pub fn cancel_failures_below(&mut self, rate: f64) {
        self.trials.retain(|it| it.grade == Met && !it.held || it.rate >= rate);
    }

    /// The highest rate that has passed. Once a hold has been tried, only holds count.
    pub fn best(&self) -> Option<Probe> {
        match self.count(|it| it.held) {
            0 => self.top().map(|rate| Probe { rate, held: false }),
            _ => self.held_pass().map(|rate| Probe { rate, held: true }),
        }
    }

    /// The lowest failure above every pass.
    pub fn high(&self) -> Option<f64> {
        let top = self.top().unwrap_or(0.0);
        self.lowest(|it| it.rate > top)
    }

    /// From `best` to `high`, or to the highest pass if nothing above it has failed. Where trials
    /// near it disagree or `vary`, the limit moves over time, so it reaches to the last failure.
    pub fn range(&self, vary: bool) -> Option<[f64; 2]> {
        let (low, Some(high)) = (self.best()?.rate, self.high()) else {
            return Some([self.best()?.rate, self.top()?]);
        };
        let is_noisy = vary || self.disputed.iter().any(|&rate| rate * OVERLOAD > low);
        Some([low, if is_noisy { self.telling_failure()? } else { high }])
    }

    /// The rate of the failure that shows the limit best.
    pub fn telling_failure(&self) -> Option<f64> {
        let past = self.high().map(|high| self.past(high));
        let past = past.filter(|&past| self.count(|it| it.rate == past) > 0);
        past.or(self.high()).or(self.held_failure())
    }

    /// Whether writers have fallen behind, at a rate that has not been kept up with since.
    pub fn has_overloaded(&self) -> bool {
        self.count(|it| it.grade == Overloaded) > 0
    }

    fn is_past_saturation(&self) -> bool {
        let top = self.top().unwrap_or(0.0);
        self.count(|it| it.rate > top && it.grade != Slow) > 0
    }

    fn past(&self, high: f64) -> f64 {
        (high * OVERLOAD).min(self.ceiling)
    }

    fn top(&self) -> Option<f64> {
        self.highest(|it| it.grade == Met)
    }

    fn held_failure(&self) -> Option<f64> {
        self.lowest(|it| it.held && it.grade != Met)
    }

    fn held_pass(&self) -> Option<f64> {
        let failed = self.held_failure().unwrap_or(f64::INFINITY);
        self.highest(|it| it.held && it.rate < failed)
    }

    fn is_confirmed(&self, rate: f64) -> bool {
        self.count(|it| it.held && it.rate == rate) >= self.repeats
    }

    fn count(&self, wanted: impl Fn(&Tried) -> bool) -> usize {
        self.trials.iter().filter(|it| wanted(it)).count()
    }

    fn highest(&self, wanted: impl Fn(&Tried) -> bool) -> Option<f64> {
        self.trials.iter().filter(|it| wanted(it)).map(|it| it.rate).reduce(f64::max)
    }

    fn lowest(&self, wanted: impl Fn(&Tried) -> bool) -> Option<f64> {
        self.trials.iter().filter(|it| wanted(it)).map(|it| it.rate).reduce(f64::min)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// `cluster` also gets the number of the trial. Gives the range, and every trial.
    fn run(
        (ceiling, repeats): (f64, u32),
        mut cluster: impl FnMut(Probe, usize) -> TrialGrade,
    ) -> (Option<[f64; 2]>, Vec<(Probe, TrialGrade)>) {
        let (mut search, mut trials) = (RateSearch::new(1000.0, ceiling, repeats), Vec::new());
        while let Some(probe) = search.next() {
            assert!(probe.rate <= ceiling);
            let grade = cluster(probe, trials.len());
            search.record(probe, grade);
            trials.push((probe, grade));
        }
        assert!(search.is_settled(), "{trials:?}");
        (search.range(false), trials)
    }

    fn up_to(limit: f64, probe: Probe) -> TrialGrade {
        if probe.rate <= limit { Met } else { Overloaded }
    }

    /// Tells how many times the low end the high end is.
    #[track_caller]
    fn assert_found(range: Option<[f64; 2]>, limit: f64) -> f64 {
        let [low, high] = range.unwrap();
        let is_near = low <= limit && limit <= low * PRECISION * PRECISION;
        assert!(
            is_near && limit < high && high <= limit * PRECISION * OVERLOAD,
            "{range:?} for {limit}"
        );
        high / low
    }

    #[test]
    fn any_ceiling_is_found_and_both_ends_are_repeated() {
        for limit in [1.5, 37.0, 999.0, 1000.0, 12_345.0, 4e6] {
            let (range, trials) = run((1e9, 3), |probe, _| up_to(limit, probe));
            assert!(assert_found(range, limit) <= PRECISION);
            let [low, high] = range.unwrap();
            let count =
                |rate, held| trials.iter().filter(|it| it.0 == Probe { rate, held }).count();
            assert_eq!((count(low, true), count(high, false)), (3, 3), "{trials:?}");
            assert!(trials.len() <= 23, "{} trials for {limit}", trials.len());
        }
    }

    #[test]
    fn burst_credit_does_not_pass_for_capacity() {
        for failure in [Throttled, Overloaded] {
            let (range, _) = run((1e9, 3), |probe, _| {
                let allowed = if probe.held { 3000.0 } else { 9000.0 };
                if probe.rate <= allowed { Met } else { failure }
            });
            assert!(assert_found(range, 3000.0) <= PRECISION);
        }
    }

    #[test]
    fn no_one_stall_in_a_short_trial_moves_the_answer() {
        for (stall, repeats) in (0..25).flat_map(|stall| [(stall, 1), (stall, 3)]) {
            for grade in [Slow, Overloaded] {
                let (range, _) =
                    run((1e9, repeats), |probe, nth| match nth == stall && !probe.held {
                        true => grade,
                        false => up_to(50_000.0, probe),
                    });
                assert_found(range, 50_000.0);
            }
        }
    }

    #[test]
    fn a_ceiling_that_is_lifted_at_any_point_is_answered_with_the_new_one() {
        for (repeats, lifted) in [(1, 12_000.0), (3, 12_000.0), (3, 3900.0)] {
            let (_, unchanged) = run((1e9, repeats), |probe, _| up_to(3000.0, probe));
            for at in 0..unchanged.len() - 1 {
                let limit = |nth| if nth < at { 3000.0 } else { lifted };
                assert_found(run((1e9, repeats), |probe, nth| up_to(limit(nth), probe)).0, lifted);
            }
        }
    }

    #[test]
    fn under_noise_ranges_hold_every_pass_and_no_failed_hold_and_overlap() {
        let mut ranges = Vec::new();
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (range, trials) =
                run((1e9, 3), |probe, _| up_to(50_000.0 * (0.8 + 0.4 * random.f64()), probe));
            let [low, high] = range.unwrap();
            assert!(trials.iter().all(|(probe, grade)| *grade != Met || probe.rate < high));
            let at_low = trials.iter().filter(|it| it.0 == Probe { rate: low, held: true });
            assert!(at_low.clone().count() >= 3 && at_low.clone().all(|it| it.1 == Met));
            ranges.push(low..high);
        }
        let overlap =
            |five: &&[Range<f64>]| five.iter().all(|a| five.iter().all(|b| a.start <= b.end));
        let overlapping = ranges.chunks(5).filter(overlap).count();
        assert!(overlapping >= 36, "{overlapping} of 40 groups of five");
    }

    #[test]
    fn a_goal_that_only_high_rates_meet_is_found() {
        let (range, _) = run((1e9, 3), |probe, _| match probe.rate < 20_000.0 {
            true => Slow,
            false => up_to(50_000.0, probe),
        });
        assert_found(range, 50_000.0);
    }

    #[test]
    fn the_search_ends_when_every_rate_passes_or_none_does() {
        assert_eq!(run((5000.0, 3), |_, _| Met).0, Some([5000.0; 2]));
        assert_eq!(run((5000.0, 3), |_, _| Slow).0, None);
        assert_eq!(run((5000.0, 3), |probe, _| if probe.held { Slow } else { Met }).0, None);
    }
}
