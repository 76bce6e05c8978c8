//! What every request and reply has in common.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;

use super::{ApiKey, Header, Reader, Writer};
use crate::{Error, Result};

/// A request that is encoded whole. Produce is not: see [`super::ProduceWriter`].
pub trait Request {
    const KEY: ApiKey;
    /// The versions that `encode` and `decode` speak.
    const VERSIONS: RangeInclusive<i16>;
    type Reply;

    /// Writes the body, up to its closing tags.
    fn encode(&self, version: i16, writer: &mut Writer);

    /// Reads the reply's body, its closing tags included.
    fn decode(version: i16, reader: &mut Reader<'_>) -> Result<Self::Reply>;
}

/// A reply, and how long the broker will not read its connection (KIP-219).
pub type Throttled<T> = (T, Duration);

/// A whole request, with its length prefix.
pub fn frame<R: Request>(request: &R, header: Header<'_>) -> Bytes {
    let flexible = R::KEY.is_flexible(header.version);
    let mut writer = Writer::request(R::KEY as i16, flexible, header, 256);
    request.encode(header.version, &mut writer);
    writer.no_tags();
    writer.into_frame(0)
}

/// As [`frame`], for a request of any API whose body is already encoded.
pub fn raw_frame(api_key: i16, flexible: bool, header: Header<'_>, body: &[u8]) -> Bytes {
    let mut writer = Writer::request(api_key, flexible, header, 64 + body.len());
    writer.raw(body);
    writer.into_frame(0)
}

/// The correlation id of a reply. Here and below, `frame` is what follows the length prefix.
pub fn correlation(frame: &[u8]) -> Result<i32> {
    Reader::new(frame, false).i32()
}

/// The reply to a request that was sent at `version`.
pub fn decode<R: Request>(version: i16, frame: &[u8]) -> Result<Throttled<R::Reply>> {
    decode_reply(R::KEY, version, frame, R::decode)
}

pub(super) fn decode_reply<T>(
    key: ApiKey,
    version: i16,
    frame: &[u8],
    body: fn(i16, &mut Reader<'_>) -> Result<T>,
) -> Result<Throttled<T>> {
    // The header of ApiVersions never has tags, so that any client can read it (KIP-511).
    let tagged_header = key.is_flexible(version) && key != ApiKey::ApiVersions;
    Reader::reply(frame, tagged_header)
        .and_then(|mut reader| {
            reader.set_flexible(key.is_flexible(version));
            let reply = body(version, &mut reader)?;
            let is_owed = key.is_throttled_by_client(version);
            Ok((reply, if is_owed { reader.throttle } else { Duration::ZERO }))
        })
        .map_err(|error| Error::new(error.kind(), format!("{key:?} v{version}: {error}")))
}
