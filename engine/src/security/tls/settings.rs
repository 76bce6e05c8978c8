//! The trust store, the client certificate, and what is verified.

use std::fmt;
use std::path::PathBuf;

use super::algorithms::TlsAlgorithms;
use super::options::{TlsOptions, TlsRules};
use crate::Result;
use crate::security::KeyStore;

/// TLS 1.2 or 1.3 to every broker. It needs the `tls` feature, which is on by default.
///
/// Each new connection picks up files that have changed. `Debug` hides keys and passwords.
#[derive(Clone)]
pub struct Tls {
    options: TlsOptions,
    #[cfg(feature = "tls")]
    cache: super::client::ConfigCache,
}

impl Tls {
    /// Trusts the system's root certificates, verifies host names, and has no client certificate.
    pub fn new() -> Self {
        Self::of(TlsOptions {
            trust: Vec::new(),
            identity: Vec::new(),
            revocation_lists: None,
            verify_host_name: true,
            verify_certificate: true,
            algorithms: TlsAlgorithms::default(),
            rules: TlsRules::Common,
        })
    }

    /// Trusts every certificate in the store, in place of the system's roots.
    /// Call it again to trust more stores.
    #[must_use]
    pub fn trust(mut self, store: KeyStore) -> Self {
        self.options.trust.push(store);
        Self::of(self.options)
    }

    /// Mutual TLS, from one store that holds the private key and its certificate chain. Of several
    /// keys, a broker is shown one from a CA that it asks for.
    #[must_use]
    pub fn identity(self, store: KeyStore) -> Self {
        Self::of(TlsOptions { identity: vec![store], ..self.options })
    }

    /// Mutual TLS, from a certificate chain, with our own certificate first, and its private key.
    #[must_use]
    pub fn certificate_and_key(self, chain: KeyStore, key: KeyStore) -> Self {
        Self::of(TlsOptions { identity: vec![chain, key], ..self.options })
    }

    /// Whether a broker's certificate must name the host that we connect to. With `false`, anyone
    /// with a certificate from a trusted authority can pose as a broker.
    #[must_use]
    pub fn verify_host_name(self, verify_host_name: bool) -> Self {
        Self::of(TlsOptions { verify_host_name, ..self.options })
    }

    /// Whether a broker's certificate is checked at all. With `false`, anyone can pose as a
    /// broker, and read the records and a PLAIN password or a token.
    #[must_use]
    pub fn verify_certificate(self, verify_certificate: bool) -> Self {
        Self::of(TlsOptions { verify_certificate, ..self.options })
    }

    /// A PEM file with the revocation list of each CA that signs brokers' certificates. It needs
    /// the `openssl` feature.
    #[must_use]
    pub fn revocation_lists(self, path: impl Into<PathBuf>) -> Self {
        Self::of(TlsOptions { revocation_lists: Some(path.into()), ..self.options })
    }

    /// Whether a broker may choose TLS 1.2. On by default.
    #[must_use]
    pub fn allow_tls_1_2(mut self, on: bool) -> Self {
        self.options.algorithms.only_tls_1_3 = !on;
        Self::of(self.options)
    }

    /// What only properties can set. Not part of the API.
    #[doc(hidden)]
    #[must_use]
    pub fn as_client(self, rules: TlsRules, algorithms: TlsAlgorithms) -> Self {
        Self::of(TlsOptions { rules, algorithms, ..self.options })
    }

    /// Starts with an empty cache: clones that have other options may share the old one.
    fn of(options: TlsOptions) -> Self {
        Self {
            options,
            #[cfg(feature = "tls")]
            cache: Default::default(),
        }
    }

    #[cfg(feature = "tls")]
    pub(in crate::security) fn check(&self) -> Result<()> {
        if !self.options.verify_certificate {
            tracing::warn!("TLS certificates are not verified: anyone can pose as a broker");
        }
        self.cache.load(&self.options).map(drop)
    }

    #[cfg(not(feature = "tls"))]
    pub(in crate::security) fn check(&self) -> Result<()> {
        let message = "TLS is configured, but kring was built without its `tls` feature";
        Err(crate::Error::new(crate::ErrorKind::Config, message))
    }
}

/// Starts a session with a broker. It reads files, so it must not run on a shard.
/// A function, so that the public `Tls` does not show rustls's types.
#[cfg(feature = "tls")]
pub fn tls_session(tls: &Tls, host: &str) -> Result<rustls::ClientConnection> {
    tls.cache.connect(&tls.options, host)
}

impl Default for Tls {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TlsOptions { trust, identity, verify_host_name, verify_certificate, .. } =
            &self.options;
        let trust: &dyn fmt::Debug = if trust.is_empty() { &"system roots" } else { trust };
        f.debug_struct("Tls")
            .field("trust", trust)
            .field("identity", identity)
            .field("verify_host_name", verify_host_name)
            .field("verify_certificate", verify_certificate)
            .field("only_tls_1_3", &self.options.algorithms.only_tls_1_3)
            .field("has_revocation_lists", &self.options.revocation_lists.is_some())
            .finish()
    }
}
