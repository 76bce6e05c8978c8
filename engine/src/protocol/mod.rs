//! Kafka's framing, and the messages that a producer speaks.

mod api_key;
mod code;
pub mod error_action;
mod frames;
mod ids;
mod log_state;
mod message;
mod metadata;
mod produce;
mod reader;
mod sasl;
mod transaction;
mod versions;
mod writer;

pub use api_key::ApiKey;
pub use code::Code;
pub use frames::Frames;
pub use ids::{ProducerIdAndEpoch, TopicId};
pub use log_state::{
    DescribeProducers, DescribeProducersReply, ListOffsets, ListOffsetsReply, LogEnd, ProducerState,
};
pub use message::{Reply, Request, correlation, decode, frame, raw_frame};
pub use metadata::{Metadata, MetadataReply, PartitionMetadata, TopicMetadata};
pub use produce::{ProduceReply, ProduceWriter, ProducedPartition, ProducedTopic, RecordError};
pub use reader::{Reader, printable};
pub use sasl::{SaslAuthenticate, SaslAuthenticateReply, SaslHandshake, SaslHandshakeReply};
pub use transaction::{
    AddOffsetsToTxn, AddOffsetsToTxnReply, AddPartitionsToTxn, AddPartitionsToTxnReply,
    CommittedOffset, CoordinatorKind, EndTxn, EndTxnReply, FindCoordinator, FindCoordinatorReply,
    InitProducerId, InitProducerIdReply, PartitionCodes, TxnOffsetCommit, TxnOffsetCommitReply,
};
pub use versions::{ApiVersions, ApiVersionsReply, V2_FROM, Versions};
pub use writer::{Header, Writer};
