//! The header that tells a reader when its record was planned.

pub const HEADER: &str = "kring";

const VALUE_LEN: usize = 8;
/// The header as a record holds it, up to its value: each length is a zigzag varint.
const PREFIX: &[u8; 7] = b"\x0akring\x10";
/// What the header adds to a record.
pub const SIZE: usize = PREFIX.len() + VALUE_LEN;
/// An hour, in microseconds. Another worker may have started earlier, or have a clock that is ahead.
const MARGIN: i64 = 3_600_000_000;

/// Makes and reads the stamps of one load: its id plus the microseconds since 1970, wrapping.
///
/// Less this load's id, the stamp of another load is a random time within 580,000 years.
#[derive(Clone, Copy)]
pub struct Stamps {
    at_start: u64,
}

impl Stamps {
    /// The load starts so many microseconds after 1970.
    pub fn new(id: u64, start: u64) -> Self {
        Self { at_start: id.wrapping_add(start) }
    }

    /// For a record that is due so many nanoseconds after the start.
    #[inline]
    pub fn value(self, due: u64) -> [u8; VALUE_LEN] {
        self.at_start.wrapping_add(due / 1000).to_be_bytes()
    }

    /// When a record was due, if it is of this load. That and `now` are in microseconds after the
    /// start. The stamp is the last header, so the rest of the record needs no decoding.
    #[inline]
    pub fn due_of(self, record: &[u8], now: i64) -> Option<i64> {
        let (rest, value) = record.split_last_chunk::<VALUE_LEN>()?;
        let due = u64::from_be_bytes(*value).wrapping_sub(self.at_start) as i64;
        (rest.ends_with(PREFIX) && (-MARGIN..=now + MARGIN).contains(&due)).then_some(due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(stamps: Stamps, due: u64) -> Vec<u8> {
        [b"value".as_slice(), PREFIX, &stamps.value(due)].concat()
    }

    #[test]
    fn a_stamp_is_read_by_its_own_load_on_either_side_of_the_wrap() {
        let stamps = |start| Stamps::new(u64::MAX - 104, start);
        let record = record(stamps(100), 12_999);
        assert_eq!(stamps(100).due_of(&record, 0), Some(12));
        assert_eq!(stamps(120).due_of(&record, 0), Some(-8));
        assert_eq!(stamps(100).due_of(&record[6..], 0), None);
    }

    #[test]
    fn a_stamp_is_read_however_long_the_load_and_its_backlog() {
        let (stamps, year) = (Stamps::new(7, 100), 365 * 24 * MARGIN);
        for due in [0, year] {
            assert_eq!(stamps.due_of(&record(stamps, due as u64 * 1000), year), Some(due));
        }
    }

    #[test]
    fn none_of_a_million_other_loads_passes_for_this_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut load = || Stamps::new(random.u64(..), 100);
        let ours = load();
        let mistaken = (0..1_000_000).filter(|_| ours.due_of(&record(load(), 0), MARGIN).is_some());
        assert_eq!(mistaken.count(), 0);
    }
}
