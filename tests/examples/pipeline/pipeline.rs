//! One transaction for each batch of input, and what to do about every way that it can end.

use kring::{CommitError, Transaction, TransactionalProducer};
use rdkafka::Message;
use rdkafka::message::OwnedMessage;

use super::input::Input;

pub type Error = Box<dyn std::error::Error + Send + Sync>;

pub struct Pipeline {
    pub input: Input,
    pub producer: TransactionalProducer,
}

/// What became of a batch. Unless it was committed, it is read again, here or by another instance.
#[derive(Debug)]
pub enum Outcome {
    /// There was nothing to process.
    Idle,
    Committed,
    /// A record failed, or the consumer's partitions have gone to another.
    Aborted(kring::Error),
    /// `process` failed.
    Dropped(Error),
}

impl Pipeline {
    /// Gives the next batch to `process`, and commits what that sends together with the batch's
    /// offsets. After an error, stop this instance: its successor starts from the group's offsets.
    pub fn step(
        &self,
        process: impl FnOnce(&Transaction, &[OwnedMessage]) -> Result<(), Error>,
    ) -> Result<Outcome, Error> {
        // Before the poll, so that a rewind is used while the partitions are as they were. Nothing
        // is in the transaction yet, so a rebalance during the poll finds nothing to end.
        let transaction = self.begin()?;
        let batch = self.input.poll()?;
        if batch.is_empty() {
            // An empty transaction sends nothing.
            transaction.commit().wait()?;
            return Ok(Outcome::Idle);
        }
        for record in &batch {
            transaction.consumed(record.topic(), record.partition().try_into()?, record.offset());
        }
        // Nothing polls from here to the commit, so this is the generation that read the batch.
        let Some(group) = self.input.group()? else {
            self.input.rewind(&transaction.abort().wait()?)?;
            return Ok(Outcome::Idle);
        };
        if let Err(error) = process(&transaction, &batch) {
            // Dropping the transaction aborts it, and the next `begin` gives the rewind.
            return Ok(Outcome::Dropped(error));
        }
        self.settle(transaction.commit_with(&group).wait())
    }

    fn begin(&self) -> Result<Transaction, Error> {
        loop {
            match self.producer.begin().wait() {
                Ok(transaction) => return Ok(transaction),
                Err(CommitError::Busy { .. }) => {}
                Err(last_ending) => drop(self.settle(Err(last_ending))?),
            }
        }
    }

    fn settle(&self, mut ending: Result<(), CommitError>) -> Result<Outcome, Error> {
        // It may have committed, so neither rewind nor go on.
        if let Err(CommitError::Unknown { outcome, .. }) = ending {
            ending = outcome.wait();
        }
        match ending {
            Ok(()) => Ok(Outcome::Committed),
            Err(CommitError::Aborted { cause, rewind, .. }) => {
                self.input.rewind(&rewind)?;
                Ok(Outcome::Aborted(cause))
            }
            // Even if it may have committed, the group's offsets agree with the output.
            Err(fatal) => Err(fatal.into()),
        }
    }
}
