//! PKCS12 stores, and encrypted PKCS#8 keys. `p12-keystore` decrypts, and bounds the work.

use p12_keystore::error::Error as Failure;
use p12_keystore::{Certificate, CertificateBag, Pkcs12Archive, PrivateKeyBag};
use rustls::pki_types::PrivateKeyDer;

use super::der::{FIELD_0, OCTET_STRING, SEQUENCE, wrap};
use super::pem::TO_PKCS8;
use super::{CONVERT, Certificates, KeyAndChain, Problem, wrong_password};

const MAX_CHAIN: usize = 16;

pub(super) fn certificates(bytes: &[u8], password: Option<&str>) -> Result<Certificates, Problem> {
    Ok(open(bytes, password)?.certs.iter().map(|bag| bag.cert.as_der().to_vec().into()).collect())
}

pub(super) fn identity(
    bytes: &[u8],
    password: Option<&str>,
) -> Result<Option<KeyAndChain>, Problem> {
    let Pkcs12Archive { keys, certs, .. } = open(bytes, password)?;
    Ok(keys.first().map(|key| KeyAndChain { key: pkcs8(key), chain: chain(key, &certs) }))
}

/// Decrypts an `EncryptedPrivateKeyInfo` as the only bag of a store. That reads PBES2, and also
/// PKCS12's own ciphers, which no PKCS#8 crate has and which keys made for Java clients often use.
pub(super) fn decrypt_key(
    encrypted: &[u8],
    password: Option<&str>,
) -> Result<PrivateKeyDer<'static>, Problem> {
    const VERSION: &[u8] = b"\x02\x01\x03";
    const DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
    const SHROUDED_KEY: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";
    let sequence = |body: &[u8]| wrap(SEQUENCE, body);
    let typed = |oid: &[u8], content: &[u8]| sequence(&[oid, &wrap(FIELD_0, content)].concat());
    let list_of_one = |item: &[u8]| typed(DATA, &wrap(OCTET_STRING, &sequence(item)));
    let safes = list_of_one(&list_of_one(&typed(SHROUDED_KEY, encrypted)));
    let store = sequence(&[VERSION, &safes].concat());

    match Pkcs12Archive::from_pkcs12(&store, password.unwrap_or_default()) {
        Ok(archive) => archive.keys.first().map(pkcs8).ok_or("its key is damaged".into()),
        Err(Failure::Pkcs5Error(_) | Failure::UnpadError | Failure::InvalidPrivateKey) => {
            Err(wrong_password("key", password))
        }
        Err(failure) => Err(unreadable("its encrypted key", &failure, TO_PKCS8)),
    }
}

fn open(bytes: &[u8], password: Option<&str>) -> Result<Pkcs12Archive, Problem> {
    Pkcs12Archive::from_pkcs12(bytes, password.unwrap_or_default()).map_err(|failure| match failure
    {
        Failure::MacError(_) | Failure::Pkcs5Error(_) | Failure::UnpadError => {
            wrong_password("store", password)
        }
        _ => unreadable("this PKCS12 store", &failure, CONVERT),
    })
}

fn unreadable(what: &str, failure: &Failure, remedy: &str) -> Problem {
    let why = match failure {
        Failure::InvalidParameters => "asks for more than 1000000 iterations, or like work",
        Failure::UnsupportedEncryptionScheme | Failure::UnsupportedMacAlgorithm => {
            "uses an algorithm that is not supported"
        }
        _ => "is damaged, or in a form that is not supported",
    };
    format!("{what} {why}; {remedy}")
}

fn pkcs8(bag: &PrivateKeyBag) -> PrivateKeyDer<'static> {
    PrivateKeyDer::Pkcs8(bag.key.as_der().to_vec().into())
}

/// The key's certificate and then its issuers, since a store keeps them in no order.
fn chain(key: &PrivateKeyBag, bags: &[CertificateBag]) -> Certificates {
    let id = key.local_key_id.as_ref().map(|id| &id.0);
    let leaf = bags.iter().find(|bag| bag.local_key_id.as_ref() == id).or(bags.first());
    let issuer = |child: &&Certificate| {
        let mut all = bags.iter().map(|bag| &bag.cert);
        all.find(|it| it.subject() == child.issuer() && child.subject() != child.issuer())
    };
    std::iter::successors(leaf.map(|bag| &bag.cert), issuer)
        .take(MAX_CHAIN)
        .map(|certificate| certificate.as_der().to_vec().into())
        .collect()
}
