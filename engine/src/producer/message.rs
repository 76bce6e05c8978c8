//! What a sender's partitions are told, and what they report of a transaction.

use std::sync::Arc;

use super::batch::BatchId;
use crate::Error;
use crate::metadata::{MetadataUpdate, TopicPartition};
use crate::protocol::ProducerIdAndEpoch;
use crate::protocol::error_action::Mode;
use crate::record::header::BatchSequence;
use crate::time::Time;

/// All that others know of a transaction. It holds from the begin to the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TxnContext {
    /// Counts from 1.
    pub serial: u64,
    pub identity: ProducerIdAndEpoch,
    pub mode: Mode,
}

/// An accumulator has opened a batch.
#[derive(Clone, Copy)]
pub struct BatchOpened {
    pub tp: TopicPartition,
    pub opened: Time,
    pub leader: i32,
    /// How many of the accumulator's batches for the partition have become full with this.
    pub filled: u8,
    /// The accumulator has had no other for the partition.
    pub is_first: bool,
}

pub enum ProduceMessage {
    BatchOpened(BatchId, BatchOpened, Option<TxnContext>),
    /// Batches that are open now must not linger.
    SendNow,
    Metadata(Arc<MetadataUpdate>),
    /// With `stop_on_failure`, a record failed before it had reached its partition.
    StopPartition(TopicPartition, Error),
    Txn(TxnContext, TxnUpdate),
    /// The process is exiting, so records for a broker that is out of reach fail at once.
    Exiting,
    /// A local producer is being dropped: all that the windows allow is to be sent now.
    LastTurn,
    /// Keyless records are avoiding this broker, and would like to know if it is back.
    Reconnect(i32),
}

/// What decides whose share of the budget pays for a record, and where keyless ones go.
#[derive(Clone, Copy)]
pub enum HealthReport {
    Down(i32),
    Up(i32),
    Throttled(i32, Time),
    /// This leader has refused a batch, which will be sent again.
    Refused(TopicPartition, i32),
    Recovered(TopicPartition),
}

/// From the transaction manager.
pub enum TxnUpdate {
    /// The partitions may be written, by this shard. If another wrote them last, the message goes
    /// there first and collects their next sequences.
    PartitionsAdded {
        shard: usize,
        partitions: Vec<(TopicPartition, Option<BatchSequence>)>,
    },
    /// Why the coordinator has not added partitions yet.
    AddDelayed(Option<Error>),
    AbortableError(Error),
}

/// To the transaction manager.
pub enum TxnReport {
    AddPartitions {
        shard: usize,
        partitions: Vec<TopicPartition>,
    },
    /// So many of those partitions have had their first batch acknowledged.
    FirstBatchesAcknowledged(usize),
    /// The transaction cannot commit, and its epoch must not be used again.
    BatchFailed(Error),
    /// A batch that had been sent has failed, so its partition can go on only under a new epoch.
    SequencesSpent(Error),
}
