//! What is verified and what is sent, in handshakes that pass through memory.

use std::fs;
use std::sync::Arc;

use kring::{Error, ErrorKind, KeyStore, Tls};
use kring_engine::Address;
use kring_engine::security::tls_error;
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::version::{TLS12, TLS13};
use rustls::{Connection, RootCertStore, ServerConfig, ServerConnection};

use crate::own_process::{assert_passes, own_case, this_test};
use crate::pki::{Authority, KeyAndChain, authority, for_host};
use crate::support::assert_error;

/// Shakes hands under TLS 1.2 and 1.3. With `clients`, the server demands a certificate from it.
pub fn handshake(
    tls: &Tls,
    host: &str,
    server: &KeyAndChain,
    clients: Option<&Authority>,
) -> Result<(), Error> {
    #[allow(deprecated)] // As in the engine.
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let [old, new] = [&TLS12, &TLS13].map(|version| {
        let builder = ServerConfig::builder_with_provider(provider.clone());
        let builder = builder.with_protocol_versions(&[version]).unwrap();
        let builder = builder.with_client_cert_verifier(match clients {
            Some(authority) => {
                let mut roots = RootCertStore::empty();
                roots.add(authority.chain[0].der().clone()).unwrap();
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .build()
                    .unwrap()
            }
            None => WebPkiClientVerifier::no_client_auth(),
        });
        let chain = server.chain.iter().map(|it| it.der().clone()).collect();
        let key = PrivateKeyDer::Pkcs8(server.key.serialize_der().into());
        let config = Arc::new(builder.with_single_cert(chain, key).unwrap());
        let mut server = Connection::from(ServerConnection::new(config).unwrap());
        let mut client = Connection::from(kring_engine::security::tls_session(tls, host)?);
        for _ in 0..3 {
            // A server that objects says so in an alert.
            let _ = pass(&mut client, &mut server);
            let address = Address { host: host.into(), port: 9093 };
            pass(&mut server, &mut client).map_err(|error| tls_error(&address, &error))?;
        }
        assert!(!client.is_handshaking() && !server.is_handshaking());
        Ok::<_, Error>(())
    });
    assert_eq!(old.is_ok(), new.is_ok(), "{old:?} under TLS 1.2, but {new:?} under 1.3");
    new
}

fn pass(from: &mut Connection, to: &mut Connection) -> Result<(), rustls::Error> {
    let mut wire = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut wire).unwrap();
    }
    let mut rest = &wire[..];
    while !rest.is_empty() {
        to.read_tls(&mut rest).unwrap();
        to.process_new_packets()?;
    }
    Ok(())
}

#[track_caller]
fn assert_refused(result: Result<(), Error>, words: &str) {
    assert_error(&result.unwrap_err(), ErrorKind::Tls, words);
}

#[test]
fn a_trusted_certificate_must_name_the_host() {
    let ca = Authority::new("ca");
    let server = ca.intermediate().issue("a.test");
    for host in ["a.test", "a.test.", "A.Test"] {
        handshake(&ca.trusted(), host, &server, None).unwrap();
    }
    assert_refused(handshake(&ca.trusted(), "b.test", &server, None), "does not name this host");
    handshake(&ca.trusted(), "fe80::1%eth0", &ca.issue("fe80::1"), None).unwrap();
}

#[test]
fn a_public_cas_wildcard_is_a_whole_first_label_even_in_a_named_store() {
    if own_case().is_none() {
        let roots = tempfile::NamedTempFile::new().unwrap();
        return assert_passes(this_test(0).env("SSL_CERT_FILE", roots.path()));
    }
    let (public, private) = (Authority::new("public"), Authority::new("private"));
    fs::write(std::env::var("SSL_CERT_FILE").unwrap(), public.pem()).unwrap();
    let tls = Tls::new().trust(KeyStore::inline(public.pem() + &private.pem()));
    let takes = |ca: &Authority, name| handshake(&tls, "a.b.test", &ca.issue(name), None).is_ok();
    assert!(
        takes(&public, "*.b.test") && takes(&private, "*.*.test") && !takes(&public, "*.*.test")
    );
    handshake(&Tls::new(), "a.b.test", &public.issue("a.b.test"), None).unwrap();
    assert_refused(handshake(&Tls::new(), "a.test", &private.issue("a.test"), None), "not trusted");
}

#[test]
fn each_check_is_turned_off_alone() {
    let (ca, stranger) = (Authority::new("ca"), Authority::new("other").issue("b.test"));
    let strict = ca.trusted();
    assert_refused(handshake(&strict, "b.test", &stranger, None), "is not trusted");

    let any_name = strict.clone().verify_host_name(false);
    handshake(&any_name, "b.test", &ca.issue("a.test"), None).unwrap();
    assert_refused(handshake(&any_name, "b.test", &stranger, None), "is not trusted");

    handshake(&strict.clone().verify_certificate(false), "c.test", &stranger, None).unwrap();
    assert_refused(handshake(&strict, "b.test", &stranger, None), "is not trusted");
}

#[test]
fn an_authority_with_the_right_name_and_another_key_is_not_trusted() {
    let forged = Authority::new("ca").issue("a.test");
    assert_refused(
        handshake(&Authority::new("ca").trusted(), "a.test", &forged, None),
        "not trusted",
    );
}

#[test]
fn a_brokers_own_certificate_can_be_trusted_while_it_is_current() {
    let ca = Authority::new("ca");
    let pinned = |identity: &KeyAndChain| Tls::new().trust(KeyStore::inline(identity.chain_pem()));
    for mut params in [for_host("a.test"), authority("a.test")] {
        let (server, twin) = (ca.sign(&params), ca.sign(&params));
        handshake(&pinned(&server), "a.test", &server, None).unwrap();
        assert_refused(handshake(&pinned(&server), "b.test", &server, None), "does not name");
        assert_refused(handshake(&pinned(&twin), "a.test", &server, None), "trust");

        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        let expired = ca.sign(&params);
        assert_refused(handshake(&pinned(&expired), "a.test", &expired, None), "out of date");
    }
}

#[test]
fn a_client_certificate_needs_its_whole_chain() {
    let ca = Authority::new("ca");
    let (server, client) = (ca.issue("a.test"), ca.intermediate().issue("client"));
    let with_chain = |chain: String| {
        let key = KeyStore::inline(client.key.serialize_pem());
        ca.trusted().certificate_and_key(KeyStore::inline(chain), key)
    };
    handshake(&with_chain(client.chain_pem()), "a.test", &server, Some(&ca)).unwrap();
    for tls in [ca.trusted(), with_chain(client.chain[0].pem())] {
        assert_refused(handshake(&tls, "a.test", &server, Some(&ca)), "client certificate");
    }
}

#[test]
fn rotated_files_are_used_once_they_are_whole() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let directory = tempfile::tempdir().unwrap();
    let [chain, key] = ["tls.crt", "tls.key"].map(|name| directory.path().join(name));
    let (server, before, after) = (old.issue("a.test"), old.issue("me"), new.issue("me"));
    fs::write(&chain, before.chain_pem()).unwrap();
    fs::write(&key, before.key.serialize_pem()).unwrap();
    let tls = old.trusted().certificate_and_key(KeyStore::path(&chain), KeyStore::path(&key));
    let accepted_by = |ca| handshake(&tls, "a.test", &server, Some(ca)).is_ok();
    assert!(accepted_by(&old) && !accepted_by(&new));

    fs::write(&chain, after.chain_pem()).unwrap();
    assert!(accepted_by(&old), "the key is still the old one");
    fs::remove_file(&key).unwrap();
    assert!(accepted_by(&old), "the key is missing");
    fs::write(&key, after.key.serialize_pem()).unwrap();
    assert!(accepted_by(&new) && !accepted_by(&old));
}
