//! The requests that the mock serves.

use std::ops::RangeInclusive;

/// A kind of request. The discriminant is Kafka's API key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[repr(i16)]
pub enum Api {
    /// Appends batches.
    Produce = 0,
    /// Reads batches.
    Fetch = 1,
    /// Finds a partition's start, its end, or the offset of a timestamp.
    ListOffsets = 2,
    /// Lists brokers, topics and leaders.
    Metadata = 3,
    /// Reads a group's committed offsets.
    OffsetFetch = 9,
    /// Finds the transaction or group coordinator.
    FindCoordinator = 10,
    /// Chooses a SASL mechanism.
    SaslHandshake = 17,
    /// Lists versions and feature levels.
    ApiVersions = 18,
    /// Creates topics.
    CreateTopics = 19,
    /// Gets a producer id, or bumps its epoch.
    InitProducerId = 22,
    /// Adds partitions to a transaction.
    AddPartitionsToTxn = 24,
    /// Adds a group to a transaction.
    AddOffsetsToTxn = 25,
    /// Commits or aborts a transaction.
    EndTxn = 26,
    /// Commits a group's offsets within a transaction.
    TxnOffsetCommit = 28,
    /// Reads a topic's configuration.
    DescribeConfigs = 32,
    /// Carries one step of a SASL exchange.
    SaslAuthenticate = 36,
    /// Lists what a partition remembers of each producer.
    DescribeProducers = 61,
    /// Tells a transactional id's state, producer id and epoch.
    DescribeTransactions = 65,
    /// Tells which metrics the cluster wants. It and the next are offered only with a subscription.
    GetTelemetrySubscriptions = 71,
    /// Takes a client's metrics.
    PushTelemetry = 72,
}

impl Api {
    /// Every kind that the mock serves, by ascending key.
    pub const ALL: &'static [Api] = &[
        Api::Produce,
        Api::Fetch,
        Api::ListOffsets,
        Api::Metadata,
        Api::OffsetFetch,
        Api::FindCoordinator,
        Api::SaslHandshake,
        Api::ApiVersions,
        Api::CreateTopics,
        Api::InitProducerId,
        Api::AddPartitionsToTxn,
        Api::AddOffsetsToTxn,
        Api::EndTxn,
        Api::TxnOffsetCommit,
        Api::DescribeConfigs,
        Api::SaslAuthenticate,
        Api::DescribeProducers,
        Api::DescribeTransactions,
        Api::GetTelemetrySubscriptions,
        Api::PushTelemetry,
    ];

    /// The versions that the mock serves unless [`Cluster::limit_versions`](crate::Cluster::limit_versions) narrows them.
    pub fn versions(self) -> RangeInclusive<i16> {
        match self {
            Api::Produce => 3..=13,
            Api::Fetch => 4..=16,
            Api::ListOffsets => 1..=6,
            Api::Metadata => 1..=13,
            Api::OffsetFetch => 1..=7,
            Api::FindCoordinator => 0..=6,
            Api::SaslHandshake => 1..=1,
            Api::ApiVersions | Api::AddOffsetsToTxn => 0..=4,
            Api::CreateTopics => 2..=7,
            Api::InitProducerId | Api::EndTxn | Api::TxnOffsetCommit => 0..=5,
            Api::AddPartitionsToTxn => 0..=3,
            Api::DescribeConfigs => 1..=4,
            Api::SaslAuthenticate => 0..=2,
            Api::DescribeProducers
            | Api::DescribeTransactions
            | Api::GetTelemetrySubscriptions
            | Api::PushTelemetry => 0..=0,
        }
    }

    pub(crate) fn from_key(key: i16) -> Option<Api> {
        Api::ALL.iter().copied().find(|api| *api as i16 == key)
    }
}
