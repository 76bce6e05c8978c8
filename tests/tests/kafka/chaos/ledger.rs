//! What a producer said of each record, held against what the Java consumer finds.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::ops::Range;

use kring_tests::kafka::{Isolation, Java};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reported {
    At { partition: u32, offset: Option<i64> },
    Absent,
    Unknown,
}

/// Records are numbered in the order of sending, and a record's value is its number.
#[derive(Default)]
pub struct Ledger {
    pub reported: Vec<Reported>,
    /// Transactions with no known outcome, which must still be all or nothing.
    pub doubtful: Vec<Range<usize>>,
    /// How often each error was reported.
    pub errors: BTreeMap<String, u64>,
}

impl Ledger {
    pub fn value(number: usize) -> String {
        format!("{number:040}")
    }

    pub fn note(&mut self, error: &impl Debug) {
        *self.errors.entry(format!("{error:?}")).or_default() += 1;
    }

    /// Gives the number of records in the log.
    pub fn audit(&self, java: &Java, topic: &str) -> usize {
        let mut found = vec![false; self.reported.len()];
        let mut latest = HashMap::new();
        java.read_each(topic, Isolation::Committed, |record| {
            let number: usize = record.text().parse().unwrap();
            let (partition, offset) = (record.partition, record.offset);
            let about = || format!("record {number} at {topic}-{partition}, offset {offset},");
            assert!(!found[number], "{} is a duplicate", about());
            found[number] = true;
            let before = latest.insert(partition, number);
            assert!(before < Some(number), "{} follows record {before:?}", about());
            let reported = self.reported[number];
            let truths = [Reported::At { partition, offset: Some(offset) }, Reported::Unknown];
            assert!(truths.contains(&reported), "{} was reported as {reported:?}", about());
        });
        for (number, reported) in self.reported.iter().enumerate() {
            let lost = matches!(reported, Reported::At { .. }) && !found[number];
            assert!(!lost, "record {number} of {topic} is lost: {reported:?}");
        }
        for numbers in &self.doubtful {
            let torn = found[numbers.clone()].iter().any(|each| *each != found[numbers.start]);
            assert!(!torn, "the transaction of records {numbers:?} of {topic} is torn");
        }
        found.iter().filter(|found| **found).count()
    }
}
