//! Gives a request to its handler.

use crate::model::login::SaslSession;
use crate::model::request_context::{HandlerOutcome, RequestContext};
use crate::model::{ClusterState, ConnectionId};
use crate::wire::RequestBody;

impl ClusterState {
    pub(in crate::model) fn handle(
        &mut self,
        connection: ConnectionId,
        session: &mut SaslSession,
        context: &mut RequestContext,
        body: &RequestBody,
    ) -> HandlerOutcome {
        match body {
            RequestBody::Produce(request) => self.produce(context, request),
            RequestBody::Fetch(request) => self.fetch(connection, context, request),
            RequestBody::ListOffsets(request) => self.list_offsets(context, request),
            RequestBody::Metadata(request) => self.metadata(context, request),
            RequestBody::OffsetFetch(request) => self.offset_fetch(context, request),
            RequestBody::FindCoordinator(request) => self.find_coordinator(context, request),
            RequestBody::ApiVersions(request) => self.api_versions(context, request),
            RequestBody::CreateTopics(request) => self.create_topics(context, request),
            RequestBody::InitProducerId(request) => self.init_producer_id(context, request),
            RequestBody::AddPartitionsToTxn(request) => {
                self.add_partitions_to_txn(context, request)
            }
            RequestBody::AddOffsetsToTxn(request) => self.add_offsets_to_txn(context, request),
            RequestBody::EndTxn(request) => self.end_txn(context, request),
            RequestBody::TxnOffsetCommit(request) => self.txn_offset_commit(context, request),
            RequestBody::DescribeConfigs(request) => self.describe_configs(context, request),
            RequestBody::DescribeProducers(request) => self.describe_producers(context, request),
            RequestBody::DescribeTransactions(request) => {
                self.describe_transactions(context, request)
            }
            RequestBody::GetTelemetrySubscriptions(request) => {
                self.get_telemetry_subscriptions(context, request)
            }
            RequestBody::PushTelemetry(request) => self.push_telemetry(context, request),
            RequestBody::SaslHandshake(request) => self.sasl_handshake(session, context, request),
            RequestBody::SaslAuthenticate(request) => {
                self.sasl_authenticate(connection, session, context, request)
            }
        }
    }
}
