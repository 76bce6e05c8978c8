//! One transaction, as its senders, the shards and the coordinator task all see it.

use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use super::ending::CommitError;
use super::hub::Hub;
use super::inputs::{GroupMetadata, Inputs};
use super::lane::{Lane, group::Group};
use super::mailbox::{CoordinatorMail, Mail, ShardMail};
use super::sync::{AtomicBool, AtomicUsize, Mutex, Ordering::Relaxed, Wakeups, Watchers};
use crate::remedy::Mode;
use crate::time::Time;
use crate::wire::Identity;
use crate::{Error, ErrorKind};

/// The identity and protocol that a transaction runs under, from its begin to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    pub identity: Identity,
    pub mode: Mode,
}

pub struct Scope {
    /// Counts from 1.
    pub serial: u64,
    pub session: Session,
    pub begun: Time,
    /// Whether every shard sends for it, or only the first.
    pub is_spread: bool,
    pub lanes: Group,
    pub inputs: Mutex<Inputs>,
    pub bytes_sent: AtomicUsize,
    /// A batch was given up with its sequence numbers spent, so the epoch must not be used again.
    pub needs_new_epoch: AtomicBool,
    /// A commit has been sent, and not refused for certain.
    pub commit_in_doubt: AtomicBool,
    /// Why the coordinator has not added the partitions that wait for it.
    pub add_trouble: Mutex<Option<Error>>,
    /// The first reason why it cannot commit.
    doom: OnceLock<Error>,
    end: Mutex<End>,
}

#[derive(Default)]
struct End {
    is_asked: bool,
    /// An `Aborted` gets its rewind when it is read, since input may still be noted.
    result: Option<Result<(), CommitError>>,
    is_seen: bool,
    watchers: Watchers,
}

impl Scope {
    pub fn new(serial: u64, session: Session, begun: Time, is_spread: bool) -> Self {
        Self {
            serial,
            session,
            begun,
            is_spread,
            lanes: Group::default(),
            inputs: Mutex::default(),
            bytes_sent: AtomicUsize::new(0),
            needs_new_epoch: AtomicBool::new(false),
            commit_in_doubt: AtomicBool::new(false),
            add_trouble: Mutex::default(),
            doom: OnceLock::new(),
            end: Mutex::default(),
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
    pub fn note(&self, hub: &Hub, change: impl FnOnce(&mut Inputs) -> Result<(), Error>) {
        let noted = change(&mut self.inputs.lock());
        if let Err(cause) = noted {
            self.doom(hub, &cause, &mut Wakeups::default());
        }
    }

    pub fn commit(self: &Arc<Self>, hub: &Hub, group: Option<&GroupMetadata>) {
        self.note(hub, |inputs| inputs.prepare_commit(group));
        self.end(hub, || None);
    }

    pub fn abort(self: &Arc<Self>, hub: &Hub, cause: impl FnOnce() -> Error) {
        self.end(hub, || Some(cause()));
    }

    /// Only the first call counts. It closes the lanes, which is the first half of the barrier.
    fn end(self: &Arc<Self>, hub: &Hub, doom: impl FnOnce() -> Option<Error>) {
        if std::mem::replace(&mut self.end.lock().is_asked, true) {
            return;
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

    /// Only an unknown outcome gives way to another. Tells whether this one was taken.
    pub fn set_result(&self, result: Result<(), CommitError>, wakeups: &mut Wakeups) -> bool {
        let mut end = self.end.lock();
        let is_open = matches!(end.result, None | Some(Err(CommitError::Unknown { .. })));
        if is_open {
            (end.result, end.is_seen) = (Some(result), false);
            end.watchers.wake(wakeups);
        }
        is_open
    }

    pub fn poll_result(&self, waker: Option<&Waker>) -> Poll<Result<(), CommitError>> {
        let mut end = self.end.lock();
        if matches!(end.result, None | Some(Err(CommitError::Unknown { .. }))) {
            end.watchers.add(waker);
        }
        self.read(&mut end).map_or(Poll::Pending, Poll::Ready)
    }

    /// What `begin` must report before it may go on.
    pub fn owed(&self) -> Option<CommitError> {
        let mut end = self.end.lock();
        let was_seen = end.is_seen;
        self.read(&mut end)?.err().filter(|error| match error {
            CommitError::Aborted { rewind, .. } => !was_seen && !rewind.is_empty(),
            _ => true,
        })
    }

    fn read(&self, end: &mut End) -> Option<Result<(), CommitError>> {
        let mut result = end.result.clone()?;
        if let Err(CommitError::Aborted { rewind, .. }) = &mut result {
            *rewind = self.inputs.lock().rewind();
        }
        end.is_seen = true;
        Some(result)
    }

    pub fn is_small(&self) -> bool {
        /// Spreading less than this over shards costs more, in refused first writes, than it gains.
        const SMALL: usize = 64 << 10;
        self.bytes_sent.load(Relaxed) < SMALL
    }
}
