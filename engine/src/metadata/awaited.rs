//! The topics that someone waits for, and when each is next worth a review.

use std::collections::{BTreeMap, BTreeSet};

use crate::network::Context;
use crate::time::Time;

#[derive(Default)]
pub struct AwaitedTopics {
    reviews: BTreeMap<u32, Time>,
    by_time: BTreeSet<(Time, u32)>,
}

impl AwaitedTopics {
    pub fn contains(&self, topic: u32) -> bool {
        self.reviews.contains_key(&topic)
    }

    pub fn set(&mut self, topic: u32, review: Time) {
        if let Some(old) = self.reviews.insert(topic, review) {
            self.by_time.remove(&(old, topic));
        }
        self.by_time.insert((review, topic));
    }

    /// If it is awaited.
    pub fn review_now(&mut self, topic: u32) {
        if self.contains(topic) {
            self.set(topic, Time::AT_ONCE);
        }
    }

    pub fn review_all(&mut self) {
        Vec::from_iter(self.reviews.keys().copied()).into_iter().for_each(|it| self.review_now(it));
    }

    /// They are no longer awaited, unless they are set again.
    pub fn take_due(&mut self, cx: &mut Context) -> Vec<u32> {
        let mut due = Vec::new();
        while let Some(&(at, topic)) = self.by_time.first()
            && cx.is_due(at)
        {
            self.by_time.pop_first();
            self.reviews.remove(&topic);
            due.push(topic);
        }
        due
    }
}
