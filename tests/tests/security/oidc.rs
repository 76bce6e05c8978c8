//! Logins by OIDC, against a token server on loopback.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use kring::{Config, ErrorKind, Oidc, Producer, Record, Sasl, internal};
use kring_tests::http::HttpServer;
use kring_tests::kafka::{PATIENCE, eventually};
use kring_tests::tokens::token_of;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};

use crate::pki::Authority;
use crate::support::assert_error;

const SECRET: &str = "s3cret+/=";
const MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";
const HANDLER: &str = "sasl.login.callback.handler.class=\
    org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler";

fn jwt(seconds_left: i64) -> String {
    let expiry = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds_left;
    format!("e30.{}.sig", URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()))
}

fn granted(token: &str) -> (u16, String) {
    (200, json!({"access_token": token, "expires_in": 3600}).to_string())
}

fn file(keys: &str) -> Config {
    let start = "bootstrap.servers=a\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER";
    let config = internal::parse_properties(format!("{start}\n{keys}").as_bytes()).expect(keys);
    config.connect_timeout(PATIENCE)
}

fn in_code(url: &str) -> Sasl {
    Sasl::oidc(Oidc::new(url, "app", SECRET)).provider_timeout(PATIENCE)
}

#[test]
fn each_clients_keys_ask_for_a_token_over_tls_and_send_its_extensions() {
    let (ca, directory) = (Authority::new("ca"), tempfile::tempdir().unwrap());
    let (identity, trust) = (ca.issue("127.0.0.1"), directory.path().join("ca.pem"));
    fs::write(&trust, ca.pem()).unwrap();
    #[allow(deprecated)] // As in the engine.
    let tls = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let key = PrivateKeyDer::Pkcs8(identity.key.serialize_der().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = tls.with_single_cert(vec![identity.chain[0].der().clone()], key).unwrap();
    let server = HttpServer::start(Some(Arc::new(tls)), |_| granted("token"));

    let (url, trust) = (&server.url, trust.display());
    let endpoint = format!("sasl.oauthbearer.token.endpoint.url={url}");
    let options = format!("extension_pool='p-1' ssl.truststore.location='{trust}'");
    let credentials = "sasl.oauthbearer.client.credentials.client";
    for keys in [
        format!(
            "{HANDLER}\n{endpoint}\nsasl.jaas.config={MODULE} clientId='app' \
             clientSecret='{SECRET}' scope='a b' {options};"
        ),
        format!(
            "{HANDLER}\n{endpoint}\n{credentials}.id=app\n{credentials}.secret={SECRET}\n\
             sasl.oauthbearer.scope=a b\nsasl.jaas.config={MODULE} clientId=old {options};"
        ),
        format!(
            "sasl.oauthbearer.method=OIDC\n{endpoint}\nsasl.oauthbearer.client.id=app\n\
             sasl.oauthbearer.client.secret={SECRET}\nsasl.oauthbearer.scope=a b\n\
             sasl.oauthbearer.extensions=pool=p-1\nhttps.ca.location={trust}"
        ),
        format!(
            "sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.\
             JaasClientOauthLoginCallbackHandler\nsasl.jaas.config={MODULE} oauth.client.id=app \
             oauth.client.secret='{SECRET}' oauth.scope='a b' oauth.token.endpoint.uri='{url}' \
             oauth.sasl.extension.pool='p-1' oauth.ssl.truststore.location='{trust}';"
        ),
    ] {
        assert_eq!(token_of(&file(&keys)).expect(&keys), ["token", "pool=p-1"]);
        let request = server.requests().pop().unwrap();
        assert_eq!(request.authorization, format!("Basic {}", STANDARD.encode("app:s3cret+/=")));
        assert_eq!(request.body, "grant_type=client_credentials&scope=a+b");
        assert!(!format!("{0} {0:?}", file(&keys)).contains("s3cret"));
    }

    let stranger = Oidc::new(url, "app", SECRET).tls(Authority::new("other").trusted());
    let error = token_of(&Config::new("a").sasl(Sasl::oidc(stranger))).unwrap_err();
    assert_error(&error, ErrorKind::Authentication, "failed in TLS");
    let misnamed = format!(
        "{HANDLER}\n{}\nsasl.jaas.config={MODULE} clientId=app clientSecret=s3cret {options} \
         ssl.endpoint.identification.algorithm='';",
        endpoint.replace("127.0.0.1", "localhost")
    );
    assert_error(
        &token_of(&file(&misnamed)).unwrap_err(),
        ErrorKind::Authentication,
        "failed in TLS",
    );
    assert_eq!(server.requests().len(), 4, "the secret went to a server that is not trusted");
}

#[test]
fn the_header_is_url_encoded_on_request() {
    let server = HttpServer::start(None, |_| granted("token"));
    let keys = format!(
        "{HANDLER}\nsasl.oauthbearer.token.endpoint.url={}\nsasl.oauthbearer.header.urlencode=true\n\
         sasl.jaas.config={MODULE} clientId=app clientSecret='{SECRET}';",
        server.url
    );
    token_of(&file(&keys)).unwrap();
    let expected = format!("Basic {}", STANDARD.encode("app:s3cret%2B%2F%3D"));
    assert_eq!(server.requests()[0].authorization, expected);
}

#[test]
fn a_failure_that_may_pass_is_tried_again() {
    let server = HttpServer::start(None, |request| match [503, 0, 429].get(request.number) {
        Some(status) => (*status, String::new()),
        None => granted("token"),
    });
    assert_eq!(token_of(&Config::new("a").sasl(in_code(&server.url))).unwrap(), ["token"]);
    assert_eq!(server.requests().len(), 4);

    let down = HttpServer::start(None, |_| (503, String::new()));
    let brief = Config::new("a").sasl(in_code(&down.url).provider_timeout(Duration::from_secs(1)));
    eventually("the last cause", || token_of(&brief).unwrap_err().to_string().find("answered 503"));
}

#[test]
fn a_refusal_or_a_bad_answer_is_named_at_once_and_shows_no_secret() {
    let echo = json!({"error": "invalid_client", "error_description": format!("bad {SECRET}")});
    for (answer, words) in [
        ((401, echo.to_string()), "answered 401 Unauthorized: invalid_client: bad [hidden]"),
        ((302, String::new()), "answered 302"),
        ((200, "<html>s3cret".into()), "gave no JSON with an access_token"),
        ((200, json!({"access_token": "s3cret"}).to_string()), "gave no expiry"),
        (granted(&jwt(-100)), "gave a token that expired"),
    ] {
        let server = HttpServer::start(None, move |_| answer.clone());
        let config = Config::new("a").sasl(in_code(&format!("{}/t?key=s3cret", server.url)));
        let error = token_of(&config).unwrap_err();
        assert_error(&error, ErrorKind::Authentication, words);
        assert!(!error.to_string().contains("s3cret"), "{error}");
        assert_eq!(server.requests().len(), 1, "{words}");
    }
}

#[test]
fn a_token_is_replaced_before_it_expires_and_records_go_on() {
    let server = HttpServer::start(None, |request| {
        (200, json!({"access_token": format!("t{}", request.number), "expires_in": 2}).to_string())
    });
    let users = (0..500).fold(kring_mock::Sasl::new(), |it, n| it.token("app", &format!("t{n}")));
    let users = users.session_lifetime(Duration::from_secs(2));
    let cluster = kring_mock::Cluster::builder().sasl(users).topic("t", 1).start().unwrap();
    let config = Config::new(cluster.bootstrap_servers()).connect_timeout(PATIENCE);
    let producer = Producer::connect(config.sasl(in_code(&server.url))).wait().unwrap();
    let topic = producer.topic("t").unwrap();
    eventually("a third token", || {
        producer.send(Record::to(&topic).value("a")).wait().unwrap().wait().unwrap();
        (server.requests().len() >= 3).then_some(())
    });
}

#[test]
fn a_token_may_come_from_a_file_or_have_no_signature() {
    let (token, path) = (jwt(600), tempfile::NamedTempFile::new().unwrap());
    fs::write(&path, format!("{token}\n")).unwrap();
    let url = format!("sasl.oauthbearer.token.endpoint.url=file://{}", path.path().display());
    assert_eq!(token_of(&file(&format!("{HANDLER}\n{url}"))).unwrap(), [token]);

    for keys in [
        format!("sasl.jaas.config={MODULE} unsecuredLoginStringClaim_sub='a\"b';"),
        "enable.sasl.oauthbearer.unsecure.jwt=true\nsasl.oauthbearer.config=principal=a\"b".into(),
    ] {
        let token = token_of(&file(&keys)).unwrap().remove(0);
        let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&claims).unwrap()["sub"], "a\"b");
    }
}

#[test]
fn a_login_that_cannot_work_is_refused_before_any_connection() {
    let endpoint = "sasl.oauthbearer.token.endpoint.url";
    for (keys, words) in [
        (String::new(), "OAUTHBEARER needs tokens"),
        (HANDLER.into(), "needs sasl.oauthbearer.token.endpoint.url"),
        (format!("{endpoint}=http://a"), "needs a client id and a client secret"),
        (format!("{endpoint}=http://a/t,ssl.key.password=s3cret"), "run on into a secret"),
        (format!("{endpoint}=idp.test/token"), "not an https, http or file URL"),
        (
            format!("{endpoint}=http://a\nsasl.oauthbearer.grant.type=urn:jwt-bearer"),
            "a grant other",
        ),
        (format!("{endpoint}=http://a\nsasl.oauthbearer.extensions=pool"), "NAME=VALUE"),
        ("sasl.login.callback.handler.class=com.shop.Tokens".into(), "Sasl::oauth"),
    ] {
        assert_error(&internal::settings(&file(&keys)).unwrap_err(), ErrorKind::Config, words);
    }
}
