//! Every security key that kring knows.

use kring_engine::security::{HIDDEN, TlsAlgorithms};

use super::given::{CERTIFICATE_CHECK, CLIENT_ID, CLIENT_SECRET, HOST_CHECK, MECHANISM};
use super::given::{PROTOCOL, PROTOCOLS, ValueKind};
use super::{sasl, tls, tokens};
use crate::config::dialect::Dialect::{self, Either, Java, Librdkafka};
use crate::config::problem::Problem;
use crate::config::{skipped, values};

#[rustfmt::skip]
const KEYS: &[(&str, Dialect, ValueKind)] = &[
    (PROTOCOL, Either, ValueKind::Checked(protocol)),

    ("ssl.truststore.location", Java, ValueKind::Path),
    ("ssl.truststore.password", Java, ValueKind::Secret),
    ("ssl.truststore.certificates", Java, ValueKind::Secret),
    ("ssl.truststore.type", Java, ValueKind::Checked(tls::store_type)),
    ("ssl.ca.location", Librdkafka, ValueKind::Path),
    ("ssl.ca.pem", Librdkafka, ValueKind::Secret),
    ("ssl.keystore.location", Either, ValueKind::Path),
    ("ssl.keystore.password", Either, ValueKind::Secret),
    ("ssl.keystore.certificate.chain", Java, ValueKind::Secret),
    ("ssl.keystore.key", Java, ValueKind::Secret),
    ("ssl.keystore.type", Java, ValueKind::Checked(tls::store_type)),
    ("ssl.certificate.location", Librdkafka, ValueKind::Path),
    ("ssl.certificate.pem", Librdkafka, ValueKind::Secret),
    ("ssl.key.location", Librdkafka, ValueKind::Path),
    ("ssl.key.pem", Librdkafka, ValueKind::Secret),
    ("ssl.key.password", Either, ValueKind::Secret),
    (HOST_CHECK, Either, ValueKind::Checked(tls::host_check)),
    (CERTIFICATE_CHECK, Librdkafka, ValueKind::Checked(flag)),
    ("ssl.protocol", Java, ValueKind::Checked(tls::protocol)),
    (tls::VERSIONS, Java, ValueKind::Checked(tls::versions)),
    ("ssl.keymanager.algorithm", Java, ValueKind::Checked(tls::manager)),
    ("ssl.trustmanager.algorithm", Java, ValueKind::Checked(tls::manager)),
    (tls::SUITES, Either, ValueKind::Checked(|v| tls::some(v, TlsAlgorithms::suites_named))),
    (tls::GROUPS, Librdkafka, ValueKind::Checked(|v| tls::some(v, TlsAlgorithms::groups_named))),
    (tls::SIGNATURES, Librdkafka, ValueKind::Checked(|v| tls::some(v, TlsAlgorithms::signatures_named))),
    (tls::REVOKED, Librdkafka, ValueKind::Path),
    ("ssl.engine.factory.class", Java, ValueKind::Checked(tls::engine)),
    ("ssl.engine.location", Librdkafka, ValueKind::Checked(tls::engine)),
    ("ssl.provider", Java, ValueKind::Checked(tls::provider)),
    ("ssl.providers", Librdkafka, ValueKind::Checked(tls::provider)),
    ("security.providers", Java, ValueKind::Checked(tls::provider)),
    ("ssl.engine.id", Librdkafka, ValueKind::Unused),
    ("ssl.ca.certificate.stores", Librdkafka, ValueKind::Unused),
    ("ssl.secure.random.implementation", Java, ValueKind::Unused),

    (MECHANISM, Either, ValueKind::Checked(sasl::mechanism)),
    ("sasl.mechanisms", Librdkafka, ValueKind::Checked(sasl::mechanism)),
    (sasl::JAAS, Java, ValueKind::Checked(|v| sasl::jaas_login(v).map(|_| HIDDEN.into()))),
    ("sasl.username", Librdkafka, ValueKind::Secret),
    ("sasl.password", Librdkafka, ValueKind::Secret),
    (sasl::LOGIN_CLASS, Java, ValueKind::Checked(sasl::class)),
    (sasl::CLIENT_HANDLER, Java, ValueKind::Checked(sasl::class)),
    (tokens::HANDLER, Java, ValueKind::Checked(sasl::class)),

    (tokens::ENDPOINT, Either, ValueKind::Secret),
    (tokens::SCOPE, Either, ValueKind::Secret),
    (CLIENT_ID, Either, ValueKind::Secret),
    (CLIENT_SECRET, Either, ValueKind::Secret),
    ("sasl.oauthbearer.client.id", Librdkafka, ValueKind::Secret),
    ("sasl.oauthbearer.client.secret", Librdkafka, ValueKind::Secret),
    (tokens::EXTENSIONS, Librdkafka, ValueKind::Secret),
    (tokens::URL_ENCODE, Java, ValueKind::Checked(flag)),
    ("sasl.login.connect.timeout.ms", Java, ValueKind::Checked(millis)),
    ("sasl.login.read.timeout.ms", Java, ValueKind::Checked(millis)),
    ("sasl.login.retry.backoff.ms", Java, ValueKind::Checked(millis)),
    ("sasl.login.retry.backoff.max.ms", Java, ValueKind::Checked(millis)),
    ("https.ca.location", Librdkafka, ValueKind::Path),
    ("https.ca.pem", Librdkafka, ValueKind::Secret),
    (tokens::METHOD, Librdkafka, ValueKind::Checked(|v| values::word(v, &["default", "oidc"]))),
    (tokens::UNSECURED, Librdkafka, ValueKind::Checked(flag)),
    (tokens::CLAIMS, Librdkafka, ValueKind::Secret),
    ("sasl.oauthbearer.jwt.retriever.class", Java, ValueKind::Secret),
    ("sasl.oauthbearer.grant.type", Librdkafka, ValueKind::Secret),
    ("sasl.oauthbearer.metadata.authentication.type", Librdkafka, ValueKind::Secret),
    ("sasl.oauthbearer.assertion.*", Either, ValueKind::Secret),

    ("sasl.kerberos.*", Either, ValueKind::Unused),
    ("sasl.login.refresh.*", Java, ValueKind::Unused),
    ("sasl.oauthbearer.allow.unverified.*", Java, ValueKind::Unused),
    ("sasl.oauthbearer.clock.skew.seconds", Java, ValueKind::Unused),
    ("sasl.oauthbearer.expected.*", Java, ValueKind::Unused),
    ("sasl.oauthbearer.jwks.*", Java, ValueKind::Unused),
    ("sasl.oauthbearer.jwt.validator.class", Java, ValueKind::Unused),
    ("sasl.oauthbearer.scope.claim.name", Java, ValueKind::Unused),
    ("sasl.oauthbearer.sub.claim.name", Either, ValueKind::Unused),
];

pub(in crate::config) fn find(key: &str) -> Option<(Dialect, ValueKind)> {
    let found = KEYS.iter().find(|(name, ..)| skipped::matches(name, key));
    found.map(|&(_, dialect, kind)| (dialect, kind))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    KEYS.iter().map(|(name, ..)| *name)
}

fn protocol(value: &str) -> Result<String, Problem> {
    Ok(values::name_of(values::one_of(value, PROTOCOLS)?, PROTOCOLS).into())
}

fn flag(value: &str) -> Result<String, Problem> {
    Ok(values::flag(value)?.to_string())
}

fn millis(value: &str) -> Result<String, Problem> {
    Ok(values::millis(value)?.as_millis().to_string())
}
