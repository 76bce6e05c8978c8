//! From stores to a rustls configuration, which is built again when their bytes change.

use std::sync::Arc;
use std::time::Instant;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, InconsistentKeys};

use super::options::TlsOptions;
use super::verifier::{BrokerVerifier, TrustStore};
use crate::security::fork::PerProcess;
use crate::security::keys::{StoreSnapshot, with_public_key};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Default)]
pub(super) struct ConfigCache(Arc<PerProcess<Option<CachedConfig>>>);

struct CachedConfig {
    /// The trust stores, and those of the identity.
    from: [Vec<StoreSnapshot>; 2],
    /// A read that began earlier, and was slow, must not replace this.
    read_at: Instant,
    config: Arc<ClientConfig>,
}

impl ConfigCache {
    pub fn connect(&self, options: &TlsOptions, host: &str) -> Result<ClientConnection> {
        let config = self.load(options).or_else(|error| {
            // A rotation is seldom atomic: the new certificate may be there before its key.
            let cache = self.0.lock();
            let Some(CachedConfig { config, .. }) = &*cache else { return Err(error) };
            tracing::warn!(%error, "keeping the TLS certificates that were loaded before");
            Ok(config.clone())
        })?;
        let failed = |why: String| Error::new(ErrorKind::Tls, format!("no TLS to {host}: {why}"));
        // Neither the DNS root's dot nor an IPv6 zone is part of a name in a certificate.
        let name = host.split('%').next().unwrap_or(host).trim_end_matches('.');
        let name = ServerName::try_from(name.to_owned()).map_err(|e| failed(e.to_string()))?;
        ClientConnection::new(config, name).map_err(|error| failed(error.to_string()))
    }

    /// No file is read under the lock, where one read that blocks would stop all later ones.
    pub fn load(&self, options: &TlsOptions) -> Result<Arc<ClientConfig>> {
        let read_at = Instant::now();
        let from =
            [StoreSnapshot::take_all(&options.trust)?, StoreSnapshot::take_all(&options.identity)?];
        let current = |cache: &Option<CachedConfig>| {
            let current = cache.as_ref().filter(|it| it.from == from || it.read_at > read_at);
            current.map(|cache| cache.config.clone())
        };
        if let Some(config) = current(&self.0.lock()) {
            return Ok(config);
        }
        let needs_roots = options.verify_certificate && options.trust.is_empty();
        let roots = needs_roots.then(system_roots).transpose()?;
        // Held while keys are decrypted, so that other connections wait for the result.
        let mut cache = self.0.lock();
        if let Some(config) = current(&cache) {
            return Ok(config);
        }
        let config = Arc::new(build(options, &from, roots)?);
        *cache = Some(CachedConfig { from, read_at, config: config.clone() });
        Ok(config)
    }
}

fn build(
    options: &TlsOptions,
    [trusted, own]: &[Vec<StoreSnapshot>; 2],
    roots: Option<TrustStore>,
) -> Result<ClientConfig> {
    // Deprecated for having no post-quantum key exchange; aws-lc-rs has, but is a large C build.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let trust = || roots.map_or_else(|| trust(trusted), Ok);
    let verifier = BrokerVerifier {
        trust: options.verify_certificate.then(trust).transpose()?,
        verify_host_name: options.verify_host_name,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let identity = match &own[..] {
        [] => return Ok(builder.with_no_client_auth()),
        [both] => identity(None, both, &provider)?,
        [chain, .., key] => identity(Some(chain.certificates()?), key, &provider)?,
    };
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

fn trust(stores: &[StoreSnapshot]) -> Result<TrustStore> {
    let mut trust = TrustStore::new();
    for store in stores {
        if trust.add(store.certificates()?) == 0 {
            return Err(store.error("none of its certificates is well formed"));
        }
    }
    Ok(trust)
}

fn system_roots() -> Result<TrustStore> {
    let (mut trust, found) = (TrustStore::new(), rustls_native_certs::load_native_certs());
    if trust.add(found.certs) == 0 {
        let message = "this host has no root certificates: install ca-certificates, \
                       or name your cluster's CA with `Tls::trust` or ssl.ca.location";
        let cause = found.errors.first().map(|it| Error::new(ErrorKind::System, it.to_string()));
        return Err(Error::new(ErrorKind::Config, message).after(cause));
    }
    Ok(trust)
}

fn identity(
    chain: Option<Vec<CertificateDer<'static>>>,
    store: &StoreSnapshot,
    provider: &CryptoProvider,
) -> Result<CertifiedKey> {
    let found = store.identity()?;
    let chain = chain.unwrap_or(found.chain);
    let Some(leaf) = chain.first() else {
        return Err(store.error("it holds a private key, but no certificate for it"));
    };
    let completed = with_public_key(&found.key, leaf);
    let mut forms = [found.key].into_iter().chain(completed);
    let Some(key) = forms.find_map(|key| provider.key_provider.load_private_key(key).ok()) else {
        return Err(store.error(
            "its key must match the certificate, and be RSA of 2048 to 4096 bits, \
             ECDSA P-256 or P-384, or Ed25519",
        ));
    };
    let identity = CertifiedKey::new(chain, key);
    // Other errors are left to the broker: it accepts X.509 v1, which rustls cannot read.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(store.error("its key does not belong to the first certificate of the chain"));
    }
    Ok(identity)
}
