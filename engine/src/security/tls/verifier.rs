//! Which of rustls's checks a broker's certificate must pass.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub(super) struct BrokerVerifier {
    /// `None` accepts any certificate.
    pub trust: Option<TrustStore>,
    pub verify_host_name: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(super) struct TrustStore {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl TrustStore {
    pub fn new() -> Self {
        Self { roots: RootCertStore::empty(), certificates: Vec::new() }
    }

    /// Gives the number of certificates that were well formed.
    pub fn add(&mut self, certificates: Vec<CertificateDer<'static>>) -> usize {
        let (added, _) = self.roots.add_parsable_certificates(certificates.iter().cloned());
        self.certificates.extend(certificates);
        added
    }
}

impl ServerCertVerifier for BrokerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(leaf)?;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &trust.roots,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            // As in Java, a broker's own certificate may be in the trust store, whoever signed it
            // and even if it is marked as a CA's. Its dates are checked before either of those.
            Err(Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::Other(_),
            )) if trust.certificates.contains(leaf) => {}
            result => result?,
        }
        if self.verify_host_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.unless_unverified(|| verify_tls12_signature(message, leaf, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.unless_unverified(|| verify_tls13_signature(message, leaf, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl BrokerVerifier {
    /// A signature by an unverified certificate proves nothing, and checking it would refuse the
    /// X.509 v1 certificates for which people turn verification off.
    fn unless_unverified(
        &self,
        check: impl FnOnce() -> Result<HandshakeSignatureValid, Error>,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.trust.is_some() { check() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}
