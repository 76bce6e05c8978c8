//! From the trials of a search to its result.

use super::verdict::{Investigation, Verdict, inconclusive};
use crate::exit::Failure;
use crate::result::{Capacity, Limit, Measurement};
use crate::run::RunOutcome;

/// Without a verdict, `ending` is what cut the search short.
pub fn assemble(
    investigation: &Investigation,
    verdict: Option<Verdict>,
    ending: Option<Result<RunOutcome, Failure>>,
    (repeats, given_rate): (u32, Option<f64>),
) -> Result<RunOutcome, Failure> {
    let Investigation { goals, log, .. } = investigation;
    let search = &log.search;
    let shown = log.best().or(log.trials.last().map(|(outcome, _)| outcome)).cloned();
    let (mut outcome, verdict) = match (shown, ending) {
        (None, Some(ending)) => (ending?, None),
        (Some(outcome), Some(Err(Failure { message, .. }))) => {
            (outcome, Some(inconclusive(format!("A trial could not run: {message}."))))
        }
        (Some(mut outcome), Some(Ok(RunOutcome { result: last, .. }))) => {
            let result = &mut outcome.result;
            (result.interrupted, result.verification) = (last.interrupted, last.verification);
            result.missed_goals = last.missed_goals;
            (outcome, None)
        }
        (shown, None) => (shown.unwrap_or_default(), verdict),
    };
    let (result, best) = (&mut outcome.result, search.best());
    if best.is_none() {
        result.missed_goals.push("no rate was found that meets the goal".into());
    }
    let step = |(outcome, trial): &(RunOutcome, _)| Measurement {
        trial: Some(*trial),
        ..outcome.result.measured.clone()
    };
    result.steps = log.trials.iter().map(step).collect();
    result.max_rate = Some(best.map_or(0.0, |best| best.rate));
    result.max_rate_range = log.range();
    result.limited_by = verdict.as_ref().map(|verdict| verdict.limit);
    result.capacity = Some(Capacity {
        goal_p99_us: goals.p99.unwrap_or(0),
        goal_e2e_p99_us: goals.end_to_end_p99,
        confirmed: best.is_some()
            && search.is_settled()
            && result.limited_by != Some(Limit::Inconclusive),
        repeats: Some(repeats),
        given_rate,
        cost: log.fastest().map(|outcome| outcome.result.cost()),
        evidence: verdict
            .map_or(vec!["The search was cut short, so it names no limit.".into()], |it| {
                it.evidence
            }),
        sizing: None,
    });
    Ok(outcome)
}
