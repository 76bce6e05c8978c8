//! Single fields of a certificate. A full parser would refuse some that brokers accept.

use cms::cert::x509::name::Name;
use der::{AnyRef, Decode, Encode, Tag, TagNumber, Tagged};
use rustls::pki_types::PrivateKeyDer;

/// Java writes an EC key without its public key, which ring requires. This adds the
/// certificate's, and ring then checks that the two match.
pub fn with_public_key(
    key: &PrivateKeyDer<'_>,
    certificate: &[u8],
) -> Option<PrivateKeyDer<'static>> {
    let sec1 = match key {
        PrivateKeyDer::Pkcs8(_) => elements(key.secret_der())?.get(2)?.value(),
        _ => key.secret_der(),
    };
    let [version, private, ..] = elements(sec1)?[..] else { return None };
    let [.., key_info] = sequences(certificate)?;
    let public = key_info.decode_as::<Vec<AnyRef<'_>>>().ok()?.get(1)?.to_der().ok()?;
    let public = AnyRef::new(TagNumber::N1.context_specific(true), &public).ok()?;
    Some(PrivateKeyDer::Sec1([version, private, public].to_der().ok()?.into()))
}

pub(super) fn issuer_and_subject(certificate: &[u8]) -> Option<(String, String)> {
    let [_, issuer, _, subject, _] = sequences(certificate)?;
    // As text, so that the type of string does not count. A name that does not parse is its bytes.
    let text = |it: AnyRef<'_>| it.decode_as().map_or(format!("{it:?}"), |it: Name| it.to_string());
    Some((text(issuer), text(subject)))
}

/// The signature algorithm, issuer, validity, subject and public key.
fn sequences(certificate: &[u8]) -> Option<[AnyRef<'_>; 5]> {
    let mut fields: Vec<AnyRef<'_>> = elements(certificate)?.first()?.decode_as().ok()?;
    fields.retain(|field| field.tag() == Tag::Sequence);
    fields.try_into().ok()
}

/// The elements of a DER sequence.
pub(super) fn elements(sequence: &[u8]) -> Option<Vec<AnyRef<'_>>> {
    Vec::from_der(sequence).ok()
}
