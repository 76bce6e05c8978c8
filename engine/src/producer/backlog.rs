//! The batches of one partition that have never been sent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::runtime::inbox::BatchOpened;
use crate::runtime::lane::{Counter, Lane};
use crate::runtime::sealed::Batch;
use crate::runtime::sync::Wakeups;
use crate::time::Time;

pub struct Backlog {
    /// Batches that were opened further apart than this are not merged.
    lifetime: Duration,
    /// Already out of their lanes, and the first to be sent.
    taken: VecDeque<Batch>,
    /// Oldest first. Their batches stay in the lanes, and go on growing, until they can be sent.
    tickets: VecDeque<BatchOpened>,
    /// How many of those are full. Below zero while the ticket that says so is in the mail.
    full: i32,
}

/// Takes batches from lanes, and keeps the usual lane locked from one to the next.
pub struct Collector<'a> {
    usual: Option<&'a Arc<Lane>>,
    counter: Option<Counter<'a>>,
}

impl<'a> Collector<'a> {
    pub fn new(usual: Option<&'a Arc<Lane>>) -> Self {
        Self { usual, counter: None }
    }

    fn take(&mut self, ticket: &BatchOpened) -> (Batch, bool) {
        if let Some(lane) = self.usual.filter(|usual| Arc::ptr_eq(usual, &ticket.lane)) {
            return self.counter.get_or_insert_with(|| lane.counter()).take(ticket);
        }
        // Two shards that each held two lanes could deadlock.
        self.counter = None;
        ticket.lane.counter().take(ticket)
    }
}

impl Backlog {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, taken: VecDeque::new(), tickets: VecDeque::new(), full: 0 }
    }

    pub fn len(&self) -> usize {
        self.taken.len() + self.tickets.len()
    }

    pub fn has_full(&self) -> bool {
        self.full > 0 || !self.taken.is_empty()
    }

    pub fn oldest(&self) -> Option<Time> {
        let ticket = self.tickets.front().map(|ticket| ticket.opened);
        self.taken.iter().map(|batch| batch.opened).chain(ticket).min()
    }

    pub fn first_lane(&self) -> Option<&Arc<Lane>> {
        self.tickets.front().map(|ticket| &ticket.lane)
    }

    /// A batch that waited for metadata can be older than those of other lanes that are here.
    pub fn push(&mut self, ticket: BatchOpened) {
        self.full += i32::from(ticket.filled);
        let at = self.tickets.partition_point(|known| known.opened <= ticket.opened);
        self.tickets.insert(at, ticket);
    }

    pub fn put_back(&mut self, batch: Batch) {
        self.taken.push_front(batch);
    }

    /// Takes enough for one good batch out of the lanes, and gives that batch's size.
    pub fn stage(&mut self, collector: &mut Collector<'_>, limit: usize) -> usize {
        let (mut count, mut len) = self.mergeable(limit);
        while count == self.taken.len() && len <= limit / 4 * 3 && self.take_next(collector) {
            if self.joins(count, len, limit) {
                (count, len) = (count + 1, len + self.taken[count].body.span.len);
            }
        }
        len
    }

    fn take_next(&mut self, collector: &mut Collector<'_>) -> bool {
        let Some(ticket) = self.tickets.pop_front() else { return false };
        let (batch, was_full) = collector.take(&ticket);
        self.full -= i32::from(was_full);
        self.taken.push_back(batch);
        true
    }

    /// How many of the taken batches make one, and its size.
    fn mergeable(&self, limit: usize) -> (usize, usize) {
        let (mut count, mut len) = (0, 0);
        while count < self.taken.len() && self.joins(count, len, limit) {
            (count, len) = (count + 1, len + self.taken[count].body.span.len);
        }
        (count, len)
    }

    /// Whether the taken batch at this place may be merged with those before it, of this size.
    fn joins(&self, at: usize, len: usize, limit: usize) -> bool {
        let (first, next) = (&self.taken[0], &self.taken[at]);
        at == 0
            || len + next.body.span.len <= limit
                && next.opened - first.opened < self.lifetime
                && !first.is_suspect
                && !next.is_suspect
    }

    /// Stops batches growing at the end of their lifetime, and tells when the next must.
    pub fn seal_old(&mut self, now: Time) -> Time {
        let lifetime = self.lifetime;
        let end = |tickets: &VecDeque<BatchOpened>| {
            tickets.front().map_or(Time::NEVER, |it| it.opened + lifetime)
        };
        while end(&self.tickets) <= now {
            self.take_next(&mut Collector::new(None));
        }
        end(&self.tickets)
    }

    /// Gives what was staged, as one batch.
    pub fn pop_merged(&mut self, limit: usize, wakeups: &mut Wakeups) -> Batch {
        match self.mergeable(limit).0 {
            ..=1 => self.taken.pop_front().expect("a batch was staged"),
            count => Batch::merge(self.taken.drain(..count), wakeups),
        }
    }

    /// Gives a batch that was opened early enough, if there is one.
    pub fn pop_old(&mut self, is_old: impl Fn(Time) -> bool) -> Option<Batch> {
        if let Some(at) = self.taken.iter().position(|batch| is_old(batch.opened)) {
            return self.taken.remove(at);
        }
        self.tickets.front().filter(|ticket| is_old(ticket.opened))?;
        self.take_next(&mut Collector::new(None));
        self.taken.pop_back()
    }
}
