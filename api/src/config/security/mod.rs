//! The security keys. They are kept as given, and turned into TLS and SASL once all are known.
//!
//! None is silently ignored: each takes effect, is refused, or is named in a notice.

mod sasl;
mod tls;

use std::collections::BTreeMap;
use std::path::Path;

use kring_engine::security::{HIDDEN, Security, is_quotable_path};

pub(super) use self::sasl::{JAAS, jaas_login};
use super::keys::Dialect::{self, Either, Java, Librdkafka};
use super::values::{self, EnumNames};
use super::{Problem, skipped};

const PROTOCOL: &str = "security.protocol";

/// Whether each has TLS, and whether it has SASL.
pub(super) const PROTOCOLS: EnumNames<(bool, bool)> = &[
    ("PLAINTEXT", (false, false)),
    ("SSL", (true, false)),
    ("SASL_PLAINTEXT", (false, true)),
    ("SASL_SSL", (true, true)),
];

#[derive(Clone, Copy)]
pub(super) enum ValueKind {
    /// Never printed.
    Secret,
    Path,
    /// The function checks the value, and gives its printed form.
    Checked(fn(&str) -> Result<String, Problem>),
    /// Has no effect, since kring lacks GSSAPI.
    Kerberos,
    /// Only a token provider in code can do what it asks.
    OAuth,
    Refused,
}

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
    (tls::HOST_CHECK, Either, ValueKind::Checked(tls::host_check)),
    (tls::CERTIFICATE_CHECK, Librdkafka, ValueKind::Checked(|v| Ok(values::flag(v)?.to_string()))),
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

    (sasl::MECHANISM, Either, ValueKind::Checked(sasl::mechanism)),
    (sasl::MECHANISM_ALIAS, Librdkafka, ValueKind::Checked(sasl::mechanism)),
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

pub(super) fn find(key: &str) -> Option<(Dialect, ValueKind)> {
    let found = KEYS.iter().find(|(name, ..)| skipped::matches(name, key));
    found.map(|&(_, dialect, kind)| (dialect, kind))
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    KEYS.iter().map(|(name, ..)| *name)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SecurityLayer {
    Tls,
    Sasl,
}

#[derive(Clone, Default)]
pub(super) struct SecurityKeys {
    given: BTreeMap<String, SecurityValue>,
    replaced: Vec<String>,
}

#[derive(Clone)]
struct SecurityValue {
    kind: ValueKind,
    value: String,
    shown: String,
}

impl SecurityKeys {
    pub fn insert(&mut self, key: &str, kind: ValueKind, value: &str) -> Result<(), Problem> {
        let key = if key == sasl::MECHANISM_ALIAS { sasl::MECHANISM } else { key };
        let value =
            if matches!(kind, ValueKind::Secret) { value.trim_ascii() } else { value.trim() };
        if value.is_empty() && key != tls::HOST_CHECK {
            self.given.remove(key);
            return Ok(());
        }
        let shown = match kind {
            ValueKind::Checked(check) => check(value)?,
            ValueKind::Path if is_quotable_path(value) => value.into(),
            ValueKind::Path | ValueKind::Secret | ValueKind::Kerberos | ValueKind::OAuth => {
                HIDDEN.into()
            }
            ValueKind::Refused => {
                return Err("cannot be honoured: kring uses rustls with its default algorithms, \
                            and a security key is never ignored; remove it to accept that"
                    .into());
            }
        };
        self.given.insert(key.into(), SecurityValue { kind, value: value.into(), shown });
        Ok(())
    }

    /// Drops a layer's keys, since a `Tls` or `Sasl` is given in code.
    pub fn replace(&mut self, layer: SecurityLayer) {
        self.replaced.extend(Vec::from_iter(self.of(layer).map(|(key, _)| key.to_owned())));
        self.given.retain(|key, _| layer_of(key) != Some(layer));
    }

    pub fn resolve(&self, in_code: &Security) -> Result<Security, Problem> {
        let (has_tls, has_sasl) = self.protocol(in_code);
        self.check_layer(SecurityLayer::Tls, has_tls, in_code.tls.is_some())?;
        self.check_layer(SecurityLayer::Sasl, has_sasl, in_code.sasl.is_some())?;
        let mut security = in_code.clone();
        if has_tls && security.tls.is_none() {
            security.tls = Some(tls::resolve(self)?);
        }
        if has_sasl && security.sasl.is_none() {
            security.sasl = Some(sasl::resolve(self)?);
        }
        Ok(security)
    }

    pub fn effective(&self, in_code: &Security) -> BTreeMap<String, String> {
        let given = self.given.iter().map(|(key, given)| (key.clone(), given.shown.clone()));
        let mut shown = BTreeMap::from_iter(given);
        shown.insert(PROTOCOL.into(), values::name_of(self.protocol(in_code), PROTOCOLS).into());
        shown.extend(in_code.sasl.iter().map(|s| (sasl::MECHANISM.into(), s.mechanism().into())));
        shown.extend(in_code.tls.iter().map(|tls| ("ssl".into(), format!("{tls:?}"))));
        shown
    }

    pub fn notices(&self) -> Vec<String> {
        let mut notices = tls::notices(self);
        let kerberos =
            self.given.iter().filter(|(_, given)| matches!(given.kind, ValueKind::Kerberos));
        notices.extend(kerberos.map(|(key, _)| format!("{key} has no effect without GSSAPI")));
        let quoted = self.given.iter().filter(|(_, given)| is_quoted(&given.value));
        notices.extend(quoted.map(|(key, _)| format!("the quotes around {key} are part of it")));
        if !self.replaced.is_empty() {
            let keys = self.replaced.join(", ");
            notices.push(format!("Config::tls or Config::sasl takes the place of {keys}"));
        }
        notices
    }

    pub fn paths(&self) -> impl Iterator<Item = (&str, &Path)> {
        let paths = self.given.iter().filter(|(_, given)| matches!(given.kind, ValueKind::Path));
        paths.map(|(key, given)| (key.as_str(), Path::new(&given.value)))
    }

    fn protocol(&self, in_code: &Security) -> (bool, bool) {
        let named = self.get(PROTOCOL).and_then(|name| values::one_of(name, PROTOCOLS).ok());
        named.unwrap_or((in_code.tls.is_some(), in_code.sasl.is_some()))
    }

    fn check_layer(
        &self,
        layer: SecurityLayer,
        in_use: bool,
        in_code: bool,
    ) -> Result<(), Problem> {
        let (name, method, protocols) = match layer {
            SecurityLayer::Tls => ("TLS", "Config::tls", "SSL or SASL_SSL"),
            SecurityLayer::Sasl => ("SASL", "Config::sasl", "SASL_SSL or SASL_PLAINTEXT"),
        };
        let key = self
            .of(layer)
            .find(|(_, kind)| !matches!(kind, ValueKind::Kerberos))
            .map(|(key, _)| key);
        match (key, key.or(in_code.then_some(method))) {
            (Some(key), _) if in_code => Err(format!("{key} is set after {method}; use only one")),
            (_, Some(source)) if !in_use => Err(format!(
                "{source} is set, but {PROTOCOL} leaves {name} off; set {PROTOCOL} to \
                 {protocols}, or remove {source}"
            )),
            _ => Ok(()),
        }
    }

    fn of(&self, layer: SecurityLayer) -> impl Iterator<Item = (&str, ValueKind)> {
        let given = self.given.iter().filter(move |(key, _)| layer_of(key) == Some(layer));
        given.map(|(key, given)| (key.as_str(), given.kind))
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.given.get(key).map(|given| given.value.as_str())
    }
}

fn is_quoted(value: &str) -> bool {
    value.len() > 2 && ['"', '\''].iter().any(|&q| value.starts_with(q) && value.ends_with(q))
}

fn layer_of(key: &str) -> Option<SecurityLayer> {
    match key {
        PROTOCOL => None,
        _ if key.starts_with("ssl.") || key == tls::CERTIFICATE_CHECK => Some(SecurityLayer::Tls),
        _ => Some(SecurityLayer::Sasl),
    }
}

fn protocol(value: &str) -> Result<String, Problem> {
    Ok(values::name_of(values::one_of(value, PROTOCOLS)?, PROTOCOLS).into())
}

/// The one of `words` that the value is, in any letter case.
fn word(value: &str, words: &[&str]) -> Result<String, Problem> {
    let names = Vec::from_iter(words.iter().map(|word| (*word, *word)));
    values::one_of(value, &names).map(String::from)
}
