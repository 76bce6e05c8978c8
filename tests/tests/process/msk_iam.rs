//! Tokens for Amazon MSK. Each test has an environment of its own, which leads only to loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kring::{Config, Error, ErrorKind, MskIam, Sasl, internal};
use kring_tests::http::HttpServer;
use kring_tests::kafka::{PATIENCE, eventually};
use kring_tests::tokens::token_of;

use crate::own_process::{assert_passes, own_case, this_test};

const BROKER: &str = "b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com:9098";
const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "AKIDENV"), ("AWS_SECRET_ACCESS_KEY", "s3cret/+=")];

/// Runs `body` in a process that has only these variables of AWS's, and no metadata service.
fn with_variables(variables: &[(&str, &str)], body: impl FnOnce()) {
    if own_case().is_some() {
        return body();
    }
    let mut command = this_test(0);
    let inherited = env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_"));
    inherited.for_each(|(name, _)| _ = command.env_remove(name));
    command.envs(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"].map(|it| (it, "/dev/null")));
    assert_passes(command.env("AWS_EC2_METADATA_DISABLED", "true").envs(variables.iter().copied()));
}

fn file(keys: &str) -> Config {
    let text = format!("bootstrap.servers={BROKER}\nsecurity.protocol=SASL_PLAINTEXT\n{keys}");
    internal::parse_properties(text.as_bytes()).unwrap().connect_timeout(PATIENCE)
}

fn with_options(options: &str) -> Config {
    file(&format!(
        "sasl.mechanism = AWS_MSK_IAM\n\
         sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required {options};\n\
         sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler"
    ))
}

/// Its URL's start, under the empty name, and each of its parameters.
fn parts(token: &str) -> BTreeMap<String, String> {
    let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
    let (start, query) = url.split_once('?').unwrap();
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap());
    pairs.chain([("", start)]).map(|(name, value)| (name.into(), value.into())).collect()
}

/// The key that signed the token, and the region.
fn signer(config: &Config) -> (String, String) {
    let parts = parts(&token_of(config).unwrap()[0]);
    let scope = Vec::from_iter(parts["X-Amz-Credential"].split("%2F"));
    (scope[0].into(), scope[2].into())
}

#[test]
#[ignore = "needs Amazon's signer: run scripts/test kafka"]
fn a_token_is_the_one_that_amazons_signer_makes() {
    const PROGRAM: &str = "import sys; from aws_msk_iam_sasl_signer import MSKAuthTokenProvider\n\
        for line in sys.stdin: print(MSKAuthTokenProvider.generate_auth_token(line.strip())[0])";
    with_variables(&[KEYS[0], KEYS[1], ("AWS_SESSION_TOKEN", "a+b/c==")], || {
        let mut python = Command::new(env::var("KRING_MSK_SIGNER").expect("scripts/test sets it"));
        python.args(["-u", "-c", PROGRAM]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut python = python.spawn().unwrap();
        let mut lines = BufReader::new(python.stdout.take().unwrap()).lines();
        let [mut ours, mut theirs] = eventually("two tokens of the same second", || {
            writeln!(python.stdin.as_mut().unwrap(), "eu-west-1").unwrap();
            let both = [token_of(&with_options("")).unwrap().remove(0), lines.next()?.unwrap()];
            Some(both.map(|it| parts(&it))).filter(|[a, b]| a["X-Amz-Date"] == b["X-Amz-Date"])
        });
        assert!(python.wait().unwrap().success());
        assert!(ours.remove("User-Agent").is_some() && theirs.remove("User-Agent").is_some());
        assert_eq!(ours, theirs);
    });
}

#[test]
fn each_usual_file_signs_with_the_credentials_that_it_names() {
    let shared = tempfile::NamedTempFile::new().unwrap();
    fs::write(&shared, "[orders]\naws_access_key_id=AKIDPROFILE\naws_secret_access_key=s3cret")
        .unwrap();
    let path = ("AWS_SHARED_CREDENTIALS_FILE", shared.path().to_str().unwrap());
    with_variables(&[KEYS[0], KEYS[1], path, ("AWS_REGION", "us-east-2")], || {
        let handler =
            "handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler";
        let oauth = format!(
            "sasl.mechanism=OAUTHBEARER\nsasl.login.callback.{handler}\nsasl.client.callback.{handler}\n\
             sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
        );
        let own = MskIam::new().keys("AKIDCODE", "s3cret", None).region("ap-south-1");
        for (config, key, region) in [
            (with_options(""), "AKIDENV", "eu-west-1"),
            (file(&oauth), "AKIDENV", "eu-west-1"),
            (file(&oauth).bootstrap("kafka.shop.test"), "AKIDENV", "us-east-2"),
            (with_options("awsProfileName=\"orders\""), "AKIDPROFILE", "eu-west-1"),
            (Config::new(BROKER).sasl(Sasl::msk_iam(own)), "AKIDCODE", "ap-south-1"),
        ] {
            assert_eq!(signer(&config), (key.into(), region.into()));
            assert!(!format!("{:?}", internal::settings(&config)).contains("s3cret"));
        }
        let error = token_of(&with_options("awsProfileName=typo")).unwrap_err();
        assert!(error.to_string().contains("typo"), "{error}");
    });
}

#[test]
fn a_role_is_assumed_though_the_first_attempt_is_refused() {
    let granted = "<AssumeRoleResponse><AssumeRoleResult><Credentials>\
        <AccessKeyId>AKIDROLE</AccessKeyId><SecretAccessKey>s3cret</SecretAccessKey>\
        <SessionToken>session</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>\
        </Credentials></AssumeRoleResult></AssumeRoleResponse>";
    let sts = HttpServer::start(None, move |it| {
        if it.number == 0 { (400, String::new()) } else { (200, granted.into()) }
    });
    with_variables(&[KEYS[0], KEYS[1], ("AWS_ENDPOINT_URL", &sts.url)], || {
        let options =
            "awsRoleArn=\"arn:aws:iam::123456789012:role/writer\" awsStsRegion=\"us-west-2\"";
        assert_eq!(signer(&with_options(options)), ("AKIDROLE".into(), "eu-west-1".into()));
    });
    if own_case().is_none() {
        let [_, request] = &sts.requests()[..] else { panic!("{:?}", sts.requests()) };
        assert!(request.body.contains("role%2Fwriter&RoleSessionName=kring"), "{request:?}");
        assert!(request.authorization.contains("/us-west-2/sts/"), "{request:?}");
    }
}

#[test]
fn missing_credentials_or_a_missing_region_are_named() {
    with_variables(&[], || {
        for (broker, words) in [(BROKER, "found no AWS credentials"), ("kafka.test", "AWS_REGION")]
        {
            let config = with_options("").bootstrap(broker).connect_timeout(Duration::from_secs(2));
            let named = |error: &Error| error.to_string().contains(words);
            let error = eventually(words, || token_of(&config).err().filter(named));
            assert_eq!(error.kind(), ErrorKind::Authentication);
        }
    });
}
