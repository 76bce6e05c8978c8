//! What the senders of one load share: its plan, its clock and its stop flag.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::interrupt::{interrupted, wait_unless_interrupted};
use super::progress::LiveResults;
use crate::admin::ClusterMetadata;
use crate::load::{Load, Payloads, Plan};

pub const SECOND: u64 = 1_000_000_000;

pub struct RunContext<'a> {
    pub load: &'a Load,
    pub plan: Plan,
    pub payloads: &'a Payloads,
    /// Tells this load's records from all others.
    pub id: u64,
    /// Where each topic's partitions start if all are numbered in a row, and then their count.
    pub partition_starts: Vec<usize>,
    pub live: LiveResults,
    origin: Instant,
    stopped: AtomicBool,
}

impl<'a> RunContext<'a> {
    /// The load starts at `origin`.
    pub fn new(
        load: &'a Load,
        payloads: &'a Payloads,
        metadata: &ClusterMetadata,
        origin: Instant,
    ) -> Self {
        let ends = metadata.topics.iter().scan(0, |end, topic| {
            *end += topic.leaders.len().max(1);
            Some(*end)
        });
        Self {
            load,
            plan: load.plan(),
            payloads,
            id: fastrand::u64(..),
            partition_starts: [0].into_iter().chain(ends).collect(),
            live: LiveResults::default(),
            origin,
            stopped: AtomicBool::new(false),
        }
    }

    /// Nanoseconds since the start.
    #[inline]
    pub fn now(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    pub fn wait_for_start(&self, wait: impl FnMut(Duration)) {
        wait_unless_interrupted(self.origin.saturating_duration_since(Instant::now()), wait);
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed) || interrupted()
    }
}
