//! What the reader of each format gives.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// What is wrong with a store, as the end of a sentence. It never quotes the store.
pub(super) type Problem = String;

pub(super) type Certificates = Vec<CertificateDer<'static>>;

pub struct KeyAndChain {
    pub key: PrivateKeyDer<'static>,
    /// Empty if the store holds only the key.
    pub chain: Certificates,
}

pub(super) const CONVERT: &str =
    "write it again with `keytool -importkeystore -deststoretype PKCS12`";

pub(super) fn wrong_password(of: &str, tried: Option<&str>) -> Problem {
    match tried {
        Some(_) => format!("the password of the {of} is wrong, or the {of} is damaged"),
        None => format!("the {of} needs a password"),
    }
}
