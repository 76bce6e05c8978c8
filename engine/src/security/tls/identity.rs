//! The client's keys, and which of them a broker is shown.

use std::sync::Arc;

use der::{AnyRef, Decode};
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::UnixTime;
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, SignatureScheme};

use super::options::TlsRules;
use crate::Result;
use crate::security::keys::{
    Certificate, Certificates, KeyAndChain, StoreSnapshot, any_of, comparable_name, with_public_key,
};
use crate::security::openssl::{self, ADVICE};

#[derive(Debug)]
pub(super) struct Identities {
    keys: Vec<Arc<CertifiedKey>>,
    rules: TlsRules,
}

impl Identities {
    /// `chain` is given if it is apart from the key.
    pub fn load(
        (chain, store): (Option<Certificates>, &StoreSnapshot),
        provider: &CryptoProvider,
        rules: TlsRules,
    ) -> Result<Self> {
        let load = |found: KeyAndChain| {
            let chain = chain.clone().unwrap_or(found.chain);
            certified(KeyAndChain { chain, ..found }, provider).map_err(|why| store.error(why))
        };
        Ok(Self { keys: any_of(store.identities()?.into_iter().map(load))?, rules })
    }
}

impl ResolvesClientCert for Identities {
    fn resolve(&self, cas: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let cas =
            Vec::from_iter(cas.iter().flat_map(|it| AnyRef::from_der(it)).map(comparable_name));
        let merit = |key: &&Arc<CertifiedKey>| {
            let chain = Vec::from_iter(key.cert.iter().filter_map(|der| Certificate::parse(der)));
            let is_asked_for = cas.is_empty() || chain.iter().any(|it| cas.contains(&it.issuer()));
            let is_fit = |it: &Certificate<'_>| {
                it.may_be_client() && it.check_dates(UnixTime::now()).is_ok()
            };
            (is_asked_for, chain.first().is_some_and(is_fit))
        };
        let usable = self.keys.iter().filter(|it| it.key.choose_scheme(schemes).is_some());
        // Of equals, the first in the store.
        let best = usable.rev().max_by_key(merit)?;
        // A broker that only requests a certificate still refuses one that it cannot verify.
        (merit(&best).0 || self.rules != TlsRules::Java).then(|| best.clone())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

fn certified(
    KeyAndChain { key, chain }: KeyAndChain,
    provider: &CryptoProvider,
) -> Result<Arc<CertifiedKey>, String> {
    let leaf = chain.first().ok_or("it holds a private key, but no certificate for it")?;
    let mut forms = [key.clone_key()].into_iter().chain(with_public_key(&key, leaf));
    let by_ring = forms.find_map(|key| provider.key_provider.load_private_key(key).ok());
    let key = by_ring.or_else(|| openssl::signing_key(&key, leaf)).ok_or_else(|| {
        format!(
            "its key must match the certificate, and be RSA of 2048 to 4096 bits, ECDSA P-256 or \
             P-384, or Ed25519; for any other, {ADVICE}"
        )
    })?;
    let identity = CertifiedKey::new(chain, key);
    // Other errors are left to the broker: it accepts X.509 v1, which rustls cannot read.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err("its key does not belong to the first certificate of the chain".into());
    }
    Ok(Arc::new(identity))
}
