//! A caller's side of one transaction: its lanes, and its result.

use std::mem;
use std::sync::Arc;

use super::commit_outcome::CommitOutcome;
use super::flush_tracker::EndTxnBarrier;
use super::inbox::Mail;
use super::lane::LaneTxn;
use super::lane_group::LaneGroup;
use super::sync::{Ordering::Relaxed, Wakeups};
use super::txn_result::TxnResult;
use crate::txn::TxnMessage;
use crate::txn::offsets::{ConsumedOffsets, GroupMetadata};
use crate::{Error, ErrorKind, Result};

pub struct TxnHandle {
    pub lanes: LaneGroup,
    pub(super) result: Arc<TxnResult>,
}

impl TxnHandle {
    pub(super) fn txn(&self) -> &LaneTxn {
        self.lanes.shared.txn.as_ref().expect("the lanes are a transaction's")
    }

    pub fn outcome(&self) -> CommitOutcome {
        CommitOutcome::new(&self.result)
    }

    /// Input that makes no sense rules out the commit, as a record that fails does.
    pub fn note_offsets(&self, change: impl FnOnce(&mut ConsumedOffsets) -> Result<()>) {
        let admission = &self.lanes.admission;
        if admission.process.is_current() {
            let noted = change(&mut self.result.state.lock().offsets);
            if let Err(cause) = noted {
                admission.inboxes.fail_txn(Some(self.txn()), &cause, &mut Wakeups::default());
            }
        }
    }

    pub fn commit(&self, group: Option<&GroupMetadata>) -> CommitOutcome {
        let outcome = self.outcome();
        self.note_offsets(|offsets| offsets.prepare_commit(group));
        self.end(true, || None, has_ended);
        outcome
    }

    pub fn abort(&self, cause: impl FnOnce() -> Error) {
        self.end(false, || Some(cause()), has_ended);
    }

    /// For the end of the producer, whose cause later sends then give.
    pub(super) fn close(&self, cause: &Error) {
        self.end(false, || Some(cause.clone()), || cause.clone());
        // Another thread may be ending it, and not have closed every lane yet.
        self.lanes.close(cause);
    }

    /// Why it cannot commit, if that is known.
    pub fn first_error(&self) -> Option<Error> {
        self.txn().error.get().cloned()
    }

    /// Whether a shard has taken any of its batches.
    pub fn has_sent(&self) -> bool {
        self.txn().bytes_taken.load(Relaxed) > 0
    }

    /// Only the first call counts. With the lanes closed, a record is either refused or in a batch
    /// that the barrier waits for.
    fn end(
        &self,
        is_commit: bool,
        error: impl FnOnce() -> Option<Error>,
        refusal: impl FnOnce() -> Error,
    ) {
        let (txn, admission) = (self.txn(), &self.lanes.admission);
        if !admission.process.is_current() {
            return;
        }
        let offsets = {
            let mut state = self.result.state.lock();
            state.is_commit |= is_commit;
            if mem::replace(&mut state.is_ending, true) {
                return;
            }
            mem::take(&mut state.offsets.to_commit)
        };
        self.lanes.close(&refusal());
        error().into_iter().for_each(|cause| _ = txn.error.set(cause));
        let end = Box::new(TxnMessage::End { offsets, error: self.first_error() });
        let barrier = EndTxnBarrier { serial: txn.context.serial, batches: self.lanes.barrier() };
        admission.inboxes.post_to_first(Mail::EndTxn(end, barrier));
    }
}

fn has_ended() -> Error {
    Error::new(ErrorKind::Closed, "the transaction has ended")
}
