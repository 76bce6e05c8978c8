//! When a request may leave on a connection that awaits replies.
//!
//! An Apache broker serves a connection one request at a time, but the network carries several. A
//! record that waits for the last reply loses half a round trip. Requests that leave at once bunch
//! together, and leave a gap behind them when the window is full. So requests whose batches can
//! still grow are spread evenly over the round trip, as many as the broker serves without a queue.
//! Beside the broker that is one.

use std::collections::VecDeque;
use std::time::Duration;

use crate::config::{MAX_IN_FLIGHT, Settings};
use crate::time::Time;

/// With a shorter round trip, more requests cost more time than they save.
pub const DISTANT: Duration = Duration::from_millis(1);
/// How far the window may grow.
const WIDEST: usize = 64;
/// The round trip is the least of between this many samples and twice as many.
const ROUND_TRIP_SAMPLES: u32 = 16;
/// A connection that seems never to be without a queue empties once in the time of so many requests.
const DRAIN_EVERY: u32 = 100;
/// The most replies between two probes.
const LONGEST_PROBE_INTERVAL: u32 = 128;

pub struct Pacer {
    /// That of ApiVersions, which a broker has next to no work for.
    handshake: Duration,
    round_trip: LeastOfRecent,
    /// When a request was last answered that had no queue of our own making before it.
    measured_at: Time,
    /// What a request adds when it follows another, once one has.
    service_time: Option<Duration>,
    /// How long the latest overlapping requests waited for the one before them.
    waits: [Duration; 5],
    probes: Probes,
    /// How many requests are spread over a round trip. A partition can be in each of them.
    depth: usize,
    window: Window,
    in_flight: VecDeque<(Time, Timing)>,
    /// How many of those were sent ahead of the pace.
    early: usize,
    last_sent: Time,
    /// When the last request that was answered was sent, and answered.
    last_answered: (Time, Time),
}

/// How a request was sent, which decides what its reply tells.
#[derive(Clone, Copy, PartialEq)]
enum Timing {
    Alone,
    Paced,
    /// On the pace, but it may queue behind one that was not.
    BehindEarly,
    /// Ahead of the pace, as full batches and retries are.
    Early,
    /// Ahead of the pace, to learn whether the broker could serve more.
    Probe,
}

/// The limit on requests in flight.
#[derive(Default)]
struct Window {
    size: usize,
    least: usize,
    most: usize,
    /// When it was last full.
    filled_at: Time,
    /// How many early requests in a row have spent less time in queues than on their round trip.
    quick_replies: usize,
    /// The connection is to empty, so that the round trip can be measured.
    is_draining: bool,
}

#[derive(Default)]
struct Probes {
    interval: u32,
    replies_since: u32,
}

/// A mean would include our own queue, and so feed on itself.
#[derive(Default)]
struct LeastOfRecent {
    halves: [Option<Duration>; 2],
    count: u32,
}

impl Pacer {
    pub fn new(settings: &Settings, handshake: Duration) -> Self {
        let least = settings.max_in_flight;
        let most = if settings.grow_limits { least.max(WIDEST) } else { least };
        Self {
            handshake,
            round_trip: LeastOfRecent::default(),
            measured_at: Time(0),
            service_time: None,
            waits: Default::default(),
            probes: Probes::default(),
            depth: 1,
            window: Window { size: least, least, most, ..Window::default() },
            in_flight: VecDeque::new(),
            early: 0,
            last_sent: Time(0),
            last_answered: Default::default(),
        }
    }

    /// Zero until a request has been answered.
    pub fn round_trip(&self) -> Duration {
        self.round_trip.least()
    }

    /// The kernel's estimate of the network's part would end at the first proxy.
    pub fn service_time(&self) -> Duration {
        let first_estimate = self.round_trip().saturating_sub(self.handshake);
        self.service_time.unwrap_or(first_estimate).min(self.round_trip())
    }

    /// How many requests may be in flight, if they carry full batches or retries.
    pub fn window(&self) -> usize {
        if self.window.is_draining { 1 } else { self.window.size }
    }

    /// Whether the network, not the broker, is what keeps full batches from going faster.
    pub fn has_headroom(&self) -> bool {
        // The first few of a burst are quick at any broker.
        self.window.quick_replies >= MAX_IN_FLIGHT
    }

    /// When a batch that can still grow may follow the requests in flight.
    pub fn next_send(&self) -> Time {
        let in_flight = self.in_flight.len();
        if self.window.is_draining {
            Time::NEVER
        } else if self.is_probe_due() && (1..=self.depth).contains(&in_flight) {
            self.last_sent + self.gap(self.deepest())
        } else {
            self.on_pace_from()
        }
    }

    fn on_pace_from(&self) -> Time {
        let has_room = (1..self.depth).contains(&self.in_flight.len());
        if has_room { self.last_sent + self.gap(self.depth) } else { Time::NEVER }
    }

    fn gap(&self, depth: usize) -> Duration {
        self.round_trip() / depth as u32
    }

    /// The depth for a broker that takes no time.
    fn deepest(&self) -> usize {
        self.depth_for(Duration::ZERO)
    }

    /// A broker that is kept busy all the time has a queue, so a fifth of its time is left free.
    fn depth_for(&self, service_time: Duration) -> usize {
        let (round_trip, gap) = (self.round_trip(), service_time + service_time / 4);
        let most = if round_trip < DISTANT { 1 } else { self.window.least.min(MAX_IN_FLIGHT) };
        (round_trip.div_duration_f64(gap) as usize).clamp(1, most)
    }

    fn is_probe_due(&self) -> bool {
        let Probes { interval, replies_since } = self.probes;
        replies_since >= interval && self.early == 0 && self.depth < self.deepest()
    }

    /// Only for a request that will be answered.
    pub fn on_sent(&mut self, now: Time) {
        let timing = match () {
            _ if self.in_flight.is_empty() => Timing::Alone,
            _ if now >= self.on_pace_from() && self.early > 0 => Timing::BehindEarly,
            _ if now >= self.on_pace_from() => Timing::Paced,
            _ if now >= self.next_send() => Timing::Probe,
            _ => Timing::Early,
        };
        if timing == Timing::Probe {
            let interval = (self.probes.interval * 2).clamp(4, LONGEST_PROBE_INTERVAL);
            self.probes = Probes { interval, replies_since: 0 };
        }
        self.early += usize::from(matches!(timing, Timing::Early | Timing::Probe));
        self.in_flight.push_back((now, timing));
        self.last_sent = now;
        if self.in_flight.len() >= self.window.size {
            self.window.filled_at = now;
        }
    }

    pub fn on_reply(&mut self, now: Time) {
        let Some((sent, timing)) = self.in_flight.pop_front() else { return };
        let (last_sent, last_reply) = std::mem::replace(&mut self.last_answered, (sent, now));
        let (took, spacing) = (now - sent, now - last_reply);
        self.early -= usize::from(matches!(timing, Timing::Early | Timing::Probe));
        self.probes.replies_since = self.probes.replies_since.saturating_add(1);
        self.measure_round_trip(now, took, timing);
        match timing {
            Timing::Alone | Timing::BehindEarly => {}
            Timing::Paced => self.note_wait(spacing.min(took - self.round_trip())),
            Timing::Probe => self.on_probe_answered(sent - last_sent, spacing),
            Timing::Early => self.resize_window(sent, took),
        }
        self.depth = self.depth_for(self.service_time());
    }

    fn measure_round_trip(&mut self, now: Time, took: Duration, timing: Timing) {
        if timing == Timing::Alone && std::mem::take(&mut self.window.is_draining) {
            self.round_trip = LeastOfRecent::default();
        }
        if matches!(timing, Timing::Alone | Timing::Paced) {
            self.round_trip.add(took);
            self.measured_at = now;
        } else {
            self.round_trip.lower_to(took);
            // Either there is a queue, or the link has become longer.
            let is_slow = took >= self.round_trip() * 2;
            self.window.is_draining |= is_slow && now - self.measured_at > took * DRAIN_EVERY;
        }
    }

    /// Requests that wait show that the pace is too fast. One slow reply does not move the median.
    fn note_wait(&mut self, wait: Duration) {
        self.waits.rotate_left(1);
        self.waits[4] = wait;
        let mut sorted = self.waits;
        sorted.sort_unstable();
        if self.depth_for(sorted[2]) < self.depth {
            (self.service_time, self.waits) = (Some(sorted[2]), Default::default());
            // Unless this only undoes a probe, the broker has changed, and may soon change back.
            if self.probes.replies_since > 4 * self.waits.len() as u32 {
                self.probes = Probes { interval: 4, replies_since: 0 };
            }
        }
    }

    /// Replies come as far apart as their requests left, unless the second had to wait its turn.
    fn on_probe_answered(&mut self, gap: Duration, spacing: Duration) {
        let delay = spacing.saturating_sub(gap);
        let sample = if delay > self.round_trip() / 20 { spacing } else { delay };
        self.service_time = Some(sample.min(self.service_time.unwrap_or(self.service_time())));
    }

    /// The window settles where requests spend as long in queues as on their round trip.
    fn resize_window(&mut self, sent: Time, took: Duration) {
        let round_trip = self.round_trip();
        let Window { size, least, most, filled_at, quick_replies, .. } = &mut self.window;
        if took < round_trip * 2 && round_trip >= DISTANT {
            *size = (*size + usize::from(*filled_at >= sent)).min(*most);
            *quick_replies += 1;
        } else {
            (*size, *quick_replies) = ((*size - 1).max(*least), 0);
        }
        // There are no probes meanwhile, but the broker evidently serves so many in this time.
        if self.has_headroom() {
            let each = took / (self.in_flight.len() as u32 + 1);
            self.service_time = Some(self.service_time().min(each));
        }
    }
}

impl LeastOfRecent {
    fn least(&self) -> Duration {
        self.halves.into_iter().flatten().min().unwrap_or_default()
    }

    fn add(&mut self, sample: Duration) {
        if self.count == ROUND_TRIP_SAMPLES {
            (self.halves, self.count) = ([self.halves[1], None], 0);
        }
        self.count += 1;
        self.lower_to(sample);
    }

    fn lower_to(&mut self, sample: Duration) {
        self.halves[1] = Some(self.halves[1].map_or(sample, |least| least.min(sample)));
    }
}
