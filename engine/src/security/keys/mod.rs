//! Readers for certificates and keys, in whichever format the bytes turn out to be.

mod pem;
mod snapshot;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
pub(super) use snapshot::Snapshot;

/// What is wrong with a store, as the end of a sentence. It never quotes the store.
type Problem = String;

#[derive(Clone, Copy, Default)]
pub struct Passwords<'a> {
    pub store: Option<&'a str>,
    pub key: Option<&'a str>,
}

pub struct Identity {
    pub key: PrivateKeyDer<'static>,
    /// Empty if the store holds only the key.
    pub chain: Vec<CertificateDer<'static>>,
}

/// Every certificate of a store. Private keys stay unread where the format allows.
pub fn certificates(
    bytes: &[u8],
    _passwords: Passwords<'_>,
) -> Result<Vec<CertificateDer<'static>>, Problem> {
    pem::certificates(bytes)
}

/// The first private key of a store, with its chain.
pub fn identity(bytes: &[u8], _passwords: Passwords<'_>) -> Result<Option<Identity>, Problem> {
    pem::identity(bytes)
}
