//! The search for the highest rate: double, bisect, then hold.

/// The search ends when the lowest failure is within this factor of the highest pass.
const PRECISION: f64 = 1.05;
const LOWEST_RATE: f64 = 1.0;

/// A rate to try.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probe {
    pub rate: f64,
    /// For the hold time, instead of a short trial.
    pub held: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrialGrade {
    Met,
    /// The latency missed the goal, or a backlog was left, but not both: maybe a brief stall.
    Slow,
    /// Both, or records failed.
    Overloaded,
    Throttled,
}

impl TrialGrade {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Met => "met the goal",
            Self::Slow => "too slow",
            Self::Overloaded => "not sustained",
            Self::Throttled => "throttled",
        }
    }
}

pub struct RateSearch {
    start: f64,
    ceiling: f64,
    best: Option<Probe>,
    /// The lowest rate that failed.
    failed: Option<f64>,
    /// A probe that was slow once, and is tried again.
    retry: Option<Probe>,
    /// Short trials passed only thanks to a quota's window or a disk's cache, so all are held.
    hold_all: bool,
    /// How far below the lowest failure to look, while nothing has passed.
    step_down: f64,
}

impl RateSearch {
    pub fn new(start: f64, ceiling: f64) -> Self {
        let start = start.min(ceiling);
        Self {
            start,
            ceiling,
            best: None,
            failed: None,
            retry: None,
            hold_all: false,
            step_down: 0.5,
        }
    }

    /// The next probe, or `None` when the search is over.
    pub fn next(&self) -> Option<Probe> {
        let rate = match (self.best, self.failed) {
            _ if self.retry.is_some() => return self.retry,
            (None, None) => self.start,
            (None, Some(failed)) if failed <= LOWEST_RATE => return None,
            (None, Some(failed)) => (failed * self.step_down).max(LOWEST_RATE),
            (Some(best), None) if best.rate < self.ceiling => (best.rate * 2.0).min(self.ceiling),
            (Some(best), Some(failed)) if failed > best.rate * PRECISION => {
                (best.rate * failed).sqrt()
            }
            (Some(best), _) => return (!best.held).then_some(Probe { held: true, ..best }),
        };
        Some(Probe { rate, held: self.hold_all })
    }

    pub fn record(&mut self, probe: Probe, grade: TrialGrade) {
        let second_chance = self.retry.take().is_some();
        match grade {
            TrialGrade::Met => self.best = Some(probe),
            TrialGrade::Slow if !second_chance => self.retry = Some(probe),
            _ => {
                self.failed = Some(probe.rate);
                if !self.hold_all && (probe.held || grade == TrialGrade::Throttled) {
                    (self.hold_all, self.best) = (true, None);
                    self.step_down = if probe.held { 0.9 } else { 0.5 };
                } else {
                    self.step_down = (self.step_down * self.step_down).max(0.5);
                }
            }
        }
    }

    /// The highest rate that has met the goal. Short trials stop counting once all are held.
    pub fn best(&self) -> Option<Probe> {
        self.best
    }

    pub fn lowest_failure(&self) -> Option<f64> {
        self.failed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(ceiling: f64, mut cluster: impl FnMut(Probe) -> TrialGrade) -> (Option<Probe>, usize) {
        let (mut search, mut trials) = (RateSearch::new(1000.0, ceiling), 0);
        while let Some(probe) = search.next() {
            search.record(probe, cluster(probe));
            trials += 1;
        }
        (search.best(), trials)
    }

    fn assert_found(best: Option<Probe>, limit: f64) {
        let best = best.unwrap();
        assert!(best.held && best.rate <= limit && best.rate * PRECISION >= limit, "{best:?}");
    }

    #[test]
    fn any_ceiling_is_found_within_the_precision_and_held() {
        for limit in [1.5, 37.0, 999.0, 1000.0, 12_345.0, 4e6] {
            let (best, trials) = run(1e9, |probe| match probe.rate <= limit {
                true => TrialGrade::Met,
                false => TrialGrade::Overloaded,
            });
            assert_found(best, limit);
            assert!(trials <= 18, "{trials} trials for {limit}");
        }
    }

    #[test]
    fn burst_credit_does_not_pass_for_capacity() {
        for failure in [TrialGrade::Throttled, TrialGrade::Overloaded] {
            let (best, _) = run(1e9, |probe| {
                let allowed = if probe.held { 3000.0 } else { 9000.0 };
                if probe.rate <= allowed { TrialGrade::Met } else { failure }
            });
            assert_found(best, 3000.0);
        }
    }

    #[test]
    fn one_hiccup_does_not_end_the_climb() {
        let mut trial = 0;
        let (best, _) = run(1e9, |probe| {
            trial += 1;
            if trial == 2 || probe.rate > 50_000.0 { TrialGrade::Slow } else { TrialGrade::Met }
        });
        assert_found(best, 50_000.0);
    }

    #[test]
    fn the_search_ends_when_every_rate_passes_or_none_does() {
        assert_eq!(run(5000.0, |_| TrialGrade::Met).0, Some(Probe { rate: 5000.0, held: true }));
        assert_eq!(run(5000.0, |_| TrialGrade::Slow).0, None);
    }
}
