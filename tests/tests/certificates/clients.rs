//! The keys that clients show, and the stores that hold them.

use std::fs;

use crate::pki::{CA, PASSWORD, Pki};
use crate::trial::Expected::*;
use crate::trial::Trial;

const CLIENT: &str = "extendedKeyUsage=clientAuth";

fn showing<'a>(pki: &'a Pki, store: &str, kind: &str, subject: &'a str) -> Trial<'a> {
    let password = if kind == "PEM" { "key" } else { "keystore" };
    let keys = format!(
        "ssl.keystore.location={}\nssl.keystore.type={kind}\nssl.{password}.password={PASSWORD}",
        pki.path(store)
    );
    Trial { subject, ..Trial::new(pki, "good", "root") }.and(&keys)
}

fn import(pki: &Pki, name: &str, store: &str, options: &str) {
    let source = format!("-srckeystore {name}.p12 -srcstorepass {PASSWORD} -srcalias {name}");
    pki.keytool(&format!("-importkeystore {source} -destkeystore {store} {options}"));
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn key_types() {
    let pki = Pki::new();
    for (kind, expected) in [
        ("RSA:2048", Both),
        ("RSA:1024", WithOpenssl),
        ("RSA:4160", WithOpenssl),
        ("EC:P-384", Both),
        ("EC:P-521", WithOpenssl),
        ("ED25519", Both),
        ("ED448", WithOpenssl),
        ("RSA-PSS:2048", WithOpenssl),
    ] {
        println!("{kind}");
        pki.key("me", kind);
        pki.issue("me", "root", CLIENT, "");
        pki.pkcs12("me", "me", "");
        // Under TLS 1.2, rustls drops the schemes of such a key from the broker's request.
        let versions = &["TLSv1.3", "TLSv1.2"][..if kind.contains("PSS") { 1 } else { 2 }];
        Trial { versions, ..showing(&pki, "me.p12", "PKCS12", "CN=me") }.expect(expected);
    }
    pki.issue("old", "root", "", "");
    pki.pkcs12("old", "old", "");
    showing(&pki, "old.p12", "PKCS12", "CN=old").expect(Both);
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn store_formats() {
    let pki = Pki::new();
    pki.issue("middle", "root", CA, "");
    pki.issue("me", "middle", CLIENT, "");
    for options in ["-legacy", "-nomac -certpbe NONE", "-macalg sha512 -keypbe AES-128-CBC", ""] {
        pki.pkcs12("me", "me root middle", options);
        showing(&pki, "me.p12", "PKCS12", "CN=me").expect(Both);
    }
    for kind in ["JKS", "JCEKS"] {
        import(&pki, "me", kind, &format!("-deststoretype {kind} -destkeypass key-secret"));
        showing(&pki, kind, kind, "CN=me").and("ssl.key.password=key-secret").expect(Both);
        showing(&pki, kind, kind, "CN=me").expect(Neither);
    }

    // BER, in which the outermost length is left open.
    let der = fs::read(pki.path("me.p12")).unwrap();
    fs::write(pki.path("ber.p12"), [&[0x30, 0x80], &der[4..], &[0, 0]].concat()).unwrap();
    showing(&pki, "ber.p12", "PKCS12", "CN=me").expect(Both);

    let legacy = "-provider legacy -provider default";
    let by_openssl = if cfg!(feature = "optional") { OnlyKring } else { Neither };
    for (command, expected) in [
        ("pkcs8 -topk8 -v1 PBE-SHA1-3DES", Both),
        (&format!("pkcs8 -topk8 -v1 PBE-MD5-DES {legacy}"), Both),
        ("pkcs8 -topk8 -v2 aes256", OnlyKring),
        ("ec -aes256", by_openssl),
    ] {
        pki.openssl(&format!("{command} -in me.key -passout pass:{PASSWORD} -out locked.pem"));
        showing(&pki, &pki.bundle("locked me middle"), "PEM", "CN=me").expect(expected);
    }
}

#[test]
#[ignore = "needs Java: run scripts/test kafka"]
fn of_several_keys_the_one_that_the_broker_asks_for_is_shown() {
    let pki = Pki::new();
    pki.issue("stranger", "", CA, "");
    for (name, issuer, options) in [
        ("a-foreign", "stranger", ""),
        ("b-expired", "root", "-days -1"),
        ("c-right", "root", ""),
        ("d-foreign", "stranger", ""),
    ] {
        pki.issue(name, issuer, CLIENT, options);
        pki.pkcs12(name, name, "");
        for kind in ["JKS", "PKCS12"] {
            import(&pki, name, kind, &format!("-deststoretype {kind}"));
        }
    }
    for kind in ["JKS", "PKCS12"] {
        showing(&pki, kind, kind, "CN=c-right").and("ssl.keymanager.algorithm=PKIX").expect(Both);
    }
    showing(&pki, "a-foreign.p12", "PKCS12", "nobody").expect(Both);
}
