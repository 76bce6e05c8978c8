//! Backoff for CONCURRENT_TRANSACTIONS, which a coordinator answers while it is still writing the
//! last transaction's markers.
//!
//! Other clients sleep for 20 ms at each refusal. This learns how long the markers take, waits for
//! half of that, and then tries in small steps. Waiting out the whole time would be slower: on a
//! replicated cluster the first request is refused however late it comes, so the wait would only grow.

use std::time::Duration;

use crate::time::Time;

const SHORTEST_STEP: Duration = Duration::from_micros(50);
const LONGEST_STEP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ConcurrentTxnBackoff {
    /// The least of these is the estimate, so that one stall does not slow what follows.
    samples: [Option<Duration>; 3],
    /// When the last transaction ended, until the next one is accepted.
    ended: Option<Time>,
    /// When the first and the last refused requests were sent.
    refused: Option<(Time, Time)>,
    last_step: Duration,
}

impl ConcurrentTxnBackoff {
    pub fn transaction_ended(&mut self, now: Time) {
        (self.ended, self.refused) = (Some(now), None);
    }

    /// The leaders meet the markers instead, so no later refusal tells how long those take.
    pub fn skip_add(&mut self) {
        self.ended = None;
    }

    pub fn first_attempt(&self) -> Time {
        self.ended.map_or(Time::AT_ONCE, |ended| ended + self.estimate() / 2)
    }

    /// Gives the wait before the next attempt. It grows faster once the estimate is well exceeded.
    pub fn refused(&mut self, sent: Time) -> Duration {
        let (first, last_step) =
            self.refused.map_or((sent, Duration::ZERO), |(first, _)| (first, self.last_step));
        self.refused = Some((first, sent));
        let waited = sent - first + self.estimate() / 2;
        let step = if waited < self.estimate() * 3 { waited / 4 } else { last_step * 3 / 2 };
        self.last_step = step.clamp(SHORTEST_STEP, LONGEST_STEP);
        self.last_step
    }

    pub fn accepted(&mut self, sent: Time) {
        let refused = self.refused.take();
        let Some(ended) = self.ended.take() else { return };
        let sample = match refused {
            Some((_, refused)) => ((refused - ended) + (sent - ended)) / 2,
            None => self.estimate() / 2,
        };
        self.samples.rotate_left(1);
        self.samples[2] = Some(sample);
    }

    fn estimate(&self) -> Duration {
        self.samples.into_iter().flatten().min().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_are_few_and_little_time_is_lost_however_long_the_markers_take() {
        let round_trip = Duration::from_micros(100);
        for markers in [300, 2_000, 15_000, 200_000, 3_000_000].map(Duration::from_micros) {
            let (mut backoff, mut now, mut refusals) =
                (ConcurrentTxnBackoff::default(), Time(0), 0);
            let mut random = fastrand::Rng::with_seed(1);
            let mut least_possible = Duration::ZERO;
            for _ in 0..100 {
                backoff.transaction_ended(now);
                let took = markers * random.u32(50..150) / 100;
                least_possible += took + round_trip;
                let written = now + took;
                now = now.max(backoff.first_attempt());
                while now < written {
                    refusals += 1;
                    now = now + round_trip + backoff.refused(now);
                }
                backoff.accepted(now);
                now = now + round_trip;
            }
            assert!(refusals <= 500, "{refusals} refusals with markers of {markers:?}");
            assert!(now - Time(0) < least_possible * 13 / 10, "with markers of {markers:?}");
        }
    }

    #[test]
    fn the_wait_does_not_grow_when_markers_finish_only_after_a_request() {
        let [markers, after_request, round_trip] = [4000, 1000, 200].map(Duration::from_micros);
        let (mut backoff, mut now) = (ConcurrentTxnBackoff::default(), Time(0));
        for _ in 0..100 {
            backoff.transaction_ended(now);
            let (request_counts_from, mut written) = (now + markers, Time::NEVER);
            now = now.max(backoff.first_attempt());
            while now < written {
                if now >= request_counts_from {
                    written = written.min(now + after_request);
                }
                now = now + round_trip + backoff.refused(now);
            }
            backoff.accepted(now);
        }
        assert!((now - Time(0)) / 100 < (markers + after_request) * 3 / 2, "{now:?}");
    }
}
