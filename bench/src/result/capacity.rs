//! What `capacity` adds to a result.

use serde::{Deserialize, Serialize};

/// The bottleneck.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Generator,
    Buffer,
    Partition,
    Broker,
    Quota,
    Cluster,
}

impl Limit {
    /// Completes "limited by ...".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Generator => "the generator",
            Self::Buffer => "the client's buffer",
            Self::Partition => "one partition",
            Self::Broker => "one broker",
            Self::Quota => "a quota",
            Self::Cluster => "the whole cluster",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    pub goal_p99_us: u64,
    /// The highest rate also met the goal when it was held for longer.
    pub confirmed: bool,
    /// Sentences that support `limited_by`.
    pub evidence: Vec<String>,
    pub sizing: Option<Sizing>,
}

/// What a target rate needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sizing {
    pub target_rate: f64,
    /// The share of capacity that is to stay unused at the target rate.
    pub headroom: f64,
    pub retention_seconds: Option<f64>,
    pub needs: Vec<Need>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub resource: Resource,
    pub amount: f64,
    /// It rests on a rate or a cluster larger than those that were measured.
    pub extrapolated: bool,
    /// How the amount was worked out, in words.
    pub basis: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    ProducerCores,
    Partitions,
    Brokers,
    ProducerNetworkBytesPerSec,
    ReplicationNetworkBytesPerSec,
    DiskBytes,
}

impl Need {
    /// The resource's name and the amount with its unit, for people.
    pub fn describe(&self) -> (&'static str, String) {
        use crate::units::{show_bytes, show_rate};
        let per_second = || format!("{}/s", show_bytes(self.amount));
        match self.resource {
            Resource::ProducerCores => ("producer cores", show_rate(self.amount)),
            Resource::Partitions => ("partitions", show_rate(self.amount)),
            Resource::Brokers => ("brokers", show_rate(self.amount)),
            Resource::ProducerNetworkBytesPerSec => ("network, producers", per_second()),
            Resource::ReplicationNetworkBytesPerSec => ("network, replication", per_second()),
            Resource::DiskBytes => ("disk", show_bytes(self.amount)),
        }
    }
}
