//! PEM (KIP-651), however its lines were broken: by LF, CRLF, spaces or a literal `\n`.

use der::oid::ObjectIdentifier;
use der::oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH};
use der::{AnyRef, Decode, Reader, SliceReader, Tag, TagNumber, Tagged};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::entries::{Certificates, KeyAndChain, Problem, wrong_password};
use super::{pbe, pkcs12, x509};
use crate::security::openssl::{self, ADVICE};

pub(super) const BEGIN: &str = "-----BEGIN ";
const TO_PKCS8: &str = "write it again with `openssl pkcs8 -topk8 -v2 aes256`";

pub(super) fn certificates(text: &str) -> Result<Certificates, Problem> {
    let read = |(label, body)| match label {
        "CERTIFICATE" | "X509 CERTIFICATE" => Some(parse("CERTIFICATE", body)),
        "TRUSTED CERTIFICATE" => parse("CERTIFICATE", body).map(unless_rejected).transpose(),
        _ => None,
    };
    blocks(text)?.into_iter().filter_map(read).collect()
}

/// OpenSSL's own form: a certificate, then the purposes that it is trusted and rejected for.
fn unless_rejected(block: CertificateDer<'_>) -> Option<CertificateDer<'static>> {
    let mut reader = SliceReader::new(&block).ok()?;
    let certificate = reader.tlv_bytes().ok()?;
    let serves = |purposes: &AnyRef<'_>| {
        let mut purposes = SliceReader::new(purposes.value()).into_iter().flat_map(|mut list| {
            std::iter::from_fn(move || ObjectIdentifier::decode(&mut list).ok())
        });
        purposes.any(|it| [ID_KP_SERVER_AUTH, ANY_EXTENDED_KEY_USAGE].contains(&it))
    };
    let is_allowed = |list: &AnyRef<'_>| match list.tag() {
        Tag::Sequence => serves(list),
        tag => tag != TagNumber::N0.context_specific(true) || !serves(list),
    };
    let lists = x509::elements(&block[certificate.len()..]).unwrap_or_default();
    lists.iter().all(is_allowed).then(|| certificate.to_vec().into())
}

pub(super) fn identity(text: &str, password: Option<&str>) -> Result<Option<KeyAndChain>, Problem> {
    let key = match blocks(text)?.into_iter().find(|(label, _)| label.ends_with("PRIVATE KEY")) {
        None => return Ok(None),
        Some((_, body)) if body.contains("DEK-Info:") => {
            let key = openssl::decrypt_pem(text, password.unwrap_or_default());
            let old = || format!("its key has OpenSSL's old encryption; {TO_PKCS8}, or {ADVICE}");
            key.ok_or_else(old)?.ok_or_else(|| wrong_password("key", password))?
        }
        Some(("ENCRYPTED PRIVATE KEY", body)) => {
            let encrypted: PrivateKeyDer<'_> = parse("PRIVATE KEY", body)?;
            let decrypt =
                |password: Option<&str>| pkcs12::decrypt_key(encrypted.secret_der(), password);
            PrivateKeyDer::Pkcs8(pbe::unlock(("key", TO_PKCS8), password, decrypt)?.into())
        }
        Some((label @ ("PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY"), body)) => {
            parse(label, body)?
        }
        Some(_) => return Err("its key is not in PKCS#8, PKCS#1 or SEC1 form".into()),
    };
    Ok(Some(KeyAndChain { key, chain: certificates(text)? }))
}

/// The label and body of each. rustls would skip a block on one line, or with a label it lacks.
fn blocks(text: &str) -> Result<Vec<(&str, &str)>, Problem> {
    let blocks = text.split(BEGIN).skip(1).map(|block| {
        let (label, rest) = block.split_once("-----")?;
        Some((label, rest.split_once(&format!("-----END {label}"))?.0))
    });
    blocks.collect::<Option<_>>().ok_or("a PEM block has no END line: is it cut short?".into())
}

fn parse<T: PemObject>(label: &str, body: &str) -> Result<T, Problem> {
    let body = body.replace("\\n", "").replace("\\r", "").replace(char::is_whitespace, "");
    let block = format!("{BEGIN}{label}-----\n{body}\n-----END {label}-----");
    // The library's error quotes a byte of the key.
    T::from_pem_slice(block.as_bytes()).or(Err("a PEM block is not valid base64".into()))
}
