//! What has been measured since metrics were last pushed to the cluster.

use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Window {
    pub connections: u64,
    pub acknowledged: u64,
    pub failed: u64,
    /// By the broker's node id.
    pub request_time: BTreeMap<i32, Timings>,
    pub queue_time: Timings,
    /// Only the pauses that were not zero.
    pub throttle_time: Timings,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    pub count: u64,
    pub sum: Duration,
    pub max: Duration,
}

impl Window {
    pub fn merge(mut self, other: Self) -> Self {
        self.connections += other.connections;
        self.acknowledged += other.acknowledged;
        self.failed += other.failed;
        for (node, theirs) in other.request_time {
            self.request_time.entry(node).or_default().merge(theirs);
        }
        self.queue_time.merge(other.queue_time);
        self.throttle_time.merge(other.throttle_time);
        self
    }
}

impl Timings {
    pub fn record(&mut self, time: Duration) {
        self.merge(Self { count: 1, sum: time, max: time });
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sum = self.sum.saturating_add(other.sum);
        self.max = self.max.max(other.max);
    }
}
