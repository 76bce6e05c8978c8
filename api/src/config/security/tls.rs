//! From the `ssl.*` keys to a `Tls`.

use super::given::{CERTIFICATE_CHECK, HOST_CHECK, SecurityKeys, ValueKind};
use crate::config::problem::Problem;
use crate::config::values::{self, word};
use crate::{KeyStore, Tls};

pub(super) const VERSIONS: &str = "ssl.enabled.protocols";

const TRUST: [&str; 4] =
    ["ssl.truststore.location", "ssl.truststore.certificates", "ssl.ca.location", "ssl.ca.pem"];
const CHAIN: [&str; 3] =
    ["ssl.keystore.certificate.chain", "ssl.certificate.location", "ssl.certificate.pem"];
const PRIVATE_KEY: [&str; 4] =
    ["ssl.keystore.location", "ssl.keystore.key", "ssl.key.location", "ssl.key.pem"];

pub(super) fn resolve(keys: &SecurityKeys) -> Result<Tls, Problem> {
    let mut tls = Tls::new()
        .verify_host_name(checks_host_name(keys))
        .verify_certificate(checks_certificate(keys));

    let trusted = stores(keys, &TRUST);
    check_passwords(keys, &["ssl.truststore.password"], trusted.is_empty(), TRUST[0])?;
    for (_, store) in trusted {
        tls = tls.trust(with_password(keys, store, "ssl.truststore.password", KeyStore::password));
    }

    let (chain, key) = (only(stores(keys, &CHAIN))?, only(stores(keys, &PRIVATE_KEY))?);
    let lacks_identity = chain.is_none() && key.is_none();
    let passwords @ [of_store, of_key] = ["ssl.keystore.password", "ssl.key.password"];
    check_passwords(keys, &passwords, lacks_identity, PRIVATE_KEY[0])?;
    let open = |store| {
        let store = with_password(keys, store, of_store, KeyStore::password);
        with_password(keys, store, of_key, KeyStore::key_password)
    };
    Ok(match (chain.map(open), key.map(open)) {
        (Some(chain), Some(key)) => tls.certificate_and_key(chain, key),
        (Some(both), None) | (None, Some(both)) => tls.identity(both),
        (None, None) => tls,
    })
}

pub(super) fn notices(keys: &SecurityKeys) -> Vec<String> {
    let mut notices = Vec::new();
    if !checks_certificate(keys) {
        notices.push(format!("{CERTIFICATE_CHECK} is false: anyone can pose as a broker"));
    } else if !checks_host_name(keys) {
        notices.push(format!("{HOST_CHECK} is off: brokers' host names are not verified"));
    }
    if keys.given.get(VERSIONS).is_some_and(|given| given.shown != "TLSv1.2,TLSv1.3") {
        notices.push(format!("{VERSIONS} is read as TLSv1.2,TLSv1.3, which kring always offers"));
    }
    notices
}

fn checks_host_name(keys: &SecurityKeys) -> bool {
    keys.given.get(HOST_CHECK).is_none_or(|given| given.shown == "https")
}

fn checks_certificate(keys: &SecurityKeys) -> bool {
    keys.get(CERTIFICATE_CHECK).is_none_or(|value| values::flag(value) != Ok(false))
}

fn stores<'a>(keys: &SecurityKeys, names: &[&'a str]) -> Vec<(&'a str, KeyStore)> {
    let store = |name: &&'a str| {
        let given = keys.given.get(*name)?;
        match (given.kind, given.value.as_str()) {
            // librdkafka's value for the system's roots.
            (ValueKind::Path, "probe") if *name == "ssl.ca.location" => None,
            (ValueKind::Path, path) => Some((*name, KeyStore::path(path))),
            (_, text) => Some((*name, KeyStore::inline(text))),
        }
    };
    names.iter().filter_map(store).collect()
}

fn only(mut stores: Vec<(&str, KeyStore)>) -> Result<Option<KeyStore>, Problem> {
    match stores.as_slice() {
        [(one, _), (other, _), ..] => Err(format!("{one} and {other} are both set; remove one")),
        _ => Ok(stores.pop().map(|(_, store)| store)),
    }
}

fn with_password<'a>(
    keys: &'a SecurityKeys,
    store: KeyStore,
    name: &str,
    with: fn(KeyStore, &'a str) -> KeyStore,
) -> KeyStore {
    keys.get(name).into_iter().fold(store, with)
}

fn check_passwords(
    keys: &SecurityKeys,
    names: &[&str],
    lacks_store: bool,
    store: &str,
) -> Result<(), Problem> {
    match names.iter().find(|name| lacks_store && keys.get(name).is_some()) {
        Some(name) => Err(format!("{name} has nothing to unlock; set {store}, or remove it")),
        None => Ok(()),
    }
}

pub(super) fn store_type(value: &str) -> Result<String, Problem> {
    word(value, &["JKS", "PKCS12", "PEM"])
}

pub(super) fn host_check(value: &str) -> Result<String, Problem> {
    // Java takes two quotes as an algorithm that it does not know, but users mean "empty".
    word(if matches!(value, "" | "\"\"") { "none" } else { value }, &["https", "none"])
}

/// In Java even `TLSv1.3` falls back to 1.2.
pub(super) fn protocol(value: &str) -> Result<String, Problem> {
    word(value, &["TLS", "TLSv1.2", "TLSv1.3", "SSL"])
}

pub(super) fn manager(value: &str) -> Result<String, Problem> {
    word(value, &["PKIX", "SunX509"])
}

/// Offering a newer version than was asked for is safe. Offering an older one is not.
pub(super) fn versions(value: &str) -> Result<String, Problem> {
    let known = ["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1"];
    let versions = value.split_terminator(',').map(|version| word(version.trim(), &known));
    let mut versions = versions.collect::<Result<Vec<_>, _>>()?;
    if !versions.iter().any(|version| version == "TLSv1.2") {
        return Err("must include TLSv1.2, since kring always offers 1.2 and 1.3".into());
    }
    versions.sort();
    Ok(versions.join(","))
}
