//! What the readers of a load measured.

use serde::{Deserialize, Serialize};

use super::count::bounded;
use super::latency::Latency;
use crate::units::{show_count, show_micros, show_rate};

/// The reads of one phase's records, over all subscriptions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Consumed {
    pub subscriptions: u32,
    #[serde(deserialize_with = "bounded")]
    pub records: u64,
    /// Fetched but not shown, under `read_committed`.
    #[serde(deserialize_with = "bounded")]
    pub aborted: u64,
    /// Still unread when the readers stopped.
    #[serde(deserialize_with = "bounded")]
    pub backlog: u64,
    /// From the start of the phase to its end, or to its last read if that is later.
    pub seconds: f64,
    pub per_sec: f64,
    /// Read over a millisecond before they were planned, as only hosts whose clocks differ can.
    #[serde(deserialize_with = "bounded")]
    pub early: u64,
    /// These three are of the whole load, and zero for a step.
    pub cpu_seconds: f64,
    #[serde(deserialize_with = "bounded")]
    pub throttled_ms: u64,
    /// Partitions that a reader gave up, because of an error.
    #[serde(deserialize_with = "bounded")]
    pub failed_partitions: u64,
}

impl Consumed {
    /// The reads that so many records call for.
    pub fn reads_of(&self, records: u64) -> u64 {
        records.saturating_mul(self.subscriptions.into())
    }

    /// Only for a whole load: a worker's readers also read the records of other workers.
    pub fn count_backlog(&mut self, acked: u64) {
        self.backlog = self.reads_of(acked).saturating_sub(self.records + self.aborted);
    }

    pub fn merge(&mut self, other: &Self) {
        self.records += other.records;
        self.aborted += other.aborted;
        self.backlog = self.backlog.saturating_add(other.backlog);
        self.seconds = self.seconds.max(other.seconds);
        self.early += other.early;
        self.cpu_seconds += other.cpu_seconds;
        self.throttled_ms += other.throttled_ms;
        self.failed_partitions += other.failed_partitions;
    }
}

/// What `--backlog` measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    /// For how long the readers paused, and the reads that they fell behind by.
    pub build_seconds: f64,
    pub backlog: u64,
    /// False if they did not catch up.
    pub finished: bool,
    /// From the end of the pause until they had caught up, or the load ended.
    pub seconds: f64,
    /// Reads in that time, those of new records included.
    pub per_sec: f64,
    /// The writers' latency, by when their records were planned.
    pub building_latency_us: Latency,
    pub draining_latency_us: Latency,
    pub drained_latency_us: Latency,
}

impl Drain {
    pub fn describe(&self) -> String {
        let [built, drained] = [self.build_seconds, self.seconds].map(|it| show_micros(it * 1e6));
        let ending = if self.finished { "drained in" } else { "NOT drained after" };
        let (backlog, rate) = (show_count(self.backlog), show_rate(self.per_sec));
        format!("{backlog} records built up in {built}, {ending} {drained} at {rate} reads/s")
    }

    pub fn latencies(&self) -> [(&'static str, &Latency); 3] {
        [
            ("building", &self.building_latency_us),
            ("draining", &self.draining_latency_us),
            ("drained", &self.drained_latency_us),
        ]
    }
}
