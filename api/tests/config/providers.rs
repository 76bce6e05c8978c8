//! Java's config providers.

use std::fs;

use crate::support::{assert_notice, assert_refused, load, local, login, parse, shown};

const PROVIDERS: &str = "config.providers=file, dir,env,k8s
    config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
    config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
    config.providers.env.class=io.strimzi.kafka.EnvVarConfigProvider
    config.providers.k8s.class=io.strimzi.kafka.KubernetesSecretConfigProvider\n";

/// With the files `app` and `password`.
fn secrets() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("app"), "\u{feff}user = é\r\nagain=${env:A}\r\nacks=s3cret")
        .unwrap();
    fs::write(directory.path().join("password"), "s3cret").unwrap();
    directory
}

#[test]
fn files_directories_and_the_environment_fill_values_in() {
    let directory = secrets();
    let path = directory.path().display();
    let text = format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN
         client.id=${{env:CARGO_PKG_NAME}}-${{file:{path}/app:again}}
         sasl.jaas.config=PlainLoginModule required username=\"${{file:{path}/app:user}}\" \\
             password=\"${{dir:{path}:password}}\";
         schema.registry.url=${{k8s:ns/secret:url}}
         {PROVIDERS}"
    );
    let settings = load(&text).unwrap();
    assert_eq!((&*settings.client_id, &*login(&settings).1), ("kring-${env:A}", "|é|s3cret"));
    let later = parse(&text).unwrap().set("transactional.id", "${env:CARGO_PKG_NAME}").unwrap();
    assert_eq!(later.transactional_id(), Some("kring"));
}

#[test]
fn what_a_provider_cannot_give_is_named() {
    let directory = secrets();
    let path = directory.path().display();
    fs::write(directory.path().join("large"), vec![b'a'; 1 << 19]).unwrap();
    for (text, words) in [
        ("ssl.key.password=${env:KRING_UNSET}".into(), "provider env has no value"),
        (format!("ssl.key.password=${{dir:{path}:../x/password}}"), "provider dir has no value"),
        (format!("client.id=${{file:{path}/gone:a}}"), "gone\" cannot be read"),
        ("client.id=${file:/dev/zero:a}".into(), "not a regular file"),
        (format!("client.id={}", format!("${{dir:{path}:large}}").repeat(3)), "larger than 1 MiB"),
        ("client.id=${k8s:ns/secret:id}".into(), "cannot run another Java class"),
        (format!("acks=${{file:{path}/app:acks}}"), "not [hidden]"),
        (
            format!(
                "client.id=${{dir:{path}:password}}\nconfig.providers.dir.param.allowed.paths=/etc"
            ),
            "allowed.paths",
        ),
        (
            "client.id=${env:HOME}\nconfig.providers.env.param.allowlist.pattern=KAFKA.*".into(),
            "allowlist",
        ),
    ] {
        assert_refused(parse(&format!("{PROVIDERS}{text}")), words);
    }
    for config in [
        parse(&format!("{PROVIDERS}client.id=${{env:KRING_UNSET}}")),
        local().set("client.id", "${env:KRING_UNSET}"),
    ] {
        let config = config.unwrap();
        assert_eq!(shown(&config, "client.id"), "${env:KRING_UNSET}");
        assert_notice(&config, "no config provider fills in");
    }
}
