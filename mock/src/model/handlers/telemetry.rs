//! GetTelemetrySubscriptions and PushTelemetry (KIP-714). A push is neither kept nor rate-limited.

use kafka_protocol::messages::*;
use uuid::Uuid;

use super::common::text;
use crate::model::ClusterState;
use crate::model::request_context::{HandlerOutcome, RequestContext, with_fault};
use crate::wire::{Code, code_of};

impl ClusterState {
    pub(super) fn get_telemetry_subscriptions(
        &mut self,
        context: &RequestContext,
        request: &GetTelemetrySubscriptionsRequest,
    ) -> HandlerOutcome {
        let Some(wanted) = &mut self.metrics_subscription else { return HandlerOutcome::Close };
        let mut instance = request.client_instance_id;
        if instance.is_nil() {
            wanted.instances += 1;
            instance = Uuid::from_u64_pair(1, wanted.instances);
        }
        context.reply(
            GetTelemetrySubscriptionsResponse::default()
                .with_throttle_time_ms(context.throttle_ms())
                .with_error_code(code_of(&with_fault(context.effect(), || Ok(()))))
                .with_client_instance_id(instance)
                .with_subscription_id(wanted.id)
                .with_accepted_compression_types(vec![4, 3, 1, 2])
                .with_push_interval_ms(wanted.interval.as_millis() as i32)
                .with_telemetry_max_bytes(1 << 20)
                .with_delta_temporality(true)
                .with_requested_metrics(wanted.prefixes.iter().map(|it| text(it)).collect()),
        )
    }

    pub(super) fn push_telemetry(
        &self,
        context: &RequestContext,
        request: &PushTelemetryRequest,
    ) -> HandlerOutcome {
        let Some(wanted) = &self.metrics_subscription else { return HandlerOutcome::Close };
        let result = with_fault(context.effect(), || match request {
            _ if request.client_instance_id.is_nil() => Err(Code::InvalidRequest),
            _ if request.subscription_id != wanted.id => Err(Code::UnknownSubscriptionId),
            _ => Ok(()),
        });
        let response = PushTelemetryResponse::default().with_error_code(code_of(&result));
        context.reply(response.with_throttle_time_ms(context.throttle_ms()))
    }
}
