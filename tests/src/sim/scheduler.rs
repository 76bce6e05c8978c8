//! Virtual time, and all that is due to happen in it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use kring_engine::io::clock::VirtualClock;

use super::step::Step;

/// The upper bounds of the random delays. Each delay is at least half of its bound.
#[derive(Clone, Copy, Debug)]
pub struct Delays {
    /// One way, between a producer and a broker.
    pub network: Duration,
    /// From a wake-up until the thread runs, and from its turn until it parks.
    pub scheduling: Duration,
}

impl Default for Delays {
    fn default() -> Self {
        Self { network: Duration::from_micros(500), scheduling: Duration::from_micros(20) }
    }
}

pub struct Scheduler {
    pub clock: Arc<VirtualClock>,
    pub rng: fastrand::Rng,
    pub delays: Delays,
    /// By time, and then in the order of scheduling.
    queue: BTreeMap<(Duration, u64), Step>,
    scheduled_so_far: u64,
    woken: Arc<Mutex<Vec<Step>>>,
}

impl Scheduler {
    pub fn new(seed: u64) -> Self {
        let scheduler = Self {
            clock: Arc::default(),
            rng: fastrand::Rng::with_seed(seed),
            delays: Delays::default(),
            queue: BTreeMap::new(),
            scheduled_so_far: 0,
            woken: Arc::default(),
        };
        scheduler.set_wall_origin(Duration::from_secs(1_800_000_000));
        scheduler
    }

    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.clock.monotonic_ns.load(Relaxed))
    }

    pub fn set_wall_origin(&self, origin: Duration) {
        self.clock.wall_origin_ms.store(origin.as_millis() as u64, Relaxed);
    }

    pub fn schedule(&mut self, at: Duration, step: Step) {
        self.scheduled_so_far += 1;
        self.queue.insert((at.max(self.now()), self.scheduled_so_far), step);
    }

    /// Schedules a step after a random scheduling delay.
    pub fn schedule_soon(&mut self, step: Step) {
        let at = self.random_time(self.delays.scheduling);
        self.schedule(at, step);
    }

    /// A random time from half the bound to the whole of it from now.
    pub fn random_time(&mut self, bound: Duration) -> Duration {
        let bound = bound.as_nanos() as u64;
        self.now() + Duration::from_nanos(self.rng.u64(bound / 2..=bound))
    }

    /// A waker that schedules a step.
    pub fn waker(&self, step: impl Fn() -> Step + Send + Sync + 'static) -> Waker {
        Arc::new(StepWaker { woken: self.woken.clone(), step }).into()
    }

    /// Moves the clock to the next step, or to `end` if that comes first.
    pub fn next(&mut self, end: Duration, cluster: Option<Duration>) -> Option<Step> {
        let woken = std::mem::take(&mut *self.woken.lock().unwrap());
        woken.into_iter().for_each(|step| self.schedule_soon(step));
        let cluster = cluster.filter(|due| *due <= end);
        let (at, step) = match self.queue.first_entry() {
            Some(first) if first.key().0 <= cluster.unwrap_or(end) => {
                (first.key().0, Some(first.remove()))
            }
            _ => (cluster.unwrap_or(end), cluster.map(|_| Step::Cluster)),
        };
        self.clock.monotonic_ns.fetch_max(at.as_nanos() as u64, Relaxed);
        step
    }
}

struct StepWaker<F> {
    woken: Arc<Mutex<Vec<Step>>>,
    step: F,
}

impl<F: Fn() -> Step> Wake for StepWaker<F> {
    fn wake(self: Arc<Self>) {
        self.woken.lock().unwrap().push((self.step)());
    }
}
