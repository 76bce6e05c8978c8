//! One secured broker, with stores that `keytool` made.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{fs, process};

use kring_tests::kafka::{Cluster, Version, eventually, output};

pub const PASSWORD: &str = "store-secret";
pub const KEY_PASSWORD: &str = "key-secret";
pub const ALICES: &str = "alice-secret";
/// The name of the topic, the group and the transactional id that alice may not use.
pub const DENIED: &str = "off-limits";

const MODULES: &str = "org.apache.kafka.common.security";

/// A file beside the stores. Those are `broker.p12`, `client.jks` (an EC key), `client.p12`
/// (the same under the legacy ciphers), and `trust.p12` and `trust.jks` with both certificates.
pub fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("stores-{}", process::id())).join(name)
}

/// Its listeners are TLS, MUTUAL, SASL, and BRIEF, whose sessions last 5 s.
pub fn cluster() -> &'static Cluster {
    static SHARED: OnceLock<Cluster> = OnceLock::new();
    SHARED.get_or_init(|| {
        make_stores();
        let cluster = start();
        cluster.java().create_topic(DENIED, 1, &[]);
        deny_alice(&cluster);
        cluster
    })
}

fn make_stores() {
    let _ = fs::remove_dir_all(file(""));
    fs::create_dir_all(file("")).unwrap();
    let import = "-importcert -noprompt -keystore trust.p12";
    let convert = format!("-importkeystore -srcstorepass {PASSWORD}");
    for arguments in [
        "-genkeypair -keystore broker.p12 -keyalg RSA -dname CN=broker -ext SAN=ip:127.0.0.1"
            .into(),
        format!(
            "-genkeypair -keystore client.jks -storetype JKS -keyalg EC -dname CN=client \
             -keypass {KEY_PASSWORD}"
        ),
        "-exportcert -keystore broker.p12 -file broker.der".into(),
        "-exportcert -keystore client.jks -file client.der".into(),
        format!("{import} -alias broker -file broker.der"),
        format!("{import} -alias client -file client.der"),
        format!("{convert} -srckeystore trust.p12 -destkeystore trust.jks -deststoretype JKS"),
        format!(
            "{convert} -srckeystore client.jks -srcalias mykey -srckeypass {KEY_PASSWORD} \
             -destkeystore client.p12 -destkeypass {PASSWORD} -J-Dkeystore.pkcs12.legacy"
        ),
    ] {
        let mut keytool = Command::new("keytool");
        keytool.current_dir(file("")).args(arguments.split(' '));
        output(keytool.args(["-storepass", PASSWORD, "-J-XX:TieredStopAtLevel=1"]));
    }
}

fn start() -> Cluster {
    let mut builder = Cluster::builder()
        .listener("TLS", "SSL")
        .listener("MUTUAL", "SSL")
        .listener("SASL", "SASL_SSL")
        .listener("BRIEF", "SASL_SSL")
        .property("listener.name.mutual.ssl.client.auth", "required")
        .property("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER")
        .property(
            "authorizer.class.name",
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        )
        .property("super.users", "User:ANONYMOUS")
        .property("allow.everyone.if.no.acl.found", "true");
    for (kind, name) in [("keystore", "broker.p12"), ("truststore", "trust.p12")] {
        builder = builder
            .property(&format!("ssl.{kind}.location"), file(name).to_str().unwrap())
            .property(&format!("ssl.{kind}.password"), PASSWORD);
    }
    for scram in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let user = format!("{scram}=[name=alice,password={ALICES}]");
        builder = builder.format_arg("--add-scram").format_arg(&user);
    }
    let unsigned_tokens = "unsecuredLoginStringClaim_sub=broker";
    for (mechanism, module) in [
        ("plain", format!("plain.PlainLoginModule required user_alice=\"{ALICES}\"")),
        ("scram-sha-256", "scram.ScramLoginModule required".into()),
        ("scram-sha-512", "scram.ScramLoginModule required".into()),
        ("oauthbearer", format!("oauthbearer.OAuthBearerLoginModule required {unsigned_tokens}")),
    ] {
        let key = |listener, name| format!("listener.name.{listener}.{mechanism}.{name}");
        let module = format!("{MODULES}.{module};");
        builder = builder
            .property(&key("sasl", "sasl.jaas.config"), &module)
            .property(&key("brief", "sasl.jaas.config"), &module)
            .property(&key("brief", "connections.max.reauth.ms"), "5000");
    }
    builder.start()
}

fn deny_alice(cluster: &Cluster) {
    let acls = |arguments: &str| {
        let mut tool = Version::V4_4.java();
        tool.args(["org.apache.kafka.tools.AclCommand", "--bootstrap-server", cluster.bootstrap()]);
        output(tool.args(arguments.split(' ')))
    };
    acls(&format!(
        "--add --deny-principal User:alice --operation All \
         --topic {DENIED} --group {DENIED} --transactional-id {DENIED}"
    ));
    // The broker lists them from the authorizer that enforces them.
    eventually("the ACLs", || (acls("--list").matches("DENY").count() == 3).then_some(()));
}
