//! The certificates that brokers show, and the stores that trust them.

use crate::pki::{CA, HOST, PASSWORD, Pki};
use crate::trial::Expected::*;
use crate::trial::Trial;

const ANY_HOST: &str = "ssl.endpoint.identification.algorithm=";

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn key_types() {
    let pki = Pki::new();
    for (kind, of_broker, of_ca) in [
        ("RSA:2048", Both, Both),
        ("RSA:1024", WithOpenssl, WithOpenssl),
        ("RSA:768", Neither, Neither),
        ("EC:P-384", Both, Both),
        ("EC:P-521", WithOpenssl, WithOpenssl),
        ("ED25519", Both, Both),
        ("ED448", WithOpenssl, WithOpenssl),
        ("RSA-PSS:2048", WithOpenssl, WithOpenssl),
    ] {
        let name = &kind.replace(':', "");
        pki.key(name, kind);
        pki.issue(name, "root", HOST, "");
        let trial = Trial::new(&pki, name, "root");
        if kind.ends_with("448") || kind.contains("PSS") {
            Trial { versions: &["TLSv1.3"], ..Trial::new(&pki, name, "root") }.expect(of_broker);
            Trial { versions: &["TLSv1.2"], ..trial }.expect(OnlyJava("TLS"));
        } else {
            trial.expect(of_broker);
        }
        pki.issue(name, "", CA, "");
        pki.issue("broker", name, HOST, "");
        Trial::new(&pki, "broker", name).expect(of_ca);
    }
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn signature_algorithms() {
    let pki = Pki::new();
    pki.key("rsa", "RSA:2048");
    pki.issue("rsa", "", CA, "-sha1");
    for (ca, options, expected) in [
        ("rsa", "-sha384", Both),
        ("rsa", "-sha512", Both),
        ("rsa", "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest", Both),
        ("rsa", "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:max", WithOpenssl),
        ("rsa", "-sha224", WithOpenssl),
        ("rsa", "-sha1", WithOpenssl),
        ("rsa", "-md5", Neither),
        ("root", "-sha384", Both),
        ("root", "-sha512", WithOpenssl),
    ] {
        let name = &options.replace([' ', ':'], "")[1..];
        pki.issue(name, ca, HOST, options);
        Trial::new(&pki, name, ca).expect(expected);
    }
    pki.issue("weak", "rsa", CA, "-md5");
    pki.issue("below", "weak", HOST, "");
    Trial::new(&pki, "below weak", "rsa").expect(Neither);
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn librdkafkas_file_gets_the_verdict_of_openssl() {
    let pki = Pki::new();
    pki.issue("lapsed", "", CA, "-days -1");
    let encrypting = format!("{HOST};keyUsage=keyEncipherment");
    for (ca, extensions, options, level, expected) in [
        ("root", HOST, "-sha1", 1, false),
        ("lapsed", HOST, "", 1, false),
        ("root", &encrypting, "", 1, true),
        ("root", HOST, "", 2, true),
        ("root", HOST, "", 4, false),
    ] {
        pki.issue("broker", ca, extensions, options);
        let by_openssl =
            format!("verify -purpose sslserver -auth_level {level} -CAfile {ca}.pem broker.pem");
        assert_eq!(pki.openssl_command(&by_openssl).output().unwrap().status.success(), expected);
        let trust = pki.path(&format!("{ca}.pem"));
        let keys = format!("ssl.ca.location={trust}\nssl.cipher.suites=DEFAULT@SECLEVEL={level}");
        let (_, kring) = Trial { keys, ..Trial::new(&pki, "broker", ca) }.run("TLSv1.3");
        assert_eq!(kring.is_ok(), expected, "{by_openssl} {extensions} {options}: {kring:?}");
    }
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn extensions_and_dates() {
    let pki = Pki::new();
    for (number, (extensions, expected)) in [
        ("extendedKeyUsage=serverAuth,clientAuth;keyUsage=digitalSignature,keyEncipherment", Both),
        ("extendedKeyUsage=anyExtendedKeyUsage", WithOpenssl),
        ("extendedKeyUsage=clientAuth", Neither),
        ("keyUsage=keyEncipherment", Neither),
        ("nsCertType=server", Both),
        ("nsCertType=client", Neither),
        ("basicConstraints=CA:true", WithOpenssl),
        ("certificatePolicies=critical,1.2.3.4", WithOpenssl),
        ("1.2.3.4=ASN1:UTF8String:a", Both),
        ("2.25.329800735698586629295641978511506172918=ASN1:UTF8String:a", Both),
        ("extendedKeyUsage=2.25.329800735698586629295641978511506172918,serverAuth", Both),
        ("1.2.3.4=critical,ASN1:UTF8String:a", Neither),
    ]
    .into_iter()
    .enumerate()
    {
        let name = &format!("case{number}");
        pki.issue(name, "root", &format!("{HOST};{extensions}"), "");
        Trial::new(&pki, name, "root").expect(expected);
    }
    pki.issue("long-serial", "root", HOST, &format!("-set_serial 0x{}", "7f".repeat(24)));
    Trial::new(&pki, "long-serial", "root").expect(Both);
    for extensions in [HOST, ""] {
        pki.issue("expired", "root", extensions, "-days -1");
        Trial::new(&pki, "expired", "root").and(ANY_HOST).expect(Neither);
    }
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn host_names() {
    let (pki, host) = (Pki::new(), "broker.kafka.test");
    for (name, extensions, to, expected) in [
        (host, "", host, WithOpenssl),
        (host, "", "other.kafka.test", Neither),
        (host, "keyUsage=digitalSignature", host, Both),
        (host, "subjectAltName=IP:10.0.0.1", host, Both),
        (host, "subjectAltName=DNS:other.test", host, Neither),
        ("*.kafka.test", "keyUsage=digitalSignature", host, Both),
        ("10.0.0.1", "keyUsage=digitalSignature", "10.0.0.1", Neither),
        ("a", "subjectAltName=IP:10.0.0.1", "10.0.0.1", Both),
        ("a", "subjectAltName=DNS:10.0.0.1", "10.0.0.1", Neither),
        ("a", "subjectAltName=DNS:BROKER.Kafka.test", host, Both),
        ("a", "subjectAltName=DNS:*.kafka.test", host, Both),
        ("a", "subjectAltName=DNS:*.kafka.test", "a.b.kafka.test", Neither),
        ("a", "subjectAltName=DNS:bro*.kafka.test", host, Both),
        ("a", "subjectAltName=DNS:*.*.test", host, Both),
        ("a", "subjectAltName=DNS:*.svc", "kafka.svc", Both),
        ("a", "subjectAltName=DNS:*", "kafka", Neither),
    ] {
        pki.issue(name, "root", extensions, "");
        println!("{extensions} for {to}");
        Trial { host: to, ..Trial::new(&pki, name, "root") }.expect(expected);
    }
    pki.issue("version-1", "root", "", "");
    Trial::new(&pki, "version-1", "root").and(ANY_HOST).expect(WithOpenssl);

    pki.issue(
        "limited",
        "root",
        &format!("{CA};nameConstraints=critical,permitted|DNS:kafka.test"),
        "",
    );
    for (name, extensions, expected) in [
        (host, HOST, Both),
        (host, "keyUsage=digitalSignature", WithOpenssl),
        ("bank.example.test", "subjectAltName=DNS:bank.example.test", Neither),
        ("bank.example.test", "keyUsage=digitalSignature", Neither),
        ("bank", "keyUsage=digitalSignature", Neither),
    ] {
        pki.issue(name, "limited", extensions, "");
        Trial { host: name, ..Trial::new(&pki, &format!("{name} limited"), "root") }
            .expect(expected);
    }
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn chains_and_bundles() {
    let pki = Pki::new();
    for (name, issuer, extensions, options) in [
        ("stranger", "", CA, ""),
        ("upper", "root", CA, ""),
        ("lower", "upper", CA, ""),
        ("last", "root", "basicConstraints=CA:true,pathlen:0", ""),
        ("too-deep", "last", CA, ""),
        ("lapsed", "root", CA, "-days -1"),
        ("lapsed-root", "", CA, "-days -1"),
        ("deep-root", "", "basicConstraints=CA:true,pathlen:2147483647", ""),
        ("old-root", "", "", ""),
        ("old-middle", "root", "", ""),
        ("unmarked-root", "", "subjectKeyIdentifier=hash", ""),
        ("no-signing", "root", "basicConstraints=CA:true;keyUsage=digitalSignature", ""),
        ("for-clients", "root", "basicConstraints=CA:true;extendedKeyUsage=clientAuth", ""),
    ] {
        pki.issue(name, issuer, extensions, options);
    }
    for (issuers, trusted, expected) in [
        ("lower upper", "root", Both),
        ("lower upper root", "stranger root", Both),
        ("lower root stranger upper", "root", Both),
        ("lower", "upper", Both),
        ("lower", "root upper", Both),
        ("lower", "root", Neither),
        ("lower upper root", "stranger", Neither),
        ("last", "root", Both),
        ("too-deep last", "root", Neither),
        ("lapsed", "root", Neither),
        ("lapsed-root", "lapsed-root", Both),
        ("deep-root", "deep-root", Both),
        ("old-root", "old-root", Both),
        ("old-middle", "root", Neither),
        ("unmarked-root", "unmarked-root", Neither),
        ("no-signing", "root", Neither),
        ("no-signing", "no-signing", Neither),
        ("for-clients", "root", WithOpenssl),
        ("good", "root", Neither),
        ("good", "good", Neither),
    ] {
        pki.issue("broker", issuers.split(' ').next().unwrap(), HOST, "");
        Trial::new(&pki, &format!("broker {issuers}"), trusted).expect(expected);
    }
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn a_brokers_own_certificate_in_the_trust_store() {
    let pki = Pki::new();
    let marked = format!("{HOST};{CA}");
    for (issuer, extensions, options, expected) in [
        ("root", HOST, "", Both),
        ("", &marked, "", Both),
        ("", HOST, "-days -1", Both),
        ("", "", "", WithOpenssl),
        ("", "subjectAltName=DNS:other.test", "", Neither),
    ] {
        pki.issue("broker.kafka.test", issuer, extensions, options);
        Trial::new(&pki, "broker.kafka.test", "broker.kafka.test").expect(expected);
    }
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn trust_stores() {
    let pki = Pki::new();
    let trusting = |chain, store: &str, kind: &str| {
        let keys = [("location", &*pki.path(store)), ("password", PASSWORD), ("type", kind)]
            .map(|(key, value)| format!("ssl.truststore.{key}={value}"));
        Trial { keys: keys.join("\n"), ..Trial::new(&pki, chain, "root") }
    };
    pki.issue("sibling", "root", HOST, "");
    pki.pkcs12("good", "good root", "");
    for kind in ["JKS", "JCEKS", "PKCS12"] {
        pki.keytool(&format!(
            "-importcert -file root.pem -keystore trust.{kind} -storetype {kind}"
        ));
        trusting("good", &format!("trust.{kind}"), kind).expect(Both);

        let store = format!("keys.{kind}");
        let source = format!("-srckeystore good.p12 -srcstorepass {PASSWORD}");
        pki.keytool(&format!(
            "-importkeystore {source} -destkeystore {store} -deststoretype {kind}"
        ));
        trusting("good", &store, kind).expect(Both);
        trusting("sibling", &store, kind).expect(Neither);
    }
    for (option, is_trusted) in [
        ("-trustout", true),
        ("-addtrust serverAuth", true),
        ("-addreject serverAuth", false),
        ("-addtrust emailProtection", false),
    ] {
        pki.openssl(&format!("x509 -in root.pem {option} -out marked.pem"));
        let keys = format!("ssl.ca.location={}", pki.path("marked.pem"));
        let (_, kring) = Trial { keys, ..Trial::new(&pki, "good", "root") }.run("TLSv1.3");
        assert_eq!(kring.is_ok(), is_trusted, "{option}: {kring:?}");
    }
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn limits_on_versions_and_algorithms_hold() {
    let pki = Pki::new();
    let [old, new] = [&["TLSv1.2"], &["TLSv1.3"]];
    for (keys, versions, expected) in [
        ("ssl.enabled.protocols=TLSv1.3", new, Both),
        ("ssl.enabled.protocols=TLSv1.3", old, Neither),
        ("ssl.cipher.suites=TLS_AES_256_GCM_SHA384", new, Both),
        ("ssl.cipher.suites=TLS_AES_256_GCM_SHA384", old, Neither),
        ("ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", old, Both),
        ("ssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", old, Neither),
        ("ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA", old, OnlyJava("names nothing")),
    ] {
        Trial { versions, ..Trial::new(&pki, "good", "root") }.and(keys).expect(expected);
    }
    for (keys, connects) in [
        ("ssl.cipher.suites=ECDHE+AESGCM:!aNULL\nssl.curves.list=P-256", true),
        ("ssl.cipher.suites=HIGH:!ECDSA", false),
        ("ssl.curves.list=P-384", false),
        ("ssl.sigalgs.list=ECDSA+SHA256", true),
        ("ssl.sigalgs.list=RSA+SHA256", false),
    ] {
        let keys = format!("ssl.ca.location={}\n{keys}", pki.path("root.pem"));
        let (_, kring) =
            Trial { keys: keys.clone(), ..Trial::new(&pki, "good", "root") }.run("TLSv1.2");
        assert_eq!(kring.is_ok(), connects, "{keys}: {kring:?}");
    }
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn revocation_lists() {
    let pki = Pki::new();
    pki.issue("revoked", "root", HOST, "");
    pki.issue("unlisted", "", CA, "");
    pki.issue("unknown", "unlisted", HOST, "");
    std::fs::write(pki.path("index"), "").unwrap();
    std::fs::write(pki.path("ca.cnf"), "[ca]\ndefault_ca=own\n[own]\ndatabase=index").unwrap();
    let ca = "ca -config ca.cnf -cert root.pem -keyfile root.key -md sha256";
    pki.openssl(&format!("{ca} -revoke revoked.pem"));
    pki.openssl(&format!("{ca} -gencrl -crldays 1 -out root.crl"));
    let [trust, lists] = [&*pki.bundle("root unlisted"), "root.crl"].map(|it| pki.path(it));
    for (chain, words) in
        [("good", "nobody"), ("revoked", "is revoked"), ("unknown", "no current one")]
    {
        let keys = format!("ssl.ca.location={trust}\nssl.crl.location={lists}");
        let (_, kring) = Trial { keys, ..Trial::new(&pki, chain, "root") }.run("TLSv1.3");
        let words = if cfg!(feature = "optional") { words } else { "`openssl`" };
        assert!(format!("{kring:?}").contains(words), "{chain}: {kring:?}");
    }
}
