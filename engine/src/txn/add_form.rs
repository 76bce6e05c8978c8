//! Whether to send AddPartitionsToTxn under protocol V2, where leaders can add partitions too.
//!
//! Leaving it out saves a round trip. But a leader sleeps for 20 ms if the coordinator is busy with
//! the last transaction's markers, or with another leader's add. A few such sleeps outweigh many
//! saved round trips, so this goes by a running sum of the time saved, not by a typical time.

use std::time::Duration;

/// The default of `add.partitions.to.txn.retry.backoff.ms`.
pub const LEADER_SLEEP: Duration = Duration::from_millis(20);
/// In seconds. This bounds how long a past gain can keep the wrong form in use.
const MOST_SAVED: f64 = 0.1;
/// What one transaction can count as lost. It is less, so that one stall changes nothing.
const MOST_LOST: f64 = 0.06;
/// The seconds that must have been set aside for a first trial.
const FIRST_TRIAL_AFTER: f64 = 0.001;
/// Trials of leaving it out may cost each transaction this share of a round trip.
const FIRST_TRIAL_SHARE: f64 = 1. / 8.;
/// The share halves with each trial that fails, down to this.
const LEAST_TRIAL_SHARE: f64 = 1. / 64.;

pub struct AddForm {
    /// The seconds that leaving it out has saved. It is sent while this is negative.
    saved: Option<f64>,
    /// The seconds that the add and the first batches take beyond their two round trips.
    overhead: f64,
    trial_share: f64,
}

/// What one transaction has shown.
#[derive(Clone, Copy)]
pub struct AddSample {
    pub was_explicit: bool,
    /// The coordinator refused an add, as it was still busy.
    pub was_refused: bool,
    /// From its first record until each partition had a batch acknowledged.
    pub took: Duration,
    /// How many leaders its partitions may have had. At least one.
    pub leaders: usize,
    /// That of EndTxn.
    pub round_trip: Duration,
}

impl Default for AddForm {
    fn default() -> Self {
        Self { saved: None, overhead: 0., trial_share: FIRST_TRIAL_SHARE }
    }
}

impl AddForm {
    pub fn is_explicit(&self) -> bool {
        self.saved.is_none_or(|saved| saved < 0.)
    }

    pub fn learn(&mut self, sample: AddSample) {
        let [took, round_trip, sleep] =
            [sample.took, sample.round_trip, LEADER_SLEEP].map(|it| it.as_secs_f64());
        // Leaders that add at the same moment collide, so a first trial with several can wait.
        let saved = self.saved.unwrap_or(-FIRST_TRIAL_AFTER - sleep * (sample.leaders - 1) as f64);
        let gain = if sample.was_explicit {
            let overhead = (took - 2. * round_trip).clamp(-round_trip, sleep);
            self.overhead += (overhead - self.overhead) / 4.;
            // A leader would have been refused as well.
            (round_trip - if sample.was_refused { sleep } else { 0. }) * self.trial_share
        } else {
            // It is no longer measured, and must not speak against the explicit form for good.
            self.overhead *= 15. / 16.;
            (2. * round_trip + self.overhead - took).max(-MOST_LOST)
        };
        self.saved = Some((saved + gain).clamp(-MOST_LOST, MOST_SAVED));
        if !sample.was_explicit && self.is_explicit() {
            self.trial_share = (self.trial_share / 2.).max(LEAST_TRIAL_SHARE);
        } else if self.saved == Some(MOST_SAVED) {
            self.trial_share = FIRST_TRIAL_SHARE;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Gives the time of 2,000 transactions, as a share of that with the better fixed form.
    fn against_the_best(form: &mut AddForm, round_trip: Duration, sleeps_in_100: u32) -> f64 {
        let mut random = fastrand::Rng::with_seed(1);
        let [mut chosen, mut explicit, mut implicit] = [Duration::ZERO; 3];
        for _ in 0..2000 {
            let sleeps = (sleeps_in_100 + random.u32(0..100)) / 100;
            let (with, without) = (round_trip * 2, round_trip + LEADER_SLEEP * sleeps);
            let was_explicit = form.is_explicit();
            let took = if was_explicit { with } else { without };
            form.learn(AddSample {
                was_explicit,
                was_refused: false,
                took,
                leaders: 1,
                round_trip,
            });
            for (sum, took) in
                [(&mut chosen, took), (&mut explicit, with), (&mut implicit, without)]
            {
                *sum += took + round_trip;
            }
        }
        chosen.div_duration_f64(explicit.min(implicit))
    }

    #[test]
    fn the_choice_is_close_to_the_better_form() {
        for round_trip in [MS / 4, MS, 10 * MS, 40 * MS] {
            for sleeps_in_100 in [0, 30, 100, 300] {
                let ratio = against_the_best(&mut AddForm::default(), round_trip, sleeps_in_100);
                assert!(ratio < 1.1, "{ratio} at {round_trip:?} with {sleeps_in_100} sleeps");
            }
        }
    }

    #[test]
    fn the_choice_follows_a_cluster_that_changes() {
        let mut form = AddForm::default();
        for sleeps_in_100 in [0, 200, 0, 200] {
            let ratio = against_the_best(&mut form, 10 * MS, sleeps_in_100);
            assert!(ratio < 1.1, "{ratio} with {sleeps_in_100} sleeps");
            assert_eq!(form.is_explicit(), sleeps_in_100 > 0);
        }
    }
}
