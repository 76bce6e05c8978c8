//! PKCS12 stores (RFC 7292), and encrypted PKCS#8 keys.

use cms::{content_info::ContentInfo, encrypted_data::EncryptedData};
use der::{AnyRef, Decode, oid::ObjectIdentifier, oid::db::rfc5911};
use pkcs12::{
    cert_type::CertBag, pbe_params::EncryptedPrivateKeyInfo, pfx::Pfx, safe_bag::SafeBag,
};
use rustls::pki_types::PrivateKeyDer;

use super::entries::{CONVERT, Certificates, KeyAndChain, Problem};
use super::pbe::{self, PbeError};
use super::x509;

const LOCAL_KEY_ID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.21");
const MAX_CHAIN: usize = 16;

/// A key or a certificate.
struct Bag {
    is_key: bool,
    /// Pairs a key with its certificate.
    key_id: Option<der::Any>,
    der: Vec<u8>,
}

pub(super) fn certificates(bytes: &[u8], password: Option<&str>) -> Result<Certificates, Problem> {
    Ok(open(bytes, password)?.1.into_iter().map(|bag| bag.der.into()).collect())
}

pub(super) fn identity(
    bytes: &[u8],
    password: Option<&str>,
) -> Result<Option<KeyAndChain>, Problem> {
    let (keys, certificates) = open(bytes, password)?;
    Ok(keys.into_iter().next().map(|key| KeyAndChain {
        chain: chain(&key, &certificates),
        key: PrivateKeyDer::Pkcs8(key.der.into()),
    }))
}

pub(super) fn decrypt_key(encrypted: &[u8], password: Option<&str>) -> Result<Vec<u8>, PbeError> {
    let info = EncryptedPrivateKeyInfo::from_der(encrypted)?;
    pbe::decrypt(&info.encryption_algorithm, info.encrypted_data.as_bytes(), password)
}

/// The keys, and the certificates.
fn open(bytes: &[u8], password: Option<&str>) -> Result<(Vec<Bag>, Vec<Bag>), Problem> {
    let bags = pbe::unlock(("store", CONVERT), password, |password| bags(bytes, password))?;
    Ok(bags.into_iter().partition(|bag| bag.is_key))
}

fn bags(bytes: &[u8], password: Option<&str>) -> Result<Vec<Bag>, PbeError> {
    let Pfx { auth_safe, mac_data, .. } = Pfx::from_der(bytes)?;
    mac_data.map_or(Ok(()), |mac| pbe::verify_mac(&mac, auth_safe.content.value(), password))?;
    let mut bags = Vec::new();
    for safe in Vec::<ContentInfo>::from_der(auth_safe.content.value())? {
        for bag in safe_bags(&safe, password)? {
            let value = AnyRef::from_der(&bag.bag_value)?.value();
            let (is_key, der) = match bag.bag_id {
                pkcs12::PKCS_12_KEY_BAG_OID => (true, value.to_vec()),
                pkcs12::PKCS_12_PKCS8_KEY_BAG_OID => (true, decrypt_key(value, password)?),
                pkcs12::PKCS_12_CERT_BAG_OID => {
                    (false, CertBag::from_der(value)?.cert_value.into_bytes())
                }
                _ => continue,
            };
            let id = bag
                .bag_attributes
                .iter()
                .flat_map(|set| set.iter())
                .find(|it| it.oid == LOCAL_KEY_ID);
            bags.push(Bag { is_key, key_id: id.and_then(|id| id.values.get(0).cloned()), der });
        }
    }
    Ok(bags)
}

fn safe_bags(safe: &ContentInfo, password: Option<&str>) -> Result<Vec<SafeBag>, PbeError> {
    if safe.content_type == rfc5911::ID_DATA {
        return Ok(Vec::from_der(safe.content.value())?);
    }
    let info = safe.content.decode_as::<EncryptedData>()?.enc_content_info;
    let data = info.encrypted_content.ok_or(PbeError::Malformed)?;
    Ok(Vec::from_der(&pbe::decrypt(&info.content_enc_alg, data.as_bytes(), password)?)?)
}

/// The key's certificate and then its issuers, since a store keeps them in no order.
fn chain(key: &Bag, bags: &[Bag]) -> Certificates {
    let leaf = bags.iter().find(|bag| bag.key_id == key.key_id).or(bags.first());
    let names = |bag: &Bag| x509::issuer_and_subject(&bag.der);
    let issuer = |child: &&Bag| {
        let (issuer, _) = names(child).filter(|(issuer, subject)| issuer != subject)?;
        bags.iter().find(|bag| names(bag).is_some_and(|(_, subject)| subject == issuer))
    };
    std::iter::successors(leaf, issuer).take(MAX_CHAIN).map(|bag| bag.der.clone().into()).collect()
}
