//! TLS.

use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;

use kring_mock::{Api, Cluster, Effect, Fault, Tls};
use rcgen::{CertifiedKey, KeyPair};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::conformance::client::{Client, frame, tcp};
use crate::conformance::requests::fetch;
use crate::world::{TOPIC, one};

type Credentials = CertifiedKey<KeyPair>;

fn credentials() -> Credentials {
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
}

fn start(server: &Credentials, adjust: impl FnOnce(Tls) -> Tls) -> Cluster {
    let as_saved_on_windows = format!("\u{feff}{}", server.cert.pem().replace('\n', "\r\n"));
    let tls = Tls::new(as_saved_on_windows, server.signing_key.serialize_pem());
    Cluster::builder().topic(TOPIC, 1).tls(adjust(tls)).start().unwrap()
}

fn connect(cluster: &Cluster, server: &Credentials, own: Option<&Credentials>) -> Client {
    let mut roots = RootCertStore::empty();
    roots.add(server.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "as in the mock")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.unwrap().with_root_certificates(roots);
    let config = match own {
        None => builder.with_no_client_auth(),
        Some(own) => {
            let key = own.signing_key.serialize_der().try_into().unwrap();
            builder.with_client_auth_cert(vec![own.cert.der().clone()], key).unwrap()
        }
    };
    let tls = ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap()).unwrap();
    Client(Box::new(StreamOwned::new(tls, tcp(&cluster.bootstrap_servers()))))
}

#[test]
fn large_messages_cross_both_ways() {
    let server = credentials();
    let cluster = start(&server, |tls| tls);
    let mut client = connect(&cluster, &server, None);
    assert_eq!(client.produce(&one(&"a".repeat(900_000))), Ok(0));
    let response = client.call(12, &fetch(TOPIC, 0));
    assert!(response.responses[0].partitions[0].records.as_ref().unwrap().len() > 900_000);
}

#[test]
fn mutual_tls_admits_only_the_trusted() {
    let [server, trusted, stranger] = [(); 3].map(|()| credentials());
    let cluster = start(&server, |tls| tls.client_ca(trusted.cert.pem()));
    for own in [None, Some(&stranger)] {
        let mut client = connect(&cluster, &server, own);
        assert!(client.0.write_all(&frame(11, &one("a"))).is_err() || client.next_frame().is_err());
    }
    assert_eq!(connect(&cluster, &server, Some(&trusted)).produce(&one("a")), Ok(0));
}

#[test]
fn a_close_can_be_polite_or_abrupt() {
    let server = credentials();
    for (polite, ending) in [(true, Ok(0)), (false, Err(ErrorKind::UnexpectedEof))] {
        let cluster = start(&server, |tls| if polite { tls } else { tls.without_close_notify() });
        cluster.inject(Fault::new(Api::Produce, Effect::Close));
        let mut client = connect(&cluster, &server, None);
        client.send(11, &one("a"));
        assert_eq!(client.0.read(&mut [0]).map_err(|error| error.kind()), ending);
    }
}

#[test]
fn a_plaintext_client_gets_an_alert() {
    let cluster = start(&credentials(), |tls| tls);
    let mut stream = tcp(&cluster.bootstrap_servers());
    stream.write_all(&frame(11, &one("a"))).unwrap();
    let mut answer = [0; 2];
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(answer, [0x15, 3]);
}

#[test]
fn unusable_pem_is_named() {
    let (certificate, key) = (credentials().cert.pem(), credentials().signing_key.serialize_pem());
    for (tls, part) in [
        (Tls::new("", &key), "certificate chain"),
        (Tls::new(&certificate, &certificate), "key"),
        (Tls::new(&certificate, &key), "key"),
        (Tls::new(&certificate, &key).client_ca(&key), "client CA"),
    ] {
        let error = Cluster::builder().tls(tls).start().unwrap_err().to_string();
        assert!(error.contains(&format!("TLS {part}")), "{error}");
    }
}
