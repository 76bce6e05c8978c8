//! From stores to a rustls configuration, which is built again when their bytes change.

use std::sync::Arc;
use std::time::Instant;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use super::identity::Identities;
use super::options::{TlsOptions, TlsRules};
use super::trust::TrustStore;
use super::verifier::BrokerVerifier;
use crate::security::KeyStore;
use crate::security::fork::PerProcess;
use crate::security::keys::{Certificate, Certificates, Selection, StoreSnapshot};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Default)]
pub(super) struct ConfigCache(Arc<PerProcess<Option<CachedConfig>>>);

struct CachedConfig {
    /// The trust stores, those of the identity, and the revocation lists.
    from: [Vec<StoreSnapshot>; 3],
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
        let lists = Vec::from_iter(options.revocation_lists.iter().map(KeyStore::path));
        let [trusted, own, lists] =
            [&options.trust, &options.identity, &lists].map(|it| StoreSnapshot::take_all(it));
        let from = [trusted?, own?, lists?];
        let current = |cache: &Option<CachedConfig>| {
            let current = cache.as_ref().filter(|it| it.from == from || it.read_at > read_at);
            current.map(|cache| cache.config.clone())
        };
        if let Some(config) = current(&self.0.lock()) {
            return Ok(config);
        }
        let roots = system_roots(options)?;
        // Held while keys are decrypted, so that other connections wait for the result.
        let mut cache = self.0.lock();
        if let Some(config) = current(&cache) {
            return Ok(config);
        }
        let config = Arc::new(build(options, &from, &roots)?);
        *cache = Some(CachedConfig { from, read_at, config: config.clone() });
        Ok(config)
    }
}

fn build(
    options: &TlsOptions,
    [trusted, own, _]: &[Vec<StoreSnapshot>; 3],
    roots: &Certificates,
) -> Result<ClientConfig> {
    let invalid = |message| Error::new(ErrorKind::Config, message);
    let provider = Arc::new(options.algorithms.provider());
    let trust = || {
        let named = certificates(trusted, options.rules)?;
        TrustStore::new(if named.is_empty() { roots.clone() } else { named }, roots, options)
            .map_err(invalid)
    };
    let verifier = BrokerVerifier {
        trust: options.verify_certificate.then(trust).transpose()?,
        verify_host_name: options.verify_host_name,
        algorithms: provider.signature_verification_algorithms,
        schemes: options.algorithms.schemes(&provider),
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(options.algorithms.versions())
        .map_err(|error| invalid(format!("the limits on TLS leave nothing to offer: {error}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let stores = match &own[..] {
        [] => return Ok(builder.with_no_client_auth()),
        [both] => (None, both),
        [chain, .., key] => (Some(chain.certificates(Selection::All)?), key),
    };
    let identities = Identities::load(stores, &provider, options.rules)?;
    Ok(builder.with_client_cert_resolver(Arc::new(identities)))
}

fn certificates(stores: &[StoreSnapshot], rules: TlsRules) -> Result<Certificates> {
    let selection = if rules == TlsRules::Java { Selection::TrustedByJava } else { Selection::All };
    let mut all = Vec::new();
    for store in stores {
        let found = store.certificates(selection)?;
        if found.iter().all(|der| Certificate::parse(der).is_none()) {
            return Err(store.error("none of its certificates is well formed"));
        }
        all.extend(found);
    }
    Ok(all)
}

/// Beside a trust store, they only tell which of its CAs are public.
fn system_roots(options: &TlsOptions) -> Result<Certificates> {
    if !options.verify_certificate {
        return Ok(Vec::new());
    }
    let found = rustls_native_certs::load_native_certs();
    if found.certs.is_empty() && options.trust.is_empty() {
        let message = "this host has no root certificates: install ca-certificates, \
                       or name your cluster's CA with `Tls::trust` or ssl.ca.location";
        let cause = found.errors.first().map(|it| Error::new(ErrorKind::System, it.to_string()));
        return Err(Error::new(ErrorKind::Config, message).after(cause));
    }
    Ok(found.certs)
}
