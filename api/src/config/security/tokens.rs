//! From the keys of an OAUTHBEARER login to one of the built-in token providers.

use std::time::Duration;

use kring_engine::security::TokenSource;

use super::given::{CLIENT_ID, CLIENT_SECRET, HOST_CHECK, SecurityKeys};
use super::tls;
use crate::config::dialect::Dialect;
use crate::config::jaas::{LoginModule, short_name};
use crate::config::problem::Problem;
use crate::config::values;
use crate::{MskIam, Oidc, Sasl};

pub(super) const HANDLER: &str = "sasl.login.callback.handler.class";
pub(super) const METHOD: &str = "sasl.oauthbearer.method";
pub(super) const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
pub(super) const SCOPE: &str = "sasl.oauthbearer.scope";
pub(super) const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
pub(super) const URL_ENCODE: &str = "sasl.oauthbearer.header.urlencode";
pub(super) const UNSECURED: &str = "enable.sasl.oauthbearer.unsecure.jwt";
pub(super) const CLAIMS: &str = "sasl.oauthbearer.config";

pub(super) const OF_MSK: &str = "IAMOAuthBearerLoginCallbackHandler";
const OF_KAFKA: &str = "OAuthBearerLoginCallbackHandler";
const OF_STRIMZI: &str = "JaasClientOauthLoginCallbackHandler";
const OF_DEVELOPERS: &str = "OAuthBearerUnsecuredLoginCallbackHandler";

const OWN_PROVIDER: &str = "pass Sasl::oauth(..) to Config::sasl";

pub(super) fn resolve(keys: &SecurityKeys, jaas: &LoginModule) -> Result<Sasl, Problem> {
    let is_on = |key, on| keys.shown(key) == Some(on);
    let has_claims = jaas.options_after("unsecuredLogin").next().is_some();
    match keys.get(HANDLER).map(short_name) {
        Some(OF_MSK) => Ok(msk_iam(jaas)),
        Some(OF_KAFKA) => oidc(keys, jaas),
        Some(OF_STRIMZI) => strimzi(jaas),
        None if is_on(METHOD, "oidc") => oidc(keys, jaas),
        None | Some(OF_DEVELOPERS) if has_claims => Ok(unsecured_for_java(jaas)),
        None if is_on(UNSECURED, "true") => Ok(unsecured_for_librdkafka(keys)),
        None if keys.get(ENDPOINT).is_some() => oidc(keys, jaas),
        None => Err(format!("OAUTHBEARER needs tokens; set {ENDPOINT}, or {OWN_PROVIDER}")),
        Some(_) => {
            Err(format!("{HANDLER} names a Java class, which kring cannot run; {OWN_PROVIDER}"))
        }
    }
}

pub(super) fn msk_iam(jaas: &LoginModule) -> Sasl {
    type Method = fn(MskIam, String) -> MskIam;
    let methods: [(&str, Method); 5] = [
        ("awsProfileName", MskIam::profile),
        ("awsRoleArn", MskIam::role),
        ("awsRoleSessionName", MskIam::role_session_name),
        ("awsRoleExternalId", MskIam::role_external_id),
        ("awsStsRegion", MskIam::sts_region),
    ];
    let apply = |iam, (name, method): (_, Method)| {
        jaas.option(name).map(String::from).into_iter().fold(iam, method)
    };
    let iam = methods.into_iter().fold(MskIam::new(), apply);
    let names =
        ["awsRoleArn", "awsRoleAccessKeyId", "awsRoleSecretAccessKey", "awsRoleSessionToken"];
    Sasl::msk_iam(match names.map(|name| jaas.option(name)) {
        [Some(_), Some(id), Some(secret), session] => {
            iam.keys(id, secret, session.map(String::from))
        }
        _ => iam,
    })
}

fn oidc(keys: &SecurityKeys, jaas: &LoginModule) -> Result<Sasl, Problem> {
    check_grant(keys)?;
    let either = |key, option| keys.get(key).or(jaas.option(option));
    let url = keys.get(ENDPOINT).ok_or(format!("a login by OIDC needs {ENDPOINT}"))?;
    let [id, secret] = [either(CLIENT_ID, "clientId"), either(CLIENT_SECRET, "clientSecret")];
    let oidc = Oidc::new(url, id.unwrap_or_default(), secret.unwrap_or_default())
        .url_encode(keys.get(URL_ENCODE).is_some_and(|it| values::flag(it) == Ok(true)));
    let oidc = either(SCOPE, "scope").into_iter().fold(oidc, Oidc::scope);

    let listed = keys.get(EXTENSIONS).into_iter().flat_map(|list| list.split_terminator(','));
    let listed = listed.map(|pair| pair.trim().split_once('=')).collect::<Option<Vec<_>>>();
    let listed = listed.ok_or(format!("{EXTENSIONS} must be NAME=VALUE, with commas between"))?;
    let oidc = with_extensions(oidc, listed.into_iter().chain(jaas.options_after("extension_")));

    let millis = |name| values::millis(keys.get(&format!("sasl.login.{name}.ms"))?).ok();
    let timeout = |name| millis(name).filter(|it| !it.is_zero());
    // Java times the two apart. Without the second, an answer may take any time.
    let whole =
        timeout("read.timeout").map(|read| read + timeout("connect.timeout").unwrap_or(read));
    let oidc = whole.into_iter().fold(oidc, Oidc::request_timeout).retry_backoff(
        millis("retry.backoff").unwrap_or(Duration::from_millis(100)),
        millis("retry.backoff.max").unwrap_or(Duration::from_secs(10)),
    );

    let cas = ["location", "pem"]
        .map(|form| (format!("ssl.ca.{form}"), keys.get(&format!("https.ca.{form}"))));
    let cas = cas.iter().filter_map(|(key, value)| Some((key.as_str(), (*value)?)));
    // Java checks the endpoint's name whatever this says, and knows of no proxy in the environment.
    let options = jaas.options_after("").filter(|(name, _)| *name != HOST_CHECK);
    let is_javas = keys.get(HANDLER).is_some();
    let dialect = if is_javas { Dialect::Java } else { Dialect::Librdkafka };
    Ok(Sasl::oidc(oidc.use_proxy(!is_javas).tls(tls::of_options(cas.chain(options), dialect)?)))
}

/// A login by another grant would be as someone else, or would fail with no clear cause.
fn check_grant(keys: &SecurityKeys) -> Result<(), Problem> {
    let is_ours = |key: &str, value: &str| match key.strip_prefix("sasl.oauthbearer.") {
        Some("grant.type") => value.eq_ignore_ascii_case("client_credentials"),
        Some("metadata.authentication.type") => value.eq_ignore_ascii_case("none"),
        Some("jwt.retriever.class") => ["Default", "ClientCredentials", "File"]
            .contains(&short_name(value).trim_end_matches("JwtRetriever")),
        Some("assertion.file" | "assertion.private.key.file") => keys.get(CLIENT_SECRET).is_some(),
        _ => true,
    };
    match keys.given.iter().find(|(key, given)| !is_ours(key, &given.value)) {
        Some((key, _)) => Err(other_grant(key)),
        None => Ok(()),
    }
}

fn other_grant(key: &str) -> Problem {
    format!("{key} asks for a grant other than a client's id and secret; {OWN_PROVIDER}")
}

fn strimzi(jaas: &LoginModule) -> Result<Sasl, Problem> {
    let option = |name: &str| jaas.option(&format!("oauth.{name}"));
    let grants = [
        "access.token",
        "refresh.token",
        "refresh.token.location",
        "password.grant.username",
        "client.assertion",
        "client.assertion.location",
    ];
    if let Some(name) = grants.into_iter().find(|name| option(name).is_some()) {
        return Err(other_grant(&format!("oauth.{name}")));
    }
    let file = option("access.token.location").map(|path| format!("file:{path}"));
    let url = file.as_deref().or(option("token.endpoint.uri"));
    let url = url.ok_or("Strimzi's login needs the option oauth.token.endpoint.uri")?;
    let [id, secret] = ["client.id", "client.secret"].map(|it| option(it).unwrap_or_default());
    let oidc = option("scope").into_iter().fold(Oidc::new(url, id, secret), Oidc::scope);
    let oidc = option("audience").into_iter().fold(oidc, Oidc::audience);
    let oidc = with_extensions(oidc, jaas.options_after("oauth.sasl.extension."));
    Ok(Sasl::oidc(
        oidc.use_proxy(false).tls(tls::of_options(jaas.options_after("oauth."), Dialect::Java)?),
    ))
}

fn with_extensions<'a>(oidc: Oidc, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Oidc {
    pairs.fold(oidc, |oidc, (name, value)| oidc.extension(name, value))
}

fn unsecured_for_java(jaas: &LoginModule) -> Sasl {
    let mut claims = owned(jaas.options_after("unsecuredLoginStringClaim_"));
    // A list starts with its separator. Brokers also take a scope with blanks between.
    claims.extend(jaas.options_after("unsecuredLoginListClaim_").map(|(name, list)| {
        (name.into(), list.replace(list.chars().next().unwrap_or(' '), " ").trim().into())
    }));
    let extensions = owned(jaas.options_after("unsecuredLoginExtension_"));
    unsecured(claims, jaas.option("unsecuredLoginLifetimeSeconds"), extensions)
}

fn unsecured_for_librdkafka(keys: &SecurityKeys) -> Sasl {
    let words = keys.get(CLAIMS).unwrap_or_default().split(' ');
    let words = LoginModule {
        options: owned(words.filter_map(|it| it.split_once('='))),
        ..Default::default()
    };
    let claim = |word, name| {
        let name = words.option(&format!("{word}ClaimName")).unwrap_or(name);
        Some((name.into(), words.option(word)?.into()))
    };
    let scope =
        claim("scope", "scope").map(|(name, list): (_, String)| (name, list.replace(',', " ")));
    let claims = claim("principal", "sub").into_iter().chain(scope).collect();
    unsecured(claims, words.option("lifeSeconds"), owned(words.options_after("extension_")))
}

type Pairs = Vec<(String, String)>;

fn unsecured(claims: Pairs, seconds: Option<&str>, extensions: Pairs) -> Sasl {
    let lifetime =
        Duration::from_secs(seconds.and_then(|it| it.parse::<u32>().ok()).unwrap_or(3600).into());
    Sasl::with_tokens(TokenSource::Unsecured { claims, lifetime, extensions })
}

fn owned<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Pairs {
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}
