//! PEM, however its lines were broken: by LF, CRLF, spaces or a literal `\n`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rustls::pki_types::PrivateKeyDer;

use super::{Certificates, KeyAndChain, Problem, pkcs12};

const BEGIN: &str = "-----BEGIN ";

struct PemBlock<'a> {
    label: &'a str,
    body: &'a str,
}

/// The bytes as text, if they hold PEM. Without its NULs, UTF-16 from PowerShell is ASCII.
pub(super) fn text(bytes: &[u8]) -> Option<String> {
    Some(String::from_utf8_lossy(bytes).replace('\0', "")).filter(|text| text.contains(BEGIN))
}

pub(super) fn certificates(text: &str) -> Result<Certificates, Problem> {
    blocks(text)?
        .iter()
        .filter(|block| matches!(block.label, "CERTIFICATE" | "X509 CERTIFICATE"))
        .map(|block| block.decode().map(Into::into))
        .collect()
}

pub(super) fn identity(text: &str, password: Option<&str>) -> Result<Option<KeyAndChain>, Problem> {
    let Some(block) = blocks(text)?.into_iter().find(|b| b.label.ends_with("PRIVATE KEY")) else {
        return Ok(None);
    };
    let key = match block.label {
        _ if block.body.contains("DEK-Info:") => {
            return Err(format!("its key has OpenSSL's old encryption; {TO_PKCS8}"));
        }
        "PRIVATE KEY" => PrivateKeyDer::Pkcs8(block.decode()?.into()),
        "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(block.decode()?.into()),
        "EC PRIVATE KEY" => PrivateKeyDer::Sec1(block.decode()?.into()),
        "ENCRYPTED PRIVATE KEY" => pkcs12::decrypt_key(&block.decode()?, password)?,
        _ => return Err("its key is not in PKCS#8, PKCS#1 or SEC1 form".into()),
    };
    Ok(Some(KeyAndChain { key, chain: certificates(text)? }))
}

pub(super) const TO_PKCS8: &str = "write it again with `openssl pkcs8 -topk8 -v2 aes256`";

fn blocks(text: &str) -> Result<Vec<PemBlock<'_>>, Problem> {
    let blocks = text.split(BEGIN).skip(1).map(|block| {
        let (label, rest) = block.split_once("-----")?;
        let (body, end) = rest.split_once("-----END ")?;
        end.starts_with(label).then_some(PemBlock { label, body })
    });
    blocks.collect::<Option<_>>().ok_or("a PEM block has no END line: is it cut short?".into())
}

impl PemBlock<'_> {
    fn decode(&self) -> Result<Vec<u8>, Problem> {
        let mut digits = self.body.replace("\\n", "").replace("\\r", "");
        digits.retain(|c| !c.is_whitespace());
        BASE64.decode(digits).map_err(|_| "a PEM block is not valid base64".into())
    }
}
