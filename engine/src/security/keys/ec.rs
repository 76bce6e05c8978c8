//! Java writes an EC private key without its public key, which ring requires.

use rustls::pki_types::PrivateKeyDer;

use super::der::{BIT_STRING, FIELD_1, OCTET_STRING, SEQUENCE, find, wrap};

/// The key, completed from its certificate. ring then checks that the two keys match.
pub fn with_public_key(
    key: &PrivateKeyDer<'_>,
    certificate: &[u8],
) -> Option<PrivateKeyDer<'static>> {
    const VERSION: &[u8] = b"\x02\x01\x01";
    let sec1 = match key {
        PrivateKeyDer::Pkcs8(_) => find(key.secret_der(), &[(SEQUENCE, 0), (OCTET_STRING, 0)])?,
        _ => key.secret_der(),
    };
    let private = find(sec1, &[(SEQUENCE, 0), (OCTET_STRING, 0)])?;
    // The key's info follows the signature algorithm, the issuer, the validity and the subject.
    let public =
        find(certificate, &[(SEQUENCE, 0), (SEQUENCE, 0), (SEQUENCE, 4), (BIT_STRING, 0)])?;
    let (private, public) = (wrap(OCTET_STRING, private), wrap(FIELD_1, &wrap(BIT_STRING, public)));
    Some(PrivateKeyDer::Sec1(wrap(SEQUENCE, &[VERSION, &private, &public].concat()).into()))
}
