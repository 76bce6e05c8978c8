//! A broker that validates JWTs, and gives out delegation tokens.

use std::fs;
use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use kring::{Config, Error, ErrorKind, Producer, Record, internal};
use kring_tests::http::HttpServer;
use kring_tests::kafka::{Cluster, Isolation, PATIENCE, Version, eventually, output};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

const SECURITY: &str = "org.apache.kafka.common.security";
const ALLOWED_URLS: &str = "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls";

fn key() -> EcdsaKeyPair {
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).unwrap();
    EcdsaKeyPair::from_pkcs8(&ES256, pkcs8.as_ref(), &SystemRandom::new()).unwrap()
}

/// It gives the client `app` a JWT that is signed with this key.
fn token_server(key: EcdsaKeyPair) -> HttpServer {
    HttpServer::start(None, move |request| {
        if request.authorization != format!("Basic {}", STANDARD.encode("app:s3cret")) {
            return (401, String::new());
        }
        let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
        let claims =
            json!({"sub": "app", "iss": "tests", "aud": "kafka", "iat": now, "exp": now + 600});
        let parts = [json!({"alg": "ES256", "kid": "k"}), claims];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature =
            URL_SAFE_NO_PAD.encode(key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap());
        (200, json!({"access_token": format!("{signed}.{signature}")}).to_string())
    })
}

fn start(key: &EcdsaKeyPair) -> Cluster {
    let (x, y) = key.public_key().as_ref()[1..].split_at(32);
    let [x, y] = [x, y].map(|half| URL_SAFE_NO_PAD.encode(half));
    let keys = json!({"keys": [{"kty": "EC", "crv": "P-256", "kid": "k", "x": x, "y": y}]});
    let url = HttpServer::start(None, move |_| (200, keys.to_string())).url;
    let builder = Cluster::builder()
        .listener("SASL", "SASL_PLAINTEXT")
        .jvm_arg(&format!("{ALLOWED_URLS}={url}"))
        .property("sasl.enabled.mechanisms", "OAUTHBEARER,SCRAM-SHA-256")
        .property("sasl.oauthbearer.jwks.endpoint.url", &url)
        .property("sasl.oauthbearer.expected.audience", "kafka")
        .property("sasl.oauthbearer.expected.issuer", "tests")
        .property("delegation.token.secret.key", "secret")
        .format_arg("--add-scram")
        .format_arg("SCRAM-SHA-256=[name=owner,password=s3cret]");
    let validator = "oauthbearer.OAuthBearerValidatorCallbackHandler";
    [
        ("oauthbearer.sasl.jaas.config", "oauthbearer.OAuthBearerLoginModule required;"),
        ("oauthbearer.sasl.server.callback.handler.class", validator),
        ("scram-sha-256.sasl.jaas.config", "scram.ScramLoginModule required;"),
    ]
    .into_iter()
    .fold(builder, |it, (key, class)| {
        it.property(&format!("listener.name.sasl.{key}"), &format!("{SECURITY}.{class}"))
    })
    .start()
}

#[test]
#[ignore = "needs Kafka: run scripts/test kafka"]
fn each_clients_file_logs_in_with_a_signed_token_and_a_forged_one_is_refused() {
    let own_key = key();
    let cluster = start(&own_key);
    let (server, forger) = (token_server(own_key), token_server(key()));
    let (topic, address) = (cluster.topic("tokens", 1), cluster.address("SASL"));
    let start = format!("bootstrap.servers={address}\nsecurity.protocol=SASL_PLAINTEXT");
    let write = |keys: &str, value: &str| -> Result<(), Error> {
        let config: Config = internal::parse_properties(format!("{start}\n{keys}").as_bytes())?;
        let producer = Producer::connect(config.connect_timeout(PATIENCE)).wait()?;
        let receipt = producer.send(Record::to(&producer.topic(&topic)?).value(value)).wait()?;
        receipt.wait().map(drop).map_err(|failure| failure.cause)
    };
    let oauth =
        |url| format!("sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={url}");
    let javas = format!(
        "{}\nsasl.login.callback.handler.class={SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler\n\
         sasl.jaas.config={SECURITY}.oauthbearer.OAuthBearerLoginModule required \
         clientId='app' clientSecret='s3cret' extension_logicalCluster='lkc-1';",
        oauth(&server.url)
    );
    let librdkafkas = |url| {
        let client = "sasl.oauthbearer.client";
        format!(
            "{}\nsasl.oauthbearer.method=oidc\n{client}.id=app\n{client}.secret=s3cret",
            oauth(url)
        )
    };

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("{start}\n{javas}")).unwrap();
    let mut java = Version::V4_4.java();
    java.arg(format!("{ALLOWED_URLS}={}", server.url));
    java.args([
        "org.apache.kafka.tools.ProducerPerformance",
        "--topic",
        &topic,
        "--num-records",
        "1",
    ]);
    output(
        java.args(["--throughput", "-1", "--payload-monotonic", "--command-config"])
            .arg(file.path()),
    );
    write(&javas, "Java's file").unwrap();
    write(&librdkafkas(&server.url), "librdkafka's file").unwrap();
    assert_eq!(
        write(&librdkafkas(&forger.url), "forged").unwrap_err().kind(),
        ErrorKind::Authentication
    );

    let owner = [
        ("bootstrap.servers", &*address),
        ("security.protocol", "SASL_PLAINTEXT"),
        ("sasl.mechanism", "SCRAM-SHA-256"),
        (
            "sasl.jaas.config",
            &format!("{SECURITY}.scram.ScramLoginModule required username=owner password=s3cret;"),
        ),
    ];
    let token =
        cluster.java().call("admin.delegation_token", json!({"properties": owner})).unwrap();
    let [id, hmac] = [0, 1].map(|at| Value::to_string(&token[at]));
    let delegated = format!(
        "sasl.mechanism=SCRAM-SHA-256\n\
         sasl.jaas.config=ScramLoginModule required username={id} password={hmac} tokenauth=true;"
    );
    eventually("the token to reach the broker", || write(&delegated, "delegated").ok());

    let stored = cluster.java().read(&topic, Isolation::Committed);
    let values = Vec::from_iter(stored.iter().map(|record| record.text()));
    assert_eq!(values, ["0", "Java's file", "librdkafka's file", "delegated"]);
}
