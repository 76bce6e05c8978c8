//! What one reader thread counts.

use std::sync::Arc;
use std::time::Duration;

use kring_engine::Error;

use crate::admin::StoredRecord;
use crate::result::Point;
use crate::run::context::{DrainStage, RunContext, SECOND};
use crate::run::latency_recorder::LatencyRecorder;

/// Microseconds by which the clocks of workers may differ before that is reported.
const CLOCK_ERROR: i64 = 1000;

#[derive(Default)]
pub struct ReaderStats<'a> {
    /// `None` until the load starts.
    pub context: Option<Arc<RunContext<'a>>>,
    pub phases: Vec<PhaseReads>,
    pub throttled: Duration,
    pub failed_partitions: u64,
    pub first_error: Option<Error>,
    /// With `--backlog`, the reads between the pause and the end of the drain.
    pub while_draining: u64,
    /// The share of a core that the thread used.
    pub busy: f64,
    /// Reads that the other threads have not been told of.
    pub unannounced: u64,
    /// When the records that are being counted were read, and whether that is during the drain.
    now: u64,
    is_draining: bool,
    second: u64,
    recent: u64,
    recent_latency: LatencyRecorder,
}

#[derive(Default)]
pub struct PhaseReads {
    /// In microseconds, as stamps are.
    start: i64,
    pub records: u64,
    pub aborted: u64,
    pub early: u64,
    pub latency: LatencyRecorder,
    pub last_read: u64,
}

impl<'a> ReaderStats<'a> {
    pub fn start(&mut self, context: Arc<RunContext<'a>>) {
        let starts = context.plan.phases.iter().map(|phase| (phase.start / 1000) as i64);
        self.phases = starts.map(|start| PhaseReads { start, ..PhaseReads::default() }).collect();
        self.context = Some(context);
    }

    pub fn note_error(&mut self, error: Error) {
        self.first_error.get_or_insert(error);
    }

    pub fn note_drained(&self) {
        self.context.iter().for_each(|context| context.set_drained());
    }

    /// Before each partition's records. It also hands on the results of a second that is over.
    pub fn read_clock(&mut self) {
        let Some(context) = &self.context else { return };
        self.now = context.now();
        self.is_draining = context.drain_stage(self.now) == Some(DrainStage::Draining);
        if self.now / SECOND > self.second {
            self.report_recent();
        }
    }

    pub fn report_recent(&mut self) {
        let Some(context) = &self.context else { return };
        let point = Point {
            fetched: std::mem::take(&mut self.recent),
            end_to_end_latency_us: self.recent_latency.take_coarse(),
            ..Point::default()
        };
        if point.fetched > 0 {
            context.live.add(self.second, &point);
        }
        self.second = self.now / SECOND;
    }

    /// Records of other loads are ignored.
    #[inline]
    pub fn count(&mut self, record: &StoredRecord<'_>) {
        let stamps = self.context.as_ref().and_then(|context| context.stamps);
        let now = (self.now / 1000) as i64;
        let Some(due) = stamps.and_then(|stamps| stamps.due_of(record.bytes, now)) else { return };
        let phase = self.phases[1..].partition_point(|phase| phase.start <= due);
        let phase = &mut self.phases[phase];
        self.unannounced += 1;
        self.recent += 1;
        self.while_draining += u64::from(self.is_draining);
        phase.last_read = self.now;
        if record.is_aborted {
            phase.aborted += 1;
            return;
        }
        let latency = now - due;
        phase.records += 1;
        phase.early += u64::from(latency < -CLOCK_ERROR);
        phase.latency.record(latency.max(0) as u64);
        self.recent_latency.record(latency.max(0) as u64);
    }
}
