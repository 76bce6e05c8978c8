//! What the tasks of one sender share: the time, a random source, and their requests for I/O.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::io_event::{Action, ConnectionId};
use crate::protocol::{ApiVersions, Request, Versions};
use crate::time::Time;
use crate::{Address, Settings};

/// Whatever the settings say, nothing that keeps failing or ending is repeated faster than this.
pub const SHORTEST_CYCLE: Duration = Duration::from_millis(20);

pub type Brokers = BTreeMap<i32, Address>;

pub struct Context {
    pub settings: Arc<Settings>,
    pub now: Time,
    /// As the turn began. Unlike `now`, it runs while the machine is suspended, as a broker's does.
    pub since_boot: Time,
    pub wall_ms: i64,
    /// The earliest time that anything has asked about since the turn began.
    pub deadline: Time,
    /// By node id, as the metadata task last gave them.
    pub brokers: Brokers,
    pub actions: VecDeque<Action>,
    random: fastrand::Rng,
    next_id: u64,
    /// The newest features epoch seen, and its `transaction.version`.
    features: (i64, i16),
    /// The version of ApiVersions that new connections try first.
    pub(super) api_versions: i16,
    /// Whether a broker has answered that version, so that a hang-up has another cause.
    pub(super) is_api_versions_proven: bool,
}

impl Context {
    pub fn new(settings: Arc<Settings>, now: Time, seed: u64) -> Self {
        Self {
            settings,
            now,
            since_boot: Time(0),
            wall_ms: 0,
            deadline: Time::NEVER,
            brokers: Brokers::new(),
            actions: VecDeque::new(),
            random: fastrand::Rng::with_seed(seed),
            next_id: 0,
            features: (-1, 0),
            api_versions: *ApiVersions::VERSIONS.end(),
            is_api_versions_proven: false,
        }
    }

    /// If the time is still to come, the sender will turn again then. There are no other timers, so
    /// whatever waits must ask at every turn.
    pub fn is_due(&mut self, time: Time) -> bool {
        if time > self.now {
            self.wake_by(time);
        }
        time <= self.now
    }

    /// Gives the earliest time that `work` has asked about, so that it need not run at every turn.
    pub fn deadline_of(&mut self, work: impl FnOnce(&mut Self)) -> Time {
        let others = std::mem::replace(&mut self.deadline, Time::NEVER);
        work(self);
        let own = self.deadline;
        self.wake_by(others);
        own
    }

    pub fn wake_by(&mut self, time: Time) {
        self.deadline = self.deadline.min(time);
    }

    /// When to try again after so many failures in a row: doubling, capped, give or take a fifth.
    pub fn back_off(&mut self, first: Duration, longest: Duration, failures: u32) -> Time {
        let (first, longest) = (first.max(Duration::from_micros(100)), longest.max(SHORTEST_CYCLE));
        let wait = first.saturating_mul(1 << failures.saturating_sub(1).min(30)).min(longest);
        self.now + self.portion(wait, 80..120)
    }

    pub fn retry_at(&mut self, failures: u32) -> Time {
        self.back_off(self.settings.retry_backoff, self.settings.retry_backoff_max, failures)
    }

    pub fn portion(&mut self, span: Duration, percent: std::ops::Range<u32>) -> Duration {
        (span / 100).saturating_mul(self.random.u32(percent))
    }

    pub fn random_index(&mut self) -> usize {
        self.random.u16(..).into()
    }

    /// The cluster's `transaction.version` (KIP-890).
    pub fn transaction_level(&self) -> i16 {
        self.features.1
    }

    pub(super) fn note_features(&mut self, versions: &Versions) {
        if versions.features_epoch >= self.features.0.max(0) {
            self.features = (versions.features_epoch, versions.transaction_level);
        }
    }

    pub(super) fn fresh_id(&mut self) -> ConnectionId {
        self.next_id += 1;
        ConnectionId(self.next_id)
    }
}
