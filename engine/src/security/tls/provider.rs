//! The cryptography that a handshake is offered.

use rustls::crypto::CryptoProvider;
use rustls::version::TLS13;
use rustls::{SignatureScheme, SupportedProtocolVersion};

use super::algorithms::TlsAlgorithms;
use crate::security::openssl;

impl TlsAlgorithms {
    pub(super) fn provider(&self) -> CryptoProvider {
        // Deprecated for having no post-quantum key exchange; aws-lc-rs has, but is a large C build.
        #[allow(deprecated)]
        let mut provider = rustls::crypto::ring::default_provider();
        provider.kx_groups.extend(openssl::GROUPS);
        provider.kx_groups.retain(|group| allows(&self.groups, group.name()));
        provider.cipher_suites.retain(|suite| allows(&self.suites, suite.suite()));
        provider
    }

    pub(super) fn versions(&self) -> &'static [&'static SupportedProtocolVersion] {
        static ONLY_1_3: [&SupportedProtocolVersion; 1] = [&TLS13];
        if self.only_tls_1_3 { &ONLY_1_3 } else { rustls::DEFAULT_VERSIONS }
    }

    pub(super) fn schemes(&self, provider: &CryptoProvider) -> Vec<SignatureScheme> {
        let mut schemes = provider.signature_verification_algorithms.supported_schemes();
        schemes.extend(openssl::SCHEMES);
        schemes.retain(|scheme| allows(&self.signatures, *scheme));
        schemes
    }
}

fn allows(limit: &Option<Vec<u16>>, id: impl Into<u16>) -> bool {
    limit.as_ref().is_none_or(|allowed| allowed.contains(&id.into()))
}
