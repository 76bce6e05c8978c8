//! The handshake's signatures, by the broker's key and by ours.

use std::sync::Arc;

use openssl::error::ErrorStack;
use openssl::md::{Md, MdRef};
use openssl::md_ctx::MdCtx;
use openssl::pkey::{HasPublic, Id, PKey, PKeyRef, Private};
use openssl::pkey_ctx::PkeyCtxRef;
use openssl::rsa::Padding;
use openssl::sign::RsaPssSaltlen;
use openssl::x509::X509;
use rustls::SignatureScheme::{self, *};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{DigitallySignedStruct, Error, SignatureAlgorithm};

/// Those that ring lacks. The last three are RSA-PSS by a key that is for that alone (RFC 8446).
pub const SCHEMES: &[SignatureScheme] =
    &[ECDSA_NISTP521_SHA512, ED448, Unknown(0x0809), Unknown(0x080a), Unknown(0x080b)];

struct Method {
    key: Id,
    /// TLS 1.3 ties each curve to one hash.
    curve_bits: Option<u32>,
    digest: Option<&'static MdRef>,
    is_pss: bool,
}

impl Method {
    fn of(scheme: SignatureScheme) -> Option<Self> {
        let digests = [Md::sha256(), Md::sha384(), Md::sha512()];
        let method = |key, digest, is_pss| Self { key, curve_bits: None, digest, is_pss };
        Some(match u16::from(scheme).to_be_bytes().map(usize::from) {
            [hash @ 4..=6, 1] => method(Id::RSA, Some(digests[hash - 4]), false),
            [hash @ 4..=6, 3] => Self {
                curve_bits: Some([256, 384, 521][hash - 4]),
                ..method(Id::EC, Some(digests[hash - 4]), false)
            },
            [8, hash @ 4..=6] => method(Id::RSA, Some(digests[hash - 4]), true),
            [8, 7] => method(Id::ED25519, None, false),
            [8, 8] => method(Id::ED448, None, false),
            [8, hash @ 9..=11] => method(Id::RSA_PSS, Some(digests[hash - 9]), true),
            _ => return None,
        })
    }

    fn pad<T>(&self, context: &mut PkeyCtxRef<T>) -> Result<(), ErrorStack> {
        if self.is_pss {
            context.set_rsa_padding(Padding::PKCS1_PSS)?;
            context.set_rsa_pss_saltlen(RsaPssSaltlen::DIGEST_LENGTH)?;
        }
        Ok(())
    }

    fn sign(&self, key: &PKey<Private>, message: &[u8]) -> Result<Vec<u8>, ErrorStack> {
        let (mut context, mut signature) = (MdCtx::new()?, Vec::new());
        self.pad(context.digest_sign_init(self.digest, key)?)?;
        context.digest_sign_to_vec(message, &mut signature).map(|_| signature)
    }
}

/// Java's floor.
pub(super) fn is_strong(key: &PKeyRef<impl HasPublic>) -> bool {
    key.bits() >= if matches!(key.id(), Id::RSA | Id::RSA_PSS | Id::DSA) { 1024 } else { 224 }
}

/// Whether the certificate's key has signed the message.
pub fn is_signed(message: &[u8], certificate: &[u8], signed: &DigitallySignedStruct) -> bool {
    let verify = |method: Method| {
        let (key, mut context) = (X509::from_der(certificate)?.public_key()?, MdCtx::new()?);
        method.pad(context.digest_verify_init(method.digest, &key)?)?;
        let fits = key.id() == method.key && is_strong(&key);
        Ok::<_, ErrorStack>(fits && context.digest_verify(message, signed.signature())?)
    };
    Method::of(signed.scheme).is_some_and(|method| verify(method).unwrap_or(false))
}

/// Gives nothing unless the key is the certificate's, and of a kind that TLS 1.3 has.
pub fn signing_key(key: &PrivateKeyDer<'_>, certificate: &[u8]) -> Option<Arc<dyn SigningKey>> {
    let key = ClientKey(PKey::private_key_from_der(key.secret_der()).ok()?);
    let is_own = X509::from_der(certificate).ok()?.public_key().ok()?.public_eq(&key.0);
    let is_known = key.0.id() != Id::DSA && is_strong(&key.0);
    (is_own && is_known).then(|| Arc::new(key) as _)
}

#[derive(Debug)]
struct ClientKey(PKey<Private>);

#[derive(Debug)]
struct ClientSigner(PKey<Private>, SignatureScheme);

impl SigningKey for ClientKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        let key = &self.0;
        // A key can be too short for a hash, or be tied to another, which only a trial shows.
        let fits = |method: Method| {
            method.key == key.id()
                && method.curve_bits.is_none_or(|bits| bits == key.bits())
                && method.sign(key, b"trial").is_ok()
        };
        let scheme = offered.iter().find(|scheme| Method::of(**scheme).is_some_and(fits))?;
        Some(Box::new(ClientSigner(key.clone(), *scheme)))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        match self.0.id() {
            Id::EC => SignatureAlgorithm::ECDSA,
            Id::ED25519 => SignatureAlgorithm::ED25519,
            Id::ED448 => SignatureAlgorithm::ED448,
            _ => SignatureAlgorithm::RSA,
        }
    }
}

impl Signer for ClientSigner {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let method = Method::of(self.1).expect("the scheme was chosen by its method");
        method.sign(&self.0, message).map_err(|error| Error::General(error.to_string()))
    }

    fn scheme(&self) -> SignatureScheme {
        self.1
    }
}
