//! The transaction coordinator.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use super::producer_id::ProducerIdAndEpoch;
use crate::wire::Code;

/// The highest epoch handed out. One more is kept for the marker that fences it.
pub(crate) const LAST_EPOCH: i16 = i16::MAX - 1;
const MAX_TIMEOUT_MS: i32 = 15 * 60 * 1000;
const MAX_TRANSACTIONAL_IDS: usize = 100_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TxnParticipant {
    Partition(String, i32),
    Group(String),
}

/// The end of a transaction, to be written to each participant.
pub(crate) struct Markers {
    pub producer: ProducerIdAndEpoch,
    pub commit: bool,
    pub participants: BTreeSet<TxnParticipant>,
}

pub(crate) struct TransactionCoordinator {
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
    producer: ProducerIdAndEpoch,
    /// The id and epoch whose request caused the last bump, so that its retry is recognised.
    previous: Option<ProducerIdAndEpoch>,
    /// It was read from the log since then. That keeps the previous id, but not its epoch.
    is_reloaded: bool,
    timeout: Duration,
    state: TxnState,
}

enum TxnState {
    Empty,
    Open { participants: BTreeSet<TxnParticipant>, deadline: Duration },
    Ending { markers: Markers, next: ProducerIdAndEpoch },
    Ended { commit: bool },
}

/// What ending a transaction does to the epoch.
#[derive(Clone, Copy, PartialEq)]
enum EpochBump {
    /// V1, ended by its producer.
    None,
    /// V1, aborted by the coordinator: the old epoch is fenced.
    Fence,
    /// V2: the old epoch may still ask for the new one.
    Renew,
}

impl TransactionCoordinator {
    pub fn new(level: i16, marker_delay: Duration, first_epoch: i16) -> TransactionCoordinator {
        let (by_id, timers) = Default::default();
        TransactionCoordinator {
            level,
            marker_delay,
            first_epoch,
            last_producer_id: 999,
            by_id,
            timers,
        }
    }

    pub fn new_producer(&mut self) -> ProducerIdAndEpoch {
        ProducerIdAndEpoch { epoch: self.first_epoch, ..self.new_producer_id() }
    }

    /// InitProducerId with a transactional id, and perhaps the current id and epoch (KIP-360).
    pub fn init(
        &mut self,
        now: Duration,
        id: &str,
        timeout_ms: i32,
        current: Option<ProducerIdAndEpoch>,
    ) -> Result<ProducerIdAndEpoch, Code> {
        if !(1..=MAX_TIMEOUT_MS).contains(&timeout_ms) {
            return Err(Code::InvalidTransactionTimeout);
        }
        let timeout = Duration::from_millis(timeout_ms as u64);
        let (producer, previous) = match self.by_id.get(id) {
            None if self.by_id.len() >= MAX_TRANSACTIONAL_IDS => return Err(Code::PolicyViolation),
            None => (self.new_producer(), None),
            Some(txn) => {
                let retry = current.is_some() && current == txn.previous && !txn.is_reloaded;
                match txn.state {
                    TxnState::Ending { .. } => return Err(Code::ConcurrentTransactions),
                    _ if !retry && current.is_some_and(|it| it.id != txn.producer.id) => {
                        return Err(Code::ProducerFenced);
                    }
                    // Kafka checks only the id here, so even a stale epoch aborts the owner's work.
                    TxnState::Open { .. } => {
                        self.abort_open(now, id);
                        return Err(Code::ConcurrentTransactions);
                    }
                    _ if retry => (txn.producer, current),
                    _ if current.is_some_and(|it| it != txn.producer) => {
                        return Err(Code::ProducerFenced);
                    }
                    _ => (self.successor(txn.producer), current),
                }
            }
        };
        let txn =
            Transaction { producer, previous, is_reloaded: false, timeout, state: TxnState::Empty };
        self.by_id.insert(id.to_owned(), txn);
        Ok(producer)
    }

    pub fn add(
        &mut self,
        now: Duration,
        id: &str,
        producer: ProducerIdAndEpoch,
        added: impl IntoIterator<Item = TxnParticipant>,
    ) -> Result<(), Code> {
        let txn = self.by_id.get_mut(id).ok_or(Code::InvalidProducerIdMapping)?;
        txn.check_not_ending()?;
        txn.check_producer(producer)?;
        if let TxnState::Open { participants, .. } = &mut txn.state {
            participants.extend(added);
        } else {
            let deadline = now.saturating_add(txn.timeout);
            txn.state = TxnState::Open { participants: added.into_iter().collect(), deadline };
            self.timers.insert((deadline, id.to_owned()));
        }
        Ok(())
    }

    /// A leader's check that a V1 write belongs to the open transaction (KIP-890).
    pub fn verify(
        &self,
        id: &str,
        producer: ProducerIdAndEpoch,
        participant: &TxnParticipant,
    ) -> Result<(), Code> {
        let txn = self.by_id.get(id).ok_or(Code::InvalidProducerIdMapping)?;
        txn.check_producer(producer)?;
        txn.check_not_ending()?;
        match &txn.state {
            TxnState::Open { participants, .. } if participants.contains(participant) => Ok(()),
            _ => Err(Code::TransactionAbortable),
        }
    }

    /// EndTxn. Returns the id and epoch for the next transaction.
    pub fn end(
        &mut self,
        now: Duration,
        id: &str,
        producer: ProducerIdAndEpoch,
        commit: bool,
        v2: bool,
    ) -> Result<ProducerIdAndEpoch, Code> {
        let txn = self.by_id.get(id).ok_or(Code::InvalidProducerIdMapping)?;
        let retry = v2 && txn.follows(producer);
        // After an overflow, the caller's new id is not the coordinator's until the markers are in.
        if v2 {
            txn.check_not_ending()?;
        }
        if !retry {
            txn.check_producer(producer)?;
        }
        txn.check_not_ending()?;
        let bump = if v2 { EpochBump::Renew } else { EpochBump::None };
        match txn.state {
            TxnState::Ended { commit: committed } if retry || !v2 => {
                if committed == commit {
                    Ok(txn.producer)
                } else {
                    Err(Code::InvalidTxnState)
                }
            }
            _ if retry => Err(Code::ProducerFenced),
            TxnState::Open { .. } => self.prepare_end(now, id, commit, bump),
            _ if v2 && !commit => self.prepare_end(now, id, commit, bump),
            _ => Err(Code::InvalidTxnState),
        }
    }

    /// The id's state by Kafka's name, its producer and its timeout.
    pub fn describe(&self, id: &str) -> Result<(&'static str, ProducerIdAndEpoch, Duration), Code> {
        let txn = self.by_id.get(id).ok_or(Code::TransactionalIdNotFound)?;
        let state = match &txn.state {
            TxnState::Empty => "Empty",
            TxnState::Open { .. } => "Ongoing",
            TxnState::Ending { markers, .. } if markers.commit => "PrepareCommit",
            TxnState::Ending { .. } => "PrepareAbort",
            TxnState::Ended { commit: true } => "CompleteCommit",
            TxnState::Ended { commit: false } => "CompleteAbort",
        };
        Ok((state, txn.producer, txn.timeout))
    }

    /// Aborts without an EndTxn, as on a timeout. False if no transaction is open.
    pub fn abort_open(&mut self, now: Duration, id: &str) -> bool {
        let bump = if self.level >= 2 { EpochBump::Renew } else { EpochBump::Fence };
        self.by_id.get(id).is_some_and(|txn| matches!(txn.state, TxnState::Open { .. }))
            && self.prepare_end(now, id, false, bump).is_ok()
    }

    /// As a broker does when it becomes the coordinator, or starts again.
    pub fn reload(&mut self) {
        self.by_id.values_mut().for_each(|txn| txn.is_reloaded = true);
    }

    /// Forgets an id. False if it is unknown or in a transaction.
    pub fn expire(&mut self, id: &str) -> bool {
        let idle =
            |txn: &Transaction| matches!(txn.state, TxnState::Empty | TxnState::Ended { .. });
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
            if let TxnState::Ending { markers, next } =
                mem::replace(&mut txn.state, TxnState::Empty)
            {
                txn.producer = next;
                txn.state = TxnState::Ended { commit: markers.commit };
                return Some(markers);
            }
        }
        None
    }

    fn prepare_end(
        &mut self,
        now: Duration,
        id: &str,
        commit: bool,
        bump: EpochBump,
    ) -> Result<ProducerIdAndEpoch, Code> {
        let (id, mut txn) = self.by_id.remove_entry(id).ok_or(Code::InvalidProducerIdMapping)?;
        let old = txn.producer;
        if bump != EpochBump::None {
            txn.producer.epoch = old.epoch.saturating_add(1);
            txn.previous = (bump == EpochBump::Renew).then_some(old);
            txn.is_reloaded = false;
        }
        let next = if bump == EpochBump::Renew { self.successor(old) } else { txn.producer };
        let mut markers = Markers { producer: txn.producer, commit, participants: BTreeSet::new() };
        if let TxnState::Open { participants, deadline } = txn.state {
            self.timers.remove(&(deadline, id.clone()));
            markers.participants = participants;
        }
        let due = now.saturating_add(self.marker_delay);
        txn.state = TxnState::Ending { markers, next };
        self.timers.insert((due, id.clone()));
        self.by_id.insert(id, txn);
        Ok(next)
    }

    fn successor(&mut self, producer: ProducerIdAndEpoch) -> ProducerIdAndEpoch {
        if producer.epoch >= LAST_EPOCH {
            self.new_producer_id()
        } else {
            ProducerIdAndEpoch { epoch: producer.epoch + 1, ..producer }
        }
    }

    fn new_producer_id(&mut self) -> ProducerIdAndEpoch {
        self.last_producer_id += 1;
        ProducerIdAndEpoch { id: self.last_producer_id, epoch: 0 }
    }
}

impl Transaction {
    fn check_producer(&self, producer: ProducerIdAndEpoch) -> Result<(), Code> {
        if producer.id != self.producer.id {
            Err(Code::InvalidProducerIdMapping)
        } else if producer.epoch != self.producer.epoch {
            Err(Code::ProducerFenced)
        } else {
            Ok(())
        }
    }

    fn check_not_ending(&self) -> Result<(), Code> {
        match self.state {
            TxnState::Ending { .. } => Err(Code::ConcurrentTransactions),
            _ => Ok(()),
        }
    }

    /// Whether the current id and epoch are the very next after `producer`, across an overflow too.
    fn follows(&self, producer: ProducerIdAndEpoch) -> bool {
        if producer.id == self.producer.id {
            producer.epoch.checked_add(1) == Some(self.producer.epoch)
        } else {
            self.previous == Some(producer) && self.producer.epoch == 0
        }
    }
}
