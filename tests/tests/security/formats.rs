//! Writers of key stores. The suite for real Kafka reads those of `keytool` too.

use p12_keystore::{EncryptionAlgorithm, KeyStoreEntry, MacAlgorithm, PrivateKeyChain};
use pkcs8::der::{Encode, asn1::OctetStringRef};
use pkcs8::pkcs5::pbes2;
use pkcs8::{LineEnding, PrivateKeyInfoRef, SecretDocument};
use pkcs12::{mac_data::MacData, pfx::Pfx};
use rcgen::Certificate;
use sha1::{Digest, Sha1};

use crate::pki::KeyAndChain;

pub const PASSWORD: &str = "störe secret";
pub const KEY_PASSWORD: &str = "key secret";

pub const CIPHERS: [EncryptionAlgorithm; 3] = [
    EncryptionAlgorithm::PbeWithHmacSha256AndAes256,
    EncryptionAlgorithm::PbeWithShaAnd3KeyTripleDesCbc,
    EncryptionAlgorithm::PbeWithShaAnd40BitRc4Cbc,
];

/// The key, under `KEY_PASSWORD`. It claims the iterations, but has had only one.
pub fn encrypted_key(identity: &KeyAndChain, iterations: u32) -> String {
    let params = |n| pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(n, b"salt", [7; 16]);
    let plain = PrivateKeyInfoRef::try_from(identity.key.serialized_der()).unwrap();
    let sealed = plain.encrypt_with_params(params(1).unwrap(), KEY_PASSWORD).unwrap();
    let mut info: pkcs8::EncryptedPrivateKeyInfoRef<'_> = sealed.decode_msg().unwrap();
    info.encryption_algorithm = params(iterations).unwrap().into();
    pem("ENCRYPTED PRIVATE KEY", &info)
}

/// A P-256 key that ends after the private scalar.
pub fn javas_ec_key(identity: &KeyAndChain) -> String {
    let mut info = PrivateKeyInfoRef::try_from(identity.key.serialized_der()).unwrap();
    let bare = [b"\x30\x25", &info.private_key.as_bytes()[2..39]].concat();
    info.private_key = OctetStringRef::new(&bare).unwrap();
    pem("PRIVATE KEY", &info)
}

fn pem(label: &'static str, info: &impl Encode) -> String {
    SecretDocument::encode_msg(info).unwrap().to_pem(label, LineEnding::LF).unwrap().to_string()
}

pub fn pkcs12(
    identity: Option<&KeyAndChain>,
    trusted: &[Certificate],
    cipher: EncryptionAlgorithm,
) -> Vec<u8> {
    pkcs12_under(PASSWORD, identity, trusted, cipher)
}

pub fn pkcs12_under(
    password: &str,
    identity: Option<&KeyAndChain>,
    trusted: &[Certificate],
    cipher: EncryptionAlgorithm,
) -> Vec<u8> {
    let convert = |it: &Certificate| p12_keystore::Certificate::from_der(it.der()).unwrap();
    let mut store = p12_keystore::KeyStore::new();
    for (index, certificate) in trusted.iter().enumerate() {
        store.add_entry(&format!("ca{index}"), KeyStoreEntry::Certificate(convert(certificate)));
    }
    if let Some(KeyAndChain { key, chain }) = identity {
        let entry = PrivateKeyChain::new(key.serialized_der(), "id", chain.iter().map(convert));
        store.add_entry("me", KeyStoreEntry::PrivateKeyChain(entry));
    }
    let mac = if cipher == CIPHERS[0] { MacAlgorithm::HmacSha256 } else { MacAlgorithm::HmacSha1 };
    let writer = store.writer(password).encryption_algorithm(cipher).mac_algorithm(mac);
    writer.encryption_iterations(1).mac_iterations(1).write().unwrap()
}

/// The store with a MAC that claims the iterations, or with no MAC.
pub fn with_mac_iterations(store: &[u8], iterations: Option<i32>) -> Vec<u8> {
    let mut pfx: Pfx = der::Decode::from_der(store).unwrap();
    pfx.mac_data =
        pfx.mac_data.zip(iterations).map(|(mac, iterations)| MacData { iterations, ..mac });
    der::Encode::to_der(&pfx).unwrap()
}

pub fn jks(identity: Option<&KeyAndChain>, trusted: &[Certificate]) -> Vec<u8> {
    let number = |n: usize| (n as u32).to_be_bytes().to_vec();
    let sized = |bytes: &[u8]| [&number(bytes.len()), bytes].concat();
    let certificate = |it: &Certificate| [&b"\0\x05X.509"[..], &sized(it.der())].concat();
    let header = |tag| [&number(tag), &b"\0\x01a"[..], &[0; 8]].concat();
    let entries = trusted.len() + usize::from(identity.is_some());
    let mut store = [number(0xfeed_feed), number(2), number(entries)].concat();
    store.extend(trusted.iter().flat_map(|it| [header(2), certificate(it)].concat()));
    if let Some(KeyAndChain { key, chain }) = identity {
        store.extend(
            [header(1), sized(&protect(key.serialized_der())), number(chain.len())].concat(),
        );
        store.extend(chain.iter().flat_map(certificate));
    }
    store.extend(sha1(PASSWORD, &[b"Mighty Aphrodite", &store[..]].concat()));
    store
}

fn protect(key: &[u8]) -> Vec<u8> {
    let mut mask = vec![9; 20];
    let mut data = mask.clone();
    for block in key.chunks(20) {
        mask = sha1(KEY_PASSWORD, &mask);
        data.extend(block.iter().zip(&mask).map(|(byte, mask)| byte ^ mask));
    }
    data.extend(sha1(KEY_PASSWORD, key));
    let der = |tag, body: &[u8]| [&[tag, 0x81, u8::try_from(body.len()).unwrap()], body].concat();
    let algorithm = b"\x30\x0c\x06\x0a\x2b\x06\x01\x04\x01\x2a\x02\x11\x01\x01";
    der(0x30, &[&algorithm[..], &der(0x04, &data)].concat())
}

fn sha1(password: &str, data: &[u8]) -> Vec<u8> {
    let password: Vec<u8> = password.encode_utf16().flat_map(u16::to_be_bytes).collect();
    Sha1::digest([&password, data].concat()).to_vec()
}
