//! The little that a client needs of a JSON Web Token. Brokers verify it, and we do not.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Map, Value};

use crate::security::sasl::oauth::Token;

pub(super) fn expiry(token: &str) -> Option<SystemTime> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    UNIX_EPOCH.checked_add(seconds(&serde_json::from_slice::<Value>(&claims).ok()?["exp"])?)
}

/// Some servers write the number as a string.
pub(super) fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.as_f64().or_else(|| value.as_str()?.parse().ok())?).ok()
}

pub(super) fn unsecured(claims: &[(String, String)], lifetime: Duration) -> Token {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    let mut all =
        Map::from_iter(claims.iter().map(|(name, it)| (name.clone(), it.as_str().into())));
    all.extend(
        [("iat", now), ("exp", now + lifetime)].map(|(it, at)| (it.into(), at.as_secs().into())),
    );
    let [header, claims] = [r#"{"alg":"none"}"#.into(), Value::Object(all).to_string()]
        .map(|it| URL_SAFE_NO_PAD.encode(it));
    Token::new(format!("{header}.{claims}."), UNIX_EPOCH + now + lifetime)
}
