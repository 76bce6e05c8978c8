//! A sender with open batches of its own.

use std::sync::Arc;

use kring_engine::runtime::lane_group::{LaneGroup, flush_lane};
use kring_engine::runtime::{admission::Admission, flush::FailureReporter, lane, local_task};

use crate::running::Running;
use crate::{Error, ErrorKind, Flush, Receipt, Record, Sending};

crate::debug::debug_by_name!(Lane);

/// A sender with its own open batches and its own lock. Give one to each core that sends flat out.
///
/// Records of one lane reach each partition in the order in which they were admitted. There is no
/// order between lanes. Clones share the lane.
#[derive(Clone)]
pub struct Lane {
    lane: Arc<lane::Lane>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) running: Arc<Running>,
    /// A copy of `running`'s, which every send reads.
    has_task: bool,
    pub(crate) reporter: FailureReporter,
}

impl Lane {
    /// The lane inside a producer or a transaction reports the failures of the whole group.
    pub(crate) fn new(group: &LaneGroup, running: &Arc<Running>, reports_all: bool) -> Self {
        let (lane, admission) = (group.add(), running.producer.admission.clone());
        let reporter =
            FailureReporter::new(if reports_all { group.failures() } else { &lane.failures });
        Self { lane, admission, running: running.clone(), has_task: running.has_task, reporter }
    }

    /// As [`Producer::send`](crate::Producer::send).
    #[inline(always)]
    pub fn send<'a>(&'a self, record: impl Into<Record<'a>>) -> Sending<'a> {
        if self.has_task {
            local_task::before_send();
        }
        Sending::new((&self.admission, &self.lane), record.into())
    }

    /// As [`Producer::try_send`](crate::Producer::try_send).
    #[inline(always)]
    pub fn try_send<'a>(&self, record: impl Into<Record<'a>>) -> Result<Receipt, Error> {
        if self.has_task {
            local_task::before_send();
        }
        self.admission.try_send(&self.lane, &record.into().0).map(Receipt).inspect_err(|error| {
            // The caller may try again and again, with no wait.
            if self.has_task && error.kind() == ErrorKind::Full {
                local_task::poll_for_caller();
            }
        })
    }

    /// Sends what this lane has admitted without lingering, and tells when it has all ended.
    pub fn flush(&self) -> Flush {
        Flush::new(flush_lane(&self.admission, &self.lane, &self.reporter), &self.admission)
    }
}
