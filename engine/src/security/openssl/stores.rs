//! PEM keys in OpenSSL's old encryption.

use openssl::pkey::PKey;
use rustls::pki_types::PrivateKeyDer;

/// An inner `None` is a wrong password, or damage.
pub fn decrypt_pem(text: &str, password: &str) -> Option<Option<PrivateKeyDer<'static>>> {
    let read = || {
        // The bindings panic at a NUL.
        let password = Some(password).filter(|it| !it.contains('\0'))?.as_bytes();
        let key = PKey::private_key_from_pem_passphrase(text.as_bytes(), password).ok()?;
        Some(PrivateKeyDer::Pkcs8(key.private_key_to_pkcs8().ok()?.into()))
    };
    Some(read())
}
