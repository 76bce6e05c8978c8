//! The security keys. They are kept as given, and turned into TLS and SASL once all are known.
//!
//! None is ever dropped in silence: each takes effect, is refused, or is named in a notice.

mod sasl;
mod tls;

use std::collections::BTreeMap;
use std::path::Path;

use kring_engine::security::{HIDDEN, Security, is_quotable_path};

pub(super) use self::sasl::JAAS;
use super::keys::Dialect::{self, Either, Java, Librdkafka};
use super::values::{self, Names};
use super::{Fault, skipped};

const PROTOCOL: &str = "security.protocol";

/// Whether each has TLS, and whether it has SASL.
pub(super) const PROTOCOLS: Names<(bool, bool)> = &[
    ("PLAINTEXT", (false, false)),
    ("SSL", (true, false)),
    ("SASL_PLAINTEXT", (false, true)),
    ("SASL_SSL", (true, true)),
];

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// Never printed.
    Secret,
    Path,
    /// The function checks the value, and gives its printed form.
    Checked(fn(&str) -> Result<String, Fault>),
    /// For a mechanism that kring lacks, so that it cannot matter to one that loads.
    Inert,
    /// Only a token provider in code can do what it asks.
    OAuth,
    Refused,
}

#[rustfmt::skip]
const KEYS: &[(&str, Dialect, Role)] = &[
    (PROTOCOL, Either, Role::Checked(protocol)),

    ("ssl.truststore.location", Java, Role::Path),
    ("ssl.truststore.password", Java, Role::Secret),
    ("ssl.truststore.certificates", Java, Role::Secret),
    ("ssl.truststore.type", Java, Role::Checked(tls::store_type)),
    ("ssl.ca.location", Librdkafka, Role::Path),
    ("ssl.ca.pem", Librdkafka, Role::Secret),
    ("ssl.keystore.location", Either, Role::Path),
    ("ssl.keystore.password", Either, Role::Secret),
    ("ssl.keystore.certificate.chain", Java, Role::Secret),
    ("ssl.keystore.key", Java, Role::Secret),
    ("ssl.keystore.type", Java, Role::Checked(tls::store_type)),
    ("ssl.certificate.location", Librdkafka, Role::Path),
    ("ssl.certificate.pem", Librdkafka, Role::Secret),
    ("ssl.key.location", Librdkafka, Role::Path),
    ("ssl.key.pem", Librdkafka, Role::Secret),
    ("ssl.key.password", Either, Role::Secret),
    (tls::HOST_CHECK, Either, Role::Checked(tls::host_check)),
    (tls::CERTIFICATE_CHECK, Librdkafka, Role::Checked(|v| Ok(values::flag(v)?.to_string()))),
    ("ssl.protocol", Java, Role::Checked(tls::protocol)),
    (tls::VERSIONS, Java, Role::Checked(tls::versions)),
    ("ssl.keymanager.algorithm", Java, Role::Checked(tls::manager)),
    ("ssl.trustmanager.algorithm", Java, Role::Checked(tls::manager)),
    ("ssl.cipher.suites", Either, Role::Refused),
    ("ssl.crl.location", Librdkafka, Role::Refused),
    ("ssl.curves.list", Librdkafka, Role::Refused),
    ("ssl.sigalgs.list", Librdkafka, Role::Refused),
    ("ssl.ca.certificate.stores", Librdkafka, Role::Refused),
    ("ssl.engine.*", Either, Role::Refused),
    ("ssl.provider", Java, Role::Refused),
    ("ssl.providers", Librdkafka, Role::Refused),
    ("ssl.secure.random.implementation", Java, Role::Refused),
    ("security.providers", Java, Role::Refused),

    (sasl::MECHANISM, Either, Role::Checked(sasl::mechanism)),
    (sasl::MECHANISM_ALIAS, Librdkafka, Role::Checked(sasl::mechanism)),
    (sasl::JAAS, Java, Role::Checked(|v| sasl::jaas_login(v).map(|_| HIDDEN.into()))),
    ("sasl.username", Librdkafka, Role::Secret),
    ("sasl.password", Librdkafka, Role::Secret),
    ("sasl.kerberos.*", Either, Role::Inert),
    ("sasl.client.callback.handler.class", Java, Role::OAuth),
    ("sasl.login.*", Java, Role::OAuth),
    ("sasl.oauthbearer.method", Librdkafka, Role::OAuth),
    ("sasl.oauthbearer.*", Either, Role::OAuth),
    ("enable.sasl.oauthbearer.unsecure.jwt", Librdkafka, Role::OAuth),
    ("https.ca.*", Librdkafka, Role::OAuth),
];

pub(super) fn find(key: &str) -> Option<(Dialect, Role)> {
    let found = KEYS.iter().find(|(name, ..)| skipped::matches(name, key));
    found.map(|&(_, dialect, role)| (dialect, role))
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    KEYS.iter().map(|(name, ..)| *name)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layer {
    Tls,
    Sasl,
}

#[derive(Clone, Default)]
pub(super) struct SecurityKeys {
    given: BTreeMap<String, Given>,
    replaced: Vec<String>,
}

#[derive(Clone)]
struct Given {
    role: Role,
    value: String,
    shown: String,
}

impl SecurityKeys {
    pub fn insert(&mut self, key: &str, role: Role, value: &str) -> Result<(), Fault> {
        let key = if key == sasl::MECHANISM_ALIAS { sasl::MECHANISM } else { key };
        let value = if matches!(role, Role::Secret) { value.trim_ascii() } else { value.trim() };
        if value.is_empty() && key != tls::HOST_CHECK {
            self.given.remove(key);
            return Ok(());
        }
        let shown = match role {
            Role::Checked(check) => check(value)?,
            Role::Path if is_quotable_path(value) => value.into(),
            Role::Path | Role::Secret | Role::Inert | Role::OAuth => HIDDEN.into(),
            Role::Refused => {
                return Err("cannot be honoured: kring uses rustls with its default algorithms, \
                            and a security key is never ignored; remove it to accept that"
                    .into());
            }
        };
        self.given.insert(key.into(), Given { role, value: value.into(), shown });
        Ok(())
    }

    /// Makes way for a `Tls` or `Sasl` that is given in code.
    pub fn replace(&mut self, layer: Layer) {
        self.replaced.extend(Vec::from_iter(self.of(layer).map(|(key, _)| key.to_owned())));
        self.given.retain(|key, _| layer_of(key) != Some(layer));
    }

    pub fn resolve(&self, in_code: &Security) -> Result<Security, Fault> {
        let (has_tls, has_sasl) = self.protocol(in_code);
        self.check_layer(Layer::Tls, has_tls, in_code.tls.is_some())?;
        self.check_layer(Layer::Sasl, has_sasl, in_code.sasl.is_some())?;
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
        let inert = self.given.iter().filter(|(_, given)| matches!(given.role, Role::Inert));
        notices.extend(inert.map(|(key, _)| format!("{key} has no effect without GSSAPI")));
        let quoted = self.given.iter().filter(|(_, given)| is_quoted(&given.value));
        notices.extend(quoted.map(|(key, _)| format!("the quotes around {key} are part of it")));
        if !self.replaced.is_empty() {
            let keys = self.replaced.join(", ");
            notices.push(format!("Config::tls or Config::sasl takes the place of {keys}"));
        }
        notices
    }

    pub fn paths(&self) -> impl Iterator<Item = (&str, &Path)> {
        let paths = self.given.iter().filter(|(_, given)| matches!(given.role, Role::Path));
        paths.map(|(key, given)| (key.as_str(), Path::new(&given.value)))
    }

    fn protocol(&self, in_code: &Security) -> (bool, bool) {
        let named = self.get(PROTOCOL).and_then(|name| values::one_of(name, PROTOCOLS).ok());
        named.unwrap_or((in_code.tls.is_some(), in_code.sasl.is_some()))
    }

    fn check_layer(&self, layer: Layer, in_use: bool, in_code: bool) -> Result<(), Fault> {
        let (name, method, protocols) = match layer {
            Layer::Tls => ("TLS", "Config::tls", "SSL or SASL_SSL"),
            Layer::Sasl => ("SASL", "Config::sasl", "SASL_SSL or SASL_PLAINTEXT"),
        };
        let key = self.of(layer).find(|(_, role)| !matches!(role, Role::Inert)).map(|(key, _)| key);
        match (key, key.or(in_code.then_some(method))) {
            (Some(key), _) if in_code => Err(format!("{key} is set after {method}; use only one")),
            (_, Some(source)) if !in_use => Err(format!(
                "{source} is set, but {PROTOCOL} leaves {name} off; set {PROTOCOL} to \
                 {protocols}, or remove {source}"
            )),
            _ => Ok(()),
        }
    }

    fn of(&self, layer: Layer) -> impl Iterator<Item = (&str, Role)> {
        let given = self.given.iter().filter(move |(key, _)| layer_of(key) == Some(layer));
        given.map(|(key, given)| (key.as_str(), given.role))
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.given.get(key).map(|given| given.value.as_str())
    }
}

fn is_quoted(value: &str) -> bool {
    value.len() > 2 && ['"', '\''].iter().any(|&q| value.starts_with(q) && value.ends_with(q))
}

fn layer_of(key: &str) -> Option<Layer> {
    match key {
        PROTOCOL => None,
        _ if key.starts_with("ssl.") || key == tls::CERTIFICATE_CHECK => Some(Layer::Tls),
        _ => Some(Layer::Sasl),
    }
}

fn protocol(value: &str) -> Result<String, Fault> {
    Ok(values::name_of(values::one_of(value, PROTOCOLS)?, PROTOCOLS).into())
}

/// The one of `words` that the value is, in any letter case.
fn word(value: &str, words: &[&str]) -> Result<String, Fault> {
    let names = Vec::from_iter(words.iter().map(|word| (*word, *word)));
    values::one_of(value, &names).map(String::from)
}
