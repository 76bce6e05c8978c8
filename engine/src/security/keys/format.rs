//! Tells a store's format from its bytes, and calls that format's reader.

use super::entries::{CONVERT, Certificates, KeyAndChain, Problem};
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

/// Every certificate of a store. Private keys stay unread where the format allows.
pub fn certificates(bytes: &[u8], passwords: Passwords<'_>) -> Result<Certificates, Problem> {
    match StoreFormat::of(bytes)? {
        StoreFormat::Pem(text) => pem::certificates(&text),
        StoreFormat::Pkcs12 => pkcs12::certificates(bytes, passwords.store.or(passwords.key)),
        StoreFormat::Jks => jks::certificates(bytes, passwords.store),
        StoreFormat::DerCertificate => Ok(vec![bytes.to_vec().into()]),
    }
}

/// The first private key of a store, with its chain.
pub fn identity(bytes: &[u8], passwords: Passwords<'_>) -> Result<Option<KeyAndChain>, Problem> {
    let Passwords { store, key } = passwords;
    match StoreFormat::of(bytes)? {
        StoreFormat::Pem(text) => pem::identity(&text, key.or(store)),
        StoreFormat::Pkcs12 => pkcs12::identity(bytes, store.or(key)),
        StoreFormat::Jks => jks::identity(bytes, store, key.or(store)),
        StoreFormat::DerCertificate => Ok(None),
    }
}

impl StoreFormat {
    fn of(bytes: &[u8]) -> Result<Self, Problem> {
        match bytes {
            [] => Err("it is empty".into()),
            [0xfe, 0xed, 0xfe, 0xed, ..] => Ok(Self::Jks),
            [0xce, 0xce, 0xce, 0xce, ..] => Err(format!("it is a JCEKS store; {CONVERT}")),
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
