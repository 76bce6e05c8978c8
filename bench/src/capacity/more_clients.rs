//! Whether the cluster is full: it is only if more clients get no more out of it.

use super::bottleneck::busy_generator;
use super::log::{TrialKind, TrialLog, Trials, delivered, has_errors};
use super::search::Probe;
use crate::result::{TrialGrade, per};
use crate::run::RunOutcome;
use crate::units::{show_count, show_rate};

/// More clients have helped if they carry more by this factor.
const GAIN: f64 = 1.2;
/// A trial that carries less than this share of its rate was saturated, not just stalled.
const SATURATED: f64 = 0.9;

/// Each with its evidence.
pub enum Finding {
    Helped(String),
    DidNotHelp(String),
    Unclear(String),
    /// The load's own clients now do as well, so the search is open again.
    LimitHasRisen,
}

/// Trials fail from `high` on. `None` if they were cut short.
pub fn try_more(
    log: &mut TrialLog,
    trials: &mut impl Trials,
    kind: TrialKind,
    high: f64,
) -> Option<Finding> {
    let (clients, verb, carried): (_, _, fn(&RunOutcome) -> f64) = match kind {
        TrialKind::MoreReaders => ("readers", "read", read_by_each),
        _ => ("producers", "delivered", delivered),
    };
    let before = log.own().map(|(outcome, _)| carried(outcome)).fold(0.0, f64::max);
    let Some(count) = trials.more(kind) else {
        return Some(Finding::Unclear(format!(
            "The partitions, or this process's limits, allow no trial with more {clients}. Search \
             with fewer, to show whether they are the limit."
        )));
    };
    let probe = Probe { rate: (2.0 * before.max(high)).min(log.search.ceiling), held: false };
    let is_gain = |found: f64| found >= before * GAIN || found >= probe.rate * 0.99;
    let (mut found, mut other_cause) = ([0.0; 2], None);
    for found in &mut found {
        let (outcome, trial) = log.run(trials, probe, kind)?;
        *found = carried(outcome);
        other_cause = other_cause.or(match trial.grade {
            TrialGrade::Throttled => {
                Some("A quota throttled them: raise it, and search again.".into())
            }
            _ if has_errors(outcome) => {
                Some("They had errors: run that many to see the cause.".into())
            }
            _ => busy_generator(outcome).map(|(_, why)| why),
        });
    }
    let [asked, first, second, most] = [probe.rate, found[0], found[1], before].map(show_rate);
    let finding = format!(
        "Asked for {asked} records/s, {} {clients} {verb} {first} and {second}, against at most \
         {most} before.",
        show_count(count.into()),
    );
    Some(if found.into_iter().all(is_gain) {
        let control = carried(&log.run(trials, probe, TrialKind::Control)?.0);
        if !is_gain(control) {
            return Some(Finding::Helped(finding));
        }
        log.search.cancel_failures_below(control);
        Finding::LimitHasRisen
    } else if let Some(cause) = other_cause {
        Finding::Unclear(format!("{finding} {cause}"))
    } else if found.into_iter().all(|found| !is_gain(found) && found < probe.rate * SATURATED) {
        Finding::DidNotHelp(finding)
    } else {
        Finding::Unclear(finding + " Search again with that many, and any --max-rate higher.")
    })
}

/// The records per second that a subscription got through, aborted ones included.
fn read_by_each(trial: &RunOutcome) -> f64 {
    trial.result.measured.consumed.as_ref().map_or(0.0, |it| {
        per((it.records + it.aborted) as f64, it.seconds * f64::from(it.subscriptions))
    })
}
