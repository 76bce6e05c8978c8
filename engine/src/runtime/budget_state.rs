//! Who gets memory, and in what chunks. It is used under the budget's lock.

use std::mem;

use smallvec::SmallVec;

use super::broker_health::BrokerHealth;
use super::budget_waiters::{BudgetWaiters, Caller, Cause, Line, NEWCOMER, Wait};
use super::shares::{Charge, Failing, Share, Shares};
use super::sync::Wakeups;
use crate::producer::accumulator::{BATCH_OVERHEAD, Placement};
use crate::producer::partitioner::{Rank, Trouble};
use crate::record::buffer::Chunks;
use crate::record::pool::{LARGEST_CHUNK, Pool, SMALLEST_CHUNK};
use crate::time::Time;

pub struct BudgetState {
    /// How many are unsettled.
    pub batches: usize,
    pub largest_chunk: usize,
    pub shares: Shares,
    pub pool: Pool,
    pub waiters: BudgetWaiters,
    pub health: BrokerHealth,
    pub review_at: Option<Time>,
}

/// One attempt of one send.
pub struct Attempt<'a, 'c> {
    caller: &'a mut Caller<'c>,
    /// Its lane and topic.
    line: Line,
    granted: Option<Charge>,
    /// The brokers that a keyless record would take.
    leaders: SmallVec<[i32; 4]>,
}

impl BudgetState {
    pub fn new(limit: usize) -> Self {
        let largest_chunk = 1 << (limit / 64).clamp(SMALLEST_CHUNK, LARGEST_CHUNK).ilog2();
        let (batches, pool, waiters, health, review_at) = Default::default();
        Self {
            batches,
            largest_chunk,
            shares: Shares::new(limit),
            pool,
            waiters,
            health,
            review_at,
        }
    }

    /// An attempt ends with `take` or `wait`, or else the send must `leave`.
    #[inline]
    pub fn attempt<'a, 'c>(
        &mut self,
        caller: &'a mut Caller<'c>,
        line: Line,
        wakeups: &mut Wakeups,
    ) -> Attempt<'a, 'c> {
        let mut granted = None;
        if let Caller::Waiting(turn, waker) = caller {
            self.waiters.on_polled(turn, waker, wakeups);
            granted = self.waiters.withdraw(turn.number, &mut self.shares);
        }
        Attempt { caller, line, granted, leaders: SmallVec::new() }
    }

    /// How good a partition, with this leader, is for a keyless record of this size.
    pub fn rank(
        &mut self,
        attempt: &mut Attempt<'_, '_>,
        (partition, broker): (u32, i32),
        (len, now): (usize, Time),
    ) -> Rank {
        let (line, number) = (attempt.line, attempt.caller.number());
        let share = self.shares.share_of(line.topic, broker);
        let is_granted = attempt.granted.is_some_and(|granted| granted.broker == broker);
        let most_needed = len + self.largest_chunk + BATCH_OVERHEAD;
        let trouble = self.health.trouble(broker, now).max(match share {
            Share::Topic(_) => Trouble::Down,
            _ if self.waiters.holds_back(Line { partition: Some(partition), ..line }, number) => {
                Trouble::HeldBack
            }
            _ if !is_granted && !self.has_room(share, most_needed, number) => Trouble::Full,
            _ => Trouble::None,
        });
        if trouble <= Trouble::Full && !attempt.leaders.contains(&broker) {
            attempt.leaders.push(broker);
        }
        (trouble, self.shares.held(share))
    }

    /// Gives chunks and the bytes charged, if it is the send's turn and there is room.
    #[inline]
    pub fn take(
        &mut self,
        attempt: Attempt<'_, '_>,
        need: &Placement,
        wakeups: &mut Wakeups,
    ) -> Option<(Chunks, usize)> {
        // Room in a chunk that its batch has yet to use keeps other batches small.
        let fair = (self.shares.limit / 8 / self.batches.max(1)).min(self.shares.free() / 16);
        let preferred = need.preferred_chunk.min(fair);
        let chunk = need.shortfall.max(preferred).next_power_of_two();
        let chunk = chunk.clamp(SMALLEST_CHUNK, self.largest_chunk);
        let chunks = need.shortfall.div_ceil(chunk);
        let (line, number) = (attempt.line, attempt.caller.number());
        let charge =
            Charge { topic: line.topic, broker: need.broker, bytes: chunks * chunk + need.other };

        let target = Line { partition: need.target, ..line };
        let turn = match self.waiters.is_empty() {
            true => Ok(()),
            false => self.waiters.check_turn(target, attempt.caller, (&mut self.shares, wakeups)),
        };
        let is_granted = |it: Charge| it.broker == charge.broker && it.bytes >= charge.bytes;
        let share = self.shares.share_of(line.topic, charge.broker);
        let has_room = charge.bytes == 0
            || attempt.granted.is_some_and(is_granted)
            || self.has_room(share, charge.bytes, number);
        if turn.is_err() || !has_room {
            let others = attempt.leaders.iter().filter(|broker| **broker != charge.broker);
            let others = others.map(|&broker| (Share::Broker(broker), Charge { broker, ..charge }));
            let room = || Wait::Room([(share, charge)].into_iter().chain(others).collect());
            let wait = turn.err().unwrap_or_else(room);
            self.wait(attempt, need.line(), wait, wakeups);
            return None;
        }
        self.shares.add(charge);
        self.batches += usize::from(need.opens_batch);
        if let Caller::Waiting(turn, _) = attempt.caller {
            let number = mem::replace(&mut turn.number, NEWCOMER);
            self.waiters.leave_admitted(number, &mut self.shares, wakeups);
            self.grant(wakeups);
        }
        let chunks = match chunks {
            1 => Chunks::from_const([self.pool.take(chunk)]),
            _ => (0..chunks).map(|_| self.pool.take(chunk)).collect(),
        };
        self.pool.shrink_to(self.shares.free());
        Some((chunks, charge.bytes))
    }

    /// Has the send wait in the partition's line, if it is one that waits.
    pub fn wait(
        &mut self,
        Attempt { caller, line, .. }: Attempt<'_, '_>,
        partition: Option<u32>,
        wait: Wait,
        wakeups: &mut Wakeups,
    ) {
        if let Caller::Waiting(turn, waker) = caller {
            self.waiters.wait((turn, waker), (Line { partition, ..line }, wait), wakeups);
            self.grant(wakeups);
        }
    }

    /// Whether the bytes fit, and no earlier send waits for the same room.
    #[inline]
    fn has_room(&self, share: Share, bytes: usize, number: u64) -> bool {
        let earlier = |cause| self.waiters.queue(cause).next().filter(|(first, _)| *first < number);
        self.shares.fits(share, bytes)
            && (self.waiters.is_empty()
                || earlier(Cause::Share(share)).is_none()
                    && earlier(Cause::Budget)
                        .is_none_or(|(_, first)| self.shares.spares(share, bytes, first.bytes)))
    }

    /// Grants memory to the sends that now have room, and wakes them.
    pub fn grant(&mut self, wakeups: &mut Wakeups) {
        self.grant_from_whole_budget(wakeups);
        let mut cause = Cause::Budget;
        while let Some(share) = self.waiters.share_after(cause) {
            cause = Cause::Share(share);
            while let Some((number, charge)) = { self.waiters.queue(cause).next() } {
                if self.has_room(share, charge.bytes, number) {
                    self.shares.add(charge);
                    self.waiters.wake(number, Some(charge), wakeups);
                } else if self.shares.held(share) == 0 && !self.shares.fits_budget(charge.bytes) {
                    self.waiters.move_to_budget_queue(share, number);
                } else {
                    break;
                }
            }
        }
    }

    /// The oldest may overfill its share, which other sends have been free to use. Those behind it
    /// for that share must then wait for the share again.
    fn grant_from_whole_budget(&mut self, wakeups: &mut Wakeups) {
        let mut overfilled = None;
        let queue = Vec::from_iter(self.waiters.queue(Cause::Budget));
        for (at, (number, charge)) in queue.into_iter().enumerate() {
            let share = self.shares.share_of(charge.topic, charge.broker);
            if at == 0 && self.shares.fits_budget(charge.bytes)
                || self.has_room(share, charge.bytes, number)
            {
                self.shares.add(charge);
                self.waiters.wake(number, Some(charge), wakeups);
                overfilled = overfilled.or((at == 0).then_some(share));
            } else if overfilled == Some(share) {
                self.waiters.wake(number, None, wakeups);
            }
        }
    }

    pub fn set_failing(
        &mut self,
        topic: u32,
        wakeups: &mut Wakeups,
        change: impl Fn(i32, Option<Failing>) -> Option<Failing>,
    ) {
        if self.shares.set_failing(topic, change) {
            self.waiters.wake_topic(topic, wakeups);
            self.grant(wakeups);
        }
    }
}
