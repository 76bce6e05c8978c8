//! Goals, and the exit code that follows from a result.

use std::time::Duration;

use crate::exit::{Exit, Failure};
use crate::load::{Load, needs_readers};
use crate::result::{Limit, RunResult};
use crate::units::{self, Rate, show_bytes, show_micros, show_rate};

#[derive(clap::Args, Default)]
#[command(
    next_help_heading = "Goals (a miss exits with 1; failed, never-sent and unread records count)"
)]
pub struct Goals {
    /// The highest median latency
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    max_p50: Option<Duration>,
    /// The highest 95th percentile
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    max_p95: Option<Duration>,
    /// The highest 99th percentile
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    pub max_p99: Option<Duration>,
    /// The highest 99.9th percentile
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    max_p999: Option<Duration>,
    /// The highest latency of any record
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    max_latency: Option<Duration>,
    /// The highest 99th percentile from the planned send time to the read
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    pub max_e2e_p99: Option<Duration>,
    /// The lowest rate of acknowledged records or bytes, over all workers
    #[arg(long, value_name = "N", value_parser = units::rate)]
    min_rate: Option<Rate>,
}

impl Goals {
    /// Gives the load's readers the time that their goal allows.
    pub fn apply_to(&self, load: &mut Load) -> Result<(), Failure> {
        let Some(goal) = self.max_e2e_p99 else { return Ok(()) };
        load.reading.as_mut().map(|it| it.allow(goal)).ok_or_else(|| needs_readers("--max-e2e-p99"))
    }

    pub fn missed(&self, result: &RunResult) -> Vec<String> {
        let measured = &result.measured;
        let consumed = measured.consumed.as_ref();
        let has_nothing_to_read = consumed.is_some_and(|it| it.records + it.backlog == 0);
        // The readers may all be with other workers.
        let end_to_end =
            self.max_e2e_p99.filter(|_| !has_nothing_to_read || result.workers.of == 1);
        let limits = [
            ("--max-p50", self.max_p50, measured.goal_latency_us(0.5)),
            ("--max-p95", self.max_p95, measured.goal_latency_us(0.95)),
            ("--max-p99", self.max_p99, measured.goal_latency_us(0.99)),
            ("--max-p999", self.max_p999, measured.goal_latency_us(0.999)),
            ("--max-latency", self.max_latency, measured.goal_latency_us(1.0)),
            ("--max-e2e-p99", end_to_end, measured.goal_end_to_end_us(0.99)),
        ];
        let latency = |(flag, limit, found): (&str, Option<Duration>, Option<u64>)| {
            let limit = limit?.as_nanos() as f64 / 1e3;
            let found = match found {
                Some(found) if found as f64 <= limit => return None,
                Some(found) => format!("it was {}", show_micros(found as f64)),
                None if flag.contains("e2e") && has_nothing_to_read => {
                    "there was no record to read".into()
                }
                None if flag.contains("e2e") => "too many records were never read".into(),
                None => "too many records failed or were never sent".into(),
            };
            Some(format!("{flag} is {}, but {found}", show_micros(limit)))
        };
        let rate = self.min_rate.and_then(|rate| {
            let (least, found, show): (_, _, fn(f64) -> String) = match rate {
                Rate::Records(least) => (least, measured.records_per_sec, show_rate),
                Rate::Bytes(least) => (least, measured.payload_bytes_per_sec, show_bytes),
            };
            let least = least / f64::from(result.workers.of);
            (found < least).then(|| {
                format!("--min-rate asks for {} here, but it was {}", show(least), show(found))
            })
        });
        let has_goals =
            limits.iter().any(|(_, limit, _)| limit.is_some()) || self.min_rate.is_some();
        let untested = (has_goals && result.interrupted)
            .then(|| "the load was interrupted, so its goals were not tested in full".into());
        limits.into_iter().filter_map(latency).chain(rate).chain(untested).collect()
    }
}

pub fn exit_for(result: &RunResult) -> Exit {
    let well = result.errors.is_empty()
        && result.transactions.failed == 0
        && result.missed_goals.is_empty()
        && result.limited_by != Some(Limit::Inconclusive)
        && result.verification.is_none_or(|found| found.passed());
    if well { Exit::Success } else { Exit::Failed }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_that_were_never_sent_and_an_interruption_count_against_a_goal() {
        let limit = Some(Duration::from_millis(1));
        let goals = Goals { max_p50: limit, max_p95: limit, max_p99: limit, ..Goals::default() };
        let mut result = RunResult::new();
        result.measured.latency_us = [(1000, 90), (2000, 8)].into_iter().collect();
        result.measured.records.never_sent = 2;
        let missed = [
            "--max-p95 is 1 ms, but it was 2 ms",
            "--max-p99 is 1 ms, but too many records failed or were never sent",
        ];
        assert_eq!(goals.missed(&result), missed);

        result.measured.latency_us = [(1000, 1000)].into_iter().collect();
        assert_eq!(goals.missed(&result), [""; 0]);
        result.interrupted = true;
        assert!(goals.missed(&result)[0].contains("interrupted"));
    }
}
