//! What the transaction manager is told, and what it tells others.

use super::offsets::GroupOffsets;
use crate::metrics::Measurement;
use crate::producer::message::{TxnContext, TxnReport, TxnUpdate};
use crate::{Error, Result};

pub enum TxnMessage {
    Report(TxnReport),
    /// From a caller: a record or its input was refused.
    AbortableError(Error),
    /// No further record is admitted. It commits, with these offsets, unless it has an error.
    End {
        offsets: Vec<GroupOffsets>,
        error: Option<Error>,
    },
    /// Follows `End` once every batch is settled, and every report of those has been passed on.
    Drained,
    /// The next transaction is to have a new epoch, so that idle topics' sequences can be dropped.
    RaiseEpoch,
}

pub enum TxnOutput {
    Status(TxnStatus),
    ToShard(usize, TxnContext, TxnUpdate),
    RefreshMetadata(u32),
    Measured(Measurement),
}

/// For callers. All but the first are about the transaction that began last.
pub enum TxnStatus {
    /// The next transaction may begin.
    Ready(TxnContext),
    AbortableError(Error),
    /// Whether a commit has been sent, and not refused for certain.
    CommitInDoubt(bool),
    /// Such a commit has had no answer in time. It is still being repeated.
    CommitOverdue(Error),
    /// It will abort, for this cause, but the coordinator has not answered in time.
    AbortOverdue(Error),
    /// It has committed, or has aborted for this cause.
    Ended(Result<()>),
}
