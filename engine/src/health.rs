//! What a producer tells a probe.

use crate::Error;

/// How a producer stands, as far as it knows without asking.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProducerState {
    /// It takes records, and some broker answered when one was last asked.
    #[default]
    Ready,
    /// No broker answers. It still takes records, and keeps trying.
    #[non_exhaustive]
    Unreachable {
        /// Why the attempts failed.
        cause: Error,
    },
    /// It takes no more records: it is fenced, not authorised or closed.
    #[non_exhaustive]
    Finished {
        /// The first thing that ended it.
        cause: Error,
    },
}

impl ProducerState {
    pub(crate) const NAMES: [&str; 3] = ["ready", "unreachable", "finished"];

    /// A stable name, for metrics and probes: `ready`, `unreachable` or `finished`.
    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Ready => 0,
            Self::Unreachable { .. } => 1,
            Self::Finished { .. } => 2,
        }]
    }

    /// Why it is not ready.
    pub fn cause(&self) -> Option<&Error> {
        match self {
            Self::Ready => None,
            Self::Unreachable { cause } | Self::Finished { cause } => Some(cause),
        }
    }
}

/// What a check that succeeded has learnt of the transactional id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ownership {
    /// The coordinator has this producer's id and epoch.
    Ours,
    /// The coordinator cannot tell. It lacks DescribeTransactions, or the open transaction has
    /// outlived its timeout, whose abort looks like a successor's.
    Unknown,
}
