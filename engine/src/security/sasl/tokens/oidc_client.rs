//! Asks a token endpoint for a token.

use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use ureq::http::Uri;

use super::oidc::Oidc;
use super::retry::{BACKOFF, Failure, with_retries};
use super::{https, jwt};
use crate::protocol::printable;
use crate::security::sasl::oauth::Token;
use crate::security::sasl::provider::TokenRequest;
use crate::security::secret::{Secret, holds_secret};
use crate::{Error, ErrorKind, Result, files};

/// The limit on an answer, or on a token's file.
const MAX_MIB: usize = 1;

enum Endpoint<'a> {
    File(&'a Path),
    Web(Uri),
}

fn endpoint(oidc: &Oidc) -> Result<Endpoint<'_>, String> {
    if holds_secret(oidc.url.0.split('?').next().unwrap_or_default()) {
        return Err(
            "the token endpoint has run on into a secret property; set each by itself".into()
        );
    }
    if let Some(path) = oidc.url.0.strip_prefix("file:") {
        return Ok(Endpoint::File(Path::new(path.strip_prefix("//").unwrap_or(path))));
    }
    let is_web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    match oidc.url.0.parse().ok().filter(is_web) {
        None => Err("the token endpoint is not an https, http or file URL".into()),
        Some(_) if oidc.client.iter().any(|it| it.0.is_empty()) => {
            Err("the token endpoint needs a client id and a client secret".into())
        }
        Some(url) => Ok(Endpoint::Web(url)),
    }
}

pub(super) fn check(oidc: &Oidc) -> Result<()> {
    match endpoint(oidc).map_err(|problem| Error::new(ErrorKind::Config, problem))? {
        Endpoint::Web(url) if url.scheme_str() == Some("https") => oidc.tls.check(),
        _ => Ok(()),
    }
}

pub(super) fn fetch(oidc: &Oidc, request: &TokenRequest) -> Result<Token, String> {
    let token = match endpoint(oidc)? {
        Endpoint::File(path) => read(path)?,
        Endpoint::Web(url) => {
            let backoff = oidc.backoff.unwrap_or(BACKOFF);
            let post = |time: Duration| post(oidc, &url, time.min(oidc.request_timeout));
            // Its user and query may be secret.
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            let shown = format!("{}{port}{}", url.host().unwrap_or_default(), url.path());
            with_retries(request, backoff, post)
                .map_err(|why| format!("the token endpoint {shown} {why}"))?
        }
    };
    Ok(oidc.extensions.iter().fold(token, |token, (name, value)| token.extension(name, &value.0)))
}

fn read(path: &Path) -> Result<Token, String> {
    let bytes = files::read_regular(path, MAX_MIB)
        .map_err(|error| format!("cannot read {path:?}: {error}"))?;
    let text = files::decode(&bytes).0;
    let expiry =
        jwt::expiry(&text).ok_or_else(|| format!("{path:?} holds no JWT with an expiry"))?;
    Ok(Token::new(text, expiry))
}

fn post(oidc: &Oidc, url: &Uri, timeout: Duration) -> Result<Token, Failure> {
    let [id, secret] = oidc.client.each_ref().map(|part| match oidc.url_encodes {
        true => form_urlencoded::byte_serialize(part.0.as_bytes()).collect(),
        false => part.0.clone(),
    });
    let login = Secret(STANDARD.encode(format!("{id}:{secret}")));
    let mut response = https::agent(url, oidc, timeout)
        .post(url)
        .header("Authorization", format!("Basic {}", login.0))
        .header("Accept", "application/json")
        .send_form(oidc.form.iter().map(|(name, value)| (*name, value.as_str())))
        .map_err(unreachable)?;
    let body = response.body_mut().with_config().limit((MAX_MIB as u64) << 20).read_to_vec();
    let answer: Value = serde_json::from_slice(&body.map_err(unreachable)?).unwrap_or_default();
    let status = response.status();
    if status.is_success() {
        return token_in(&answer).map_err(|lacking| Failure::Lasting(format!("gave no {lacking}")));
    }
    let said = ["error", "error_description"].iter().filter_map(|field| answer[field].as_str());
    let said = String::from_iter(said.map(|text| format!(": {text}")));
    let said =
        [&oidc.client[1], &Secret(secret), &login].iter().fold(said, |said, it| it.hide_in(&said));
    let cause = format!("answered {status}{}", printable(said.as_bytes()));
    let may_pass = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
    Err(if may_pass { Failure::Passing(cause) } else { Failure::Lasting(cause) })
}

fn token_in(answer: &Value) -> Result<Token, &'static str> {
    let value = answer["access_token"].as_str().ok_or("JSON with an access_token")?;
    let stated = || SystemTime::now().checked_add(jwt::seconds(&answer["expires_in"])?);
    Ok(Token::new(value, jwt::expiry(value).or_else(stated).ok_or("expiry for its token")?))
}

fn unreachable(error: ureq::Error) -> Failure {
    let inner = if let ureq::Error::Io(error) = &error { error.get_ref() } else { None };
    match inner.and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
        Some(error) => Failure::Lasting(format!(
            "failed in TLS ({error}); its CA goes in Oidc::tls, https.ca.location, or the option \
             ssl.truststore.location of sasl.jaas.config"
        )),
        None => Failure::Passing(format!("gave no usable answer ({error})")),
    }
}
