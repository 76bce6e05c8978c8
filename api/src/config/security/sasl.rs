//! From the `sasl.*` keys to a `Sasl`.

use kring_engine::security::HIDDEN;

use super::given::{MECHANISM, SecurityKeys, SecurityLayer, ValueKind};
use super::tokens::{self, HANDLER};
use crate::Sasl;
use crate::config::jaas::{self, LoginModule, short_name};
use crate::config::problem::Problem;
use crate::config::values::{is_name, word};

pub const JAAS: &str = "sasl.jaas.config";
pub(super) const LOGIN_CLASS: &str = "sasl.login.class";
pub(super) const CLIENT_HANDLER: &str = "sasl.client.callback.handler.class";

const MSK_IAM: &str = "AWS_MSK_IAM";
const NO_KERBEROS: &str = "asks for GSSAPI (Kerberos), which kring does not support; use mutual \
    TLS, PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER";

/// Classes whose work kring does by itself.
const KNOWN_CLASSES: [&str; 6] = [
    "DefaultLogin",
    "OAuthBearerRefreshingLogin",
    "SaslClientCallbackHandler",
    "OAuthBearerSaslClientCallbackHandler",
    "IAMClientCallbackHandler",
    tokens::OF_MSK,
];

pub(super) fn resolve(keys: &SecurityKeys) -> Result<Sasl, Problem> {
    let jaas = keys.get(JAAS).map(jaas_login).transpose()?.unwrap_or_default();
    check_classes(keys, &[LOGIN_CLASS, CLIENT_HANDLER])?;
    let login: fn(String, String) -> Sasl = match keys.shown(MECHANISM) {
        Some("PLAIN") => Sasl::plain,
        Some("SCRAM-SHA-256") => Sasl::scram_sha_256,
        Some("SCRAM-SHA-512") => Sasl::scram_sha_512,
        Some(MSK_IAM) => return Ok(tokens::msk_iam(&jaas)),
        Some(_) => return tokens::resolve(keys, &jaas),
        None => return Err(format!("{MECHANISM} is not set, and its default {NO_KERBEROS}")),
    };
    // A handler of the user's own would give the password.
    check_classes(keys, &[HANDLER])?;
    let sasl = login(credential(keys, &jaas, "username")?, credential(keys, &jaas, "password")?);
    let is_token = jaas.option("tokenauth").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    Ok(if is_token { sasl.delegation_token() } else { sasl })
}

pub(super) fn notices(keys: &SecurityKeys, has_tls: bool) -> Vec<String> {
    let (mut notices, mechanism) = (Vec::new(), keys.shown(MECHANISM).unwrap_or_default());
    if mechanism == MSK_IAM {
        notices.push(format!("{MSK_IAM} is sent as OAUTHBEARER, which MSK takes on the same port"));
    }
    if mechanism == MSK_IAM && !has_tls {
        notices.push("the token is sent without TLS: whoever reads it can log in with it".into());
    }
    let is_used = |key: &str| match mechanism {
        _ if [MECHANISM, JAAS, LOGIN_CLASS, CLIENT_HANDLER, HANDLER].contains(&key) => true,
        MSK_IAM => false,
        _ => matches!(key, "sasl.username" | "sasl.password") != (mechanism == "OAUTHBEARER"),
    };
    let others =
        keys.of(SecurityLayer::Sasl).filter(|(_, it)| !matches!(it.kind, ValueKind::Unused));
    let others = Vec::from_iter(others.map(|(key, _)| key).filter(|key| !is_used(key)));
    if !others.is_empty() && !mechanism.is_empty() {
        notices.push(format!("these have no effect with {mechanism}: {}", others.join(", ")));
    }
    notices
}

fn check_classes(keys: &SecurityKeys, names: &[&str]) -> Result<(), Problem> {
    let is_unknown = |class| !KNOWN_CLASSES.contains(&short_name(class));
    match names.iter().find(|key| keys.get(key).is_some_and(is_unknown)) {
        Some(key) => Err(format!(
            "{key} names a Java class, which kring cannot run; give the login to Config::sasl"
        )),
        None => Ok(()),
    }
}

fn credential(keys: &SecurityKeys, jaas: &LoginModule, name: &str) -> Result<String, Problem> {
    let key = format!("sasl.{name}");
    match (keys.get(&key), jaas.option(name)) {
        (Some(one), Some(other)) if one != other => {
            Err(format!("{key} and {JAAS} give a different {name}; remove one"))
        }
        (Some(value), _) | (None, Some(value)) => Ok(value.into()),
        (None, None) => {
            Err(format!("the login has no {name}; give it in {JAAS}, or as librdkafka's {key}"))
        }
    }
}

pub(super) fn class(value: &str) -> Result<String, Problem> {
    Ok(if value.split('.').all(is_name) && value.contains('.') { value } else { HIDDEN }.into())
}

pub(super) fn mechanism(value: &str) -> Result<String, Problem> {
    if value.eq_ignore_ascii_case("GSSAPI") {
        return Err(NO_KERBEROS.into());
    }
    word(value, &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", MSK_IAM])
}

pub(super) fn jaas_login(value: &str) -> Result<LoginModule, Problem> {
    let login = jaas::parse(value)?;
    match login.module.as_str() {
        "PlainLoginModule" | "ScramLoginModule" | "OAuthBearerLoginModule" | "IAMLoginModule" => {
            Ok(login)
        }
        "Krb5LoginModule" => Err(NO_KERBEROS.into()),
        _ => Err("must name PlainLoginModule, ScramLoginModule, OAuthBearerLoginModule or \
                  IAMLoginModule: kring cannot run a Java class"
            .into()),
    }
}
