//! The units that wait for a transaction, and the bound on their memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Wake};

use kring_engine::metrics::Measurement;
use kring_engine::runtime::shared::SharedProducer;
use kring_engine::runtime::sync::{Mutex, Wakeups};
use kring_engine::time::Time;

use super::outcome::{WriteError, WriteOutcome, WriteResult};
use super::unit::Unit;
use crate::{Error, ErrorKind};

/// A unit's state is locked under the queue's lock. No unit is dropped under either.
pub struct UnitQueue {
    pub producer: Arc<SharedProducer>,
    state: Mutex<QueueState>,
}

#[derive(Default)]
struct QueueState {
    /// Both are by number. Those that wait for room are still their callers' memory.
    admitted: BTreeMap<u64, Unit>,
    waiting: BTreeMap<u64, Unit>,
    /// By the admitted units and those in a transaction, so a replay always has its room.
    used: usize,
    last_number: u64,
    is_committer_idle: bool,
    /// Why no unit is admitted any more, and by when the rest must have ended.
    closed: Option<(Error, Time)>,
    /// How many admitted units the end of the writer has failed, and its cause.
    left: Option<(usize, Error)>,
}

impl UnitQueue {
    pub fn new(producer: Arc<SharedProducer>) -> Self {
        Self { producer, state: Mutex::default() }
    }

    /// Gives the unit's number. One that is refused has its result.
    pub fn push(&self, mut unit: Unit, may_wait: bool) -> Option<u64> {
        let mut state = self.state.lock();
        let error = if let Some((cause, _)) = state.closed.clone() {
            WriteError::Fatal { cause, maybe_committed: false }
        } else if may_wait || state.waiting.is_empty() && self.has_room(&state, &unit) {
            state.last_number += 1;
            let number = state.last_number;
            unit.number = number;
            state.waiting.insert(number, unit);
            let wakes = self.admit(&mut state);
            drop(state);
            self.tell_committer(wakes);
            return Some(number);
        } else {
            let message =
                "the writer's queue has no room for the unit now: try again, or use write";
            WriteError::NotWritten { cause: Error::new(ErrorKind::Full, message) }
        };
        drop(state);
        self.refuse(unit, error);
        None
    }

    fn has_room(&self, state: &QueueState, unit: &Unit) -> bool {
        state.used + unit.size <= self.producer.admission.settings.unit_queue_size
    }

    /// Admits in order as far as there is room. Tells whether the committer must be woken.
    fn admit(&self, state: &mut QueueState) -> bool {
        while state.waiting.first_key_value().is_some_and(|(_, unit)| self.has_room(state, unit)) {
            let (number, unit) = state.waiting.pop_first().expect("it was just seen");
            state.used += unit.size;
            state.admitted.insert(number, unit);
        }
        self.producer.admission.recorders.queue_used.store(state.used, Relaxed);
        !state.admitted.is_empty() && std::mem::take(&mut state.is_committer_idle)
    }

    /// A busy committer needs new units only before the shard next sends, so that takes no wake-up.
    fn tell_committer(&self, wakes: bool) {
        let waker = &self.producer.task.waker;
        if wakes { waker.wake_by_ref() } else { waker.poll_at_next_turn() }
    }

    pub fn waits_for_room(&self, number: u64) -> bool {
        self.state.lock().waiting.contains_key(&number)
    }

    /// The unit fails, unless it is in a transaction. Then it will join no other.
    pub fn withdraw(&self, number: u64, outcome: &WriteOutcome, cause: Error) {
        let mut state = self.state.lock();
        let admitted = state.admitted.remove(&number).inspect(|unit| state.used -= unit.size);
        let Some(unit) = admitted.or_else(|| state.waiting.remove(&number)) else {
            return outcome.with(|unit| _ = unit.given_up.get_or_insert(cause));
        };
        let wakes = self.admit(&mut state);
        drop(state);
        self.tell_committer(wakes);
        self.refuse(unit, WriteError::NotWritten { cause });
    }

    /// For a unit that has no room in the queue.
    pub fn refuse(&self, unit: Unit, error: WriteError) {
        self.report(vec![(unit, Err(error))]);
    }

    /// For the committer. It is ready with `false` once the queue is closed and empty.
    pub fn poll_has_units(&self) -> Poll<bool> {
        let state = &mut *self.state.lock();
        state.is_committer_idle = state.admitted.is_empty() && state.closed.is_none();
        if state.is_committer_idle {
            Poll::Pending
        } else {
            Poll::Ready(!state.admitted.is_empty())
        }
    }

    /// How many units are queued up to this number.
    pub fn count_to(&self, number: u64) -> usize {
        self.state.lock().admitted.range(..=number).count()
    }

    /// The first units, for a transaction. They keep their room until they `end`.
    pub fn take(&self, most: usize) -> Vec<Unit> {
        let admitted = &mut self.state.lock().admitted;
        let mut taken = Vec::with_capacity(most.min(admitted.len()));
        taken.extend(std::iter::from_fn(|| Some(admitted.pop_first()?.1)).take(most));
        taken
    }

    /// Puts the units of an aborted transaction back in their places. Gives those whose callers have
    /// stopped waiting, which is decided under the lock that `withdraw` takes.
    pub fn put_back(&self, units: Vec<Unit>, abort: &Error) -> Vec<(Unit, WriteResult)> {
        let (mut ended, mut replays) = (Vec::new(), Vec::new());
        let mut state = self.state.lock();
        let now = self.producer.admission.clock.now();
        for unit in units {
            let cause = unit.outcome.with(|it| {
                it.overdue = None;
                it.given_up.clone().or_else(|| (now >= it.deadline).then(late))
            });
            match cause.map(|cause| cause.after(Some(abort.clone()))) {
                Some(cause) => ended.push((unit, Err(WriteError::NotWritten { cause }))),
                None => {
                    state.admitted.insert(unit.number, unit);
                    replays.push(Measurement::UnitReplayed);
                }
            }
        }
        drop(state);
        self.producer.admission.recorders.record(0, &replays);
        ended
    }

    /// For units that were taken. Their room is free before their callers hear.
    pub fn end(&self, ended: Vec<(Unit, WriteResult)>) {
        let mut state = self.state.lock();
        for (unit, result) in &ended {
            state.used -= unit.size;
            if let Err(WriteError::Fatal { cause, .. }) = result {
                state.left.get_or_insert_with(|| (0, cause.clone())).0 += 1;
            }
        }
        self.admit(&mut state);
        drop(state);
        self.report(ended);
    }

    pub fn end_fatally(&self, units: Vec<Unit>, cause: &Error, maybe_committed: bool) {
        let error = WriteError::Fatal { cause: cause.clone(), maybe_committed };
        self.end(units.into_iter().map(|unit| (unit, Err(error.clone()))).collect());
    }

    fn report(&self, mut ended: Vec<(Unit, WriteResult)>) {
        let admission = &self.producer.admission;
        let now = admission.clock.now();
        let measure = |(unit, result): &(Unit, WriteResult)| match result {
            Ok(_) => Measurement::UnitCommitted(now - unit.written_at),
            Err(error) => Measurement::UnitFailed { maybe_committed: error.maybe_committed() },
        };
        admission.recorders.record(0, &Vec::from_iter(ended.iter().map(measure)));
        let mut wakeups = Wakeups::default();
        for (unit, result) in &mut ended {
            unit.outcome.set(|| std::mem::replace(result, Ok(Vec::new())), &mut wakeups);
        }
    }

    /// Refuses the units that have not been admitted. The others have until the deadline.
    pub fn close(&self, cause: Error, deadline: Time) {
        let mut state = self.state.lock();
        let (cause, earliest) = state.closed.get_or_insert((cause, deadline));
        *earliest = deadline.min(*earliest);
        let error = WriteError::Fatal { cause: cause.clone(), maybe_committed: false };
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        self.tell_committer(true);
        self.report(waiting.into_values().map(|unit| (unit, Err(error.clone()))).collect());
    }

    pub fn close_deadline(&self) -> Time {
        self.state.lock().closed.as_ref().map_or(Time::NEVER, |(_, deadline)| *deadline)
    }

    /// Fails every unit, since no transaction will follow.
    pub fn finish(&self, cause: &Error) {
        self.close(cause.clone(), Time::NEVER);
        self.end_fatally(self.take(usize::MAX), cause, false);
    }

    /// What `close` reports.
    pub fn check_drained(&self) -> Result<(), Error> {
        let Some((count, cause)) = self.state.lock().left.clone() else { return Ok(()) };
        let message = format!("the writer finished with {count} units not known to have committed");
        Err(Error::new(cause.kind(), message).after(Some(cause)))
    }
}

pub fn late() -> Error {
    Error::new(ErrorKind::TimedOut, "the unit's deadline has passed")
}
