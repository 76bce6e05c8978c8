//! The trials of one search, and what runs them.

use super::search::{Probe, RateSearch};
use crate::result::Trial;
use crate::run::RunOutcome;

/// Repeats of one trial whose p99 differ by more than this factor show a limit that is not steady.
const STEADY: f64 = 1.1;

pub trait Trials {
    /// How many clients a trial of this kind would have, if this process can add any.
    fn more(&self, kind: TrialKind) -> Option<u32>;

    /// `None` if the search must end here.
    fn run(&mut self, probe: Probe, kind: TrialKind) -> Option<(RunOutcome, Trial)>;
}

/// Only a trial of the search has a warm-up, whose backlog would lower the rate that is delivered.
#[derive(Clone, Copy, PartialEq)]
pub enum TrialKind {
    Search,
    MoreProducers,
    /// And larger fetches, and more producers to feed them.
    MoreReaders,
    /// The same rate again, with the load's own clients.
    Control,
}

pub struct TrialLog {
    pub search: RateSearch,
    /// In the order in which they ran.
    pub trials: Vec<(RunOutcome, Trial)>,
}

impl TrialLog {
    pub fn new(search: RateSearch) -> Self {
        Self { search, trials: Vec::new() }
    }

    pub fn run(
        &mut self,
        trials: &mut impl Trials,
        probe: Probe,
        kind: TrialKind,
    ) -> Option<&(RunOutcome, Trial)> {
        let (outcome, trial) = trials.run(probe, kind)?;
        if trial.more_producers.is_none() {
            self.search.record(probe, trial.grade);
        }
        self.trials.push((outcome, trial));
        self.trials.last()
    }

    /// The trials with the load's own clients.
    pub fn own(&self) -> impl DoubleEndedIterator<Item = &(RunOutcome, Trial)> {
        self.trials.iter().filter(|(_, trial)| trial.more_producers.is_none())
    }

    /// From the rate that passed every hold to one that is out of reach.
    pub fn range(&self) -> Option<[f64; 2]> {
        let at_high = self.own().filter(|it| Some(rate_of(&it.0)) == self.search.high());
        let p99 =
            Vec::from_iter(at_high.map(|it| it.0.result.measured.latency_us.quantile(0.99) as f64));
        self.search.range(p99.iter().any(|a| p99.iter().any(|b| *a > b * STEADY)))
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
}

pub fn rate_of(trial: &RunOutcome) -> f64 {
    trial.result.measured.planned_rate.unwrap_or(0.0)
}

pub fn delivered(trial: &RunOutcome) -> f64 {
    trial.result.measured.records_per_sec
}

pub fn has_errors(trial: &RunOutcome) -> bool {
    let result = &trial.result;
    let unread = result.measured.consumed.as_ref().map_or(0, |it| it.failed_partitions);
    !result.errors.is_empty() || result.transactions.failed > 0 || unread > 0
}
