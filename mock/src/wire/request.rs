//! Requests as they arrive.

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Decodable;

use super::array_check;
use crate::Api;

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
    DescribeTransactions(DescribeTransactionsRequest),
    GetTelemetrySubscriptions(GetTelemetrySubscriptionsRequest),
    PushTelemetry(PushTelemetryRequest),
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
