//! What was sent, against what is read back. It costs up to three bits for each record.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use crate::result::Verification;

pub const HEADER: &str = "kring-bench";

/// The value of a record's header: which load and stream it belongs to, and its place there.
///
/// A stream is one lane of one producer, so its records are in order within a partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RecordId {
    pub load: u64,
    pub stream: u32,
    pub serial: u64,
}

impl RecordId {
    pub const LEN: usize = 20;

    pub fn encode(self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..8].copy_from_slice(&self.load.to_be_bytes());
        bytes[8..12].copy_from_slice(&self.stream.to_be_bytes());
        bytes[12..].copy_from_slice(&self.serial.to_be_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (load, rest) = bytes.split_first_chunk()?;
        let (stream, serial) = rest.split_first_chunk()?;
        Some(Self {
            load: u64::from_be_bytes(*load),
            stream: u32::from_be_bytes(*stream),
            serial: u64::from_be_bytes(serial.try_into().ok()?),
        })
    }
}

/// One stream's records. Each must be read exactly once, unless it is noted otherwise.
#[derive(Default)]
pub struct SentLog {
    pub sent: u64,
    absent: FixedBitSet,
    optional: FixedBitSet,
    seen: FixedBitSet,
}

impl SentLog {
    /// Aborted, or not written.
    pub fn expect_absent(&mut self, serials: Range<u64>) {
        serials.for_each(|serial| self.absent.grow_and_insert(serial as usize));
    }

    /// Maybe written.
    pub fn allow_absent(&mut self, serials: Range<u64>) {
        serials.for_each(|serial| self.optional.grow_and_insert(serial as usize));
    }

    fn expected(&self) -> impl Iterator<Item = u64> {
        (0..self.sent).filter(|&serial| {
            !self.absent.contains(serial as usize) && !self.optional.contains(serial as usize)
        })
    }
}

/// Checks the records of one load as they are read.
pub struct Checker {
    load: u64,
    sent_logs: Vec<SentLog>,
    found: Verification,
}

/// The highest serial of each stream that one partition has shown so far.
#[derive(Default)]
pub struct HighestSerials(Vec<u64>);

impl Checker {
    /// The sent logs are in the order of their streams.
    pub fn new(load: u64, sent_logs: Vec<SentLog>) -> Self {
        Self { load, sent_logs, found: Verification::default() }
    }

    /// Records of other loads are ignored.
    pub fn read(&mut self, id: RecordId, highest: &mut HighestSerials) {
        let stream = id.stream as usize;
        highest.0.resize(self.sent_logs.len(), 0);
        let ours = |sent_log: &&mut SentLog| id.load == self.load && id.serial < sent_log.sent;
        let Some(sent_log) = self.sent_logs.get_mut(stream).filter(ours) else { return };
        self.found.read += 1;
        if sent_log.seen.contains(id.serial as usize) {
            self.found.duplicated += 1;
            return;
        }
        sent_log.seen.grow_and_insert(id.serial as usize);
        self.found.aborted_visible += u64::from(sent_log.absent.contains(id.serial as usize));
        self.found.reordered += u64::from(id.serial < highest.0[stream]);
        highest.0[stream] = highest.0[stream].max(id.serial);
    }

    pub fn verification(&self) -> Verification {
        let mut found = self.found;
        for sent_log in &self.sent_logs {
            for serial in sent_log.expected() {
                found.expected += 1;
                found.lost += u64::from(!sent_log.seen.contains(serial as usize));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of six records, 4 was aborted and 5 is in doubt. Gives lost, duplicated, reordered, visible.
    fn faults(partitions: &[&[u64]]) -> [u64; 4] {
        let mut sent_log = SentLog { sent: 6, ..SentLog::default() };
        sent_log.expect_absent(4..5);
        sent_log.allow_absent(5..6);
        let mut checker = Checker::new(9, vec![sent_log]);
        for serials in partitions {
            let mut highest = HighestSerials::default();
            for &serial in *serials {
                for (load, stream) in [(9, 0), (8, 0), (9, 1)] {
                    let id = RecordId::decode(&RecordId { load, stream, serial }.encode()).unwrap();
                    checker.read(id, &mut highest);
                }
            }
        }
        let found = checker.verification();
        assert_eq!(found.expected, 4);
        [found.lost, found.duplicated, found.reordered, found.aborted_visible]
    }

    #[test]
    fn each_fault_is_counted_as_itself() {
        assert_eq!(faults(&[&[1, 3], &[0, 2]]), [0, 0, 0, 0]);
        assert_eq!(faults(&[&[0, 1, 2, 3, 5]]), [0, 0, 0, 0]);
        assert_eq!(faults(&[&[0, 3]]), [2, 0, 0, 0]);
        assert_eq!(faults(&[&[0, 1, 0, 2], &[2, 3]]), [0, 2, 0, 0]);
        assert_eq!(faults(&[&[2, 3, 0, 1]]), [0, 0, 2, 0]);
        assert_eq!(faults(&[&[0, 1, 2, 3, 4]]), [0, 0, 0, 1]);
    }
}
