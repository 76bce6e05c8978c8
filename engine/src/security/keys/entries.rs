//! What the reader of each format gives.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// What is wrong with a store, as the end of a sentence. It never quotes the store.
pub(super) type Problem = String;

pub type Certificates = Vec<CertificateDer<'static>>;

pub struct KeyAndChain {
    pub key: PrivateKeyDer<'static>,
    /// Empty if the store holds only the key.
    pub chain: Certificates,
}

/// Which of a store's certificates are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    All,
    /// Of a key's chain, Java trusts only the key's own certificate.
    TrustedByJava,
}

/// The keys that could be read. One that could not is a problem only if no other could.
pub(in crate::security) fn any_of<T, E>(
    keys: impl Iterator<Item = Result<T, E>>,
) -> Result<Vec<T>, E> {
    let (read, unread): (Vec<_>, Vec<_>) = keys.partition(Result::is_ok);
    if read.is_empty() { unread } else { read }.into_iter().collect()
}

pub(super) const CONVERT: &str =
    "write it again with `keytool -importkeystore -deststoretype PKCS12`";

pub(super) fn wrong_password(of: &str, tried: Option<&str>) -> Problem {
    match tried {
        Some(_) => format!("the password of the {of} is wrong, or the {of} is damaged"),
        None => format!("the {of} needs a password"),
    }
}
