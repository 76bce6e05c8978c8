//! Assigns one partition's sequence numbers (KIP-98), and decides when they start again.

use super::message::TxnContext;
use crate::Error;
use crate::protocol::ProducerIdAndEpoch;
use crate::record::header::{BatchSequence, Sequence};

#[derive(Default)]
pub struct PartitionSequences {
    /// That of the next batch.
    pub next: Option<BatchSequence>,
    pub state: SequenceState,
    /// A batch was given up in doubt, and none has been accepted under a later epoch.
    pub may_arrive_late: bool,
    /// Why a batch of this epoch was given up.
    pub gap: Option<Error>,
}

/// Each state after the first holds fresh batches back, and overrides those before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SequenceState {
    #[default]
    Valid,
    /// The batches that have numbers may finish, and then a new epoch or producer id is needed.
    /// So it is when one was given up, since its numbers can be neither reused nor skipped.
    NeedsNewEpoch,
    /// The broker refuses the oldest batch's numbers. What it certainly lacks is numbered afresh.
    Refused,
    /// The topic was made again, so what was sent before is not repeated under its old numbers.
    NewTopic,
}

impl PartitionSequences {
    /// Numbers a batch of so many records. In a transaction, a new epoch starts from zero: under
    /// protocol V2, that is every transaction (KIP-890).
    pub fn assign(&mut self, txn: Option<TxnContext>, records: u32) -> BatchSequence {
        let first = match txn {
            None => self.next.expect("the sequences are valid"),
            Some(TxnContext { identity, .. }) => {
                let from_zero = BatchSequence { identity, sequence: Sequence(0) };
                self.next.filter(|next| next.identity == identity).unwrap_or(from_zero)
            }
        };
        self.next = Some(first.after(records));
        first
    }

    /// Whether to move to the producer's current id. Only a higher epoch of the same id shuts out
    /// a late attempt, so that comes first.
    pub fn should_adopt(&self, current: Option<ProducerIdAndEpoch>) -> bool {
        self.next.is_none_or(|BatchSequence { identity: ours, .. }| {
            !self.may_arrive_late
                && current.is_some_and(|current| current.producer_id != ours.producer_id)
        })
    }

    /// Starts from zero under a new epoch or producer id, unless the epochs are used up. Each
    /// leader judges the epoch alone, so other partitions are not touched (KIP-360).
    pub fn restart(&mut self, current: ProducerIdAndEpoch) -> Option<ProducerIdAndEpoch> {
        let identity = match self.next.filter(|_| !self.should_adopt(Some(current))) {
            Some(BatchSequence { identity: old, .. })
                if old.epoch < ProducerIdAndEpoch::LAST_EPOCH =>
            {
                ProducerIdAndEpoch { epoch: old.epoch + 1, ..old }
            }
            Some(old) if old.identity.producer_id == current.producer_id => return None,
            _ => current,
        };
        self.next = Some(BatchSequence { identity, sequence: Sequence(0) });
        (self.state, self.gap) = (SequenceState::Valid, None);
        Some(identity)
    }
}
