//! PEM (KIP-651), however its lines were broken: by LF, CRLF, spaces or a literal `\n`.

use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::entries::{Certificates, KeyAndChain, Problem};
use super::{pbe, pkcs12};

pub(super) const BEGIN: &str = "-----BEGIN ";
const TO_PKCS8: &str = "write it again with `openssl pkcs8 -topk8 -v2 aes256`";

pub(super) fn certificates(text: &str) -> Result<Certificates, Problem> {
    let blocks = blocks(text)?.into_iter();
    let blocks = blocks.filter(|(label, _)| matches!(*label, "CERTIFICATE" | "X509 CERTIFICATE"));
    blocks.map(|(_, body)| parse("CERTIFICATE", body)).collect()
}

pub(super) fn identity(text: &str, password: Option<&str>) -> Result<Option<KeyAndChain>, Problem> {
    let key = match blocks(text)?.into_iter().find(|(label, _)| label.ends_with("PRIVATE KEY")) {
        None => return Ok(None),
        Some((_, body)) if body.contains("DEK-Info:") => {
            return Err(format!("its key has OpenSSL's old encryption; {TO_PKCS8}"));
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
