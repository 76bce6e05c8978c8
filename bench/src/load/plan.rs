//! When each record is due. Times are nanoseconds from the start of the load.

use std::time::Duration;

/// A ramp is reported as this many steps.
const RAMP_STEPS: u32 = 10;

/// Rates are records per second, over all threads and workers.
#[derive(Clone, Debug, PartialEq)]
pub enum Pace {
    FlatOut,
    Steady(f64),
    Steps(Vec<f64>),
    Ramp(f64, f64),
}

/// The length of the measured load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoadLength {
    Records(u64),
    Time(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Arrivals {
    /// Equal gaps
    Even,
    /// Random gaps, as from many independent users
    Poisson,
}

/// One of several equal parts of a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadPart {
    pub index: u32,
    pub of: u32,
}

impl LoadPart {
    pub const WHOLE: Self = Self { index: 0, of: 1 };

    /// A part of this part. Workers take turns before a worker's threads do.
    pub fn split(self, index: u32, of: u32) -> Self {
        Self { index: index * self.of + self.index, of: self.of * of }
    }

    /// The place in the whole load of this part's `nth` record.
    pub fn place(self, nth: u64) -> u64 {
        nth * u64::from(self.of) + u64::from(self.index)
    }

    pub fn part_of(self, total: u64) -> u64 {
        total.saturating_sub(self.index.into()).div_ceil(self.of.into())
    }
}

/// A part of the load that is measured by itself.
#[derive(Clone, Debug)]
pub struct Phase {
    pub start: u64,
    /// `None` if a number of records ends it.
    pub end: Option<u64>,
    /// The rates at its start and its end, or `None` for flat out.
    rates: Option<(f64, f64)>,
}

impl Phase {
    pub fn mean_rate(&self) -> Option<f64> {
        self.rates.map(|(from, to)| (from + to) / 2.0)
    }

    fn seconds(&self) -> f64 {
        self.end.map_or(f64::INFINITY, |end| (end - self.start) as f64 / 1e9)
    }

    /// The allowance keeps rounding from adding a record at the very end.
    fn records(&self) -> f64 {
        self.mean_rate().map_or(0.0, |rate| rate * self.seconds() - 1e-6)
    }

    /// When the record at this position is due: the inverse of the rate's integral.
    fn due(&self, (from, to): (f64, f64), position: f64) -> u64 {
        let mut mean_rate = from;
        if from != to {
            let slope = (to - from) / self.seconds();
            mean_rate = (from + (from * from + 2.0 * slope * position).max(0.0).sqrt()) / 2.0;
        }
        self.start.saturating_add((position * 1e9 / mean_rate) as u64)
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub phases: Vec<Phase>,
    /// 1 if the first phase is a warm-up, and otherwise 0.
    pub first_measured: usize,
    records: Option<u64>,
    arrivals: Arrivals,
}

impl Plan {
    /// Steps and ramps divide their time evenly, so they take no count of records.
    pub fn new(pace: &Pace, length: LoadLength, warmup: Duration, arrivals: Arrivals) -> Self {
        let rates: Vec<_> = match *pace {
            Pace::FlatOut => vec![None],
            Pace::Steady(rate) => vec![Some((rate, rate))],
            Pace::Steps(ref rates) => rates.iter().map(|&rate| Some((rate, rate))).collect(),
            Pace::Ramp(from, to) => {
                let at = |step| from + (to - from) * f64::from(step) / f64::from(RAMP_STEPS);
                (0..RAMP_STEPS).map(|step| Some((at(step), at(step + 1)))).collect()
            }
        };
        let (records, phase_time) = match length {
            LoadLength::Records(records) => (Some(records), None),
            LoadLength::Time(time) => (None, Some(time.as_nanos() as u64 / rates.len() as u64)),
        };
        let mut phases = Vec::new();
        let mut start = warmup.as_nanos() as u64;
        if start > 0 {
            let rates = rates[0].map(|(first, _)| (first, first));
            phases.push(Phase { start: 0, end: Some(start), rates });
        }
        let first_measured = phases.len();
        for rates in rates {
            phases.push(Phase { start, end: phase_time.map(|time| start + time), rates });
            start += phase_time.unwrap_or(0);
        }
        Self { phases, first_measured, records, arrivals }
    }

    pub fn end(&self) -> Option<u64> {
        self.phases.last().and_then(|phase| phase.end)
    }

    pub fn schedule(&self, part: LoadPart, random: fastrand::Rng) -> Schedule<'_> {
        let left = self.records.map_or(u64::MAX, |records| part.part_of(records));
        let stride = part.of.into();
        let mut schedule = Schedule { plan: self, stride, random, left, phase: 0, position: 0.0 };
        schedule.position = match self.arrivals {
            Arrivals::Even => part.index.into(),
            Arrivals::Poisson => schedule.gap(),
        };
        schedule
    }
}

/// A record's place in the plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlannedRecord {
    pub phase: usize,
    pub due: u64,
}

/// One thread's position in a plan. It never shifts: a late record leaves later ones as due.
pub struct Schedule<'a> {
    plan: &'a Plan,
    stride: f64,
    random: fastrand::Rng,
    /// Measured records that this thread may still send.
    left: u64,
    phase: usize,
    /// Of the next record, counted in records of the whole load from the start of the phase.
    position: f64,
}

impl Schedule<'_> {
    /// The next record. Flat out, it is always due now.
    pub fn peek(&mut self, now: u64) -> Option<PlannedRecord> {
        loop {
            let phase = self.plan.phases.get(self.phase)?;
            let due = match phase.rates {
                _ if self.left == 0 && self.phase >= self.plan.first_measured => return None,
                None if phase.end.is_none_or(|end| now < end) => now,
                Some(rates) if self.position < phase.records() => phase.due(rates, self.position),
                _ => {
                    self.position = (self.position - phase.records()).max(0.0);
                    self.phase += 1;
                    continue;
                }
            };
            return Some(PlannedRecord { phase: self.phase, due });
        }
    }

    /// Moves past the record that `peek` gave.
    pub fn advance(&mut self) {
        self.position += self.gap();
        self.left -= u64::from(self.phase >= self.plan.first_measured);
    }

    /// Ends the schedule. Tells, for each phase, how many unsent records were due by `time`.
    pub fn abandon(&mut self, time: u64) -> Vec<(usize, u64)> {
        let mut unsent = Vec::new();
        for (index, phase) in self.plan.phases.iter().enumerate().skip(self.phase) {
            let Some((from, to)) = phase.rates else { break };
            let seconds = (time.saturating_sub(phase.start) as f64 / 1e9).min(phase.seconds());
            let due = (from + (to - from) * seconds / phase.seconds() / 2.0) * seconds - 1e-6;
            let count = ((due - self.position) / self.stride).ceil() as u64;
            self.position = (self.position + count as f64 * self.stride - due).max(0.0);
            let limit = if index < self.plan.first_measured { u64::MAX } else { self.left };
            unsent.push((index, count.min(limit)));
        }
        self.phase = self.plan.phases.len();
        unsent
    }

    fn gap(&mut self) -> f64 {
        match self.plan.arrivals {
            Arrivals::Even => self.stride,
            Arrivals::Poisson => -(1.0 - self.random.f64()).ln() * self.stride,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    fn timed(pace: Pace, seconds: u64, warmup: u64, arrivals: Arrivals) -> Plan {
        let length = LoadLength::Time(Duration::from_secs(seconds));
        Plan::new(&pace, length, Duration::from_secs(warmup), arrivals)
    }

    fn planned_records(plan: &Plan, part: LoadPart) -> Vec<PlannedRecord> {
        let mut schedule = plan.schedule(part, fastrand::Rng::with_seed(7));
        std::iter::from_fn(|| schedule.peek(0).inspect(|_| schedule.advance())).collect()
    }

    fn counts(plan: &Plan) -> Vec<usize> {
        let records = planned_records(plan, LoadPart::WHOLE);
        records.chunk_by(|a, b| a.phase == b.phase).map(<[PlannedRecord]>::len).collect()
    }

    #[test]
    fn threads_and_workers_together_make_the_even_load() {
        let plan = Plan::new(
            &Pace::Steady(1000.0),
            LoadLength::Records(100),
            Duration::ZERO,
            Arrivals::Even,
        );
        let shares = (0..6).map(|n| LoadPart { index: n % 2, of: 2 }.split(n / 2, 3));
        let mut due: Vec<_> =
            shares.flat_map(|part| planned_records(&plan, part)).map(|s| s.due).collect();
        due.sort_unstable();
        assert_eq!(due, (0..100).map(|n| n * 1_000_000).collect::<Vec<_>>());
    }

    #[test]
    fn steps_and_ramps_send_the_integral_of_their_rate() {
        let steps = timed(Pace::Steps(vec![10.0, 0.1, 300.0]), 90, 2, Arrivals::Even);
        assert_eq!(counts(&steps), [20, 300, 3, 9000]);

        let ramp = timed(Pace::Ramp(100.0, 1100.0), 10, 0, Arrivals::Even);
        assert_eq!(counts(&ramp), [150, 250, 350, 450, 550, 650, 750, 850, 950, 1050]);
        let records = planned_records(&ramp, LoadPart::WHOLE);
        assert!(records.is_sorted_by_key(|planned| planned.due));
        // 100 * 4.5 + 100 * 4.5² / 2 = 1462.5
        assert_eq!(records.iter().filter(|planned| planned.due < 9 * SECOND / 2).count(), 1463);
    }

    #[test]
    fn poisson_gaps_have_the_rate_and_are_exponential() {
        let records = planned_records(
            &timed(Pace::Steady(1000.0), 50, 0, Arrivals::Poisson),
            LoadPart::WHOLE,
        );
        assert!(records.len().abs_diff(50_000) < 1000);
        let long = records.windows(2).filter(|pair| pair[1].due - pair[0].due > 1_000_000).count();
        assert!((long as f64 / records.len() as f64 - (-1.0f64).exp()).abs() < 0.01);
    }

    #[test]
    fn a_late_thread_finds_its_records_still_due_at_their_planned_times() {
        let plan = timed(Pace::Steps(vec![10.0, 100.0]), 4, 0, Arrivals::Even);
        let mut schedule = plan.schedule(LoadPart::WHOLE, fastrand::Rng::with_seed(0));
        schedule.advance();
        assert_eq!(schedule.peek(3 * SECOND), Some(PlannedRecord { phase: 0, due: SECOND / 10 }));
        assert_eq!(schedule.abandon(3 * SECOND), [(0, 19), (1, 100)]);
        assert_eq!(schedule.peek(3 * SECOND), None);
    }

    #[test]
    fn flat_out_counts_its_records_after_the_warm_up() {
        let warmup = Duration::from_secs(1);
        let plan = Plan::new(&Pace::FlatOut, LoadLength::Records(1), warmup, Arrivals::Even);
        let mut schedule = plan.schedule(LoadPart::WHOLE, fastrand::Rng::with_seed(0));
        for (now, phase) in [(5, 0), (6, 0), (SECOND, 1)] {
            assert_eq!(schedule.peek(now), Some(PlannedRecord { phase, due: now }));
            schedule.advance();
        }
        assert_eq!(schedule.peek(SECOND), None);
    }
}
