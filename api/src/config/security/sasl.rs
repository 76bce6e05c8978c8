//! From the `sasl.*` keys to a `Sasl`.

use super::given::{MECHANISM, SecurityKeys, SecurityLayer, ValueKind};
use crate::Sasl;
use crate::config::jaas;
use crate::config::problem::Problem;
use crate::config::values::word;

pub const JAAS: &str = "sasl.jaas.config";

const NO_KERBEROS: &str = "asks for GSSAPI (Kerberos), which kring does not support; use mutual \
    TLS, PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, or OAUTHBEARER with Sasl::oauth";
const NO_IAM: &str = "asks for AWS_MSK_IAM, which kring does not support; MSK takes the same IAM \
    login as OAUTHBEARER, so remove the sasl keys and give Sasl::oauth a token signer";
const NEEDS_PROVIDER: &str = "needs a token provider, which no property can give; pass \
    Sasl::oauth(..) to Config::sasl";

#[derive(Default)]
pub struct JaasCredentials {
    pub username: Option<String>,
    pub password: Option<String>,
}

pub(super) fn resolve(keys: &SecurityKeys) -> Result<Sasl, Problem> {
    let mechanism = keys.given.get(MECHANISM).map(|given| given.shown.as_str());
    let login: fn(String, String) -> Sasl = match mechanism {
        Some("PLAIN") => Sasl::plain,
        Some("SCRAM-SHA-256") => Sasl::scram_sha_256,
        Some("SCRAM-SHA-512") => Sasl::scram_sha_512,
        Some(other) => return Err(format!("{MECHANISM}={other} {NEEDS_PROVIDER}")),
        None => return Err(format!("{MECHANISM} is not set, and its default {NO_KERBEROS}")),
    };
    if let Some((key, _)) =
        keys.of(SecurityLayer::Sasl).find(|(_, kind)| matches!(kind, ValueKind::OAuth))
    {
        return Err(format!("{key} cannot be honoured in a login by password; remove it"));
    }
    let jaas = keys.get(JAAS).map(jaas_login).transpose()?.unwrap_or_default();
    let username = credential(keys, "username", jaas.username)?;
    Ok(login(username, credential(keys, "password", jaas.password)?))
}

fn credential(keys: &SecurityKeys, name: &str, in_jaas: Option<String>) -> Result<String, Problem> {
    let key = format!("sasl.{name}");
    match (keys.get(&key), in_jaas) {
        (Some(one), Some(other)) if one != other => {
            Err(format!("{key} and {JAAS} give a different {name}; remove one"))
        }
        (Some(value), _) => Ok(value.into()),
        (None, Some(value)) => Ok(value),
        (None, None) => Err(format!("the login has no {name}; set {key}, or give it in {JAAS}")),
    }
}

pub(super) fn mechanism(value: &str) -> Result<String, Problem> {
    match value.to_ascii_uppercase().as_str() {
        "GSSAPI" => Err(NO_KERBEROS.into()),
        "AWS_MSK_IAM" => Err(NO_IAM.into()),
        _ => word(value, &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]),
    }
}

pub fn jaas_login(value: &str) -> Result<JaasCredentials, Problem> {
    let jaas::LoginModule { module, options } = jaas::parse(value)?;
    let mut credentials = JaasCredentials::default();
    match module.as_str() {
        "PlainLoginModule" | "ScramLoginModule" => {}
        "OAuthBearerLoginModule" => return Ok(credentials),
        "Krb5LoginModule" => return Err(NO_KERBEROS.into()),
        "IAMLoginModule" => return Err(NO_IAM.into()),
        _ => {
            return Err("must name PlainLoginModule, ScramLoginModule or OAuthBearerLoginModule: \
                        kring cannot run a Java class"
                .into());
        }
    }
    for (position, (name, value)) in (1..).zip(options) {
        match name.as_str() {
            "username" => credentials.username = Some(value),
            "password" => credentials.password = Some(value),
            "tokenauth" if value.eq_ignore_ascii_case("false") => {}
            "tokenauth" => return Err("asks for a delegation token, which kring lacks".into()),
            // Copied from a broker's own entry. Java's client does not read them either.
            _ if name == "serviceName" || name.starts_with("user_") => {}
            _ => return Err(format!("must have username or password as option {position}")),
        }
    }
    Ok(credentials)
}
