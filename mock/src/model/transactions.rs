//! The transaction coordinator.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use super::Identity;
use crate::wire::Code;

/// The highest epoch handed out. One more is kept for the marker that fences it.
pub(crate) const LAST_EPOCH: i16 = i16::MAX - 1;
const MAX_TIMEOUT_MS: i32 = 15 * 60 * 1000;
const MAX_TRANSACTIONAL_IDS: usize = 100_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Participant {
    Partition(String, i32),
    Group(String),
}

/// The end of a transaction, to be written to each participant.
pub(crate) struct Markers {
    pub identity: Identity,
    pub commit: bool,
    pub participants: BTreeSet<Participant>,
}

pub(crate) struct Transactions {
    /// The level of the `transaction.version` feature.
    pub level: i16,
    pub marker_delay: Duration,
    first_epoch: i16,
    last_producer_id: i64,
    by_id: BTreeMap<String, Transaction>,
    /// One entry for each transaction that is open or ending.
    timers: BTreeSet<(Duration, String)>,
}

struct Transaction {
    identity: Identity,
    /// The identity whose request caused the last bump, so that its retry is recognised.
    previous: Option<Identity>,
    timeout: Duration,
    state: State,
}

enum State {
    Empty,
    Open { participants: BTreeSet<Participant>, deadline: Duration },
    Ending { markers: Markers, next: Identity },
    Ended { commit: bool },
}

/// What ending a transaction does to the epoch.
#[derive(Clone, Copy, PartialEq)]
enum Bump {
    /// V1, ended by its producer.
    None,
    /// V1, aborted by the coordinator: the old epoch is dead.
    Fence,
    /// V2: the old epoch may still ask for the new one.
    Renew,
}

impl Transactions {
    pub fn new(level: i16, marker_delay: Duration, first_epoch: i16) -> Transactions {
        let (by_id, timers) = Default::default();
        Transactions { level, marker_delay, first_epoch, last_producer_id: 999, by_id, timers }
    }

    pub fn new_producer(&mut self) -> Identity {
        Identity { epoch: self.first_epoch, ..self.new_producer_id() }
    }

    /// InitProducerId with a transactional id, and perhaps the caller's current identity (KIP-360).
    pub fn init(
        &mut self,
        now: Duration,
        id: &str,
        timeout_ms: i32,
        current: Option<Identity>,
    ) -> Result<Identity, Code> {
        if !(1..=MAX_TIMEOUT_MS).contains(&timeout_ms) {
            return Err(Code::InvalidTransactionTimeout);
        }
        let timeout = Duration::from_millis(timeout_ms as u64);
        let (identity, previous) = match self.by_id.get(id) {
            None if self.by_id.len() >= MAX_TRANSACTIONAL_IDS => return Err(Code::PolicyViolation),
            None => (self.new_producer(), None),
            Some(txn) => {
                let retry = current.is_some() && current == txn.previous;
                match txn.state {
                    State::Ending { .. } => return Err(Code::ConcurrentTransactions),
                    _ if !retry && current.is_some_and(|it| it.id != txn.identity.id) => {
                        return Err(Code::ProducerFenced);
                    }
                    // Kafka checks only the id here, so even a stale epoch aborts the owner's work.
                    State::Open { .. } => {
                        self.abort_open(now, id);
                        return Err(Code::ConcurrentTransactions);
                    }
                    _ if retry => (txn.identity, current),
                    _ if current.is_some_and(|it| it != txn.identity) => {
                        return Err(Code::ProducerFenced);
                    }
                    _ => (self.successor(txn.identity), current),
                }
            }
        };
        let txn = Transaction { identity, previous, timeout, state: State::Empty };
        self.by_id.insert(id.to_owned(), txn);
        Ok(identity)
    }

    pub fn add(
        &mut self,
        now: Duration,
        id: &str,
        identity: Identity,
        added: impl IntoIterator<Item = Participant>,
    ) -> Result<(), Code> {
        let txn = self.by_id.get_mut(id).ok_or(Code::InvalidProducerIdMapping)?;
        txn.check_settled()?;
        txn.check_owner(identity)?;
        if let State::Open { participants, .. } = &mut txn.state {
            participants.extend(added);
        } else {
            let deadline = now.saturating_add(txn.timeout);
            txn.state = State::Open { participants: added.into_iter().collect(), deadline };
            self.timers.insert((deadline, id.to_owned()));
        }
        Ok(())
    }

    /// A leader's check that a V1 write belongs to the open transaction (KIP-890).
    pub fn verify(
        &self,
        id: &str,
        identity: Identity,
        participant: &Participant,
    ) -> Result<(), Code> {
        let txn = self.by_id.get(id).ok_or(Code::InvalidProducerIdMapping)?;
        txn.check_owner(identity)?;
        txn.check_settled()?;
        match &txn.state {
            State::Open { participants, .. } if participants.contains(participant) => Ok(()),
            _ => Err(Code::TransactionAbortable),
        }
    }

    /// EndTxn. Returns the identity for the next transaction.
    pub fn end(
        &mut self,
        now: Duration,
        id: &str,
        identity: Identity,
        commit: bool,
        v2: bool,
    ) -> Result<Identity, Code> {
        let txn = self.by_id.get(id).ok_or(Code::InvalidProducerIdMapping)?;
        let retry = v2 && txn.follows(identity);
        // After an overflow, the caller's new id is not the coordinator's until the markers are in.
        if v2 {
            txn.check_settled()?;
        }
        if !retry {
            txn.check_owner(identity)?;
        }
        txn.check_settled()?;
        let bump = if v2 { Bump::Renew } else { Bump::None };
        match txn.state {
            State::Ended { commit: verdict } if retry || !v2 => {
                if verdict == commit {
                    Ok(txn.identity)
                } else {
                    Err(Code::InvalidTxnState)
                }
            }
            _ if retry => Err(Code::ProducerFenced),
            State::Open { .. } => self.decide(now, id, commit, bump),
            _ if v2 && !commit => self.decide(now, id, commit, bump),
            _ => Err(Code::InvalidTxnState),
        }
    }

    /// Aborts on the coordinator's own authority. False if no transaction is open.
    pub fn abort_open(&mut self, now: Duration, id: &str) -> bool {
        let bump = if self.level >= 2 { Bump::Renew } else { Bump::Fence };
        self.by_id.get(id).is_some_and(|txn| matches!(txn.state, State::Open { .. }))
            && self.decide(now, id, false, bump).is_ok()
    }

    /// Forgets an id. False if it is unknown or in a transaction.
    pub fn expire(&mut self, id: &str) -> bool {
        let idle = |txn: &Transaction| matches!(txn.state, State::Empty | State::Ended { .. });
        self.by_id.get(id).is_some_and(idle) && self.by_id.remove(id).is_some()
    }

    pub fn unfinished(&self) -> usize {
        self.timers.len()
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// Aborts what has timed out, and returns the next markers that are due.
    pub fn poll(&mut self, now: Duration) -> Option<Markers> {
        while self.next_deadline()? <= now {
            let (_, id) = self.timers.pop_first()?;
            if self.abort_open(now, &id) {
                continue;
            }
            let txn = self.by_id.get_mut(&id)?;
            if let State::Ending { markers, next } = mem::replace(&mut txn.state, State::Empty) {
                txn.identity = next;
                txn.state = State::Ended { commit: markers.commit };
                return Some(markers);
            }
        }
        None
    }

    fn decide(
        &mut self,
        now: Duration,
        id: &str,
        commit: bool,
        bump: Bump,
    ) -> Result<Identity, Code> {
        let (id, mut txn) = self.by_id.remove_entry(id).ok_or(Code::InvalidProducerIdMapping)?;
        let old = txn.identity;
        if bump != Bump::None {
            txn.identity.epoch = old.epoch.saturating_add(1);
            txn.previous = (bump == Bump::Renew).then_some(old);
        }
        let next = if bump == Bump::Renew { self.successor(old) } else { txn.identity };
        let mut markers = Markers { identity: txn.identity, commit, participants: BTreeSet::new() };
        if let State::Open { participants, deadline } = txn.state {
            self.timers.remove(&(deadline, id.clone()));
            markers.participants = participants;
        }
        let due = now.saturating_add(self.marker_delay);
        txn.state = State::Ending { markers, next };
        self.timers.insert((due, id.clone()));
        self.by_id.insert(id, txn);
        Ok(next)
    }

    fn successor(&mut self, identity: Identity) -> Identity {
        if identity.epoch >= LAST_EPOCH {
            self.new_producer_id()
        } else {
            Identity { epoch: identity.epoch + 1, ..identity }
        }
    }

    fn new_producer_id(&mut self) -> Identity {
        self.last_producer_id += 1;
        Identity { id: self.last_producer_id, epoch: 0 }
    }
}

impl Transaction {
    fn check_owner(&self, identity: Identity) -> Result<(), Code> {
        if identity.id != self.identity.id {
            Err(Code::InvalidProducerIdMapping)
        } else if identity.epoch != self.identity.epoch {
            Err(Code::ProducerFenced)
        } else {
            Ok(())
        }
    }

    fn check_settled(&self) -> Result<(), Code> {
        match self.state {
            State::Ending { .. } => Err(Code::ConcurrentTransactions),
            _ => Ok(()),
        }
    }

    /// Whether the current identity is the very next after `identity`, across an overflow too.
    fn follows(&self, identity: Identity) -> bool {
        if identity.id == self.identity.id {
            identity.epoch.checked_add(1) == Some(self.identity.epoch)
        } else {
            self.previous == Some(identity) && self.identity.epoch == 0
        }
    }
}
