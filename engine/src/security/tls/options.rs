//! What a rustls configuration is built from.

use std::path::PathBuf;

use super::algorithms::TlsAlgorithms;
use crate::security::KeyStore;

#[derive(Clone)]
pub(super) struct TlsOptions {
    /// Empty for the system's roots.
    pub trust: Vec<KeyStore>,
    /// Empty for none; else the certificates, and the key if it is apart from them.
    pub identity: Vec<KeyStore>,
    pub revocation_lists: Option<PathBuf>,
    pub verify_host_name: bool,
    pub verify_certificate: bool,
    pub algorithms: TlsAlgorithms,
    #[cfg_attr(not(feature = "tls"), expect(dead_code))]
    pub rules: TlsRules,
}

/// Whom to follow where Java and librdkafka differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsRules {
    /// Neither's exceptions.
    Common,
    /// A broker's own certificate in the trust store never expires, a key's issuers there are not
    /// trusted, and a client certificate goes only to a broker that names its CA.
    Java,
    /// OpenSSL's checks of a chain, which refuse SHA-1.
    Librdkafka,
}
