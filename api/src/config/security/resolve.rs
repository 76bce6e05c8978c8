//! From the security keys to TLS and SASL, once all are known.

use kring_engine::Settings;
use kring_engine::security::Security;

use super::given::{PROTOCOL, SecurityKeys, SecurityLayer, SecurityValue, ValueKind};
use super::{sasl, tls};
use crate::config::dialect::{Dialect, Origin};
use crate::config::problem::Problem;

pub(in crate::config) fn resolve(
    keys: &SecurityKeys,
    settings: &Settings,
    (dialect, leftovers): (Option<Dialect>, &[String]),
) -> Result<Security, Problem> {
    let (in_code, dialect) = (&settings.security, dialect.unwrap_or(Dialect::Either));
    let (has_tls, has_sasl) = keys.protocol(in_code);
    check_layer(keys, SecurityLayer::Tls, has_tls, in_code)?;
    check_layer(keys, SecurityLayer::Sasl, has_sasl, in_code)?;
    let may_lack_tls = !has_tls && in_code.sasl.is_some() && keys.get(PROTOCOL).is_none();
    if let Some(key) = leftovers.iter().find(|key| may_lack_tls && key.starts_with("ssl.")) {
        return Err(format!(
            "the file has {key}, but leaves TLS off; set {PROTOCOL}, or call Config::tls"
        ));
    }
    keys.check_used(in_code)?;
    let mut security = in_code.clone();
    if has_tls && security.tls.is_none() {
        security.tls = Some(tls::resolve(keys, dialect)?);
    }
    if has_sasl && security.sasl.is_none() {
        // The rest of the login needs time too.
        let for_token = settings.connect_timeout / 5 * 4;
        security.sasl = Some(sasl::resolve(keys)?.provider_timeout(for_token));
    }
    Ok(security)
}

pub fn notices(keys: &SecurityKeys, in_code: &Security) -> Vec<String> {
    let (has_tls, _) = keys.protocol(in_code);
    let mut notices = [tls::notices(keys), sasl::notices(keys, has_tls)].concat();
    let list = |test: &dyn Fn(&str, &SecurityValue) -> bool| {
        let found = keys.given.iter().filter(|(key, given)| test(key, given));
        Some(Vec::from_iter(found.map(|(key, _)| key.as_str())).join(", "))
            .filter(|it| !it.is_empty())
    };
    let is_unused = |_: &str, given: &SecurityValue| matches!(given.kind, ValueKind::Unused);
    let is_off = |key: &str, given: &_| !keys.is_used(key, in_code) && !is_unused(key, given);
    notices.extend(list(&is_unused).map(|keys| format!("these have no effect in kring: {keys}")));
    notices.extend(
        list(&is_off).map(|keys| {
            format!("{PROTOCOL} leaves off the TLS or SASL that these are for: {keys}")
        }),
    );
    let quoted = keys.given.iter().filter(|(_, given)| is_quoted(&given.value));
    notices.extend(quoted.map(|(key, _)| format!("the quotes around {key} are part of it")));
    if !keys.replaced.is_empty() {
        let keys = keys.replaced.join(", ");
        notices.push(format!("Config::tls or Config::sasl takes the place of {keys}"));
    }
    notices
}

fn check_layer(
    keys: &SecurityKeys,
    layer: SecurityLayer,
    in_use: bool,
    in_code: &Security,
) -> Result<(), Problem> {
    let (name, method, has_method, protocols) = match layer {
        SecurityLayer::Tls => ("TLS", "Config::tls", in_code.tls.is_some(), "SSL or SASL_SSL"),
        SecurityLayer::Sasl => {
            ("SASL", "Config::sasl", in_code.sasl.is_some(), "SASL_SSL or SASL_PLAINTEXT")
        }
    };
    // A file's client ignores them too. But a login in code must not go out without the file's TLS.
    let is_as_its_client =
        keys.get(PROTOCOL).is_some() || in_code.sasl.is_none() && !keys.has_empty_protocol;
    let is_meant = |given: &SecurityValue| match given.origin {
        _ if matches!(given.kind, ValueKind::Unused) => false,
        Origin::File { .. } => !is_as_its_client,
        Origin::Direct => true,
    };
    let key = keys.of(layer).find(|(_, given)| is_meant(given)).map(|(key, _)| key);
    match (key, key.or(has_method.then_some(method))) {
        (Some(key), _) if has_method => Err(format!("{key} is set after {method}; use only one")),
        (_, Some(source)) if !in_use => Err(format!(
            "{source} is set, but {PROTOCOL} leaves {name} off; set {PROTOCOL} to \
             {protocols}, or remove {source}"
        )),
        _ => Ok(()),
    }
}

fn is_quoted(value: &str) -> bool {
    value.len() > 2 && ['"', '\''].iter().any(|&q| value.starts_with(q) && value.ends_with(q))
}
