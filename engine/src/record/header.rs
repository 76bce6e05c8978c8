//! The batch header. It is written apart from the records, so that no buffer is ever patched.

use bytes::{BufMut, Bytes};

use super::body::Span;
use crate::protocol::ProducerIdAndEpoch;

pub const HEADER_LEN: usize = 61;
pub const TRANSACTIONAL: i16 = 0x10;
const CRC_END: usize = 21;

/// The number of a record among those of one producer and partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sequence(pub i32);

impl Sequence {
    /// After 2^31 - 1 comes 0.
    pub fn after(self, records: u32) -> Self {
        Self(self.0.wrapping_add_unsigned(records) & i32::MAX)
    }
}

/// What lets a broker recognise a batch that it already has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchSequence {
    pub identity: ProducerIdAndEpoch,
    pub sequence: Sequence,
}

impl BatchSequence {
    pub fn after(self, records: u32) -> Self {
        Self { sequence: self.sequence.after(records), ..self }
    }
}

/// `payload` is the records as sent, compressed or not. There is no sequence without idempotence.
pub fn encode(
    span: &Span,
    attributes: i16,
    first: Option<BatchSequence>,
    payload: &[Bytes],
) -> [u8; HEADER_LEN] {
    let payload_len: usize = payload.iter().map(Bytes::len).sum();
    let BatchSequence { identity, sequence } = first
        .unwrap_or(BatchSequence { identity: ProducerIdAndEpoch::NONE, sequence: Sequence(-1) });
    let mut header = [0; HEADER_LEN];
    let mut rest = &mut header[..];
    rest.put_i64(0); // base offset
    rest.put_i32((HEADER_LEN - 12 + payload_len) as i32);
    rest.put_i32(-1); // leader epoch
    rest.put_i8(2); // magic
    rest.put_u32(0); // CRC, below
    rest.put_i16(attributes);
    rest.put_u32(span.count - 1);
    rest.put_i64(span.base_timestamp);
    rest.put_i64(span.max_timestamp);
    rest.put_i64(identity.producer_id);
    rest.put_i16(identity.epoch);
    rest.put_i32(sequence.0);
    rest.put_u32(span.count);
    let crc = crc32c::crc32c(&header[CRC_END..]);
    let crc = payload.iter().fold(crc, |crc, part| crc32c::crc32c_append(crc, part));
    header[CRC_END - 4..CRC_END].copy_from_slice(&crc.to_be_bytes());
    header
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_wrap_to_zero_in_mid_batch() {
        assert_eq!(Sequence(i32::MAX).after(1), Sequence(0));
        assert_eq!(Sequence(i32::MAX - 2).after(10), Sequence(7));
    }
}
