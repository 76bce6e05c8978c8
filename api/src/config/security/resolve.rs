//! From the security keys to TLS and SASL, once all are known.

use kring_engine::security::Security;

use super::given::{PROTOCOL, SecurityKeys, SecurityLayer, ValueKind};
use super::{sasl, tls};
use crate::config::problem::Problem;

pub fn resolve(keys: &SecurityKeys, in_code: &Security) -> Result<Security, Problem> {
    let (has_tls, has_sasl) = keys.protocol(in_code);
    check_layer(keys, SecurityLayer::Tls, has_tls, in_code.tls.is_some())?;
    check_layer(keys, SecurityLayer::Sasl, has_sasl, in_code.sasl.is_some())?;
    let mut security = in_code.clone();
    if has_tls && security.tls.is_none() {
        security.tls = Some(tls::resolve(keys)?);
    }
    if has_sasl && security.sasl.is_none() {
        security.sasl = Some(sasl::resolve(keys)?);
    }
    Ok(security)
}

pub fn notices(keys: &SecurityKeys) -> Vec<String> {
    let mut notices = tls::notices(keys);
    let kerberos = keys.given.iter().filter(|(_, given)| matches!(given.kind, ValueKind::Kerberos));
    notices.extend(kerberos.map(|(key, _)| format!("{key} has no effect without GSSAPI")));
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
    in_code: bool,
) -> Result<(), Problem> {
    let (name, method, protocols) = match layer {
        SecurityLayer::Tls => ("TLS", "Config::tls", "SSL or SASL_SSL"),
        SecurityLayer::Sasl => ("SASL", "Config::sasl", "SASL_SSL or SASL_PLAINTEXT"),
    };
    let key =
        keys.of(layer).find(|(_, kind)| !matches!(kind, ValueKind::Kerberos)).map(|(key, _)| key);
    match (key, key.or(in_code.then_some(method))) {
        (Some(key), _) if in_code => Err(format!("{key} is set after {method}; use only one")),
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
