//! Stands in for `openssl/` in a build without that feature. Each `None` says that it is missing.

use std::sync::Arc;

use rustls::crypto::SupportedKxGroup;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::SigningKey;
use rustls::{CertificateError, DigitallySignedStruct, SignatureScheme};

use super::chain_policy::ChainPolicy;

pub const ADVICE: &str = "turn on kring's Cargo feature `openssl`";
pub const SCHEMES: &[SignatureScheme] = &[];
pub const GROUPS: &[&dyn SupportedKxGroup] = &[];

#[derive(Debug)]
pub enum ChainVerifier {}

impl ChainVerifier {
    pub fn new(_: &[CertificateDer<'_>], _: ChainPolicy) -> Option<Result<Self, String>> {
        None
    }

    pub fn verify(&self, _: &[u8], _: &[CertificateDer<'_>]) -> Result<(), CertificateError> {
        match *self {}
    }
}

pub fn is_signed(_: &[u8], _: &[u8], _: &DigitallySignedStruct) -> bool {
    false
}

pub fn signing_key(_: &PrivateKeyDer<'_>, _: &[u8]) -> Option<Arc<dyn SigningKey>> {
    None
}

pub fn decrypt_pem(_: &str, _: &str) -> Option<Option<PrivateKeyDer<'static>>> {
    None
}
