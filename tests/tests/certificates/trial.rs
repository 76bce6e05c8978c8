//! One properties file, with which Java and kring each shake hands with one server.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpStream};

use kring::internal;
use kring_engine::Address;
use kring_engine::security::{tls_error, tls_session};
use kring_tests::kafka::{Java, PATIENCE, Version};
use serde_json::json;

use crate::pki::Pki;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected {
    /// Java and kring connect.
    Both,
    /// Java does, and kring with its `openssl` feature. Without, kring's error names that.
    WithOpenssl,
    Neither,
    /// For the keys and stores that only librdkafka has.
    OnlyKring,
    /// kring's error has these words.
    OnlyJava(&'static str),
}

pub struct Trial<'a> {
    pub pki: &'a Pki,
    /// The names of the server's certificates.
    pub chain: &'a str,
    pub host: &'a str,
    pub keys: String,
    pub versions: &'a [&'a str],
    /// Whom the server is to see.
    pub subject: &'a str,
}

impl<'a> Trial<'a> {
    /// `trusted` names the certificates of a PEM trust store.
    pub fn new(pki: &'a Pki, chain: &'a str, trusted: &str) -> Self {
        let trust = pki.path(&pki.bundle(trusted));
        let keys = format!("ssl.truststore.type=PEM\nssl.truststore.location={trust}");
        let versions = &["TLSv1.2", "TLSv1.3"];
        Self { pki, chain, host: "broker.kafka.test", keys, versions, subject: "nobody" }
    }

    pub fn and(self, keys: &str) -> Self {
        Self { keys: format!("{}\n{keys}", self.keys), ..self }
    }

    #[track_caller]
    pub fn expect(&self, expected: Expected) {
        for version in self.versions {
            let (java, kring) = self.run(version);
            let case = format!(
                "{} under {version}, with\n{}\nJava: {java:?}\nkring: {kring:?}",
                self.chain, self.keys
            );
            let has_words = |words| kring.as_ref().is_err_and(|error| error.contains(words));
            let [by_java, by_kring] = [&java, &kring].map(|it| it.as_deref() == Ok(self.subject));
            let is_met = match expected {
                Expected::WithOpenssl if !cfg!(feature = "optional") => {
                    by_java && has_words("`openssl`")
                }
                Expected::Both | Expected::WithOpenssl => by_java && by_kring,
                Expected::Neither => java.is_err() && kring.is_err(),
                Expected::OnlyKring => by_kring,
                Expected::OnlyJava(words) => by_java && has_words(words),
            };
            assert!(is_met, "{expected:?} is not so for {case}");
        }
    }

    /// What the server said to Java and to kring, or their errors.
    pub fn run(&self, version: &str) -> (Result<String, String>, Result<String, String>) {
        let (java, pki) = (Java::new(Version::V4_4, ""), self.pki);
        let key = pki.path(&format!("{}.key", self.chain.split(' ').next().unwrap()));
        let (chain, clients) = (pki.path(&pki.bundle(self.chain)), pki.path("root.pem"));
        let server = json!({"key": key, "chain": chain, "clients": clients, "version": version});
        let port = java.call("tls.serve", server).unwrap().as_u64().unwrap() as u16;
        let file = format!("bootstrap.servers=a:1\nsecurity.protocol=SSL\n{}", self.keys);
        let by_java =
            java.call("tls.connect", json!({"file": file, "host": self.host, "port": port}));
        let by_kring = connect(&file, &Address { host: self.host.into(), port });
        java.call("tls.close", json!({"port": port})).unwrap();
        (by_java.map(|said| said.as_str().unwrap().into()), by_kring)
    }
}

/// The host is only a name to verify: the connection goes to loopback.
fn connect(file: &str, address: &Address) -> Result<String, String> {
    let config = internal::parse_properties(file.as_bytes());
    let settings = config.and_then(|it| internal::settings(&it)).map_err(|it| it.to_string())?;
    let session = tls_session(&settings.security.tls.unwrap(), &address.host).unwrap();
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, address.port)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let said = BufReader::new(rustls::StreamOwned::new(session, socket)).lines().next();
    said.ok_or("the server hung up")?.map_err(|error| {
        let of_tls = error.get_ref().and_then(|inner| inner.downcast_ref());
        of_tls.map_or(error.to_string(), |cause| tls_error(address, cause).to_string())
    })
}
