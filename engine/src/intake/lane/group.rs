//! The lanes of a producer, or of one transaction: flushed together and closed together.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::Lane;
use crate::Error;
use crate::intake::hub::Hub;
use crate::intake::progress::{Failures, Flush};
use crate::intake::scope::Scope;
use crate::intake::sync::{Mutex, Wakeups};

#[derive(Default)]
pub struct Group {
    pub failures: Arc<Failures>,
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

    pub fn flush(&self, hub: &Hub) -> Flush {
        let lanes = self.lanes();
        let flush =
            Flush::new(lanes.iter().map(|lane| lane.progress.clone()), self.failures.clone());
        hub.hurry(&mut Wakeups::default());
        flush
    }

    /// Closes each lane under its own lock, so a record is either refused or covered by any flush
    /// that follows. Senders that wait are woken, to be refused.
    pub fn close(&self, hub: &Hub, reason: &Error) {
        self.state.lock().closed.get_or_insert_with(|| reason.clone());
        self.lanes().iter().for_each(|lane| lane.close(reason));
        hub.budget.with_waiters(|waiters, wakeups| waiters.wake_all(wakeups));
    }

    pub fn sweep(&self, cause: &Error) {
        self.lanes().iter().for_each(|lane| lane.sweep(cause));
    }
}
