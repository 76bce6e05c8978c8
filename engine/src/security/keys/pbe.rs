//! Password-based encryption: RFC 8018's, JCEKS's, and the ciphers and MAC of PKCS12 (RFC 7292).

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use cms::cert::x509::spki::AlgorithmIdentifierOwned;
use der::{Encode, oid::ObjectIdentifier};
use hmac::digest::{Digest, FixedOutputReset, core_api::BlockSizeUser};
use hmac::{Mac, SimpleHmac};
use md5::Md5;
use pkcs5::pbes2::Kdf;
use pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC as TRIPLE_DES;
use pkcs12::PKCS_12_PBEWITH_SHAAND40_BIT_RC2_CBC as RC2_40;
use pkcs12::kdf::{Pkcs12KeyType as KeyType, derive_key};
use pkcs12::{mac_data::MacData, pbe_params::Pkcs12PbeParams};
use sha1::Sha1;

use super::ber;
use super::entries::{Problem, wrong_password};

const MD5_DES: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.5.3");
const JCEKS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.42.2.19.1");
const MAX_ITERATIONS: i32 = 1_000_000;

pub(super) enum PbeError {
    WrongPassword,
    TooCostly,
    Unsupported,
    Malformed,
}

impl From<der::Error> for PbeError {
    fn from(_: der::Error) -> Self {
        Self::Malformed
    }
}

/// Opens a store or a key. As OpenSSL and Java do, it tries both `Some("")` and `None` for an
/// empty password, since PKCS12 derives different keys from them.
pub(super) fn unlock<T>(
    (what, remedy): (&str, &str),
    password: Option<&str>,
    open: impl Fn(Option<&str>) -> Result<T, PbeError>,
) -> Result<T, Problem> {
    let text = password.unwrap_or_default();
    let retry = |error| if text.is_empty() { open(None).or(Err(error)) } else { Err(error) };
    open(Some(text)).or_else(retry).map_err(|error| {
        let why = match error {
            PbeError::WrongPassword => return wrong_password(what, password),
            PbeError::TooCostly => "asks for more than 1000000 iterations, or like work",
            PbeError::Unsupported => "uses an algorithm that is not supported",
            PbeError::Malformed => "is damaged, or in a form that is not supported",
        };
        format!("the {what} {why}; {remedy}")
    })
}

/// Decrypts an ASN.1 sequence.
pub(super) fn decrypt(
    algorithm: &AlgorithmIdentifierOwned,
    data: &[u8],
    password: Option<&str>,
) -> Result<Vec<u8>, PbeError> {
    let params = || algorithm.parameters.as_ref().ok_or(PbeError::Malformed);
    let plain = match algorithm.oid {
        TRIPLE_DES => cbc::<des::TdesEde3>(24, params()?.decode_as()?, data, password)?,
        RC2_40 => cbc::<rc2::Rc2>(5, params()?.decode_as()?, data, password)?,
        MD5_DES => md5_des(params()?.decode_as()?, data, password.unwrap_or_default())?,
        JCEKS => jceks(params()?.decode_as()?, data, password.unwrap_or_default())?,
        _ => pbes2(&algorithm.to_der()?, data, password.unwrap_or_default())?,
    };
    // One wrong password in 256 leaves valid padding.
    plain
        .filter(|plain| plain.starts_with(&[0x30]) && ber::to_der(plain).is_some())
        .ok_or(PbeError::WrongPassword)
}

fn pbes2(algorithm: &[u8], data: &[u8], password: &str) -> Result<Option<Vec<u8>>, PbeError> {
    let scheme = pkcs5::EncryptionScheme::try_from(algorithm).or(Err(PbeError::Unsupported))?;
    let is_cheap = match &scheme.pbes2().ok_or(PbeError::Unsupported)?.kdf {
        Kdf::Pbkdf2(kdf) => kdf.iteration_count <= MAX_ITERATIONS as u32,
        Kdf::Scrypt(kdf) => {
            let memory = kdf.cost_parameter.saturating_mul(128 * u64::from(kdf.block_size));
            memory <= 1 << 30 && kdf.parallelization <= 16
        }
        _ => return Err(PbeError::Unsupported),
    };
    is_cheap.then(|| scheme.decrypt(password, data).ok()).ok_or(PbeError::TooCostly)
}

fn cbc<C: BlockCipherDecrypt + KeyInit>(
    key_length: usize,
    Pkcs12PbeParams { salt, iterations }: Pkcs12PbeParams,
    data: &[u8],
    password: Option<&str>,
) -> Result<Option<Vec<u8>>, PbeError> {
    let (password, rounds) = (bmp_string(password), bounded(iterations)?);
    let derive = |kind, len| derive_key::<Sha1>(&password, salt.as_bytes(), kind, rounds, len);
    let (key, iv) = (derive(KeyType::EncryptionKey, key_length), derive(KeyType::Iv, 8));
    decrypt_cbc::<C>((&key, &iv), data)
}

/// PBES1, with which OpenSSL encrypted keys before its version 1.1.
fn md5_des(
    params: Pkcs12PbeParams,
    data: &[u8],
    password: &str,
) -> Result<Option<Vec<u8>>, PbeError> {
    let start = [password.as_bytes(), params.salt.as_bytes()].concat();
    let derived =
        (1..bounded(params.iterations)?).fold(Md5::digest(start), |it, _| Md5::digest(it));
    decrypt_cbc::<des::Des>(derived.split_at(8), data)
}

/// Each half of the salt gives half of the key and its IV.
fn jceks(
    params: Pkcs12PbeParams,
    data: &[u8],
    password: &str,
) -> Result<Option<Vec<u8>>, PbeError> {
    let salt: [u8; 8] = params.salt.as_bytes().try_into().or(Err(PbeError::Malformed))?;
    let round = |last: &[u8]| Md5::new().chain_update(last).chain_update(password).finalize();
    let rounds = bounded(params.iterations)?;
    let derive = |half| (1..rounds).fold(round(half), |last, _| round(&last));
    let derived = Vec::from_iter(salt.chunks(4).flat_map(derive));
    decrypt_cbc::<des::TdesEde3>(derived.split_at(24), data)
}

fn decrypt_cbc<C: BlockCipherDecrypt + KeyInit>(
    (key, iv): (&[u8], &[u8]),
    data: &[u8],
) -> Result<Option<Vec<u8>>, PbeError> {
    let cipher = cbc::Decryptor::<C>::new_from_slices(key, iv).or(Err(PbeError::Malformed))?;
    Ok(cipher.decrypt_padded_vec::<Pkcs7>(data).ok())
}

pub(super) fn verify_mac(
    mac: &MacData,
    data: &[u8],
    password: Option<&str>,
) -> Result<(), PbeError> {
    let verify = match mac.mac.algorithm.oid.to_string().as_str() {
        "1.3.14.3.2.26" => verify_hmac::<Sha1>,
        "2.16.840.1.101.3.4.2.1" => verify_hmac::<sha2::Sha256>,
        "2.16.840.1.101.3.4.2.2" => verify_hmac::<sha2::Sha384>,
        "2.16.840.1.101.3.4.2.3" => verify_hmac::<sha2::Sha512>,
        "2.16.840.1.101.3.4.2.4" => verify_hmac::<sha2::Sha224>,
        "2.16.840.1.101.3.4.2.5" => verify_hmac::<sha2::Sha512_224>,
        "2.16.840.1.101.3.4.2.6" => verify_hmac::<sha2::Sha512_256>,
        _ => return Err(PbeError::Unsupported),
    };
    verify(mac, data, &bmp_string(password))
}

fn verify_hmac<D>(mac: &MacData, data: &[u8], password: &[u8]) -> Result<(), PbeError>
where
    D: Digest + FixedOutputReset + BlockSizeUser,
{
    let (salt, rounds) = (mac.mac_salt.as_bytes(), bounded(mac.iterations)?);
    let key = derive_key::<D>(password, salt, KeyType::Mac, rounds, <D as Digest>::output_size());
    let hmac = SimpleHmac::<D>::new_from_slice(&key).expect("HMAC takes keys of any length");
    hmac.chain_update(data).verify_slice(mac.mac.digest.as_bytes()).or(Err(PbeError::WrongPassword))
}

fn bounded(iterations: i32) -> Result<i32, PbeError> {
    (iterations <= MAX_ITERATIONS).then_some(iterations).ok_or(PbeError::TooCostly)
}

fn bmp_string(password: Option<&str>) -> Vec<u8> {
    let units = password.into_iter().flat_map(|text| text.encode_utf16().chain([0]));
    units.flat_map(u16::to_be_bytes).collect()
}
