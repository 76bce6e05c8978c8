//! One reader thread: it drives the connections of many readers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use kring_engine::io::{BlockingDriver, clock::Clock};
use kring_engine::io_event::{Action, ConnectionId, Event, Machine};
use kring_engine::network::Context;
use kring_engine::time::Time;
use kring_engine::{Error, Settings};

use super::reader::Reader;
use super::shared::{SharedReading, Stage};
use super::stats::ReaderStats;
use crate::admin::ClusterMetadata;
use crate::result::per;
use crate::run::context::{DrainStage, RunContext};
use crate::run::interrupt::interrupted;
use crate::run::resource_usage::thread_busy_time;

/// How often it looks for new leaders, and for the end of the load.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// A session that is not closed by then is left for the broker to evict.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct ReaderThread<'a, 'env> {
    driver: BlockingDriver,
    machine: ReaderMachine<'a, 'env>,
}

struct ReaderMachine<'a, 'env> {
    cx: Context,
    shared: &'a SharedReading<'a>,
    readers: Vec<Reader<'a>>,
    metadata: Arc<ClusterMetadata>,
    stage: Stage,
    /// The next check while it reads, or when closing is given up.
    next_check: Time,
    stats: ReaderStats<'env>,
}

impl<'a, 'env> ReaderThread<'a, 'env> {
    /// Returns once every leader has answered a Fetch.
    pub fn connect(
        settings: &Settings,
        shared: &'a SharedReading<'a>,
        mut readers: Vec<Reader<'a>>,
    ) -> Result<Self, Error> {
        let settings = Arc::new(Settings { spin: Duration::ZERO, ..settings.clone() });
        let metadata = shared.leaders.latest();
        readers.iter_mut().for_each(|reader| reader.assign(&metadata));
        let mut driver = BlockingDriver::new(settings.clone())?;
        let mut machine = ReaderMachine {
            cx: Context::new(settings, Clock::System.now(), fastrand::u64(..)),
            shared,
            readers,
            metadata,
            stage: Stage::Connecting,
            next_check: Time::AT_ONCE,
            stats: ReaderStats::default(),
        };
        driver.run(&mut machine);
        machine.stats.first_error.take().map_or(Ok(Self { driver, machine }), Err)
    }

    /// Reads until it is stopped.
    pub fn run(self, context: Arc<RunContext<'env>>) -> ReaderStats<'env> {
        let Self { mut driver, mut machine } = self;
        let cpu_before = thread_busy_time();
        machine.stats.start(context.clone());
        machine.stage = Stage::Reading;
        driver.run(&mut machine);
        let mut stats = std::mem::take(&mut machine.stats);
        stats.busy = per((thread_busy_time() - cpu_before) as f64, context.now() as f64);
        stats.report_recent();

        (machine.stage, machine.next_check) = (Stage::Closing, machine.cx.now + CLOSE_TIMEOUT);
        driver.run(&mut machine);
        stats
    }
}

impl ReaderMachine<'_, '_> {
    fn check(&mut self) {
        self.next_check = self.cx.now + CHECK_INTERVAL;
        let latest = self.shared.leaders.latest();
        if !Arc::ptr_eq(&latest, &self.metadata) {
            self.readers.iter_mut().for_each(|reader| reader.assign(&latest));
            self.metadata = latest;
        }
        self.stats.read_clock();
    }

    fn follow_the_pause(&mut self) {
        let Some(context) = &self.stats.context else { return };
        let Some(pause) = &context.pause else { return };
        let now = context.now();
        self.stage = match context.drain_stage(now) {
            None => Stage::Reading,
            Some(DrainStage::Building) => {
                self.cx.wake_by(self.cx.now + Duration::from_nanos(pause.end - now));
                Stage::Paused
            }
            Some(_) => Stage::Resumed,
        };
    }
}

impl Machine for ReaderMachine<'_, '_> {
    fn on_event(&mut self, now: Time, id: ConnectionId, event: Event<'_>) {
        self.cx.now = now;
        if let Some(reader) = self.readers.iter_mut().find(|reader| reader.owns(id)) {
            reader.on_event(&mut self.cx, id, event);
        }
    }

    fn turn(&mut self, now: Time) {
        (self.cx.now, self.cx.deadline) = (now, Time::NEVER);
        if now >= self.next_check && self.stage != Stage::Closing {
            self.check();
        }
        self.cx.wake_by(self.next_check);
        self.follow_the_pause();
        for reader in &mut self.readers {
            reader.turn(&mut self.cx, self.stage, &mut self.stats);
        }
        if self.stats.unannounced > 0 {
            self.shared.fetched.fetch_add(std::mem::take(&mut self.stats.unannounced), Relaxed);
        }
    }

    fn next_action(&mut self) -> Option<Action> {
        self.cx.actions.pop_front()
    }

    fn park(&mut self, _: &Waker) -> Option<Time> {
        Some(self.cx.deadline)
    }

    fn has_mail(&self) -> bool {
        false
    }

    fn is_finished(&self) -> bool {
        let is_done = || self.readers.iter().all(|reader| reader.is_done(self.stage));
        match self.stage {
            Stage::Connecting => self.stats.first_error.is_some() || interrupted() || is_done(),
            Stage::Closing => self.cx.now >= self.next_check || is_done(),
            _ => self.shared.is_stopped.load(Relaxed),
        }
    }
}
