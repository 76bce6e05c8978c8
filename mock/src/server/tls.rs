//! TLS, with rustls.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use mio::net::TcpStream;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection};

use crate::Error;

/// The brokers' certificate, and whom they trust; see [`Builder::tls`](crate::Builder::tls).
#[derive(Clone)]
#[must_use]
pub struct Tls {
    chain: Vec<u8>,
    key: Vec<u8>,
    client_ca: Option<Vec<u8>>,
    close_notify: bool,
}

impl Tls {
    /// Takes a certificate chain, leaf first, and its unencrypted key, both as PEM text.
    pub fn new(chain_pem: impl AsRef<[u8]>, key_pem: impl AsRef<[u8]>) -> Tls {
        Tls { chain: pem(chain_pem), key: pem(key_pem), client_ca: None, close_notify: true }
    }

    /// Demands a client certificate that one of these authorities, in PEM text, has signed.
    pub fn client_ca(self, ca_pem: impl AsRef<[u8]>) -> Tls {
        Tls { client_ca: Some(pem(ca_pem)), ..self }
    }

    /// Closes connections without TLS's closing alert, as a killed broker does.
    pub fn without_close_notify(self) -> Tls {
        Tls { close_notify: false, ..self }
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").field("mutual", &self.client_ca.is_some()).finish_non_exhaustive()
    }
}

pub(super) struct TlsAcceptor {
    config: Arc<ServerConfig>,
    close_notify: bool,
}

pub(super) struct TlsStream {
    tcp: TcpStream,
    tls: ServerConnection,
    close_notify: bool,
}

impl TlsAcceptor {
    pub fn new(tls: &Tls) -> Result<TlsAcceptor, Error> {
        #[allow(deprecated, reason = "a mock needs no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ServerConfig::builder_with_provider(provider.clone());
        let builder =
            builder.with_safe_default_protocol_versions().map_err(unusable("protocol versions"))?;
        let builder = match &tls.client_ca {
            None => builder.with_no_client_auth(),
            Some(ca) => {
                let mut roots = RootCertStore::empty();
                for certificate in certificates(ca, "client CA")? {
                    roots.add(certificate).map_err(unusable("client CA"))?;
                }
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
                builder.with_client_cert_verifier(verifier.build().map_err(unusable("client CA"))?)
            }
        };
        let chain = certificates(&tls.chain, "certificate chain")?;
        // The parser's own error may quote the key.
        let key =
            PrivateKeyDer::from_pem_slice(&tls.key).map_err(|_| "it is not an unencrypted PEM key");
        let config = builder.with_single_cert(chain, key.map_err(unusable("key"))?);
        Ok(TlsAcceptor {
            config: config.map_err(unusable("key"))?.into(),
            close_notify: tls.close_notify,
        })
    }

    pub fn accept(&self, tcp: TcpStream) -> io::Result<TlsStream> {
        let tls = ServerConnection::new(self.config.clone()).map_err(io::Error::other)?;
        Ok(TlsStream { tcp, tls, close_notify: self.close_notify })
    }
}

impl Read for TlsStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.tls.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            self.tls.read_tls(&mut self.tcp)?;
            let processed = self.tls.process_new_packets();
            // Sends the handshake's next flight, or an alert. What is left goes when the socket is writable.
            let _ = self.flush();
            processed.map_err(io::Error::other)?;
        }
    }
}

impl Write for TlsStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        self.tls.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.tls.wants_write() {
            self.tls.write_tls(&mut self.tcp)?;
        }
        Ok(())
    }
}

impl Drop for TlsStream {
    fn drop(&mut self) {
        if self.close_notify {
            self.tls.send_close_notify();
            let _ = self.flush();
        }
    }
}

/// PEM text without a byte-order mark.
fn pem(text: impl AsRef<[u8]>) -> Vec<u8> {
    text.as_ref().strip_prefix(b"\xef\xbb\xbf").unwrap_or(text.as_ref()).to_vec()
}

fn certificates(pem: &[u8], what: &'static str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let found = certificates.ok().filter(|certificates| !certificates.is_empty());
    found.ok_or("it holds no PEM certificate, or a damaged one").map_err(unusable(what))
}

fn unusable<E: fmt::Display>(what: &'static str) -> impl Fn(E) -> Error {
    move |error| Error::Invalid(format!("the mock cannot use its TLS {what}: {error}"))
}
