//! What `capacity` adds to a result.

use serde::{Deserialize, Serialize};

use crate::units::{show_bytes, show_micros, show_rate};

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
    Connection,
    Commits,
    Consumers,
    Inconclusive,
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
            Self::Connection => "the producers' connections",
            Self::Commits => "waiting for commits",
            Self::Consumers => "the consumers",
            Self::Inconclusive => "unknown: the search was inconclusive",
        }
    }
}

/// How a step of `capacity` went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub passed: bool,
    pub grade: TrialGrade,
    /// It lasted for the hold time, with new producers.
    pub held: bool,
    /// Only if it had more producers than the load: how many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_producers: Option<u32>,
    /// The same for readers, over all subscriptions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_readers: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialGrade {
    Met,
    /// Writers and readers kept up, but missed a goal for latency.
    Slow,
    /// Readers fell behind, and writers did not.
    ReadsBehind,
    /// Writers fell behind, or records failed.
    Overloaded,
    Throttled,
}

impl Trial {
    pub fn describe(self) -> String {
        let grade = match self.grade {
            TrialGrade::Met => "passed",
            TrialGrade::Slow => "failed: too slow",
            TrialGrade::ReadsBehind => "failed: readers fell behind",
            TrialGrade::Overloaded => "failed: not sustained",
            TrialGrade::Throttled => "failed: throttled",
        };
        match (self.more_readers, self.more_producers) {
            (Some(count), _) => format!("{grade}, with {count} readers"),
            (_, Some(count)) => format!("{grade}, with {count} producers"),
            _ if self.held => format!("{grade}, held"),
            _ => grade.into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    /// Zero if there was no such goal.
    pub goal_p99_us: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal_e2e_p99_us: Option<u64>,
    /// The highest rate also met the goals each time that it was held for longer, and the other
    /// trials raise no doubt.
    pub confirmed: bool,
    /// How many times that is. The first release has none, and its `cluster` is unproven.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<u32>,
    /// The rate that the flags or the workload gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given_rate: Option<f64>,
    /// From the trial that delivered the most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<RecordCost>,
    /// Sentences that support `limited_by`.
    pub evidence: Vec<String>,
    pub sizing: Option<Sizing>,
}

impl Capacity {
    /// Follows a rate, as in "with p99 within 10 ms".
    pub fn goals(&self) -> String {
        let within = |name, us: u64| format!("{name} within {}", show_micros(us as f64));
        let write = (self.goal_p99_us > 0).then(|| within("p99", self.goal_p99_us));
        let read = self.goal_e2e_p99_us.map(|us| within("end-to-end p99", us));
        match Vec::from_iter(write.into_iter().chain(read)) {
            goals if goals.is_empty() => "with no growing backlog".into(),
            goals => format!("with {}", goals.join(" and ")),
        }
    }
}

/// What each record took at one rate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordCost {
    pub rate: f64,
    pub cpu_ns: f64,
    /// `None` if repeats may have lowered it by an unknown factor.
    pub bytes: Option<f64>,
    /// The compression ratio that `bytes` rests on, if repeats raised the load's own.
    pub ratio_without_repeats: Option<f64>,
}

/// What a target rate needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sizing {
    pub target_rate: f64,
    /// The share of capacity that is to stay unused at the target rate.
    pub headroom: f64,
    pub retention_seconds: Option<f64>,
    /// What the cluster may lose and still carry the target. The first release has neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub survive: Option<Survive>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zones: Option<u32>,
    pub needs: Vec<Need>,
    /// Sentences on what the target is, and on what is left out and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Sizing {
    /// The target with its headroom.
    pub fn provisioned(&self) -> f64 {
        self.target_rate / (1.0 - self.headroom)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Survive {
    None,
    Broker,
    Zone,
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
    Producers,
    Partitions,
    Brokers,
    ProducerNetworkBytesPerSec,
    ReplicationNetworkBytesPerSec,
    ConsumerNetworkBytesPerSec,
    DiskBytes,
}

impl Need {
    /// The resource's name and the amount with its unit, for people.
    pub fn describe(&self) -> (&'static str, String) {
        let per_second = || format!("{}/s", show_bytes(self.amount));
        match self.resource {
            Resource::ProducerCores => ("producer cores", show_rate(self.amount)),
            Resource::Producers => ("producers", show_rate(self.amount)),
            Resource::Partitions => ("partitions", show_rate(self.amount)),
            Resource::Brokers => ("brokers", show_rate(self.amount)),
            Resource::ProducerNetworkBytesPerSec => ("network, producers", per_second()),
            Resource::ReplicationNetworkBytesPerSec => ("network, replication", per_second()),
            Resource::ConsumerNetworkBytesPerSec => ("network, consumers", per_second()),
            Resource::DiskBytes => ("disk", show_bytes(self.amount)),
        }
    }
}
