//! ApiVersions.

use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use crate::Api;
use crate::model::ClusterState;
use crate::model::request_context::{HandlerOutcome, RequestContext, with_fault};
use crate::wire::{Code, code_of};

const FEATURE: &str = "transaction.version";

impl ClusterState {
    pub(super) fn api_versions(
        &self,
        context: &RequestContext,
        request: &ApiVersionsRequest,
    ) -> HandlerOutcome {
        let names = [&request.client_software_name, &request.client_software_version];
        let valid = context.version < 3 || names.iter().all(|name| is_software_name(name));
        let result =
            with_fault(context.effect(), || if valid { Ok(()) } else { Err(Code::InvalidRequest) });
        let mut response = ApiVersionsResponse::default()
            .with_error_code(code_of(&result))
            .with_throttle_time_ms(context.throttle_ms());
        if result.is_err() {
            return context.reply(response);
        }
        let offered = Api::ALL.iter().filter(|api| self.offers(**api));
        response.api_keys = offered.map(|api| self.advertised(*api)).collect();
        response.finalized_features_epoch = self.features_epoch;
        // Older clients cannot read a feature whose range starts at 0.
        if context.version >= 4 {
            let feature = SupportedFeatureKey::default().with_name(FEATURE.into());
            response.supported_features.push(feature.with_max_version(2));
        }
        if let level @ 1.. = self.transactions.level {
            let feature = FinalizedFeatureKey::default().with_name(FEATURE.into());
            response
                .finalized_features
                .push(feature.with_min_version_level(level).with_max_version_level(level));
        }
        context.reply(response)
    }

    /// The answer to a version that the broker does not know, in the layout that every client does.
    pub(in crate::model) fn refuse_api_versions(
        &self,
        context: &mut RequestContext,
    ) -> HandlerOutcome {
        context.version = 0;
        let response =
            ApiVersionsResponse::default().with_error_code(Code::UnsupportedVersion.code());
        context.reply(response.with_api_keys(vec![self.advertised(Api::ApiVersions)]))
    }

    fn advertised(&self, api: Api) -> ApiVersion {
        let (mut min, max) = self.versions(api).into_inner();
        // librdkafka infers compression and SASL support from version 0. Kafka 4 does the same for Produce.
        if matches!(api, Api::Produce | Api::SaslHandshake) && min == *api.versions().start() {
            min = 0;
        }
        ApiVersion::default().with_api_key(api as i16).with_min_version(min).with_max_version(max)
    }
}

fn is_software_name(name: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name.chars().all(|c| alphanumeric(c) || c == '.' || c == '-')
}
