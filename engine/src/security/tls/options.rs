//! What a rustls configuration is built from.

use crate::security::KeyStore;

#[derive(Clone)]
pub(super) struct TlsOptions {
    /// Empty for the system's roots.
    pub trust: Vec<KeyStore>,
    /// Empty for none; else the certificates, and the key if it is apart from them.
    pub identity: Vec<KeyStore>,
    pub verify_host_name: bool,
    pub verify_certificate: bool,
}
