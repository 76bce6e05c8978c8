//! A sender with open batches of its own.

use std::sync::Arc;

use kring_engine::runtime::{failures::Failures, flush::Reporter, lane};

use crate::running::Running;
use crate::{Error, Flush, Receipt, Record, Sending};

crate::debug_by_name!(Lane);

/// A sender with its own open batches and its own lock. Give each busy thread one.
///
/// Records of one lane reach each partition in the order in which they were admitted. There is no
/// order between lanes. Clones share the lane.
#[derive(Clone)]
pub struct Lane {
    pub(crate) lane: Arc<lane::Lane>,
    pub(crate) running: Arc<Running>,
    pub(crate) reporter: Reporter,
}

impl Lane {
    /// The lane inside a producer or a transaction reports the failures of all their lanes.
    pub(crate) fn new(
        lane: Arc<lane::Lane>,
        running: Arc<Running>,
        of_all: Option<&Arc<Failures>>,
    ) -> Self {
        Self { reporter: Reporter::new(of_all.unwrap_or(&lane.failures)), lane, running }
    }

    /// As [`Producer::send`](crate::Producer::send).
    #[inline]
    pub fn send<'a>(&'a self, record: Record<'a>) -> Sending<'a> {
        Sending::new(&self.lane, record)
    }

    /// As [`Producer::try_send`](crate::Producer::try_send).
    #[inline]
    pub fn try_send(&self, record: Record<'_>) -> Result<Receipt, Error> {
        self.lane.try_send(&record.0).map(Receipt)
    }

    /// Sends what this lane has admitted without lingering, and tells when it has all ended.
    pub fn flush(&self) -> Flush {
        Flush(self.lane.flush(&self.reporter))
    }
}
