//! What is timed in each transaction, and what the next one does because of it.
//!
//! Offsets that travel beside the last records save a round trip. But under V2 a partition's first
//! batch has its leader ask the coordinator, as offsets do, and the coordinator takes one change at
//! a time. A leader that finds it busy sleeps. So offsets follow the first batches by a delay that
//! is learnt, or follow their acknowledgements if those come sooner.

use std::time::Duration;

use super::add_form::{AddForm, AddSample, LEADER_SLEEP};
use crate::network::{Context, DISTANT};
use crate::time::Time;

const SHORTEST_DELAY: Duration = Duration::from_micros(500);
const LONGEST_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct LearntTiming {
    add_form: AddForm,
    offsets_delay: Duration,
    /// From the last transaction's first record until its end was asked for.
    was_open_for: Option<Duration>,
    /// Those of the last two EndTxn requests.
    round_trips: [Option<Duration>; 2],
}

#[derive(Default)]
pub struct TxnTiming {
    pub is_add_explicit: bool,
    was_add_refused: bool,
    /// When its first partition was reported.
    began: Option<Time>,
    /// How long from then the first batches wait for the end, with no explicit add.
    hold: Duration,
    /// When the latest partitions were let go to their leaders.
    pub released: Time,
    partitions: usize,
    /// How many of those have had no batch acknowledged.
    unacknowledged: usize,
    /// From `began` until there was none, the first time.
    took: Option<Duration>,
    /// `None` if the offsets wait for the acknowledgements.
    offsets_delay: Option<Duration>,
    were_offsets_early: bool,
    offsets_accepted: Option<Time>,
    /// Early offsets and a first batch have met at the coordinator.
    has_collided: bool,
}

impl LearntTiming {
    /// The lesser, so that one stall changes nothing.
    fn round_trip(&self) -> Duration {
        self.round_trips.into_iter().flatten().min().unwrap_or_default()
    }

    pub fn next(&self, cx: &Context, explicit_add: Option<bool>) -> TxnTiming {
        // Beside the broker there is too little to gain for the risk of a leader's sleep.
        let is_distant = self.round_trip() >= DISTANT;
        let brief = self.round_trip() / 8;
        let delay = self.offsets_delay.max(brief).max(SHORTEST_DELAY);
        // A record that just misses its partition's first batch waits a whole round trip for it.
        let is_brief = self.was_open_for.is_some_and(|open| open < brief);
        // The only round trip that has been timed may have been a stall.
        let hold = brief.min(cx.settings.delivery_timeout / 8);
        TxnTiming {
            is_add_explicit: explicit_add.unwrap_or(self.add_form.is_explicit()),
            hold: if is_brief { hold } else { Duration::ZERO },
            offsets_delay: is_distant.then_some(delay),
            ..TxnTiming::default()
        }
    }

    /// Its EndTxn, sent at that time, has just been answered.
    pub fn learn(&mut self, cx: &Context, ended: &TxnTiming, [end_asked, sent]: [Time; 2]) {
        self.was_open_for = ended.began.map(|began| end_asked - began);
        self.round_trips = [self.round_trips[1], Some(cx.now - sent)];
        let round_trip = self.round_trip();
        let (was_explicit, was_refused) = (ended.is_add_explicit, ended.was_add_refused);
        if let Some(took) = ended.took {
            let leaders = ended.partitions.min(cx.brokers.len()).max(1);
            self.add_form.learn(AddSample { was_explicit, was_refused, took, leaders, round_trip });
        }
        self.offsets_delay = match ended.offsets_delay.filter(|_| ended.has_collided) {
            Some(too_short) => (too_short * 2).min(LONGEST_DELAY),
            None => self.offsets_delay - self.offsets_delay / 128,
        };
    }
}

impl TxnTiming {
    pub fn on_opened(&mut self, partitions: usize, now: Time) {
        self.partitions += partitions;
        self.unacknowledged += partitions;
        self.began.get_or_insert(now);
    }

    pub fn on_acknowledged(&mut self, partitions: usize, now: Time) {
        self.unacknowledged -= partitions;
        if self.unacknowledged == 0 {
            self.took = self.took.or(self.began.map(|began| now - began));
        }
        self.has_collided |= self.offsets_accepted.is_some_and(|at| now - at > LEADER_SLEEP / 2);
    }

    pub fn first_batches_due(&self) -> Time {
        self.began.map_or(Time::NEVER, |began| began + self.hold)
    }

    /// Under V2. The first batches may have lingered until the end was asked for.
    pub fn offsets_due(&self, end_asked: Time) -> Time {
        match self.offsets_delay {
            _ if self.unacknowledged == 0 => Time::AT_ONCE,
            Some(delay) => self.released.max(end_asked) + delay,
            None => Time::NEVER,
        }
    }

    pub fn on_offsets_sent(&mut self) {
        self.were_offsets_early = self.unacknowledged > 0;
    }

    pub fn on_offsets_accepted(&mut self, now: Time) {
        self.offsets_accepted = Some(now);
    }

    pub fn on_coordinator_busy(&mut self, for_offsets: bool) {
        self.has_collided |= for_offsets && self.were_offsets_early;
        self.was_add_refused |= self.began.is_some() && self.took.is_none();
    }
}
