//! Tells a store's format from its bytes, and calls that format's reader.

use super::entries::{Certificates, KeyAndChain, Problem, Selection};
use super::{jks, pem, pkcs12};
use crate::files;

#[derive(Clone, Copy, Default)]
pub struct Passwords<'a> {
    pub store: Option<&'a str>,
    pub key: Option<&'a str>,
}

enum StoreFormat {
    Pem(String),
    Pkcs12,
    Jks,
    DerCertificate,
}

/// Private keys stay unread.
pub fn certificates(
    bytes: &[u8],
    passwords: Passwords<'_>,
    selection: Selection,
) -> Result<Certificates, Problem> {
    let Passwords { store, key } = passwords;
    match StoreFormat::of(bytes)? {
        StoreFormat::Pem(text) => pem::certificates(&text),
        StoreFormat::Pkcs12 => pkcs12::certificates(bytes, store.or(key), selection),
        StoreFormat::Jks => jks::certificates(bytes, store, selection),
        StoreFormat::DerCertificate => Ok(vec![bytes.to_vec().into()]),
    }
}

/// The private keys of a store, each with its chain.
pub fn identities(bytes: &[u8], passwords: Passwords<'_>) -> Result<Vec<KeyAndChain>, Problem> {
    let Passwords { store, key } = passwords;
    match StoreFormat::of(bytes)? {
        StoreFormat::Pem(text) => pem::identity(&text, key.or(store)).map(Vec::from_iter),
        StoreFormat::Pkcs12 => pkcs12::identities(bytes, store.or(key), key),
        StoreFormat::Jks => jks::identities(bytes, store, key.or(store)),
        StoreFormat::DerCertificate => Ok(Vec::new()),
    }
}

impl StoreFormat {
    fn of(bytes: &[u8]) -> Result<Self, Problem> {
        match bytes {
            [] => Err("it is empty".into()),
            // JCEKS differs only in how it protects a key.
            [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] => Ok(Self::Jks),
            // An ASN.1 sequence: PKCS12 opens with its version, and a certificate with another.
            [0x30, length @ 0x80..=0x84, rest @ ..] => match rest.get(usize::from(length & 7)..) {
                Some([0x02, 0x01, 0x03, ..]) => Ok(Self::Pkcs12),
                Some([0x30, ..]) => Ok(Self::DerCertificate),
                _ => Err(UNKNOWN.into()),
            },
            _ => match files::decode(bytes).0.trim_end_matches('\0') {
                text if text.contains('\0') => Err(format!("{UNKNOWN}: {}", files::HAS_NUL)),
                text if text.contains(pem::BEGIN) => Ok(Self::Pem(text.into())),
                _ => Err(UNKNOWN.into()),
            },
        }
    }
}

const UNKNOWN: &str = "it is not PEM, PKCS12, JKS or a DER certificate";
