//! Where a producer's measurements go, and where its `Stats` come from.

use std::sync::Arc;

use super::budget::Budget;
use super::lifecycle::Lifecycle;
use super::sync::{AtomicUsize, Mutex, Ordering::Relaxed};
use crate::Settings;
use crate::metrics::{Facade, Measurement, Recorder, Stats, Window};
use crate::time::Time;

pub struct Recorders {
    /// One for each shard. The first also has what callers and an atomic writer measure.
    shards: Vec<Mutex<Recorder>>,
    facade: Facade,
    /// The bytes in an atomic writer's queue.
    pub queue_used: AtomicUsize,
    settings: Arc<Settings>,
    budget: Arc<Budget>,
    lifecycle: Arc<Lifecycle>,
}

impl Recorders {
    pub(super) fn new(
        settings: Arc<Settings>,
        budget: Arc<Budget>,
        lifecycle: Arc<Lifecycle>,
    ) -> Self {
        let shards = (0..settings.shards).map(|_| Mutex::default()).collect();
        let facade = Facade::new(&lifecycle.name, settings.shards);
        Self { shards, facade, queue_used: AtomicUsize::new(0), settings, budget, lifecycle }
    }

    pub fn record(&self, shard: usize, measurements: &[Measurement]) {
        let mut recorder = self.shards[shard].lock();
        measurements.iter().for_each(|measurement| recorder.record(*measurement));
        drop(recorder);
        self.facade.record(shard, measurements);
    }

    pub fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        if self.lifecycle.process.is_current() {
            let shards = Vec::from_iter(self.shards.iter().map(|it| it.lock().clone()));
            stats = Stats::collect(&shards);
            stats.budget_used = self.budget.used();
            stats.units.queue_used = self.queue_used.load(Relaxed);
        }
        (stats.producer, stats.state) = (self.lifecycle.name.clone(), self.lifecycle.state());
        stats.budget = self.settings.memory_budget;
        stats.units.queue_size = self.settings.unit_queue_size;
        stats
    }

    /// What has been measured since the last call.
    pub(super) fn take_window(&self) -> Window {
        let windows = self.shards.iter().map(|shard| std::mem::take(&mut shard.lock().window));
        windows.fold(Window::default(), Window::merge)
    }

    /// Gives the `metrics` facade the counters and gauges if that is due, and tells when it next is.
    pub(super) fn publish(&self, now: Time) -> Time {
        self.facade.publish(now, || self.stats())
    }
}
