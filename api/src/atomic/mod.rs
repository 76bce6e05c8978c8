//! Group commit: units from many callers share each transaction.
//!
//! A `Writing` checks its unit and puts it in the `UnitQueue`. The `Committer` is a loop over the
//! public transactional API, which the producer's first shard runs in its turns.

mod committer;
mod outcome;
mod queue;
mod refusals;
mod unit;
mod writer;
mod writing;

pub use outcome::{WriteError, WriteOutcome};
pub use writer::AtomicWriter;
pub use writing::Writing;
