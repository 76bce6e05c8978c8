//! From the `ssl.*` keys to a `Tls`.

use kring_engine::security::{HIDDEN, TlsAlgorithms, TlsRules, holds_secret};

use super::given::{CERTIFICATE_CHECK, HOST_CHECK, SecurityKeys, ValueKind};
use crate::config::dialect::{Dialect, Origin};
use crate::config::problem::Problem;
use crate::config::values::{self, word};
use crate::{KeyStore, Tls};

pub(super) const VERSIONS: &str = "ssl.enabled.protocols";
pub(super) const SUITES: &str = "ssl.cipher.suites";
pub(super) const GROUPS: &str = "ssl.curves.list";
pub(super) const SIGNATURES: &str = "ssl.sigalgs.list";
pub(super) const REVOKED: &str = "ssl.crl.location";

const PROVIDERS: [&str; 3] = ["ssl.provider", "ssl.providers", "security.providers"];
const TRUST: [&str; 4] =
    ["ssl.truststore.location", "ssl.truststore.certificates", "ssl.ca.location", "ssl.ca.pem"];
const CHAIN: [&str; 3] =
    ["ssl.keystore.certificate.chain", "ssl.certificate.location", "ssl.certificate.pem"];
/// In librdkafka each overrides those before it.
const PRIVATE_KEY: [&str; 4] = ["ssl.keystore.key", "ssl.key.location", "ssl.key.pem", KEY_STORE];
const KEY_STORE: &str = "ssl.keystore.location";
const PASSWORDS: [&str; 2] = ["ssl.keystore.password", "ssl.key.password"];

pub(super) fn resolve(keys: &SecurityKeys, dialect: Dialect) -> Result<Tls, Problem> {
    let rules = match dialect {
        Dialect::Java => TlsRules::Java,
        Dialect::Librdkafka => TlsRules::Librdkafka,
        Dialect::Either => TlsRules::Common,
    };
    let algorithms = TlsAlgorithms {
        only_tls_1_3: keys.shown(VERSIONS).is_some_and(|it| !it.contains("TLSv1.2")),
        security_level: keys.get(SUITES).map_or(0, TlsAlgorithms::security_level_in),
        suites: keys.get(SUITES).map(TlsAlgorithms::suites_named),
        groups: keys.get(GROUPS).map(TlsAlgorithms::groups_named),
        signatures: keys.get(SIGNATURES).map(TlsAlgorithms::signatures_named),
    };
    let tls = Tls::new()
        .as_client(rules, algorithms)
        .verify_host_name(checks_host_name(keys))
        .verify_certificate(checks_certificate(keys));
    let mut tls = keys.get(REVOKED).into_iter().fold(tls, Tls::revocation_lists);

    let trusted = stores(keys, &TRUST);
    if trusted.is_empty() && keys.get("ssl.truststore.password").is_some() {
        return Err(nothing_to_unlock("ssl.truststore.password", TRUST[0]));
    }
    for (_, store) in trusted {
        tls = tls.trust(with_password(keys, store, "ssl.truststore.password", KeyStore::password));
    }

    let [of_store, of_key] = PASSWORDS;
    let open = |store| {
        let store = with_password(keys, store, of_store, KeyStore::password);
        with_password(keys, store, of_key, KeyStore::key_password)
    };
    let is_overridden = dialect == Dialect::Librdkafka && keys.get(KEY_STORE).is_some();
    let chain = only(stores(keys, &CHAIN), dialect)?.filter(|_| !is_overridden);
    Ok(match (chain.map(open), only(stores(keys, &PRIVATE_KEY), dialect)?.map(open)) {
        (Some(chain), Some(key)) => tls.certificate_and_key(chain, key),
        (Some(both), None) | (None, Some(both)) => tls.identity(both),
        (None, None) => {
            // Java refuses a store's password with no store, and librdkafka does not.
            let is_meant = |key: &&str| match keys.given.get(*key).map(|given| given.origin) {
                Some(Origin::File { .. }) => *key == of_store && dialect == Dialect::Java,
                origin => origin.is_some(),
            };
            return PASSWORDS
                .into_iter()
                .find(is_meant)
                .map_or(Ok(tls), |key| Err(nothing_to_unlock(key, KEY_STORE)));
        }
    })
}

/// TLS to a token endpoint, from the options of a login that have the names of our keys.
pub(super) fn of_options<'a>(
    options: impl Iterator<Item = (&'a str, &'a str)>,
    dialect: Dialect,
) -> Result<Tls, Problem> {
    let mut keys = SecurityKeys::default();
    for (key, value) in options.filter(|(key, _)| key.starts_with("ssl.")) {
        let kind = match key {
            HOST_CHECK => ValueKind::Checked(host_check),
            VERSIONS => ValueKind::Checked(versions),
            _ if key.ends_with(".location") => ValueKind::Path,
            _ => ValueKind::Secret,
        };
        keys.insert((key, kind), value, Origin::Direct, |why| format!("the option {key} {why}"))?;
    }
    resolve(&keys, dialect)
}

pub(super) fn notices(keys: &SecurityKeys) -> Vec<String> {
    let mut notices = Vec::new();
    if !checks_certificate(keys) {
        notices.push(format!("{CERTIFICATE_CHECK} is false: anyone can pose as a broker"));
    } else if !checks_host_name(keys) {
        notices.push(format!("{HOST_CHECK} is off: brokers' host names are not verified"));
    }
    if keys.shown(VERSIONS).is_some_and(|it| !it.contains("TLSv1.3")) {
        notices.push(format!("{VERSIONS} lacks TLSv1.3, which kring always offers"));
    }
    let given = |names: &'static [&str]| names.iter().filter(|key| keys.get(key).is_some());
    notices.extend(given(&PROVIDERS).map(|key| format!("{key} has no effect: kring uses rustls")));
    if given(&CHAIN).chain(given(&PRIVATE_KEY)).next().is_none() {
        notices.extend(given(&PASSWORDS).map(|key| format!("{key} has nothing to unlock")));
    }
    notices
}

fn checks_host_name(keys: &SecurityKeys) -> bool {
    keys.shown(HOST_CHECK).is_none_or(|it| it == "https")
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

fn only(mut stores: Vec<(&str, KeyStore)>, dialect: Dialect) -> Result<Option<KeyStore>, Problem> {
    match stores.as_slice() {
        [(one, _), (other, _), ..] if dialect != Dialect::Librdkafka => {
            Err(format!("{one} and {other} are both set; remove one"))
        }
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

fn nothing_to_unlock(password: &str, store: &str) -> Problem {
    format!("{password} has nothing to unlock; set {store}, or remove it")
}

pub(super) fn store_type(value: &str) -> Result<String, Problem> {
    word(value, &["JKS", "PKCS12", "PEM", "JCEKS"])
}

pub(super) fn host_check(value: &str) -> Result<String, Problem> {
    let value = match value.to_ascii_lowercase().as_str() {
        // Java takes two quotes as an algorithm that it does not know, but users mean "empty".
        "" | "\"\"" => "none",
        "ldap" | "ldaps" => "https",
        _ => value,
    };
    word(value, &["https", "none"])
}

/// In Java it only picks a default for the list of versions, and even `TLSv1.3` falls back to 1.2.
pub(super) fn protocol(value: &str) -> Result<String, Problem> {
    word(value, &["TLS", "TLSv1.2", "TLSv1.3", "SSL", "TLSv1.1", "TLSv1", "SSLv3"])
}

pub(super) fn manager(value: &str) -> Result<String, Problem> {
    word(
        value,
        &["PKIX", "SunX509", "NewSunX509", "SunPKIX", "X509", "X.509", "IbmX509", "IbmPKIX"],
    )
}

/// Offering a newer version than was asked for is safe. Offering an older one is not.
pub(super) fn versions(value: &str) -> Result<String, Problem> {
    let known = ["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1", "SSLv3", "SSLv2Hello"];
    let versions = value.split_terminator(',').map(|version| word(version.trim(), &known));
    let mut versions = versions.collect::<Result<Vec<_>, _>>()?;
    if !versions.iter().any(|version| known[..2].contains(&version.as_str())) {
        return Err("must include TLSv1.2 or TLSv1.3, since kring has no other".into());
    }
    versions.sort();
    Ok(versions.join(","))
}

/// A list of algorithms, of which we must have at least one.
pub(super) fn some(list: &str, named: fn(&str) -> Vec<u16>) -> Result<String, Problem> {
    if named(list).is_empty() {
        return Err("names nothing that kring has: it has TLS 1.3, and TLS 1.2 with ECDHE and \
                    AES-GCM or ChaCha20"
            .into());
    }
    let is_plain = list.len() <= 4096 && !holds_secret(list);
    Ok(if is_plain { list.into() } else { HIDDEN.into() })
}

/// Another implementation of the same TLS changes nothing, unless it is there for its certification.
pub(super) fn provider(value: &str) -> Result<String, Problem> {
    if value.to_ascii_lowercase().contains("fips") {
        return Err("asks for a FIPS module, which kring lacks; remove it to do without".into());
    }
    Ok(if values::is_name(value) { value.into() } else { HIDDEN.into() })
}

pub(super) fn engine(value: &str) -> Result<String, Problem> {
    match value.ends_with(".DefaultSslEngineFactory") && values::is_name(value) {
        true => Ok(value.into()),
        false => Err("names a plug-in, which kring cannot run; give its certificates and key to \
                      the other ssl keys"
            .into()),
    }
}
