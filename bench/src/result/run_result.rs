//! The top level of a result, and its small parts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::count::bounded;
use super::{Capacity, Drain, Latency, Limit, Measurement, RecordCost, Series, Sizing, per};

pub const FORMAT: u64 = 1;

/// Settings that results of the first release lack. None has a bearing on what is measured.
pub const ADDED_SETTINGS: [&str; 4] = [
    "enable.metrics.push",
    "kring.ack.timeout.ms",
    "kring.exit.timeout.ms",
    "kring.sticky.partitioning",
];

/// The result of `run`, of `capacity`, or of merging workers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    pub format: u64,
    /// Of the kring-bench that wrote it.
    pub version: String,
    /// `uring` or `epoll`.
    pub io: String,
    pub target: Target,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// The command line, quoted for a shell and with secrets hidden. For workers, the first's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The load's flags and the producer's settings, with secrets hidden. Equal among workers.
    pub config: BTreeMap<String, String>,
    pub workers: Workers,
    /// When the load, or its warm-up, began. Milliseconds since 1970.
    pub started_at_ms: u64,
    /// A signal ended the load early.
    pub interrupted: bool,

    /// The load without its warm-up. For `capacity`, the run at `max_rate`.
    #[serde(flatten)]
    pub measured: Measurement,
    /// Failed records by the name of their error, warm-up included.
    pub errors: BTreeMap<String, u64>,
    pub peak_rss_bytes: u64,
    /// The size of the batches before compression, over their size after it.
    pub compression_ratio: f64,
    /// Only if records repeated within batches, and that raised `compression_ratio`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression_ratio_without_repeats: Option<f64>,
    /// What a record takes on the wire and on disk, without the generator's own headers and
    /// without what repeats saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_record: Option<f64>,
    pub transactions: Transactions,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub atomic: Option<Units>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,

    pub warmup: Option<Measurement>,
    /// The rate-latency curve: the steps of a stepped load or a ramp, or the trials of `capacity`
    /// in the order in which they ran. Empty for a steady load.
    pub steps: Vec<Measurement>,
    pub series: Series,
    pub topics: Vec<TopicDescription>,
    pub brokers: Vec<BrokerLoad>,
    pub partitions: Vec<PartitionLoad>,
    pub verification: Option<Verification>,
    /// A sentence for each goal that was missed.
    pub missed_goals: Vec<String>,
    /// A sentence for each way in which this host could not run a workload file as it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workload_changes: Vec<String>,

    /// From `capacity`, as are the next three: records per second, or zero if no rate met the goal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rate: Option<f64>,
    /// `max_rate`, and the lowest rate above every pass at which trials failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rate_range: Option<[f64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limited_by: Option<Limit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Capacity>,
    /// From `report --target-rate`, for a result that has no `capacity` to hold it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sizing: Option<Sizing>,
}

impl RunResult {
    /// An empty result in today's format.
    pub fn new() -> Self {
        Self { format: FORMAT, version: env!("CARGO_PKG_VERSION").into(), ..Self::default() }
    }

    /// Whether the sender threads did their own I/O.
    pub fn is_local(&self) -> bool {
        self.config.contains_key("local")
    }

    pub fn sizing(&self) -> Option<&Sizing> {
        self.capacity.as_ref().map_or(&self.sizing, |capacity| &capacity.sizing).as_ref()
    }

    /// What a record took at the highest rate that was delivered.
    pub fn cost(&self) -> RecordCost {
        if let Some(cost) = self.capacity.as_ref().and_then(|capacity| capacity.cost) {
            return cost;
        }
        let fastest =
            self.steps.iter().max_by(|a, b| a.records_per_sec.total_cmp(&b.records_per_sec));
        let fastest = fastest.unwrap_or(&self.measured);
        // The first release did not look for repeats.
        let may_repeat = self.config.contains_key("payload-file") && self.compression_ratio > 1.01;
        let on_wire = per(fastest.wire_bytes as f64, fastest.by_clock().acked as f64);
        RecordCost {
            rate: fastest.records_per_sec,
            cpu_ns: fastest.cpu_ns_per_record,
            bytes: self.bytes_per_record.or((!may_repeat).then_some(on_wire)),
            ratio_without_repeats: self.compression_ratio_without_repeats,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The mock that is embedded in the generator's process.
    #[default]
    Mock,
    Cluster,
}

/// Which parts of a load the result covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workers {
    /// From 0, in rising order.
    pub indexes: Vec<u32>,
    pub of: u32,
}

impl Workers {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let rising = self.indexes.is_sorted_by(|a, b| a < b);
        match self.indexes.last() {
            Some(&last) if rising && last < self.of => Ok(()),
            _ => Err("its worker indexes must rise, and stay below the number of workers"),
        }
    }
}

impl Default for Workers {
    fn default() -> Self {
        Self { indexes: vec![0], of: 1 }
    }
}

/// Without the warm-up. All zero for a load that has no transactions, or has `--atomic`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transactions {
    #[serde(deserialize_with = "bounded")]
    pub committed: u64,
    /// On purpose, by `--abort-ratio`.
    #[serde(deserialize_with = "bounded")]
    pub aborted: u64,
    /// Those that did not end as they were meant to.
    #[serde(deserialize_with = "bounded")]
    pub failed: u64,
    /// Commits per second.
    pub per_sec: f64,
    /// From begin to the end of the commit.
    pub latency_us: Latency,
    /// The commit alone.
    pub commit_latency_us: Latency,
}

/// The units of `--atomic`. Only `failed` includes the warm-up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Units {
    #[serde(deserialize_with = "bounded")]
    pub committed: u64,
    #[serde(deserialize_with = "bounded")]
    pub failed: u64,
    /// Units committed per second.
    pub per_sec: f64,
    /// From the planned send time of a unit's last record to the unit's commit.
    pub latency_us: Latency,
}

impl Units {
    /// Adds those of another sender or worker. The load took this long in all.
    pub fn merge(&mut self, other: &Self, seconds: f64) {
        self.committed += other.committed;
        self.failed += other.failed;
        self.per_sec = per(self.committed as f64, seconds);
        self.latency_us.merge(&other.latency_us);
    }
}

/// A topic as the cluster describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicDescription {
    pub name: String,
    pub partitions: u32,
    /// The fewest replicas that any partition has.
    pub replication_factor: u32,
    /// `None` if the cluster would not tell.
    pub min_insync_replicas: Option<u32>,
    /// Only if brokers store batches with a codec of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression_type: Option<String>,
}

/// The measured load on the partitions that one broker leads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BrokerLoad {
    pub id: i32,
    #[serde(deserialize_with = "bounded")]
    pub acked: u64,
    #[serde(deserialize_with = "bounded")]
    pub payload_bytes: u64,
    /// From the real send time, so that waiting behind another broker's records is left out.
    pub mean_latency_us: f64,
    /// For how long the broker told producers to hold back, because of a quota.
    #[serde(deserialize_with = "bounded")]
    pub throttled_ms: u64,
}

/// The measured load on one partition. Idle partitions are listed too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartitionLoad {
    pub topic: String,
    pub partition: u32,
    pub leader: Option<i32>,
    #[serde(deserialize_with = "bounded")]
    pub acked: u64,
    #[serde(deserialize_with = "bounded")]
    pub payload_bytes: u64,
    /// From the real send time.
    pub mean_latency_us: f64,
}

/// What `--verify` found when it read the load back, warm-up included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verification {
    /// Records that must be there: acknowledged, and committed if in a transaction.
    #[serde(deserialize_with = "bounded")]
    pub expected: u64,
    /// Records of this load that were read.
    #[serde(deserialize_with = "bounded")]
    pub read: u64,
    #[serde(deserialize_with = "bounded")]
    pub lost: u64,
    #[serde(deserialize_with = "bounded")]
    pub duplicated: u64,
    #[serde(deserialize_with = "bounded")]
    pub reordered: u64,
    /// Visible, although aborted or reported as not written.
    #[serde(deserialize_with = "bounded")]
    pub aborted_visible: u64,
}

impl Verification {
    pub fn passed(&self) -> bool {
        self.lost + self.duplicated + self.reordered + self.aborted_visible == 0
    }
}
