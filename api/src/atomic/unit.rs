//! Records that commit together, and the checks that keep a bad unit out of others' transaction.

use kring_engine::io::catch;
use kring_engine::runtime::{admission::Admission, sync::Wakeups};
use kring_engine::time::Time;

use super::outcome::{WriteError, WriteOutcome};
use crate::{Error, ErrorKind, OwnedRecord, Record};

/// What a unit takes besides its records: its entry in the queue, its outcome and its alarm.
const OVERHEAD: usize = 384;

pub struct Unit {
    pub records: Vec<OwnedRecord>,
    /// What it takes of the queue.
    pub size: usize,
    /// Its place in the order of commits.
    pub number: u64,
    pub written_at: Time,
    /// How many transactions that held no other unit were aborted.
    pub failures_alone: u8,
    pub outcome: WriteOutcome,
}

impl Unit {
    /// It takes no more records once it is too large for the queue.
    pub fn new(admission: &Admission, given: impl IntoIterator<Item = OwnedRecord>) -> Self {
        let (settings, mut size) = (&admission.settings, OVERHEAD);
        let fits = |record: &OwnedRecord| {
            size += record.size();
            size <= settings.unit_queue_size
        };
        let records = given.into_iter().take_while(fits).collect();
        let written_at = admission.clock.now();
        let outcome = WriteOutcome::new(admission.process, written_at + settings.delivery_timeout);
        Self { records, size, number: 0, written_at, failures_alone: 0, outcome }
    }

    /// Finds all that the producer would refuse whatever the cluster is like.
    pub fn check(&self, admission: &Admission) -> Result<(), Error> {
        let limit = admission.settings.unit_queue_size;
        if self.size > limit {
            let message = format!(
                "the unit is too large for the writer's queue, {limit} bytes, which is half of \
                 memory_budget"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        self.records.iter().try_for_each(|record| admission.check_alone(&Record::from(record).0))
    }

    /// A record whose topic or partition is not known to be there. It would hold up a transaction.
    pub fn unplaced(&self) -> Option<&OwnedRecord> {
        self.records.iter().find(|record| !record.topic.has(record.partition))
    }

    /// For a unit whose topics were there when it was admitted: why one no longer is.
    pub fn lost_topic(&self) -> Option<Error> {
        let record = self.unplaced()?;
        let topic = record.topic.snapshot();
        topic.error.clone().or_else(|| Some(topic.no_such_partition(record.partition?)))
    }

    /// Runs a custom partitioner, which must not hold up the shard.
    pub fn choose_partitions(&mut self, admission: &Admission) -> Result<(), Error> {
        for record in &mut self.records {
            let chosen = admission.custom_partition(&Record::from(&*record).0)?;
            record.partition = record.partition.or(chosen);
        }
        Ok(())
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        if std::thread::panicking() && self.number > 0 {
            let cause = Error::new(ErrorKind::Internal, "the writer's task panicked");
            let error = WriteError::Fatal { cause, maybe_committed: true };
            self.outcome.set(|| Err(error), &mut Wakeups::default());
        }
        // This may be the shard's thread, where a caller's panic must harm no other unit.
        for record in self.records.drain(..) {
            let _ = catch("the owner of a record's bytes", || drop(record));
        }
    }
}
