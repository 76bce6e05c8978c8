//! The requests that a producer sends.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(i16)]
pub enum ApiKey {
    Produce = 0,
    ListOffsets = 2,
    Metadata = 3,
    FindCoordinator = 10,
    SaslHandshake = 17,
    ApiVersions = 18,
    InitProducerId = 22,
    AddPartitionsToTxn = 24,
    AddOffsetsToTxn = 25,
    EndTxn = 26,
    TxnOffsetCommit = 28,
    SaslAuthenticate = 36,
    DescribeProducers = 61,
    DescribeTransactions = 65,
    GetTelemetrySubscriptions = 71,
    PushTelemetry = 72,
}

impl ApiKey {
    /// Whether this version has compact lengths and tagged fields (KIP-482).
    pub fn is_flexible(self, version: i16) -> bool {
        match self {
            Self::SaslHandshake => false,
            Self::DescribeProducers
            | Self::DescribeTransactions
            | Self::GetTelemetrySubscriptions
            | Self::PushTelemetry => true,
            Self::ListOffsets => version >= 6,
            Self::Produce | Self::Metadata => version >= 9,
            Self::InitProducerId | Self::SaslAuthenticate => version >= 2,
            Self::FindCoordinator
            | Self::ApiVersions
            | Self::AddPartitionsToTxn
            | Self::AddOffsetsToTxn
            | Self::EndTxn
            | Self::TxnOffsetCommit => version >= 3,
        }
    }

    /// Whether the client is to wait out a throttle time. Before KIP-219, the reply has waited.
    pub fn is_throttled_by_client(self, version: i16) -> bool {
        match self {
            Self::Produce | Self::Metadata => version >= 6,
            Self::ListOffsets => version >= 3,
            Self::FindCoordinator | Self::ApiVersions => version >= 2,
            Self::InitProducerId
            | Self::AddPartitionsToTxn
            | Self::AddOffsetsToTxn
            | Self::EndTxn
            | Self::TxnOffsetCommit => version >= 1,
            _ => true,
        }
    }
}
