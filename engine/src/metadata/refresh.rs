//! Which topics to look up, and when. A topic that keeps being asked about backs off alone.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::network::{Context, SHORTEST_CYCLE};
use crate::time::Time;

/// The least time between a topic's look-ups that ignore its backoff.
const EXCEPTION_GAP: Duration = Duration::from_secs(1);

pub struct RefreshSchedule {
    /// When each may be looked up.
    wanted: BTreeMap<u32, Time>,
    /// When the next look-up may be sent. Topics that are not yet due go along.
    due: Time,
    backoffs: BTreeMap<u32, TopicBackoff>,
}

#[derive(Default)]
struct TopicBackoff {
    ends: Time,
    /// In a row.
    look_ups: u32,
    next_exception: Time,
}

impl RefreshSchedule {
    /// The first look-up is due at once, and names no topic.
    pub fn new() -> Self {
        Self { wanted: BTreeMap::new(), due: Time::AT_ONCE, backoffs: BTreeMap::new() }
    }

    pub fn want(&mut self, topic: u32) {
        let ends = self.backoffs.get(&topic).map_or(Time::AT_ONCE, |backoff| backoff.ends);
        self.wanted.entry(topic).or_insert(ends);
        self.want_brokers(ends);
    }

    /// Has the topic looked up at this time, whatever its backoff.
    pub fn want_now(&mut self, cx: &mut Context, topic: u32, at: Time) {
        let next_exception = &mut self.backoffs.entry(topic).or_default().next_exception;
        if cx.is_due(at.max(*next_exception)) {
            (*next_exception, self.due) = (cx.now + EXCEPTION_GAP, Time::AT_ONCE);
            self.wanted.insert(topic, Time::AT_ONCE);
        }
    }

    pub fn forget(&mut self, topic: u32) {
        self.wanted.remove(&topic);
        self.backoffs.remove(&topic);
    }

    pub fn want_brokers(&mut self, when: Time) {
        self.due = self.due.min(when);
    }

    pub fn wanted(&self) -> impl Iterator<Item = u32> {
        self.wanted.keys().copied()
    }

    pub fn most_urgent(&self) -> Option<u32> {
        self.wanted.iter().min_by_key(|(_, due)| **due).map(|(topic, _)| *topic)
    }

    pub fn is_due(&self, cx: &mut Context) -> bool {
        cx.is_due(self.due)
    }

    /// Notes a look-up of some of the wanted topics. The others keep their times.
    pub fn take(&mut self, cx: &mut Context, topics: impl Iterator<Item = u32>) {
        for topic in topics {
            self.wanted.remove(&topic);
            let TopicBackoff { ends, look_ups, .. } = self.backoffs.entry(topic).or_default();
            let was_idle = cx.now > *ends + cx.settings.retry_backoff_max.max(SHORTEST_CYCLE);
            *look_ups = if was_idle { 1 } else { look_ups.saturating_add(1) };
            *ends = cx.retry_at(*look_ups);
        }
        self.due = self.wanted.values().copied().min().unwrap_or(Time::NEVER);
    }
}
