//! Which topics to look up, and when. A topic that keeps being asked about backs off alone.

use std::collections::{BTreeMap, BTreeSet};

use crate::link::Context;
use crate::time::Time;

pub struct Schedule {
    wanted: BTreeSet<u32>,
    /// When the most urgent of them may be looked up. The others go along.
    due: Time,
    /// For each topic: until when it must rest, and how many look-ups it has had in a row.
    history: BTreeMap<u32, (Time, u32)>,
}

impl Schedule {
    /// The first look-up is due at once, and names no topic.
    pub fn new() -> Self {
        Self { wanted: BTreeSet::new(), due: Time(0), history: BTreeMap::new() }
    }

    pub fn want(&mut self, topic: u32) {
        self.wanted.insert(topic);
        self.want_brokers(self.history.get(&topic).map_or(Time(0), |(rested, _)| *rested));
    }

    pub fn want_brokers(&mut self, when: Time) {
        self.due = self.due.min(when);
    }

    pub fn is_due(&self, cx: &mut Context) -> bool {
        cx.is_due(self.due)
    }

    pub fn take(&mut self, cx: &mut Context) -> BTreeSet<u32> {
        for topic in &self.wanted {
            let (rested, streak) = self.history.entry(*topic).or_default();
            let was_calm = cx.now > *rested + cx.settings.retry_backoff_max;
            *streak = if was_calm { 1 } else { streak.saturating_add(1) };
            *rested = cx.retry_at(*streak);
        }
        self.due = Time::NEVER;
        std::mem::take(&mut self.wanted)
    }
}
