//! PKCS12 stores (RFC 7292), and encrypted PKCS#8 keys.

use cms::{content_info::ContentInfo, encrypted_data::EncryptedData};
use der::{AnyRef, Decode, DecodeOwned, oid::ObjectIdentifier, oid::db::rfc5911};
use pkcs12::{
    cert_type::CertBag, pbe_params::EncryptedPrivateKeyInfo, pfx::Pfx, safe_bag::SafeBag,
};
use rustls::pki_types::PrivateKeyDer;

use super::ber;
use super::entries::{CONVERT, Certificates, KeyAndChain, Problem, Selection, any_of};
use super::pbe::{self, PbeError};
use super::x509::Certificate;

const LOCAL_KEY_ID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.21");
const JAVA_TRUST: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113894.746875.1.1");
const KEY: ObjectIdentifier = pkcs12::PKCS_12_KEY_BAG_OID;
const ENCRYPTED_KEY: ObjectIdentifier = pkcs12::PKCS_12_PKCS8_KEY_BAG_OID;
const CERTIFICATE: ObjectIdentifier = pkcs12::PKCS_12_CERT_BAG_OID;
const MAX_CHAIN: usize = 16;

/// A key or a certificate.
struct Bag {
    kind: ObjectIdentifier,
    /// Pairs a key with its certificate.
    key_id: Option<der::Any>,
    is_trusted_by_java: bool,
    der: Vec<u8>,
}

pub(super) fn certificates(
    bytes: &[u8],
    password: Option<&str>,
    selection: Selection,
) -> Result<Certificates, Problem> {
    let (_, mut bags) = open(bytes, password)?;
    let is_trusted = |bag: &Bag| bag.is_trusted_by_java || bag.key_id.is_some();
    // OpenSSL marks none, and its store of certificates alone is plainly meant whole.
    if selection == Selection::TrustedByJava && bags.iter().any(is_trusted) {
        bags.retain(is_trusted);
    }
    Ok(bags.into_iter().map(|bag| bag.der.into()).collect())
}

pub(super) fn identities(
    bytes: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
) -> Result<Vec<KeyAndChain>, Problem> {
    let (keys, certificates) = open(bytes, password)?;
    any_of(keys.into_iter().map(|key| {
        let chain = chain(&key, &certificates);
        let unlock =
            |password| pbe::unlock(("key", CONVERT), password, |it| decrypt_key(&key.der, it));
        let plain = match key.kind {
            KEY => key.der.clone(),
            _ => unlock(password).or_else(|_| unlock(key_password.or(password)))?,
        };
        Ok(KeyAndChain { chain, key: PrivateKeyDer::Pkcs8(plain.into()) })
    }))
}

pub(super) fn decrypt_key(encrypted: &[u8], password: Option<&str>) -> Result<Vec<u8>, PbeError> {
    let info = EncryptedPrivateKeyInfo::from_der(encrypted)?;
    pbe::decrypt(&info.encryption_algorithm, info.encrypted_data.as_bytes(), password)
}

/// The keys, and the certificates.
fn open(bytes: &[u8], password: Option<&str>) -> Result<(Vec<Bag>, Vec<Bag>), Problem> {
    let bags = pbe::unlock(("store", CONVERT), password, |password| bags(bytes, password))?;
    Ok(bags.into_iter().partition(|bag| bag.kind != CERTIFICATE))
}

fn bags(bytes: &[u8], password: Option<&str>) -> Result<Vec<Bag>, PbeError> {
    let Pfx { auth_safe, mac_data, .. } = from_ber(bytes)?;
    mac_data.map_or(Ok(()), |mac| pbe::verify_mac(&mac, auth_safe.content.value(), password))?;
    let mut bags = Vec::new();
    for safe in from_ber::<Vec<ContentInfo>>(auth_safe.content.value())? {
        for bag in safe_bags(&safe, password)? {
            let value = AnyRef::from_der(&bag.bag_value)?.value();
            let der = match bag.bag_id {
                KEY | ENCRYPTED_KEY => value.to_vec(),
                CERTIFICATE => CertBag::from_der(value)?.cert_value.into_bytes(),
                _ => continue,
            };
            let attribute = |oid| bag.bag_attributes.as_ref()?.iter().find(|it| it.oid == oid);
            bags.push(Bag {
                kind: bag.bag_id,
                key_id: attribute(LOCAL_KEY_ID).and_then(|id| id.values.get(0).cloned()),
                is_trusted_by_java: attribute(JAVA_TRUST).is_some(),
                der,
            });
        }
    }
    Ok(bags)
}

fn safe_bags(safe: &ContentInfo, password: Option<&str>) -> Result<Vec<SafeBag>, PbeError> {
    if safe.content_type == rfc5911::ID_DATA {
        return from_ber(safe.content.value());
    }
    let info = safe.content.decode_as::<EncryptedData>()?.enc_content_info;
    let data = info.encrypted_content.ok_or(PbeError::Malformed)?;
    from_ber(&pbe::decrypt(&info.content_enc_alg, data.as_bytes(), password)?)
}

fn from_ber<T: DecodeOwned>(bytes: &[u8]) -> Result<T, PbeError> {
    Ok(T::from_der(&ber::to_der(bytes).ok_or(PbeError::Malformed)?)?)
}

/// The key's certificate and then its issuers, since a store keeps them in no order.
fn chain(key: &Bag, bags: &[Bag]) -> Certificates {
    let leaf = bags.iter().find(|bag| bag.key_id == key.key_id).or(bags.first());
    let names = |bag: &Bag| Certificate::parse(&bag.der).map(|it| (it.issuer(), it.subject()));
    let issuer = |child: &&Bag| {
        let (issuer, _) = names(child).filter(|(issuer, subject)| issuer != subject)?;
        bags.iter().find(|bag| names(bag).is_some_and(|(_, subject)| subject == issuer))
    };
    std::iter::successors(leaf, issuer).take(MAX_CHAIN).map(|bag| bag.der.clone().into()).collect()
}
