//! Forms of key store that only OpenSSL reads. An inner `None` is a wrong password, or damage.

use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use rustls::pki_types::PrivateKeyDer;

pub fn decrypt_pem(text: &str, password: &str) -> Option<Option<PrivateKeyDer<'static>>> {
    let read = || {
        let password = without_nul(password)?.as_bytes();
        let key = PKey::private_key_from_pem_passphrase(text.as_bytes(), password).ok()?;
        Some(PrivateKeyDer::Pkcs8(key.private_key_to_pkcs8().ok()?.into()))
    };
    Some(read())
}

/// The store's first key and its certificates, under the same password.
pub fn pkcs12_to_der(bytes: &[u8], password: &str) -> Option<Option<Vec<u8>>> {
    let convert = || {
        let old = Pkcs12::from_der(bytes).ok()?.parse2(without_nul(password)?).ok()?;
        let mut new = Pkcs12::builder();
        old.pkey.iter().for_each(|key| _ = new.pkey(key));
        old.cert.iter().for_each(|certificate| _ = new.cert(certificate));
        old.ca.into_iter().for_each(|others| _ = new.ca(others));
        new.build2(password).ok()?.to_der().ok()
    };
    Some(convert())
}

/// The bindings panic at one.
fn without_nul(password: &str) -> Option<&str> {
    (!password.contains('\0')).then_some(password)
}
