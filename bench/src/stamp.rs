//! The header that tells a reader when its record was planned.

pub const HEADER: &str = "kring";

const TIME_BITS: u32 = 48;
const VALUE_LEN: usize = 8;
/// The header as a record holds it, up to its value: each length is a zigzag varint.
const PREFIX: &[u8; 7] = b"\x0akring\x10";
/// What the header adds to a record.
pub const SIZE: usize = PREFIX.len() + VALUE_LEN;

/// Makes and reads the stamps of one load: 16 bits that tell it from other loads, and then the low
/// 48 bits of the microseconds since 1970.
#[derive(Clone, Copy)]
pub struct Stamps {
    pub tag: u16,
    /// When the load started, in microseconds since 1970.
    pub start: u64,
}

impl Stamps {
    /// For a record that is due so many nanoseconds after the start.
    #[inline]
    pub fn value(self, due: u64) -> [u8; VALUE_LEN] {
        let time = (self.start + due / 1000) & ((1 << TIME_BITS) - 1);
        (u64::from(self.tag) << TIME_BITS | time).to_be_bytes()
    }

    /// When a record of this load was due, in microseconds after the start. Another worker's may be
    /// before it. The stamp is the last header, so the rest of the record needs no decoding.
    #[inline]
    pub fn due_of(self, record: &[u8]) -> Option<i64> {
        let (rest, value) = record.split_last_chunk::<VALUE_LEN>()?;
        let value = u64::from_be_bytes(*value);
        let is_ours = rest.ends_with(PREFIX) && value >> TIME_BITS == u64::from(self.tag);
        let spare = u64::BITS - TIME_BITS;
        is_ours.then(|| (value.wrapping_sub(self.start) << spare) as i64 >> spare)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_is_read_by_its_own_load_on_either_side_of_the_wrap() {
        let stamps = Stamps { tag: 7, start: (6 << TIME_BITS) - 5 };
        let record = [b"value".as_slice(), PREFIX, &stamps.value(12_999)].concat();
        assert_eq!(stamps.due_of(&record), Some(12));
        assert_eq!(Stamps { start: stamps.start + 20, ..stamps }.due_of(&record), Some(-8));
        assert_eq!(Stamps { tag: 8, ..stamps }.due_of(&record), None);
        assert_eq!(stamps.due_of(&record[6..]), None);
    }
}
