//! Requests as they arrive.

mod array_check;
pub(crate) mod batch;
pub(crate) mod codec;

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Decodable;

use crate::Api;

/// A Kafka error code.
pub(crate) type Code = kafka_protocol::ResponseError;

/// The number that stands for `result` on the wire.
pub(crate) fn code_of<T>(result: &Result<T, Code>) -> i16 {
    result.as_ref().err().map_or(0, Code::code)
}

macro_rules! bodies {
    ($($api:ident($message:ty),)*) => {
        /// A decoded request.
        pub(crate) enum RequestBody { $($api($message),)* }

        impl RequestBody {
            fn decode(api: Api, version: i16, bytes: &mut Bytes) -> Option<RequestBody> {
                match api {
                    $(Api::$api => Decodable::decode(bytes, version).ok().map(Self::$api),)*
                }
            }
        }
    };
}

bodies! {
    Produce(ProduceRequest),
    Fetch(FetchRequest),
    ListOffsets(ListOffsetsRequest),
    Metadata(MetadataRequest),
    OffsetFetch(OffsetFetchRequest),
    FindCoordinator(FindCoordinatorRequest),
    SaslHandshake(SaslHandshakeRequest),
    ApiVersions(ApiVersionsRequest),
    CreateTopics(CreateTopicsRequest),
    InitProducerId(InitProducerIdRequest),
    AddPartitionsToTxn(AddPartitionsToTxnRequest),
    AddOffsetsToTxn(AddOffsetsToTxnRequest),
    EndTxn(EndTxnRequest),
    TxnOffsetCommit(TxnOffsetCommitRequest),
    DescribeConfigs(DescribeConfigsRequest),
    SaslAuthenticate(SaslAuthenticateRequest),
    DescribeProducers(DescribeProducersRequest),
}

/// A request whose header has been read.
pub(crate) struct RequestFrame {
    pub api: Api,
    pub header: RequestHeader,
    flexible: bool,
    body: Bytes,
}

impl RequestFrame {
    /// Reads the header. `None` if it is malformed or names a request that the mock does not serve.
    pub fn parse(mut bytes: Bytes) -> Option<RequestFrame> {
        let &[k0, k1, v0, v1] = bytes.first_chunk()?;
        let (key, version) = (i16::from_be_bytes([k0, k1]), i16::from_be_bytes([v0, v1]));
        let api = Api::from_key(key)?;
        let header_version = ApiKey::try_from(key).ok()?.request_header_version(version);
        let header = RequestHeader::decode(&mut bytes, header_version).ok()?;
        Some(RequestFrame { api, header, flexible: header_version >= 2, body: bytes })
    }

    /// Reads the body, whose version must be one that the mock serves. `None` if it is malformed.
    pub fn into_body(mut self) -> Option<RequestBody> {
        let version = self.header.request_api_version;
        array_check::check(self.api, version, self.flexible, &self.body)?;
        RequestBody::decode(self.api, version, &mut self.body)
    }
}

/// Reads an unsigned varint of at most `max_bytes`.
fn read_varint(input: &mut &[u8], max_bytes: u32) -> Option<u64> {
    let mut value = 0;
    for index in 0..max_bytes {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Reads the next `N` bytes.
fn read_array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}
