//! Every form of key store, whole and damaged.

use std::fs;

use kring::{ErrorKind, KeyStore, Tls};
use kring_engine::security::{Security, keys};

use crate::formats::{CIPHERS, KEY_PASSWORD, PASSWORD, encrypted_key, javas_ec_key, jks, pkcs12};
use crate::formats::{pkcs12_under, with_mac_iterations};
use crate::handshake::handshake;
use crate::pki::{Authority, KeyAndChain};
use crate::support::assert_error;

/// PEM as editors, shells and properties files leave it.
fn spellings(pem: &str) -> Vec<Vec<u8>> {
    vec![
        pem.into(),
        format!("\u{feff}{}", pem.replace('\n', "\r\n")).into(),
        pem.replace('\n', " ").into(),
        pem.replace('\n', "\\n").into(),
        pem.replace("-----BEGIN", "0: Bag Attributes\n  name: é\n-----BEGIN").trim_end().into(),
        format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [b"# caf\xe9\n", pem.as_bytes(), b"\0"].concat(),
        pem.replace(" CERTIFICATE", " X509 CERTIFICATE").into(),
    ]
}

fn identities(identity: &KeyAndChain, unrelated: &Authority) -> Vec<Vec<u8>> {
    let mut stores = spellings(&identity.pem());
    stores.extend(spellings(&(identity.chain_pem() + &encrypted_key(identity, 1))));
    stores.extend(CIPHERS.map(|cipher| pkcs12(Some(identity), &unrelated.chain, cipher)));
    stores.push(jks(Some(identity), &unrelated.chain));
    stores
}

fn unlocked(store: impl Into<Vec<u8>>) -> KeyStore {
    KeyStore::inline(store).password(PASSWORD).key_password(KEY_PASSWORD)
}

const HIDDEN: &str = "[hidden: it may hold a secret]";

#[track_caller]
fn assert_refused(tls: Tls, words: &str) {
    let error = Security { tls: Some(tls), sasl: None }.check().unwrap_err();
    assert_error(&error, ErrorKind::Config, words);
    assert!(!error.to_string().replace(HIDDEN, "").contains("secret"), "{error}");
}

#[test]
fn every_authority_of_a_trust_store_is_trusted() {
    let (first, second) = (Authority::new("first"), Authority::new("second"));
    let both = [first.chain[0].clone(), second.chain[0].clone()];
    let mut stores = spellings(&(first.pem() + &second.pem()));
    stores.extend(CIPHERS.map(|cipher| pkcs12(None, &both, cipher)));
    stores.push(jks(None, &both));
    let mut settings: Vec<_> =
        stores.into_iter().map(|it| Tls::new().trust(unlocked(it))).collect();
    settings.push(Tls::new().trust(KeyStore::inline(jks(None, &both))));
    settings.push(first.trusted().trust(KeyStore::inline(both[1].der().to_vec())));

    let directory = tempfile::tempdir().unwrap();
    for (name, text) in [("a.0", first.pem()), ("b.crt", second.pem()), ("README", "hi".into())] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    fs::create_dir(directory.path().join("..data")).unwrap();
    settings.push(Tls::new().trust(KeyStore::path(directory.path())));

    for (tls, ca) in settings.iter().flat_map(|tls| [(tls, &first), (tls, &second)]) {
        handshake(tls, "a.test", &ca.issue("a.test"), None).unwrap();
    }
}

#[test]
fn every_form_of_identity_gives_its_key_and_chain() {
    let ca = Authority::new("ca");
    let (server, client) = (ca.issue("a.test"), ca.intermediate().issue("client"));
    for store in identities(&client, &Authority::new("other")) {
        handshake(&ca.trusted().identity(unlocked(store)), "a.test", &server, Some(&ca)).unwrap();
    }
}

#[test]
fn an_ec_key_without_its_public_half_is_completed_from_its_certificate() {
    let ca = Authority::new("ca");
    let (server, client) = (ca.issue("a.test"), ca.issue("client"));
    let key = KeyStore::inline(javas_ec_key(&client));
    let with = |identity: &KeyAndChain| {
        ca.trusted().certificate_and_key(KeyStore::inline(identity.chain_pem()), key.clone())
    };
    handshake(&with(&client), "a.test", &server, Some(&ca)).unwrap();
    assert_refused(with(&server), "must match the certificate");
}

#[test]
fn a_wrong_or_missing_password_is_named() {
    let ca = Authority::new("ca");
    let client = ca.issue("client");
    let pem = || KeyStore::inline(encrypted_key(&client, 1));
    let p12 = || KeyStore::inline(pkcs12(Some(&client), &[], CIPHERS[0]));
    let jks = || KeyStore::inline(jks(Some(&client), &[]));
    for (store, words) in [
        (pem(), "the key needs a password"),
        (pem().password("bad secret"), "password of the key is wrong"),
        (p12(), "the store needs a password"),
        (p12().password("bad secret"), "password of the store is wrong"),
        (jks(), "the key needs a password"),
        (jks().password("bad secret"), "password of the store is wrong"),
        (jks().password(PASSWORD), "password of the key is wrong"),
    ] {
        assert_refused(ca.trusted().identity(store), words);
    }
}

#[test]
fn a_pkcs12_store_may_lack_a_password_or_a_mac() {
    let ca = Authority::new("ca");
    let (server, client) = (ca.issue("a.test"), ca.intermediate().issue("client"));
    for cipher in CIPHERS {
        let open = KeyStore::inline(pkcs12_under("", Some(&client), &[], cipher));
        let no_mac = with_mac_iterations(&pkcs12(Some(&client), &[], cipher), None);
        for store in [open, unlocked(no_mac.clone())] {
            handshake(&ca.trusted().identity(store), "a.test", &server, Some(&ca)).unwrap();
        }
        let wrong = KeyStore::inline(no_mac).password("bad secret");
        assert_refused(ca.trusted().identity(wrong), "password of the store is wrong");
    }
}

#[test]
fn a_store_that_cannot_serve_says_why() {
    let ca = Authority::new("ca");
    let client = ca.issue("client");
    let key = client.key.serialize_pem();
    let old_cipher = key.replacen("KEY-----", "KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: x", 1);
    let p12 = pkcs12(Some(&client), &[], CIPHERS[0]);
    let endless_jks = [b"\xfe\xed\xfe\xed\0\0\0\x02", &[0xff; 40][..]].concat();
    let cases: [(Vec<u8>, _); 15] = [
        (vec![], "is empty"),
        ("secret".into(), "not PEM, PKCS12, JKS"),
        (key.encode_utf16().flat_map(u16::to_le_bytes).collect(), "without a byte-order mark"),
        (vec![b' '; (4 << 20) + 1], "larger than 4 MiB"),
        (ca.pem().into(), "no private key"),
        (key.clone().into(), "no certificate"),
        (key[..100].into(), "cut short"),
        (key.replacen("\n", "\n?", 1).into(), "base64"),
        ((key.clone() + &ca.pem()).into(), "does not belong"),
        (old_cipher.into(), if cfg!(feature = "optional") { "damaged" } else { "pkcs8 -topk8" }),
        (encrypted_key(&client, 1_000_001).into(), "more than 1000000 iterations"),
        (with_mac_iterations(&p12, Some(1_000_001)), "more than 1000000 iterations"),
        (p12[..p12.len() - 1].into(), "damaged"),
        (endless_jks, "damaged"),
        (vec![0xce; 64], "damaged"),
    ];
    for (store, words) in cases {
        assert_refused(ca.trusted().identity(unlocked(store)), words);
    }

    let directory = tempfile::tempdir().unwrap();
    let trust = |store| Tls::new().trust(store);
    assert_refused(trust(KeyStore::path(directory.path().join("gone.pem"))), "gone.pem");
    assert_refused(trust(KeyStore::path(directory.path())), "no certificate");
    for name in ["a", "b"] {
        fs::write(directory.path().join(name), vec![b' '; 3 << 20]).unwrap();
    }
    assert_refused(trust(KeyStore::path(directory.path())), "larger than 4 MiB");
    assert_refused(trust(KeyStore::path("/dev/zero")), "not a regular file");
    for path in [key.clone() + "secret", "t.jks ssl.truststore.password=secret".into()] {
        assert_refused(trust(KeyStore::path(path)), &format!("store {HIDDEN}"));
    }
    assert_refused(trust(unlocked(key.replace("PRIVATE KEY", "CERTIFICATE"))), "well formed");
}

#[test]
fn damage_never_panics_a_reader_nor_changes_a_sealed_key() {
    let ca = Authority::new("ca");
    let client = ca.intermediate().issue("client");
    let passwords = keys::Passwords { store: Some(PASSWORD), key: Some(KEY_PASSWORD) };
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for whole in identities(&client, &ca) {
        let sealed = whole.starts_with(b"\x30\x82") || whole.starts_with(b"\xfe\xed");
        for _ in 0..150 {
            let mut bytes = whole.clone();
            let at = random.usize(..bytes.len());
            match random.u8(..4) {
                0 => bytes.truncate(at),
                1 => drop(bytes.remove(at)),
                2 => bytes[at] ^= 1 << random.u8(..8),
                _ => bytes[at] = 0xff,
            }
            let certificates = keys::certificates(&bytes, passwords, keys::Selection::All);
            refused += usize::from(certificates.is_err());
            for found in
                keys::identities(&bytes, passwords).into_iter().flatten().filter(|_| sealed)
            {
                assert_eq!(found.key.secret_der(), client.key.serialized_der());
            }
        }
    }
    assert!(refused > 500, "only {refused} were refused");
}
