//! The lanes of a producer, or of one transaction: flushed together and closed together.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::admission::Admission;
use super::failures::Failures;
use super::flush::{FailureReporter, Flush};
use super::flush_tracker::FlushBarrier;
use super::lane::{FLUSHED, Lane, LaneTxn, SharedByLanes};
use super::sync::{AtomicU64, Mutex, Wakeups};
use crate::Error;

pub struct LaneGroup {
    pub(super) admission: Arc<Admission>,
    pub(super) shared: Arc<SharedByLanes>,
    members: Mutex<LaneList>,
}

struct LaneList {
    /// A lane lives as long as it has a handle or an unsettled record.
    lanes: Vec<Weak<Lane>>,
    closed: Option<Error>,
    seeds: fastrand::Rng,
}

impl LaneGroup {
    pub(super) fn new(admission: Arc<Admission>, txn: Option<LaneTxn>, seed: u64) -> Self {
        let shared =
            SharedByLanes { failures: Arc::default(), newest_generation: AtomicU64::new(0), txn };
        let members =
            LaneList { lanes: Vec::new(), closed: None, seeds: fastrand::Rng::with_seed(seed) };
        Self { admission, shared: Arc::new(shared), members: Mutex::new(members) }
    }

    /// Those of all its lanes.
    pub fn failures(&self) -> &Arc<Failures> {
        &self.shared.failures
    }

    pub fn add(&self) -> Arc<Lane> {
        if let Err(forked) = self.admission.process.check() {
            return Arc::new(Lane::new(self.shared.clone(), Some(forked), 0));
        }
        let LaneList { lanes, closed, seeds } = &mut *self.members.lock();
        if lanes.len() == lanes.capacity() {
            lanes.retain(|lane| lane.strong_count() > 0);
        }
        let lane = Arc::new(Lane::new(self.shared.clone(), closed.clone(), seeds.u64(..)));
        lanes.push(Arc::downgrade(&lane));
        lane
    }

    pub(super) fn lanes(&self) -> SmallVec<[Arc<Lane>; 4]> {
        self.members.lock().lanes.iter().filter_map(Weak::upgrade).collect()
    }

    /// The reporter must be one of this group's failures.
    pub fn flush(&self, reporter: &FailureReporter) -> Flush {
        let barrier = |generation| end_generation(&self.admission, &self.lanes(), generation);
        reporter.flush(self.admission.process, || self.shared.newest_generation(), barrier)
    }

    /// A flush that reports nothing.
    pub(super) fn barrier(&self) -> FlushBarrier {
        let generation = self.shared.newest_generation();
        end_generation(&self.admission, &self.lanes(), generation)
    }

    /// Closes each lane under its own lock, so a record is either refused or covered by any flush
    /// that follows. Sends that wait are woken, to be refused.
    pub(super) fn close(&self, reason: &Error) {
        self.members.lock().closed.get_or_insert_with(|| reason.clone());
        for lane in self.lanes() {
            let mut state = lane.state.lock();
            state.closed.get_or_insert_with(|| reason.clone());
            state.generation = FLUSHED;
        }
        let budget = &self.admission.budget;
        budget.change(&mut Wakeups::default(), |budget, wakeups| budget.waiters.wake_all(wakeups));
    }
}

/// The reporter must be one of this lane's failures.
pub fn flush_lane(admission: &Admission, lane: &Arc<Lane>, reporter: &FailureReporter) -> Flush {
    let barrier = |generation| end_generation(admission, std::slice::from_ref(lane), generation);
    reporter.flush(admission.process, || lane.group.newest_generation(), barrier)
}

/// Ends the generation in each lane, and the linger of its batches.
fn end_generation(admission: &Admission, lanes: &[Arc<Lane>], generation: u64) -> FlushBarrier {
    lanes.iter().for_each(|lane| lane.state.lock().generation = FLUSHED);
    // The batches of a transaction that cannot commit are to be failed, not sent.
    if lanes.iter().any(|lane| lane.txn().is_none_or(|txn| txn.error.get().is_none())) {
        admission.inboxes.send_now(&mut Wakeups::default());
    }
    let lanes = lanes.iter().map(|lane| lane.flush_tracker.clone()).collect();
    FlushBarrier::new(lanes, generation, admission.process)
}
