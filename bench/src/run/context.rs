//! What the senders and readers of one load share: its plan, its clock and its stop flag.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::interrupt::{interrupted, wait_unless_interrupted};
use super::progress::LiveResults;
use crate::admin::ClusterMetadata;
use crate::load::{Contents, Load, LoadLength, Plan};
use crate::stamp::Stamps;

pub const SECOND: u64 = 1_000_000_000;

pub struct RunContext<'a> {
    pub load: &'a Load,
    pub plan: Plan,
    pub contents: &'a Contents,
    pub metadata: &'a ClusterMetadata,
    /// Tells this load's records from all others.
    pub id: u64,
    /// Only with readers.
    pub stamps: Option<Stamps>,
    /// With `--backlog`, when the readers pause.
    pub pause: Option<Range<u64>>,
    pub live: LiveResults,
    origin: Instant,
    stopped: AtomicBool,
    /// When the backlog had drained, and when the load then ends. Both are `NEVER` until known.
    drained_at: AtomicU64,
    end: AtomicU64,
}

const NEVER: u64 = u64::MAX;

/// The parts of a load with `--backlog`, after its warm-up.
#[derive(Clone, Copy, PartialEq)]
pub enum DrainStage {
    Building,
    Draining,
    Drained,
}

impl<'a> RunContext<'a> {
    /// The load starts at `origin`, which is `started_at` after 1970.
    pub fn new(
        (load, id): (&'a Load, u64),
        contents: &'a Contents,
        metadata: &'a ClusterMetadata,
        (origin, started_at): (Instant, Duration),
    ) -> Self {
        let plan = load.plan();
        let stamps =
            || Stamps::new(load.id_of_workers().unwrap_or(id), started_at.as_micros() as u64);
        let warmup = plan.phases[plan.first_measured].start;
        Self {
            load,
            contents,
            metadata,
            id,
            stamps: load.reading.is_some().then(stamps),
            pause: load.backlog_build().map(|build| warmup..warmup + build.as_nanos() as u64),
            live: LiveResults::default(),
            origin,
            stopped: AtomicBool::new(false),
            drained_at: NEVER.into(),
            end: NEVER.into(),
            plan,
        }
    }

    #[inline]
    pub fn drain_stage(&self, time: u64) -> Option<DrainStage> {
        let pause = self.pause.as_ref().filter(|pause| time >= pause.start)?;
        Some(match self.drained_at.load(Relaxed) {
            _ if time < pause.end => DrainStage::Building,
            drained_at if time < drained_at => DrainStage::Draining,
            _ => DrainStage::Drained,
        })
    }

    pub fn drained_at(&self) -> Option<u64> {
        Some(self.drained_at.load(Relaxed)).filter(|&at| at != NEVER)
    }

    /// The load goes on for its duration from now.
    pub fn set_drained(&self) {
        let now = self.now();
        self.drained_at.store(now, Relaxed);
        if let LoadLength::Time(duration) = self.load.length {
            self.end_at(now + duration.as_nanos() as u64);
        }
    }

    pub fn end_at(&self, time: u64) {
        self.end.fetch_min(time, Relaxed);
    }

    /// No record is due from this time on, whatever the plan says.
    pub fn early_end(&self) -> u64 {
        self.end.load(Relaxed)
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
