//! Where a sender gets its batches, and gives them back.

use bytes::Bytes;

use super::batch::{BatchId, ProducerBatch};
use super::delivery::BatchResult;

/// Seals the batch, and tells whether it was full. Those of one accumulator and partition must be
/// taken in the order in which they were opened.
pub type TakeBatch<'a> = dyn FnMut(BatchId) -> (ProducerBatch, bool) + 'a;

pub type EndedBatch = (ProducerBatch, BatchResult);

/// A batch stays with its source, and goes on growing, until it can be sent.
pub trait BatchSource {
    /// Lets `choose` take the batches for one request. An accumulator may be locked until it
    /// returns, so it must be brief and must not log.
    fn take_ready<T>(&mut self, choose: impl FnOnce(&mut TakeBatch<'_>) -> T) -> T;

    /// Takes chunks that were copied out of, for reuse.
    fn recycle(&mut self, chunks: &mut Vec<Bytes>);

    /// Completes the receipts of these batches, and frees their memory. `copies` is the size of
    /// the compressed copies that the sender still holds.
    fn settle(&mut self, batches: impl Iterator<Item = EndedBatch>, copies: usize);
}
