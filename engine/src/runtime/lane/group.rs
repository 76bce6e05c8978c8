//! The lanes of a producer, or of one transaction: flushed together and closed together.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::Lane;
use crate::Error;
use crate::runtime::failures::Failures;
use crate::runtime::flush::{Flush, Reporter};
use crate::runtime::flush_tracker::Barrier;
use crate::runtime::hub::Hub;
use crate::runtime::scope::Scope;
use crate::runtime::sync::{AtomicU64, Mutex, Ordering::Relaxed, Wakeups};

#[derive(Default)]
pub struct Group {
    pub failures: Arc<Failures>,
    newest_generation: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A lane lives as long as it has a sender or an unsettled record.
    lanes: Vec<Weak<Lane>>,
    closed: Option<Error>,
}

impl Group {
    pub fn add(&self, hub: &Arc<Hub>, scope: Option<Arc<Scope>>) -> Arc<Lane> {
        if let Err(forked) = hub.process.check() {
            return Arc::new(Lane::new(hub.clone(), scope, Some(forked)));
        }
        let mut state = self.state.lock();
        if state.lanes.len() == state.lanes.capacity() {
            state.lanes.retain(|lane| lane.strong_count() > 0);
        }
        let lane = Arc::new(Lane::new(hub.clone(), scope, state.closed.clone()));
        state.lanes.push(Arc::downgrade(&lane));
        lane
    }

    fn lanes(&self) -> SmallVec<[Arc<Lane>; 4]> {
        self.state.lock().lanes.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn newest_generation(&self) -> u64 {
        self.newest_generation.load(Relaxed)
    }

    pub fn start_generation(&self) -> u64 {
        self.newest_generation.fetch_add(1, Relaxed) + 1
    }

    /// The reporter must be one of this group's failures.
    pub fn flush(&self, hub: &Hub, reporter: &Reporter) -> Flush {
        let barrier = |generation| self.barrier_at(hub, generation);
        reporter.flush(hub.process, || self.newest_generation(), barrier)
    }

    /// A flush that reports nothing.
    pub fn barrier(&self, hub: &Hub) -> Barrier {
        self.barrier_at(hub, self.newest_generation())
    }

    fn barrier_at(&self, hub: &Hub, generation: u64) -> Barrier {
        Lane::barrier(hub, self.lanes().iter().map(|it| &**it), generation)
    }

    /// Closes each lane under its own lock, so a record is either refused or covered by any flush
    /// that follows. Senders that wait are woken, to be refused.
    pub fn close(&self, hub: &Hub, reason: &Error) {
        self.state.lock().closed.get_or_insert_with(|| reason.clone());
        self.lanes().iter().for_each(|lane| lane.close(reason));
        hub.budget.with_waiters(|waiters, wakeups| waiters.wake_all(wakeups));
    }

    pub fn sweep(&self, cause: &Error, wakeups: &mut Wakeups) {
        self.lanes().iter().for_each(|lane| lane.sweep(cause, wakeups));
    }
}
