//! Cuts a connection's bytes into replies.

use bytes::{Buf, Bytes, BytesMut};

use crate::{Error, ErrorKind, Result};

const PREFIX: usize = 4;
/// Every reply has a correlation id.
const MIN_FRAME: usize = 4;
const MAX_FRAME: usize = 64 << 20;
/// The buffer that a larger frame needed is not kept.
const KEPT_BUFFER: usize = 256 << 10;

/// Grows as bytes arrive, never because a length prefix says so.
#[derive(Debug, Default)]
pub struct Frames {
    buffer: BytesMut,
}

impl Frames {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The next whole reply, without its length prefix. After an error, close the connection.
    #[allow(clippy::should_implement_trait, reason = "`None` is not the end: more may be pushed")]
    pub fn next(&mut self) -> Result<Option<Bytes>> {
        let Some(&prefix) = self.buffer.first_chunk() else { return Ok(None) };
        let length = self.length(prefix)?;
        if self.buffer.len() - PREFIX < length {
            return Ok(None);
        }
        self.buffer.advance(PREFIX);
        let frame = self.buffer.split_to(length).freeze();
        if length > KEPT_BUFFER {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(Some(frame))
    }

    fn length(&self, prefix: [u8; PREFIX]) -> Result<usize> {
        let length = u32::from_be_bytes(prefix) as usize;
        let not_kafka = |what: &str| {
            let advice = "check that this is the host and port of a Kafka listener";
            Error::new(ErrorKind::Protocol, format!("{what}; {advice}"))
        };
        match &prefix {
            // A TLS alert or handshake record, of version 3.x.
            [0x15 | 0x16, 3, 0..=4, _] => Err(Error::new(
                ErrorKind::Tls,
                "the server answered in TLS, but this connection is plaintext; \
                 turn TLS on (security.protocol SSL or SASL_SSL), or use a plaintext port",
            )),
            b"HTTP" => Err(not_kafka("the server answered in HTTP, as a proxy or registry would")),
            _ if (MIN_FRAME..=MAX_FRAME).contains(&length) => Ok(length),
            _ if prefix.iter().all(|byte| byte.is_ascii_graphic() || *byte == b' ') => {
                let text = prefix.escape_ascii();
                Err(not_kafka(&format!("the server answered in text that starts \"{text}\"")))
            }
            _ => Err(not_kafka(&format!(
                "the server announced a reply of {length} bytes, outside the limits of \
                 {MIN_FRAME} to {MAX_FRAME}"
            ))),
        }
    }
}
