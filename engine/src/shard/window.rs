//! The batches of one partition that have been sent and are not yet settled, in sequence order.

use std::collections::VecDeque;
use std::time::Duration;

use crate::batch::header::Stamp;
use crate::intake::sealed::Batch;
use crate::intake::sync::Wakeups;
use crate::time::Time;

/// A broker recognises a repeat of only this many of a producer's latest batches.
const BROKER_MEMORY: usize = 5;

/// After this long the broker may have forgotten us, and would take any sequence number.
const PROOF_LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Window {
    /// A batch that is acknowledged out of turn leaves a gap, which still counts.
    entries: VecDeque<Option<Sent>>,
    /// Attempts that await an answer, those of batches that were given up included.
    in_flight: usize,
    /// Where the last attempt went.
    broker: i32,
    /// When that broker last accepted a batch, if it has refused none since.
    proven: Option<Time>,
    next_id: u32,
}

/// Its records and stamp never change, since a broker knows a repeat by its range alone.
pub struct Sent {
    pub id: u32,
    pub batch: Batch,
    pub stamp: Option<Stamp>,
    pub attempts: u32,
    pub is_in_flight: bool,
    /// An earlier attempt may have been written.
    pub is_in_doubt: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Repeat(usize),
    Fresh,
}

impl Window {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_quiet(&self) -> bool {
        self.in_flight == 0
    }

    pub fn last_broker(&self) -> i32 {
        self.broker
    }

    pub fn batches(&self) -> impl Iterator<Item = &Sent> {
        self.entries.iter().flatten()
    }

    /// A broker that knows nothing of us takes any sequence number, so a second batch could pass
    /// a refused first. Batches therefore go one at a time until this broker has accepted one.
    pub fn next(&self, broker: i32, now: Time) -> Option<Next> {
        let is_proven =
            broker == self.broker && self.proven.is_some_and(|at| now < at + PROOF_LASTS);
        if !is_proven && self.in_flight > 0 {
            return None;
        }
        let width = if is_proven { BROKER_MEMORY } else { 1 };
        let waits = |entry: &Option<Sent>| entry.as_ref().is_some_and(|sent| !sent.is_in_flight);
        match self.entries.iter().position(waits) {
            Some(at) => (at < width).then_some(Next::Repeat(at)),
            None => (self.entries.len() < width).then_some(Next::Fresh),
        }
    }

    pub fn at(&self, at: usize) -> &Sent {
        self.entries[at].as_ref().expect("an unsettled batch")
    }

    pub fn push(&mut self, batch: Batch, stamp: Option<Stamp>) -> usize {
        let sent = self.entry(batch, stamp);
        self.entries.push_back(Some(sent));
        self.entries.len() - 1
    }

    fn entry(&mut self, batch: Batch, stamp: Option<Stamp>) -> Sent {
        self.next_id = self.next_id.wrapping_add(1);
        Sent {
            id: self.next_id,
            batch,
            stamp,
            attempts: 0,
            is_in_flight: false,
            is_in_doubt: false,
        }
    }

    pub fn launch(&mut self, at: usize, broker: i32) -> &mut Sent {
        if std::mem::replace(&mut self.broker, broker) != broker {
            self.proven = None;
        }
        self.in_flight += 1;
        let sent = self.entries[at].as_mut().expect("an unsettled batch");
        sent.is_in_flight = true;
        sent.attempts = sent.attempts.saturating_add(1);
        sent
    }

    /// Ends an attempt, and gives the batch's place unless it was given up meanwhile.
    pub fn land(&mut self, id: u32, adds_doubt: bool) -> Option<usize> {
        self.in_flight -= 1;
        let at =
            self.entries.iter().position(|entry| entry.as_ref().is_some_and(|s| s.id == id))?;
        let sent = self.entries[at].as_mut()?;
        sent.is_in_flight = false;
        sent.is_in_doubt |= adds_doubt;
        Some(at)
    }

    /// Without sequence numbers nothing is proven, since only waiting keeps batches in order.
    pub fn accept(&mut self, at: usize, now: Time) -> Batch {
        let sent = self.remove(at);
        self.proven = sent.stamp.map(|_| now);
        sent.batch
    }

    pub fn distrust(&mut self) {
        self.proven = None;
    }

    pub fn remove(&mut self, at: usize) -> Sent {
        let sent = self.entries[at].take().expect("an unsettled batch");
        while let Some(None) = self.entries.front() {
            self.entries.pop_front();
        }
        sent
    }

    pub fn remove_first(&mut self, matches: impl Fn(&Sent) -> bool) -> Option<Sent> {
        let at = self.entries.iter().position(|entry| entry.as_ref().is_some_and(&matches))?;
        Some(self.remove(at))
    }

    /// Takes the last batch, and tells whether a later one has been settled.
    pub fn pop_last(&mut self, mut is_overtaken: bool) -> Option<(Sent, bool)> {
        loop {
            match self.entries.pop_back()? {
                Some(sent) => return Some((sent, is_overtaken)),
                None => is_overtaken = true,
            }
        }
    }

    /// The halves share the batch's range, so the batches behind it keep theirs.
    pub fn split(&mut self, at: usize, wakeups: &mut Wakeups) {
        let Sent { batch, stamp, .. } = self.entries[at].take().expect("an unsettled batch");
        let [front, back] = batch.split(wakeups);
        let back_stamp = stamp.map(|stamp| stamp.after(front.count()));
        let (front, back) = (self.entry(front, stamp), self.entry(back, back_stamp));
        self.entries[at] = Some(front);
        self.entries.insert(at + 1, Some(back));
    }
}
