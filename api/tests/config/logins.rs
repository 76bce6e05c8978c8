//! The security keys. Handshakes with stores that keys name are in the security tests.

use kring::internal::settings;
use kring::{Sasl, Tls};

use crate::support::{SECRET, assert_notice, assert_refused, load, local, login, parse};

const PLAIN: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=plain\n";
const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

#[test]
fn jaas_is_read_as_java_reads_it() {
    for (options, message) in [
        (r#"required username="a" password="b";"#, "|a|b"),
        (r#"Optional  password = 'b";=' username = a ;"#, "|a|b\";="),
        (r#"required username="a" password="\"\\\t\101\q'//x/*";"#, "|a|\"\\\tAq'//x/*"),
        ("required /* a **/ username=a // b\n password=' b ' ; // c", "|a| b "),
        ("required serviceName=kafka user_a='x' username='x' username='é' password=1;", "|é|1"),
    ] {
        let config = parse(PLAIN).unwrap().bootstrap("a");
        let config = config.set("sasl.jaas.config", format!("{MODULE} {options}")).unwrap();
        assert_eq!(login(&settings(&config).unwrap()), ("PLAIN", message.into()));
    }
}

#[test]
fn malformed_jaas_is_refused_without_being_quoted() {
    for (options, words) in [
        ("password='s3cret';", "flag"),
        ("required password='s3cret'", "final `;`"),
        ("required password='s3cret;", "never closed"),
        ("required password=“s3cret”;", "curly"),
        ("required password=s3cret/1;", "put each value in quotes"),
        ("required username='a' 's3cret';", "option 2"),
        ("required; s3cret required;", "one login module"),
        ("required \\ password='s3cret';", "stray backslash"),
    ] {
        assert_refused(local().set("sasl.jaas.config", format!("{MODULE} {options}")), words);
    }
    assert_refused(local().set("sasl.jaas.config", "KafkaClient { s3cret };"), "inside");
    assert_refused(local().set("sasl.jaas.config", "a.s3cret required;"), "Java class");
}

#[test]
fn security_keys_work_in_any_order() {
    let mut keys = [
        ("sasl.password", "b\\n"),
        ("sasl.username", "a"),
        ("partitioner", "consistent_random"),
        ("sasl.mechanisms", "PLAIN"),
        ("security.protocol", "sasl_plaintext"),
    ];
    for _ in 0..keys.len() {
        keys.rotate_left(1);
        let config = keys.iter().try_fold(local(), |config, (key, value)| config.set(key, value));
        assert_eq!(login(&settings(&config.unwrap()).unwrap()), ("PLAIN", "|a|b\\n".into()));
    }
}

#[test]
fn a_key_that_is_set_for_kring_needs_its_layer_and_a_files_does_not() {
    for (protocol, key, value, words) in [
        ("", "sasl.password", "s3cret", "security.protocol leaves SASL off"),
        ("security.protocol=SSL", "sasl.mechanism", "PLAIN", "leaves SASL off"),
        ("", "ssl.ca.location", "ca.pem", "leaves TLS off"),
        ("security.protocol=SSL", "ssl.key.password", "s3cret", "nothing to unlock"),
    ] {
        let start = format!("bootstrap.servers=a\npartitioner=random\n{protocol}");
        assert_refused(settings(&parse(&start).unwrap().set(key, value).unwrap()), words);
        load(&format!("{start}\n{key}={value}")).expect(key);
    }
    let unused =
        parse("bootstrap.servers=a\nsasl.mechanism=GSSAPI\nssl.keystore.type=PKCS11").unwrap();
    settings(&unused).unwrap();
    let turned_on = unused.set("security.protocol", "SASL_PLAINTEXT").unwrap();
    assert_refused(settings(&turned_on), "line 2: sasl.mechanism asks for GSSAPI");

    for keys in ["ssl.truststore.location=a", "ssl.ca.location=a\nmax.block.ms=1"] {
        let forgotten = parse(keys).unwrap().bootstrap("a");
        assert_refused(settings(&forgotten.sasl(Sasl::plain("a", SECRET))), "leaves TLS off");
    }
}

#[test]
fn a_delegation_token_says_that_it_is_one() {
    let text = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\n\
        sasl.jaas.config=ScramLoginModule required username=a password=b tokenauth=\"true\";";
    assert!(login(&load(text).unwrap()).1.ends_with(",tokenauth=true"));
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    assert_refused(load("security.protocol=TLS"), "one of PLAINTEXT, SSL");
    for (text, words) in [
        ("ssl.keystore.password=s3cret\nssl.keystore.type=JKS", "nothing to unlock"),
        ("ssl.truststore.password=s3cret", "nothing to unlock"),
        ("ssl.keystore.key=s3cret\nssl.keystore.location=k", "both set"),
        ("ssl.cipher.suites=TLS_RSA_WITH_AES_128_CBC_SHA", "names nothing that kring has"),
        ("ssl.enabled.protocols=TLSv1.1", "must include TLSv1.2 or TLSv1.3"),
        ("ssl.keystore.type=PKCS11", "one of JKS, PKCS12, PEM"),
        ("ssl.providers=fips", "FIPS"),
        ("ssl.engine.factory.class=com.shop.Vault", "plug-in"),
    ] {
        assert_refused(load(&format!("security.protocol=SSL\n{text}")), words);
    }
    for (text, words) in [
        ("", "sasl.mechanism is not set"),
        ("sasl.mechanism=gssapi", "Kerberos"),
        ("sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required;", "Kerberos"),
    ] {
        assert_refused(load(&format!("security.protocol=SASL_PLAINTEXT\n{text}")), words);
    }
    let jaas = format!("sasl.jaas.config={MODULE} required username='a' password='s3cret';");
    for (text, words) in [
        ("sasl.username=a".into(), "no password"),
        (format!("{jaas}\nsasl.password=s3cret2\nkring.dialect=both"), "different password"),
        ("linger.ms=1\nmax.block.ms=1\nsasl.username=a".into(), "takes no notice of sasl.username"),
        (format!("{jaas}\nsasl.login.class=a.B"), "sasl.login.class names a Java class"),
    ] {
        assert_refused(load(&format!("{PLAIN}{text}")), words);
    }
}

#[test]
fn a_key_that_weakens_or_misses_its_mark_gets_a_notice() {
    for (text, words) in [
        ("ssl.endpoint.identification.algorithm=", "host names are not verified"),
        ("ssl.endpoint.identification.algorithm=None", "host names are not verified"),
        ("enable.ssl.certificate.verification=false", "anyone can pose"),
        ("ssl.enabled.protocols=TLSv1.2, TLSv1.1", "always offers"),
        ("ssl.truststore.location=a", "leaves off the TLS or SASL that these are for"),
        ("sasl.mechanism=PLAIN\nsasl.oauthbearer.scope=a", "no effect with PLAIN"),
        ("ssl.provider=Conscrypt", "kring uses rustls"),
        ("sasl.password='a'", "quotes around sasl.password"),
        ("sasl.kerberos.service.name=kafka", "no effect in kring"),
    ] {
        assert_notice(&parse(text).unwrap(), words);
    }
}

#[test]
fn code_takes_the_place_of_earlier_keys_and_clashes_with_later_ones() {
    let file = parse(&format!("{PLAIN}sasl.username=a")).unwrap().bootstrap("a");
    let config = file.sasl(Sasl::plain("c", "d"));
    assert_eq!(login(&settings(&config).unwrap()), ("PLAIN", "|c|d".into()));
    assert_notice(&config, "takes the place of sasl.mechanism, sasl.username");

    assert_refused(settings(&config.clone().set("sasl.username", "e").unwrap()), "only one");
    assert_refused(settings(&config.tls(Tls::new())), "Config::tls is set, but");
}

#[test]
fn secrets_are_never_printed() {
    let keys = "sasl.username sasl.password sasl.oauthbearer.client.secret ssl.key.password \
        ssl.key.pem ssl.keystore.key ssl.keystore.password ssl.truststore.password \
        basic.auth.user.info";
    let mut config = local().sasl(Sasl::scram_sha_256("a", SECRET));
    for key in keys.split(' ') {
        config = config.set(key, SECRET).unwrap();
    }
    let config =
        config.set("ssl.key.location", "-----BEGIN s3cret").unwrap().bootstrap("a:s3cret@b");
    let printed = format!("{config} {config:?} {:?}", config.notices());
    assert!(!printed.contains(SECRET) && printed.contains("sasl.password=[hidden]"), "{printed}");
}

#[test]
fn a_broken_line_does_not_give_its_secret_away() {
    for text in [
        "sasl.password=\ns3cret",
        "sasl.password=a\ns3cret.more",
        "sasl.password=a\ns3cretAb==",
        "sasl.passwords3cret-and-more",
        "acks=all\\\nssl.key.password=s3cret",
        "sasl.mechanism=PLAIN sasl.password=s3cret\nsecurity.protocol=SASL_SSL",
    ] {
        assert_refused(parse(text), "line ");
    }
}
