//! Kafka's framing, and the messages that a producer speaks.

mod code;
pub mod error_action;
mod frames;
mod log_state;
mod metadata;
mod produce;
mod reader;
mod sasl;
mod transaction;
mod versions;
mod writer;

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;

pub use code::Code;
pub use frames::Frames;
pub use log_state::{
    DescribeProducers, DescribeProducersReply, ListOffsets, ListOffsetsReply, LogEnd, ProducerState,
};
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
pub use writer::Writer;

use crate::Error;

/// A request that is encoded whole. Produce is not: see [`ProduceWriter`].
pub trait Request {
    const KEY: ApiKey;
    /// The versions that `encode` and the reply's `decode` speak.
    const VERSIONS: RangeInclusive<i16>;
    type Reply: Reply;

    /// Writes the body, its closing tags included.
    fn encode(&self, version: i16, writer: &mut Writer);
}

pub trait Reply: Sized {
    /// Reads the body, its closing tags included.
    fn decode(version: i16, reader: &mut Reader<'_>) -> Result<Self, Error>;

    /// How long the broker will not read this connection (KIP-219).
    fn throttle(&self) -> Duration;
}

#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    pub version: i16,
    pub correlation: i32,
    pub client_id: &'a str,
}

/// A whole request, with its length prefix.
pub fn frame<R: Request>(request: &R, header: Header<'_>) -> Bytes {
    let flexible = R::KEY.is_flexible(header.version);
    let mut writer = Writer::request(R::KEY as i16, flexible, header, 256);
    request.encode(header.version, &mut writer);
    writer.into_frame(0)
}

/// As [`frame`], for a request of any API whose body is already encoded.
pub fn raw_frame(api_key: i16, flexible: bool, header: Header<'_>, body: &[u8]) -> Bytes {
    let mut writer = Writer::request(api_key, flexible, header, 64 + body.len());
    writer.raw(body);
    writer.into_frame(0)
}

/// The correlation id of a reply. Here and below, `frame` is what follows the length prefix.
pub fn correlation(frame: &[u8]) -> Result<i32, Error> {
    Reader::new(frame, false).i32()
}

/// The reply to a request that was sent at `version`.
pub fn decode<R: Request>(version: i16, frame: &[u8]) -> Result<R::Reply, Error> {
    decode_reply(R::KEY, version, frame)
}

fn decode_reply<R: Reply>(key: ApiKey, version: i16, frame: &[u8]) -> Result<R, Error> {
    // The header of ApiVersions never has tags, so that any client can read it (KIP-511).
    let tagged_header = key.is_flexible(version) && key != ApiKey::ApiVersions;
    Reader::reply(frame, tagged_header)
        .and_then(|mut reader| {
            reader.set_flexible(key.is_flexible(version));
            R::decode(version, &mut reader)
        })
        .map_err(|error| Error::new(error.kind(), format!("{key:?} v{version}: {error}")))
}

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
}

impl ApiKey {
    /// Whether this version has compact lengths and tagged fields (KIP-482).
    pub fn is_flexible(self, version: i16) -> bool {
        match self {
            Self::SaslHandshake => false,
            Self::DescribeProducers => true,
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
}

/// What identifies an idempotent producer to brokers (KIP-98).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProducerIdAndEpoch {
    pub producer_id: i64,
    pub epoch: i16,
}

impl ProducerIdAndEpoch {
    pub const NONE: Self = Self { producer_id: -1, epoch: -1 };

    /// A success that carries no identity would turn idempotence off in silence.
    pub fn checked(self) -> Result<Self, Error> {
        if self.producer_id < 0 || self.epoch < 0 {
            let message = format!("the broker gave an impossible identity, {self:?}");
            return Err(Error::new(crate::ErrorKind::Protocol, message));
        }
        Ok(self)
    }
}

/// Changes when a topic is deleted and made again. Zero where the broker has none (KIP-516).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicId(pub [u8; 16]);

impl TopicId {
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    pub fn replaces(self, known: Self) -> bool {
        !self.is_zero() && !known.is_zero() && self != known
    }
}
