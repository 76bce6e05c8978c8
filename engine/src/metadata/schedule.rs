//! Which topics to look up, and when. A topic that keeps being asked about backs off alone.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::network::{Context, SHORTEST_CYCLE};
use crate::time::Time;

/// The least time between a topic's look-ups that ignore its backoff.
const HURRY_GAP: Duration = Duration::from_secs(1);

pub struct Schedule {
    /// When each may be looked up.
    wanted: BTreeMap<u32, Time>,
    /// When the next look-up may be sent. Topics that are not yet due go along.
    due: Time,
    history: BTreeMap<u32, History>,
}

#[derive(Default)]
struct History {
    rested: Time,
    /// Its look-ups in a row.
    streak: u32,
    next_hurry: Time,
}

impl Schedule {
    /// The first look-up is due at once, and names no topic.
    pub fn new() -> Self {
        Self { wanted: BTreeMap::new(), due: Time(0), history: BTreeMap::new() }
    }

    pub fn want(&mut self, topic: u32) {
        let rested = self.history.get(&topic).map_or(Time(0), |history| history.rested);
        self.wanted.entry(topic).or_insert(rested);
        self.want_brokers(rested);
    }

    /// Has the topic looked up at this time, whatever its backoff.
    pub fn hurry(&mut self, cx: &mut Context, topic: u32, at: Time) {
        let next_hurry = &mut self.history.entry(topic).or_default().next_hurry;
        if cx.is_due(at.max(*next_hurry)) {
            (*next_hurry, self.due) = (cx.now + HURRY_GAP, Time(0));
            self.wanted.insert(topic, Time(0));
        }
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
            let History { rested, streak, .. } = self.history.entry(topic).or_default();
            let was_calm = cx.now > *rested + cx.settings.retry_backoff_max.max(SHORTEST_CYCLE);
            *streak = if was_calm { 1 } else { streak.saturating_add(1) };
            *rested = cx.retry_at(*streak);
        }
        self.due = self.wanted.values().copied().min().unwrap_or(Time::NEVER);
    }
}
