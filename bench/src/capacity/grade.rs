//! Whether a trial passed.

use std::time::Duration;

use crate::result::{Latency, Measurement, RunResult, TrialGrade};

/// A backlog that grows by this share of a trial's time means that the rate cannot last.
const BACKLOG_GROWTH: f64 = 0.01;
/// Growth of fewer seconds than this cannot be told from jitter, in a trial of a few seconds.
const JITTER: f64 = 0.1;

/// For the 99th percentiles, in microseconds.
#[derive(Clone, Copy, Default)]
pub struct LatencyGoals {
    pub p99: Option<u64>,
    pub end_to_end_p99: Option<u64>,
    /// For how long a broker may keep records from a reader that wants more at a time.
    pub fetch_wait: Duration,
}

impl LatencyGoals {
    pub fn writes_meet(&self, measured: &Measurement) -> bool {
        meets(self.p99, measured.goal_latency_us(0.99))
    }

    /// The trial was planned to last for `time`.
    pub fn grade(&self, result: &RunResult, time: Duration) -> TrialGrade {
        let (measured, time) = (&result.measured, time.as_secs_f64());
        let allowed = (time * BACKLOG_GROWTH).max((time * 0.03).clamp(JITTER / 2.0, JITTER));
        let (writes, reads) = (measured.goal_latency_us(0.99), measured.goal_end_to_end_us(0.99));
        let write_growth = growth(&measured.latency_us, measured.seconds - time);
        let read = measured.consumed.as_ref().zip(measured.end_to_end_latency_us.as_ref());
        let read_growth = read.map_or(0.0, |(consumed, latency)| {
            growth(latency, consumed.seconds - time - self.fetch_wait.as_secs_f64())
        });
        let writers_fell_behind = writes.is_none()
            || !result.errors.is_empty()
            || result.transactions.failed > 0
            || write_growth > allowed
            // The time from end to end includes that of the write.
            || read_growth > allowed && write_growth > read_growth / 2.0;
        let readers_fell_behind = read_growth > allowed || result.unread().is_some();
        if result.brokers.iter().any(|broker| broker.throttled_ms > 0)
            || read.is_some_and(|(consumed, _)| consumed.throttled_ms > 0)
        {
            TrialGrade::Throttled
        } else if writers_fell_behind {
            TrialGrade::Overloaded
        } else if readers_fell_behind {
            TrialGrade::ReadsBehind
        } else if !self.writes_meet(measured) || !meets(self.end_to_end_p99, reads) {
            TrialGrade::Slow
        } else {
            TrialGrade::Met
        }
    }
}

fn meets(goal: Option<u64>, found: Option<u64>) -> bool {
    goal.is_none_or(|goal| found.is_some_and(|found| found <= goal))
}

/// In seconds. A backlog delays the last record more than most. Unlike a brief stall, it delays many.
fn growth(latency: &Latency, overrun: f64) -> f64 {
    let seconds = |share| latency.quantile(share) as f64 / 1e6;
    // Growth at a steady pace makes the two equal.
    (overrun - seconds(0.25)).min(1.5 * (seconds(0.75) - seconds(0.25)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::result::Consumed;

    /// Half of the records took each of two times, in milliseconds, and the last ended so late.
    type Shape = ([u64; 2], f64);

    fn grade(writes: Shape, reads: Shape) -> TrialGrade {
        let latency = |(times, _): Shape| times.map(|ms| (ms * 1000, 50)).into_iter().collect();
        let mut result = RunResult::new();
        (result.measured.latency_us, result.measured.seconds) = (latency(writes), writes.1);
        result.measured.end_to_end_latency_us = Some(latency(reads));
        result.measured.consumed = Some(Consumed { seconds: reads.1, ..Consumed::default() });
        let goals = LatencyGoals {
            p99: Some(500_000),
            end_to_end_p99: Some(900_000),
            ..Default::default()
        };
        goals.grade(&result, Duration::from_secs(3))
    }

    #[test]
    fn a_trial_must_be_quick_and_leave_no_backlog() {
        for (shape, expected) in [
            (([400, 400], 3.4), TrialGrade::Met),
            (([10, 10], 3.4), TrialGrade::Met),
            (([600, 600], 3.6), TrialGrade::Slow),
            (([100, 400], 3.4), TrialGrade::Overloaded),
            (([600, 2000], 5.0), TrialGrade::Overloaded),
        ] {
            assert_eq!(grade(shape, shape), expected, "{shape:?}");
        }
    }

    #[test]
    fn a_stall_at_the_end_is_no_backlog() {
        let stalled = [(30_000, 85), (220_000, 15)].into_iter().collect();
        let growing = (1..=100).map(|n| (n * 2200, 1)).collect();
        assert_eq!(
            [stalled, growing].map(|latency| growth(&latency, 0.22) > JITTER),
            [false, true]
        );
    }

    #[test]
    fn so_must_its_readers() {
        let writes = ([10, 10], 3.0);
        assert_eq!(grade(writes, ([250, 800], 3.01)), TrialGrade::Met);
        assert_eq!(grade(writes, ([950, 950], 3.95)), TrialGrade::Slow);
        assert_eq!(grade(writes, ([100, 800], 3.8)), TrialGrade::ReadsBehind);
        assert_eq!(grade(([10, 90], 3.09), ([10, 110], 3.11)), TrialGrade::Overloaded);
    }
}
