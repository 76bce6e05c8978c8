//! Finds AWS credentials, and signs a token for Amazon MSK with them.

use std::error::Error;
use std::iter;
use std::time::{Duration, SystemTime};

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, error::CredentialsError};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tracing::subscriber::{NoSubscriber, with_default};

use super::msk_iam::MskIam;
use super::retry::{BACKOFF, Failure, with_retries};
use crate::protocol::printable;
use crate::security::sasl::oauth::Token;
use crate::security::sasl::provider::TokenRequest;

const LIFETIME: Duration = Duration::from_secs(900);

pub(super) fn fetch(iam: &MskIam, request: &TokenRequest) -> Result<Token, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| format!("AWS's client cannot start: {error}"))?;
    let attempt = |timeout| {
        let slow = |_| Failure::Passing(format!("found no AWS credentials within {timeout:.1?}"));
        let found = async { tokio::time::timeout(timeout, find(iam, &request.broker)).await };
        let (region, credentials) = runtime.block_on(found).map_err(slow)??;
        sign(&region, credentials).map_err(|error| Failure::Lasting(explain(&*error)))
    };
    // AWS's libraries trace the requests that they sign, with their session tokens.
    let token = with_retries(request, BACKOFF, |timeout| {
        with_default(NoSubscriber::new(), || attempt(timeout))
    });
    runtime.shutdown_background();
    token
}

async fn find(iam: &MskIam, broker: &str) -> Result<(String, Credentials), Failure> {
    let http = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .build_https();
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http.clone());
    let named =
        iam.region.as_deref().or_else(|| region_in(broker)).map(|it| Region::new(it.to_owned()));
    if let Some(region) = &named {
        loader = loader.region(region.clone());
    }
    if let Some(profile) = &iam.profile {
        // The chain would put the environment before the profile.
        let config = ProviderConfig::without_region().with_region(named).with_http_client(http);
        let only =
            ProfileFileCredentialsProvider::builder().configure(&config).profile_name(profile);
        loader = loader.profile_name(profile).credentials_provider(only.build());
    }
    if let Some(([id, secret], session)) = &iam.keys {
        let session = session.as_ref().map(|it| it.0.clone());
        loader =
            loader.credentials_provider(Credentials::new(&id.0, &secret.0, session, None, "kring"));
    }
    let config = loader.load().await;
    let region = config.region().map(Region::to_string).ok_or_else(|| {
        Failure::Lasting(format!("{broker} names no AWS region; set AWS_REGION, or MskIam::region"))
    })?;
    let credentials = match &iam.role {
        None => {
            config.credentials_provider().expect("the loader has one").provide_credentials().await
        }
        Some(arn) => {
            let role = AssumeRoleProvider::builder(arn)
                .configure(&config)
                .region(Region::new(iam.sts_region.clone().unwrap_or(region.clone())))
                // A session's name is part of the principal, which must not change on a connection.
                .session_name(iam.role_session_name.as_deref().unwrap_or("kring"));
            let role = iam.role_external_id.iter().fold(role, |role, id| role.external_id(&id.0));
            role.build().await.provide_credentials().await
        }
    };
    credentials.map(|credentials| (region, credentials)).map_err(|error| {
        let cause = format!("found no AWS credentials: {}", explain(&error));
        match error {
            CredentialsError::InvalidConfiguration(_) => Failure::Lasting(cause),
            _ => Failure::Passing(cause),
        }
    })
}

/// As in `b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com`.
fn region_in(host: &str) -> Option<&str> {
    let host = host.trim_end_matches('.').trim_end_matches(".cn");
    let (rest, region) = host.strip_suffix(".amazonaws.com")?.rsplit_once('.')?;
    rest.rsplit('.').next()?.starts_with("kafka").then_some(region)
}

/// The token is a presigned URL, which nobody fetches.
fn sign(region: &str, credentials: Credentials) -> Result<Token, Box<dyn Error + Send + Sync>> {
    let now = SystemTime::now();
    let expiry = credentials.expiry().map_or(now + LIFETIME, |end| end.min(now + LIFETIME));
    let mut settings = SigningSettings::default();
    (settings.signature_location, settings.expires_in) =
        (SignatureLocation::QueryParams, Some(LIFETIME));
    let identity = credentials.into();
    let params = SigningParams::builder().identity(&identity).region(region).name("kafka-cluster");
    let params = params.time(now).settings(settings).build()?.into();
    let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let request = SignableRequest::new("GET", &url, iter::empty(), SignableBody::Bytes(&[]))?;
    let (signed, _) = aws_sigv4::http_request::sign(request, &params)?.into_parts();
    let url = form_urlencoded::Serializer::for_suffix(url.clone(), url.find('?').unwrap_or(0) + 1)
        .extend_pairs(signed.params())
        .append_pair("User-Agent", concat!("kring/", env!("CARGO_PKG_VERSION")))
        .finish();
    Ok(Token::new(URL_SAFE_NO_PAD.encode(url), expiry))
}

fn explain(error: &(dyn Error + 'static)) -> String {
    let causes = iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string);
    printable(Vec::from_iter(causes).join(": ").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::region_in;

    #[test]
    fn only_a_host_name_of_msk_gives_the_region() {
        for (host, region) in [
            ("b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("boot-abc.c1.kafka-serverless.us-east-2.amazonaws.com.", Some("us-east-2")),
            ("b-1.a.b.c2.kafka.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("lb-1.elb.eu-west-1.amazonaws.com", None),
            ("kafka.eu.example.com", None),
        ] {
            assert_eq!(region_in(host), region, "{host}");
        }
    }
}
