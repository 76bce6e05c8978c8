//! Goals, and the exit code that follows from a result.

use std::time::Duration;

use crate::exit::Exit;
use crate::result::RunResult;
use crate::units::{self, show_micros, show_rate};

#[derive(clap::Args)]
#[command(next_help_heading = "Goals (a miss exits with 1; failed and never-sent records count)")]
pub struct Goals {
    /// The highest median latency
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    max_p50: Option<Duration>,
    /// The highest 95th percentile
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    max_p95: Option<Duration>,
    /// The highest 99th percentile
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    max_p99: Option<Duration>,
    /// The highest 99.9th percentile
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    max_p999: Option<Duration>,
    /// The highest latency of any record
    #[arg(long, value_name = "TIME", value_parser = units::positive_duration)]
    max_latency: Option<Duration>,
    /// The lowest rate of acknowledged records, over all workers
    #[arg(long, value_name = "N", value_parser = units::rate)]
    min_rate: Option<f64>,
}

impl Goals {
    pub fn missed(&self, result: &RunResult) -> Vec<String> {
        let limits = [
            ("--max-p50", 0.5, self.max_p50),
            ("--max-p95", 0.95, self.max_p95),
            ("--max-p99", 0.99, self.max_p99),
            ("--max-p999", 0.999, self.max_p999),
            ("--max-latency", 1.0, self.max_latency),
        ];
        let latency = |(flag, share, limit): (&str, f64, Option<Duration>)| {
            let limit = limit?.as_nanos() as f64 / 1e3;
            let found = match result.measured.goal_latency_us(share) {
                Some(found) if found as f64 <= limit => return None,
                Some(found) => format!("it was {}", show_micros(found as f64)),
                None => "too many records failed or were never sent".into(),
            };
            Some(format!("{flag} is {}, but {found}", show_micros(limit)))
        };
        let found = result.measured.records_per_sec;
        let own_share = self.min_rate.map(|rate| rate / f64::from(result.workers.of));
        let rate = own_share.filter(|&least| found < least).map(|least| {
            format!(
                "--min-rate asks for {} here, but it was {}",
                show_rate(least),
                show_rate(found)
            )
        });
        let has_goals = limits.iter().any(|(.., limit)| limit.is_some()) || own_share.is_some();
        let untested = (has_goals && result.interrupted)
            .then(|| "the load was interrupted, so its goals were not tested in full".into());
        limits.into_iter().filter_map(latency).chain(rate).chain(untested).collect()
    }
}

pub fn exit_for(result: &RunResult) -> Exit {
    let well = result.errors.is_empty()
        && result.transactions.failed == 0
        && result.missed_goals.is_empty()
        && result.verification.is_none_or(|found| found.passed());
    if well { Exit::Success } else { Exit::Failed }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_that_were_never_sent_and_an_interruption_count_against_a_goal() {
        let limit = Some(Duration::from_millis(1));
        let goals = Goals {
            max_p50: limit,
            max_p95: limit,
            max_p99: limit,
            max_p999: None,
            max_latency: None,
            min_rate: None,
        };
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
