//! PEM, however its lines were broken: by LF, CRLF, spaces or a literal `\n`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Identity, Problem};

struct Block<'a> {
    label: &'a str,
    body: &'a str,
}

pub(super) fn certificates(bytes: &[u8]) -> Result<Vec<CertificateDer<'static>>, Problem> {
    blocks(&String::from_utf8_lossy(bytes))?
        .iter()
        .filter(|block| matches!(block.label, "CERTIFICATE" | "X509 CERTIFICATE"))
        .map(|block| block.decode().map(CertificateDer::from))
        .collect()
}

pub(super) fn identity(bytes: &[u8]) -> Result<Option<Identity>, Problem> {
    let text = String::from_utf8_lossy(bytes);
    let Some(block) = blocks(&text)?.into_iter().find(|b| b.label.ends_with("PRIVATE KEY")) else {
        return Ok(None);
    };
    let key = match block.label {
        "PRIVATE KEY" => PrivateKeyDer::Pkcs8(block.decode()?.into()),
        "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(block.decode()?.into()),
        "EC PRIVATE KEY" => PrivateKeyDer::Sec1(block.decode()?.into()),
        _ => return Err("its key is not in PKCS#8, PKCS#1 or SEC1 form".into()),
    };
    Ok(Some(Identity { key, chain: certificates(bytes)? }))
}

fn blocks(text: &str) -> Result<Vec<Block<'_>>, Problem> {
    let blocks = text.split("-----BEGIN ").skip(1).map(|block| {
        let (label, rest) = block.split_once("-----")?;
        let (body, end) = rest.split_once("-----END ")?;
        end.starts_with(label).then_some(Block { label, body })
    });
    blocks.collect::<Option<_>>().ok_or("a PEM block has no END line: is it cut short?".into())
}

impl Block<'_> {
    fn decode(&self) -> Result<Vec<u8>, Problem> {
        let mut digits = self.body.replace("\\n", "").replace("\\r", "");
        digits.retain(|c| !c.is_whitespace());
        BASE64.decode(digits).map_err(|_| "a PEM block is not valid base64".into())
    }
}
