//! Verifies a chain that rustls cannot, such as one of X.509 v1, or one with a revocation list.

use std::sync::Arc;
use std::{fmt, io};

use openssl::error::ErrorStack;
use openssl::ssl::SslFiletype;
use openssl::stack::Stack;
use openssl::x509::store::{X509Lookup, X509Store, X509StoreBuilder};
use openssl::x509::verify::{X509VerifyFlags as Flags, X509VerifyParam};
use openssl::x509::{X509, X509PurposeId, X509StoreContext, X509StoreContextRef};
use rustls::pki_types::CertificateDer;
use rustls::{CertificateError, OtherError};

use super::signatures::is_strong;
use crate::security::chain_policy::ChainPolicy;

pub struct ChainVerifier(X509Store);

impl ChainVerifier {
    pub fn new(roots: &[CertificateDer<'_>], policy: ChainPolicy) -> Option<Result<Self, String>> {
        let unusable = |error| format!("OpenSSL cannot load the CAs or revocation lists: {error}");
        Some(store(roots, policy).map(Self).map_err(unusable))
    }

    pub fn verify(
        &self,
        leaf: &[u8],
        others: &[CertificateDer<'_>],
    ) -> Result<(), CertificateError> {
        let run = || {
            let (leaf, mut stack) = (X509::from_der(leaf)?, Stack::new()?);
            others.iter().flat_map(|it| X509::from_der(it)).try_for_each(|it| stack.push(it))?;
            X509StoreContext::new()?.init(&self.0, &leaf, &stack, verdict)
        };
        run().unwrap_or(Err(CertificateError::BadEncoding))
    }
}

fn store(roots: &[CertificateDer<'_>], policy: ChainPolicy) -> Result<X509Store, ErrorStack> {
    let (mut store, mut params) = (X509StoreBuilder::new()?, X509VerifyParam::new()?);
    roots.iter().flat_map(|it| X509::from_der(it)).try_for_each(|it| store.add_cert(it))?;
    params.set_flags(Flags::PARTIAL_CHAIN | Flags::POLICY_CHECK)?;
    params.set_auth_level(policy.level.unwrap_or(0));
    match policy.level {
        Some(_) => params.set_purpose(X509PurposeId::SSL_SERVER)?,
        None => params.set_flags(Flags::NO_CHECK_TIME)?,
    }
    if let Some(path) = policy.revocation_lists {
        store.add_lookup(X509Lookup::file())?.load_crl_file(path, SslFiletype::PEM)?;
        params.set_flags(Flags::CRL_CHECK)?;
    }
    store.set_param(&params)?;
    Ok(store.build())
}

fn verdict(context: &mut X509StoreContextRef) -> Result<Result<(), CertificateError>, ErrorStack> {
    let other = |why| CertificateError::Other(OtherError(Arc::new(io::Error::other(why))));
    if context.verify_cert()? {
        let mut keys = context.chain().into_iter().flatten().map(|it| it.public_key());
        let are_strong = keys.all(|key| key.is_ok_and(|key| is_strong(&key)));
        return Ok(if are_strong { Ok(()) } else { Err(other("a key in the chain is too short")) });
    }
    Ok(Err(match context.error().as_raw() {
        2 | 7 | 18..=21 => CertificateError::UnknownIssuer,
        9 => CertificateError::NotValidYet,
        10 => CertificateError::Expired,
        3 | 8 | 11 | 12 => CertificateError::UnknownRevocationStatus,
        23 => CertificateError::Revoked,
        _ => other(context.error().error_string()),
    }))
}

impl fmt::Debug for ChainVerifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ChainVerifier")
    }
}
