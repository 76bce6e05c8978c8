//! The two messages that carry a SASL login (KIP-152). Those that hold tokens are not `Debug`.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{ApiKey, Code, Reader, Request, Writer, printable};
use crate::Result;

const MAX_MECHANISMS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct SaslHandshake<'a> {
    pub mechanism: &'a str,
}

impl Request for SaslHandshake<'_> {
    const KEY: ApiKey = ApiKey::SaslHandshake;
    const VERSIONS: RangeInclusive<i16> = 1..=1;
    type Reply = SaslHandshakeReply;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.string(self.mechanism);
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        let code = reader.code()?;
        let offered = reader.array(Reader::string)?.into_iter().take(MAX_MECHANISMS);
        Ok(SaslHandshakeReply {
            code,
            mechanisms: offered.map(|name| printable(name.as_bytes())).collect(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SaslHandshakeReply {
    pub code: Code,
    /// The first 16 that the listener offers, fit to print.
    pub mechanisms: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct SaslAuthenticate<'a> {
    pub bytes: &'a [u8],
}

impl Request for SaslAuthenticate<'_> {
    const KEY: ApiKey = ApiKey::SaslAuthenticate;
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    type Reply = SaslAuthenticateReply;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.bytes(self.bytes);
    }

    fn decode(version: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        let (code, message) = (reader.code()?, reader.string_bytes()?.unwrap_or_default().to_vec());
        let bytes = reader.nullable_bytes()?.unwrap_or_default().to_vec();
        let lifetime_ms = if version >= 1 { reader.i64()? } else { 0 };
        reader.skip_tags()?;
        let lifetime = (lifetime_ms > 0).then(|| Duration::from_millis(lifetime_ms as u64));
        Ok(SaslAuthenticateReply { code, message, bytes, lifetime })
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct SaslAuthenticateReply {
    pub code: Code,
    /// As it came: a token that it echoes could not be found once the text was cut short.
    pub message: Vec<u8>,
    pub bytes: Vec<u8>,
    /// How long the login lasts (KIP-368), or `None` if it does not expire.
    pub lifetime: Option<Duration>,
}
