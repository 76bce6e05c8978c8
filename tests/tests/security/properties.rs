//! Stores that properties name, proved by a mutual handshake.

use std::fs;

use kring::{Error, internal};

use crate::formats::{CIPHERS, KEY_PASSWORD, PASSWORD, encrypted_key, jks, pkcs12};
use crate::handshake::handshake;
use crate::pki::Authority;

fn tls(keys: &str) -> Result<kring::Tls, Error> {
    let text = format!("bootstrap.servers=SSL://a.test\nsecurity.protocol=ssl\n{keys}");
    let settings = internal::settings(&internal::parse_properties(text.as_bytes())?)?;
    Ok(settings.security.tls.unwrap())
}

#[test]
fn each_dialects_keys_give_trust_and_an_identity() {
    let ca = Authority::new("ca");
    let (server, client) = (ca.issue("a.test"), ca.issue("client"));
    let (chain, key) = (client.chain_pem(), encrypted_key(&client, 1));
    let directory = tempfile::tempdir().unwrap();
    let file = |name: &str, contents: Vec<u8>| {
        let path = directory.path().join(name);
        fs::write(&path, contents).unwrap();
        path.display().to_string()
    };
    let mut forms = Vec::new();
    for identity in [
        file("client.jks", jks(Some(&client), &[])),
        file("client.p12", pkcs12(Some(&client), &[], CIPHERS[0])),
    ] {
        forms.push(format!(
            "ssl.truststore.location={}\nssl.truststore.password={PASSWORD}\n\
             ssl.keystore.location={identity}\nssl.keystore.password={PASSWORD}",
            file("ca.p12", pkcs12(None, &ca.chain, CIPHERS[0]))
        ));
    }
    forms.push(format!(
        "ssl.ca.location={}\nssl.certificate.location={}\nssl.key.location={}",
        file("ca.pem", ca.pem().into()),
        file("service.cert", chain.clone().into()),
        file("service.key", key.clone().into())
    ));
    for line_break in ["\\n", " ", " \\\n  ", "\\\n"] {
        let [ca, chain, key] =
            [&ca.pem(), &chain, &key].map(|it| it.trim().replace('\n', line_break));
        forms.push(format!("ssl.ca.pem={ca}\nssl.certificate.pem={chain}\nssl.key.pem={key}"));
        forms.push(format!(
            "ssl.truststore.certificates={ca}\nssl.keystore.certificate.chain={chain}\n\
             ssl.keystore.key={key}"
        ));
    }
    for form in forms {
        let tls = tls(&format!("ssl.key.password={KEY_PASSWORD}\n{form}")).expect(&form);
        handshake(&tls, "a.test", &server, Some(&ca)).expect(&form);
    }
}

#[test]
fn verification_is_on_unless_a_key_turns_it_off() {
    let ca = Authority::new("ca");
    let (misnamed, stranger) = (ca.issue("b.test"), Authority::new("other").issue("a.test"));
    for (key, accepted) in [
        ("", [false, false]),
        ("ssl.endpoint.identification.algorithm=HTTPS", [false, false]),
        ("enable.ssl.certificate.verification=true", [false, false]),
        ("ssl.endpoint.identification.algorithm=", [true, false]),
        ("ssl.endpoint.identification.algorithm=none", [true, false]),
        ("enable.ssl.certificate.verification=false", [true, true]),
    ] {
        let tls = tls(&format!("ssl.ca.pem={}\n{key}", ca.pem().replace('\n', " "))).unwrap();
        let shaken = [&misnamed, &stranger].map(|it| handshake(&tls, "a.test", it, None).is_ok());
        assert_eq!(shaken, accepted, "{key}");
    }
}
