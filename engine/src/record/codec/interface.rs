//! What a codec does, and the simplest one.

use bytes::Bytes;

pub trait Codec: Send {
    fn compress(&mut self, parts: &[Bytes]) -> &[u8];
}

/// Joins the parts, and compresses nothing.
#[derive(Default)]
pub struct Concatenate(Vec<u8>);

impl Codec for Concatenate {
    fn compress(&mut self, parts: &[Bytes]) -> &[u8] {
        self.0.clear();
        parts.iter().for_each(|part| self.0.extend_from_slice(part));
        &self.0
    }
}
