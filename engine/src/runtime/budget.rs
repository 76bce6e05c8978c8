//! Back-pressure: the one memory budget. It counts capacity, and is granted by the chunk.

use std::sync::OnceLock;
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;

use super::budget_state::BudgetState;
use super::budget_waiters::{Caller, Cause, Line};
use super::shares::{Charge, Failing, Share};
use super::sync::{AtomicBool, Mutex, Ordering::Relaxed, Wakeups};
use crate::metadata::{NO_LEADER, TopicSnapshot};
use crate::producer::accumulator::BATCH_OVERHEAD;
use crate::producer::message::HealthReport;
use crate::producer::partitioner::Rank;
use crate::record::encoding::Prefix;
use crate::time::Time;

/// How often futures that have been woken are reviewed, until they are polled or overdue.
const REVIEW_GAP: Duration = Duration::from_millis(50);

pub struct Budget {
    /// The most encoded content that an empty budget admits.
    pub largest_record: usize,
    state: Mutex<BudgetState>,
    needs_review: AtomicBool,
    /// Has the first shard call `review_if_due`.
    pub reminder: OnceLock<Waker>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        let state = BudgetState::new(limit);
        Self {
            largest_record: limit
                .saturating_sub(state.largest_chunk + BATCH_OVERHEAD + Prefix::MAX_LEN),
            state: Mutex::new(state),
            needs_review: AtomicBool::new(false),
            reminder: OnceLock::new(),
        }
    }

    pub fn used(&self) -> usize {
        self.state.lock().shares.used
    }

    pub fn has_waiters(&self) -> bool {
        !self.state.lock().waiters.is_empty()
    }

    /// Every change goes through here, so that no woken future goes without a review.
    #[inline]
    pub fn change<T>(
        &self,
        wakeups: &mut Wakeups,
        change: impl FnOnce(&mut BudgetState, &mut Wakeups) -> T,
    ) -> T {
        let state = &mut *self.state.lock();
        let result = change(state, wakeups);
        if state.waiters.has_woken_futures && !self.needs_review.load(Relaxed) {
            self.needs_review.store(true, Relaxed);
            wakeups.add(self.reminder.get().cloned());
        }
        result
    }

    /// Tells when the next review is due.
    pub fn review_if_due(&self, now: Time) -> Option<Time> {
        if !self.needs_review.load(Relaxed) {
            return None;
        }
        self.change(&mut Wakeups::default(), |state, wakeups| {
            if *state.review_at.get_or_insert(now + REVIEW_GAP) <= now {
                state.waiters.review(&mut state.shares, wakeups);
                state.grant(wakeups);
                state.review_at = state.waiters.has_woken_futures.then_some(now + REVIEW_GAP);
                self.needs_review.store(state.review_at.is_some(), Relaxed);
            }
            state.review_at
        })
    }

    /// Charges for compressed copies, room or no room: a shard cannot wait. Only batches that have
    /// been sent have one, so the requests in flight bound the excess.
    pub fn replace_copies(&self, old: usize, new: usize, wakeups: &mut Wakeups) {
        self.change(wakeups, |state, wakeups| {
            state.shares.used = state.shares.used + new - old;
            state.grant(wakeups);
        });
    }

    pub fn release(
        &self,
        charges: impl Iterator<Item = Charge>,
        chunks: impl Iterator<Item = Bytes>,
        wakeups: &mut Wakeups,
    ) {
        self.change(wakeups, |state, wakeups| {
            for charge in charges {
                state.shares.remove(charge);
                state.batches -= 1;
            }
            chunks.for_each(|chunk| state.pool.give(chunk));
            state.grant(wakeups);
        });
    }

    /// For a keyless record that is parked, and has its memory.
    pub fn rank(&self, line: Line, partition: (u32, i32), now: Time) -> Rank {
        let (state, mut caller) = (&mut *self.state.lock(), Caller::TrySend);
        let mut attempt = state.attempt(&mut caller, line, &mut Wakeups::default());
        state.rank(&mut attempt, partition, (0, now))
    }

    /// For a send that has stopped waiting without being admitted.
    pub fn leave(&self, number: u64) {
        self.change(&mut Wakeups::default(), |state, wakeups| {
            state.waiters.leave(number, &mut state.shares, wakeups);
            state.grant(wakeups);
        });
    }

    pub fn on_report(&self, shard: usize, report: HealthReport, wakeups: &mut Wakeups) {
        self.change(wakeups, |state, wakeups| match report {
            HealthReport::Down(node) => {
                state.health.set_down(node, shard);
                state.waiters.wake_keyless(wakeups);
                // They ask for a look-up.
                state.waiters.wake_queue(Cause::Share(Share::Broker(node)), wakeups);
            }
            HealthReport::Up(node) if state.health.set_up(node) => {
                state.waiters.wake_keyless(wakeups);
            }
            HealthReport::Up(_) => {}
            HealthReport::Throttled(node, until) => state.health.set_throttled(node, until),
            HealthReport::Refused(tp, node) => {
                state.set_failing(tp.topic, wakeups, |broker, was| {
                    was.or((broker == node).then_some(Failing::Partition(tp.index)))
                })
            }
            HealthReport::Recovered(tp) => state.set_failing(tp.topic, wakeups, |_, was| {
                was.filter(|was| *was != Failing::Partition(tp.index))
            }),
        });
    }

    /// Call it once callers can see the new snapshot.
    pub fn on_metadata(&self, [old, new]: [&TopicSnapshot; 2], wakeups: &mut Wakeups) {
        let lacks_leader = new.count() == 0 || new.leaders.iter().any(|it| it.node == NO_LEADER);
        if lacks_leader || old.leaders != new.leaders || old.is_missing() != new.is_missing() {
            self.change(wakeups, |state, wakeups| {
                state.shares.set_failing(new.index, |_, was| match new.is_missing() {
                    true => Some(Failing::Topic),
                    false => was.filter(|was| *was != Failing::Topic),
                });
                state.waiters.wake_topic(new.index, wakeups);
                state.grant(wakeups);
            });
        }
    }

    /// Whether the topic has a record that is not settled.
    pub fn holds_any(&self, topic: u32) -> bool {
        self.state.lock().shares.holds_any(topic)
    }

    pub fn forget(&self, topic: u32) {
        self.state.lock().shares.forget(topic);
    }

    pub fn free_pool(&self) {
        self.state.lock().pool.shrink_to(0);
    }
}
