//! Every security key that kring knows.

use kring_engine::security::HIDDEN;

use super::given::{CERTIFICATE_CHECK, HOST_CHECK, MECHANISM, MECHANISM_ALIAS};
use super::given::{PROTOCOL, PROTOCOLS, ValueKind};
use super::{sasl, tls};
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
    (CERTIFICATE_CHECK, Librdkafka, ValueKind::Checked(|v| Ok(values::flag(v)?.to_string()))),
    ("ssl.protocol", Java, ValueKind::Checked(tls::protocol)),
    (tls::VERSIONS, Java, ValueKind::Checked(tls::versions)),
    ("ssl.keymanager.algorithm", Java, ValueKind::Checked(tls::manager)),
    ("ssl.trustmanager.algorithm", Java, ValueKind::Checked(tls::manager)),
    ("ssl.cipher.suites", Either, ValueKind::Refused),
    ("ssl.crl.location", Librdkafka, ValueKind::Refused),
    ("ssl.curves.list", Librdkafka, ValueKind::Refused),
    ("ssl.sigalgs.list", Librdkafka, ValueKind::Refused),
    ("ssl.ca.certificate.stores", Librdkafka, ValueKind::Refused),
    ("ssl.engine.*", Either, ValueKind::Refused),
    ("ssl.provider", Java, ValueKind::Refused),
    ("ssl.providers", Librdkafka, ValueKind::Refused),
    ("ssl.secure.random.implementation", Java, ValueKind::Refused),
    ("security.providers", Java, ValueKind::Refused),

    (MECHANISM, Either, ValueKind::Checked(sasl::mechanism)),
    (MECHANISM_ALIAS, Librdkafka, ValueKind::Checked(sasl::mechanism)),
    (sasl::JAAS, Java, ValueKind::Checked(|v| sasl::jaas_login(v).map(|_| HIDDEN.into()))),
    ("sasl.username", Librdkafka, ValueKind::Secret),
    ("sasl.password", Librdkafka, ValueKind::Secret),
    ("sasl.kerberos.*", Either, ValueKind::Kerberos),
    ("sasl.client.callback.handler.class", Java, ValueKind::OAuth),
    ("sasl.login.*", Java, ValueKind::OAuth),
    ("sasl.oauthbearer.method", Librdkafka, ValueKind::OAuth),
    ("sasl.oauthbearer.*", Either, ValueKind::OAuth),
    ("enable.sasl.oauthbearer.unsecure.jwt", Librdkafka, ValueKind::OAuth),
    ("https.ca.*", Librdkafka, ValueKind::OAuth),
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
