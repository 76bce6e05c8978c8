//! A producer's id and epoch (KIP-98).

use crate::Batch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ProducerIdAndEpoch {
    pub id: i64,
    pub epoch: i16,
}

impl ProducerIdAndEpoch {
    pub const NONE: ProducerIdAndEpoch = ProducerIdAndEpoch { id: -1, epoch: -1 };

    pub fn of(batch: &Batch) -> ProducerIdAndEpoch {
        ProducerIdAndEpoch { id: batch.producer_id, epoch: batch.producer_epoch }
    }
}
