//! One transaction, as its senders, the shards and the coordinator task all see it.

use std::sync::{Arc, OnceLock};

use super::ending::{DroppedCommits, End};
use super::hub::Hub;
use super::inbox::{CoordinatorMail, Mail, ShardMail};
use super::lane::{Lane, group::Group};
use super::outcome::CommitOutcome;
use super::sync::{AtomicBool, AtomicUsize, Mutex, Ordering::Relaxed, Wakeups};
use crate::protocol::ProducerIdAndEpoch;
use crate::protocol::error_action::Mode;
use crate::security::fork::Process;
use crate::txn::offsets::{ConsumedOffsets, GroupMetadata};
use crate::{Error, ErrorKind};

/// The identity and protocol that a transaction runs under, from its begin to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    pub identity: ProducerIdAndEpoch,
    pub mode: Mode,
}

pub struct Scope {
    /// Counts from 1.
    pub serial: u64,
    pub session: Session,
    /// Whether every shard sends for it, or only the first.
    pub is_spread: bool,
    pub lanes: Group,
    pub inputs: Mutex<ConsumedOffsets>,
    pub bytes_sent: AtomicUsize,
    /// A batch was given up with its sequence numbers spent, so the epoch must not be used again.
    pub needs_new_epoch: AtomicBool,
    /// A commit has been sent, and not refused for certain.
    pub commit_in_doubt: AtomicBool,
    /// Why the coordinator has not added the partitions that wait for it.
    pub add_trouble: Mutex<Option<Error>>,
    /// The first reason why it cannot commit.
    doom: OnceLock<Error>,
    pub(super) process: Process,
    pub(super) end: Mutex<End>,
    pub(super) dropped_commits: Arc<DroppedCommits>,
}

impl Scope {
    pub fn new(hub: &Hub, serial: u64, session: Session, is_spread: bool) -> Self {
        Self {
            serial,
            session,
            is_spread,
            lanes: Group::default(),
            inputs: Mutex::default(),
            bytes_sent: AtomicUsize::new(0),
            needs_new_epoch: AtomicBool::new(false),
            commit_in_doubt: AtomicBool::new(false),
            add_trouble: Mutex::default(),
            doom: OnceLock::new(),
            process: hub.process,
            end: Mutex::default(),
            dropped_commits: hub.desk.dropped_commits.clone(),
        }
    }

    pub fn lane(self: &Arc<Self>, hub: &Arc<Hub>) -> Arc<Lane> {
        self.lanes.add(hub, Some(self.clone()))
    }

    pub fn doom(&self, hub: &Hub, cause: &Error, wakeups: &mut Wakeups) {
        if self.doom.set(cause.clone()).is_ok() {
            tracing::debug!(serial = self.serial, %cause, "the transaction must abort");
            hub.tell_shards(|| ShardMail::Doomed, wakeups);
        }
    }

    pub fn doomed_by(&self) -> Option<&Error> {
        self.doom.get()
    }

    /// What a record of a doomed transaction fails with.
    pub fn refusal(&self) -> Option<Error> {
        let cause = Some(self.doomed_by()?.clone());
        Some(Error::new(ErrorKind::Aborted, "the transaction cannot commit").after(cause))
    }

    /// Input that makes no sense dooms the transaction, as a record that fails does.
    pub fn note(&self, hub: &Hub, change: impl FnOnce(&mut ConsumedOffsets) -> Result<(), Error>) {
        if !self.process.is_current() {
            return;
        }
        let noted = change(&mut self.inputs.lock());
        if let Err(cause) = noted {
            self.doom(hub, &cause, &mut Wakeups::default());
        }
    }

    pub fn commit(self: &Arc<Self>, hub: &Hub, group: Option<&GroupMetadata>) -> CommitOutcome {
        let outcome = self.outcome();
        self.note(hub, |inputs| inputs.prepare_commit(group));
        self.end(hub, true, || None);
        outcome
    }

    pub fn abort(self: &Arc<Self>, hub: &Hub, cause: impl FnOnce() -> Error) {
        self.end(hub, false, || Some(cause()));
    }

    /// Only the first call counts. It closes the lanes, which is the first half of the barrier.
    fn end(self: &Arc<Self>, hub: &Hub, is_commit: bool, doom: impl FnOnce() -> Option<Error>) {
        if !self.process.is_current() {
            return;
        }
        {
            let mut end = self.end.lock();
            end.is_commit |= is_commit;
            if std::mem::replace(&mut end.is_asked, true) {
                return;
            }
        }
        let mut wakeups = Wakeups::default();
        self.lanes.close(hub, &Error::new(ErrorKind::Closed, "the transaction has ended"));
        if let Some(cause) = doom() {
            self.doom(hub, &cause, &mut wakeups);
        }
        hub.hurry(&mut wakeups);
        let mail = Mail::Coordinator(CoordinatorMail::End(self.clone()));
        hub.first_mailbox().post(mail, &mut wakeups);
    }

    pub fn is_small(&self) -> bool {
        /// Spreading less than this over shards costs more, in refused first writes, than it gains.
        const SMALL: usize = 64 << 10;
        self.bytes_sent.load(Relaxed) < SMALL
    }
}
