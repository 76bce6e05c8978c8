//! Java's own store formats, JKS and JCEKS. The `jks` crate allocates by the lengths in a file, so it is not used.

use bytes::Buf;
use rustls::pki_types::PrivateKeyDer;
use sha1::{Digest, Sha1};

use super::entries::{
    CONVERT, Certificates, KeyAndChain, Problem, Selection, any_of, wrong_password,
};
use super::{pbe, pkcs12, x509};

const DIGEST: usize = 20;
const DAMAGED: &str =
    "this Java store is damaged or cut short, or has an entry that is not for TLS";

struct JksEntry<'a> {
    /// `None` for a trusted certificate.
    protected_key: Option<&'a [u8]>,
    chain: Certificates,
}

pub(super) fn certificates(
    bytes: &[u8],
    password: Option<&str>,
    selection: Selection,
) -> Result<Certificates, Problem> {
    let count = if selection == Selection::All { usize::MAX } else { 1 };
    Ok(open(bytes, password)?.into_iter().flat_map(|it| it.chain.into_iter().take(count)).collect())
}

pub(super) fn identities(
    bytes: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
) -> Result<Vec<KeyAndChain>, Problem> {
    let entries = open(bytes, password)?.into_iter();
    let keys = entries.filter_map(|entry| Some((entry.protected_key?, entry.chain)));
    let recover = if bytes.starts_with(&[0xce]) { recover_jceks } else { recover };
    any_of(keys.map(|(key, chain)| Ok(KeyAndChain { key: recover(key, key_password)?, chain })))
}

fn recover_jceks(
    protected: &[u8],
    password: Option<&str>,
) -> Result<PrivateKeyDer<'static>, Problem> {
    let key = pbe::unlock(("key", CONVERT), password, |it| pkcs12::decrypt_key(protected, it))?;
    Ok(PrivateKeyDer::Pkcs8(key.into()))
}

/// As in Java, the password only guards the store's integrity, and may be left out.
fn open<'a>(bytes: &'a [u8], password: Option<&str>) -> Result<Vec<JksEntry<'a>>, Problem> {
    let (body, checksum) = bytes.split_last_chunk::<DIGEST>().ok_or(DAMAGED)?;
    let entries = entries(body).ok_or(DAMAGED)?;
    match password.filter(|password| !password.is_empty()) {
        Some(text) if digest(text, &[b"Mighty Aphrodite", body]) != *checksum => {
            Err(wrong_password("store", password))
        }
        _ => Ok(entries),
    }
}

/// Undoes Sun's key protector: a salt, the key under a chain of digests, and a check.
fn recover(protected: &[u8], password: Option<&str>) -> Result<PrivateKeyDer<'static>, Problem> {
    let data = x509::elements(protected).and_then(|mut info| info.pop()).ok_or(DAMAGED)?.value();
    let (&salt, rest) = data.split_first_chunk().ok_or(DAMAGED)?;
    let (masked, &check) = rest.split_last_chunk().ok_or(DAMAGED)?;
    let text = password.unwrap_or_default();
    let masks = std::iter::successors(Some(salt), |last| Some(digest(text, &[last]))).skip(1);
    let key: Vec<u8> = masked.iter().zip(masks.flatten()).map(|(byte, mask)| byte ^ mask).collect();
    if digest(text, &[&key]) != check {
        return Err(wrong_password("key", password));
    }
    Ok(PrivateKeyDer::Pkcs8(key.into()))
}

fn digest(password: &str, parts: &[&[u8]]) -> [u8; DIGEST] {
    let mut hash = Sha1::new();
    password.encode_utf16().for_each(|unit| hash.update(unit.to_be_bytes()));
    parts.iter().for_each(|part| hash.update(part));
    hash.finalize().into()
}

fn entries(mut bytes: &[u8]) -> Option<Vec<JksEntry<'_>>> {
    let (_magic, version) = (number(&mut bytes, 4)?, number(&mut bytes, 4)?);
    let count = number(&mut bytes, 4).filter(|_| matches!(version, 1 | 2))?;
    (0..count).map(|_| entry(&mut bytes, version)).collect()
}

fn entry<'a>(bytes: &mut &'a [u8], version: usize) -> Option<JksEntry<'a>> {
    let (tag, _alias, _date) = (number(bytes, 4)?, sized(bytes, 2)?, bytes.split_off(..8)?);
    let (protected_key, certificates) = match tag {
        1 => (Some(sized(bytes, 4)?), number(bytes, 4)?),
        2 => (None, 1),
        _ => return None,
    };
    let chain = (0..certificates).map(|_| {
        let _type = if version == 2 { sized(bytes, 2)? } else { b"X.509" };
        Some(sized(bytes, 4)?.to_vec().into())
    });
    Some(JksEntry { protected_key, chain: chain.collect::<Option<_>>()? })
}

fn sized<'a>(bytes: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    number(bytes, width).and_then(|length| bytes.split_off(..length))
}

fn number(bytes: &mut &[u8], width: usize) -> Option<usize> {
    bytes.try_get_uint(width).ok().map(|number| number as usize)
}
