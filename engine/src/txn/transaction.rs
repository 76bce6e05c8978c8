//! One transaction's way to its end: which request comes next, and what each answer changes.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::request::TxnRequest;
use crate::network::Context;
use crate::protocol::error_action::{ErrorAction, Mode, may_have_written};
use crate::protocol::{Code, CoordinatorKind};
use crate::runtime::flush_tracker::Barrier;
use crate::runtime::hub::Hub;
use crate::runtime::inbox::{Mail, ShardMail};
use crate::runtime::outcome::CommitError;
use crate::runtime::scope::Scope;
use crate::runtime::sync::Ordering::{Relaxed, Release};
use crate::runtime::sync::Wakeups;
use crate::runtime::topic::PartitionKey;
use crate::time::Time;
use crate::{Error, ErrorKind};

pub struct Transaction {
    pub scope: Arc<Scope>,
    step: Step,
    /// Held by their shards until the coordinator has added them.
    pub to_add: Vec<PartitionKey>,
    pub first_partition: Option<PartitionKey>,
    pub footprint: Footprint,
    /// When its first add left, by the time since boot. The broker's timeout runs from no earlier.
    first_add: Option<Time>,
    /// The coordinator has answered an add since the abort was decided.
    is_verified: bool,
    /// When its caller asked for the commit or the abort.
    pub end_asked: Time,
    /// When its caller must have an answer, whatever is known by then.
    answer_by: Time,
    /// A commit went unanswered. From then on only the same commit, or a refusal of it, may follow.
    has_lost_commit: bool,
}

enum Step {
    Open,
    /// The lanes are closed, and the barrier waits for every batch that they had admitted.
    Draining(Barrier),
    /// For the group at this index.
    AddingOffsets(usize),
    CommittingOffsets(usize),
    Committing,
    Aborting,
}

/// Whether the coordinator holds anything of the transaction.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Footprint {
    None,
    Possible,
    Certain,
}

pub enum Next {
    Wait,
    TxnRequest(TxnRequest),
    /// It ends with no request, since the coordinator knows nothing of it.
    Done,
}

/// What a refusal comes to.
pub enum Setback {
    /// The request is to be sent again.
    Passing,
    Doomed,
    /// The add that went unanswered did not open a transaction after all.
    NeverOpened,
    /// A successor has the transactional id.
    Fenced,
    Fatal,
}

impl Transaction {
    pub fn new(scope: Arc<Scope>) -> Self {
        Self {
            scope,
            step: Step::Open,
            to_add: Vec::new(),
            first_partition: None,
            footprint: Footprint::None,
            first_add: None,
            is_verified: false,
            end_asked: Time::NEVER,
            answer_by: Time::NEVER,
            has_lost_commit: false,
        }
    }

    pub fn is_v2(&self) -> bool {
        self.scope.session.mode == Mode::TransactionV2
    }

    fn is_committing(&self) -> bool {
        matches!(self.step, Step::Committing)
    }

    pub fn enrol(&mut self, hub: &Hub, keys: Vec<PartitionKey>) {
        self.first_partition = self.first_partition.or(keys.first().copied());
        self.to_add.extend(keys);
        if self.is_v2() && !hub.settings.explicit_add {
            self.note_add(hub);
            self.release(hub, self.to_add.len());
        }
    }

    pub fn note_add(&mut self, hub: &Hub) {
        self.first_add.get_or_insert_with(|| hub.clock.since_boot());
    }

    /// Its age, if that is enough for the broker to have timed it out.
    fn overstay(&self, hub: &Hub) -> Option<Duration> {
        let age = hub.clock.since_boot() - self.first_add?;
        (age >= hub.settings.transaction_timeout).then_some(age)
    }

    fn release(&mut self, hub: &Hub, count: usize) {
        self.footprint = Footprint::Certain;
        let mut shards = vec![false; hub.mailboxes.len()];
        for key in self.to_add.drain(..count) {
            hub.topic_at(key.topic)
                .partition(key.index)
                .enrolled_in
                .store(self.scope.serial, Release);
            shards[hub.owner(key, Some(&self.scope))] = true;
        }
        let mut wakeups = Wakeups::default();
        for (mailbox, _) in hub.mailboxes.iter().zip(shards).filter(|(_, is_told)| *is_told) {
            mailbox.post(Mail::Shard(ShardMail::Released), &mut wakeups);
        }
    }

    pub fn end(&mut self, cx: &Context, hub: &Hub) {
        self.step = Step::Draining(self.scope.lanes.barrier(hub));
        (self.end_asked, self.answer_by) = (cx.now, cx.now + cx.settings.delivery_timeout);
    }

    /// Only while no request is outstanding.
    pub fn next(&mut self, hub: &Hub, waker: &Waker) -> Next {
        if let Step::Draining(barrier) = &mut self.step
            && barrier.is_done(Some(waker))
        {
            self.step = self.offsets_step(0);
        }
        // Read after the barrier, since a batch that fails dooms before it counts as settled.
        let is_doomed = self.scope.doomed_by().is_some();
        if is_doomed && matches!(self.step, Step::AddingOffsets(_) | Step::CommittingOffsets(_)) {
            self.step = Step::Aborting;
        }
        Next::TxnRequest(match self.step {
            Step::Open | Step::Draining(_) if is_doomed || self.to_add.is_empty() => {
                return Next::Wait;
            }
            Step::Open | Step::Draining(_) => TxnRequest::AddPartitions(self.to_add.len()),
            Step::AddingOffsets(group) => TxnRequest::AddOffsets(group),
            Step::CommittingOffsets(group) => TxnRequest::CommitOffsets(group),
            Step::Committing | Step::Aborting if self.footprint == Footprint::None => {
                return Next::Done;
            }
            Step::Committing => TxnRequest::End { commit: true },
            // While a successor is between two attempts at InitProducerId, an abort with our old
            // epoch succeeds and takes the id back (KIP-890). An add is refused, and changes nothing.
            Step::Aborting if self.is_v2() && !self.is_verified && self.overstay(hub).is_none() => {
                TxnRequest::Verify
            }
            Step::Aborting => TxnRequest::End { commit: false },
        })
    }

    fn offsets_step(&self, group: usize) -> Step {
        if self.scope.doomed_by().is_some() {
            Step::Aborting
        } else if group == self.scope.inputs.lock().to_commit.len() {
            Step::Committing
        } else if self.is_v2() {
            Step::CommittingOffsets(group)
        } else {
            Step::AddingOffsets(group)
        }
    }

    pub fn on_accepted(&mut self, hub: &Hub, ask: TxnRequest) {
        self.footprint = Footprint::Certain;
        match ask {
            TxnRequest::AddPartitions(count) => self.release(hub, count),
            TxnRequest::AddOffsets(group) => self.step = Step::CommittingOffsets(group),
            TxnRequest::CommitOffsets(group) => self.step = self.offsets_step(group + 1),
            TxnRequest::Verify => self.is_verified = true,
            TxnRequest::Init(_) | TxnRequest::End { .. } => {}
        }
    }

    pub fn on_refused(
        &mut self,
        hub: &Hub,
        ask: TxnRequest,
        remedy: ErrorAction,
        error: &Error,
    ) -> Setback {
        let code = error.broker_code().map(Code);
        self.note_traces(ask, remedy, code);
        let is_abort = ask == TxnRequest::End { commit: false };
        let may_be_unopened = self.footprint == Footprint::Possible && !self.is_v2();
        match remedy {
            _ if is_abort && may_be_unopened && code == Some(Code::INVALID_TXN_STATE) => {
                Setback::NeverOpened
            }
            ErrorAction::Abort if self.is_fenced(hub, ask, error) => Setback::Fenced,
            // The partition is at fault, so this tells nothing of the epoch.
            ErrorAction::Abort | ErrorAction::FindLeader if ask == TxnRequest::Verify => {
                self.is_verified = true;
                Setback::Doomed
            }
            ErrorAction::Abort if !is_abort => {
                self.rule_out_commit(hub, error);
                Setback::Doomed
            }
            ErrorAction::Abort | ErrorAction::Stop => Setback::Fatal,
            ErrorAction::FindLeader => {
                let topics = self.to_add.iter().map(|key| hub.topic_at(key.topic));
                topics.for_each(|topic| hub.ask_refresh(&topic, &mut Wakeups::default()));
                Setback::Passing
            }
            _ => Setback::Passing,
        }
    }

    /// The coordinator refuses our epoch alike for a timeout and for a successor. Only the
    /// transaction's age tells them apart.
    fn is_fenced(&self, hub: &Hub, ask: TxnRequest, error: &Error) -> bool {
        ask.addressee() == CoordinatorKind::Transaction
            && refuses_epoch(error).is_some()
            && self.overstay(hub).is_none()
    }

    /// Notes what a request that failed may have done all the same.
    fn note_traces(&mut self, ask: TxnRequest, remedy: ErrorAction, code: Option<Code>) {
        // Under V2 one partition's offset opens the transaction, whatever the others get.
        if let TxnRequest::CommitOffsets(_) = ask {
            self.footprint = self.footprint.max(Footprint::Possible);
        }
        // A code that we do not know says nothing of what the coordinator did.
        if remedy == ErrorAction::FindCoordinator
            || remedy == ErrorAction::Stop && code.is_none_or(may_have_written)
        {
            self.on_lost(ask);
        }
        if ask == (TxnRequest::End { commit: true }) {
            // Under V1 a late InitProducerId of ours erases a commit, and leaves the epoch as it is.
            self.has_lost_commit &= !(self.is_v2() && code == Some(Code::INVALID_TXN_STATE));
            self.scope.commit_in_doubt.store(self.has_lost_commit, Relaxed);
        }
    }

    /// The request may have been carried out, or may be yet. Under V1 nothing ties it to this
    /// transaction, so a new epoch must shut it out of the next.
    fn on_lost(&mut self, ask: TxnRequest) {
        self.footprint = self.footprint.max(Footprint::Possible);
        self.scope.needs_new_epoch.store(true, Relaxed);
        self.has_lost_commit |= ask == TxnRequest::End { commit: true };
    }

    fn rule_out_commit(&mut self, hub: &Hub, cause: &Error) {
        self.scope.doom(hub, cause, &mut Wakeups::default());
        self.scope.needs_new_epoch.store(true, Relaxed);
        // Under V2 the abort gives the epoch that follows a timeout.
        if self.is_v2() {
            self.footprint = self.footprint.max(Footprint::Possible);
        }
        if self.is_committing() {
            self.step = Step::Aborting;
        }
    }

    /// Answers the caller, once, if the end is overdue. The work towards it goes on.
    pub fn answer_if_overdue(
        &mut self,
        cx: &mut Context,
        hub: &Hub,
        last_cause: impl FnOnce() -> Option<Error>,
    ) {
        if !cx.is_due(self.answer_by) {
            return;
        }
        self.answer_by = Time::NEVER;
        let message =
            format!("the transaction did not end within {:?}", cx.settings.delivery_timeout);
        let cause = Error::new(ErrorKind::TimedOut, message).after(last_cause());
        tracing::warn!(%cause, "a transaction is overdue");
        if self.scope.commit_in_doubt.load(Relaxed) {
            return self.scope.set_overdue(cause);
        }
        self.scope.doom(hub, &cause, &mut Wakeups::default());
        if self.is_committing() {
            self.step = Step::Aborting;
        }
        hub.desk.publish_overdue(self.result(hub));
    }

    pub fn result(&self, hub: &Hub) -> Result<(), CommitError> {
        match self.scope.doomed_by().filter(|_| !self.is_committing()) {
            None => Ok(()),
            Some(cause) => {
                let cause = self.explain(hub, cause.clone(), ErrorKind::TimedOut);
                Err(CommitError::Aborted { cause, rewind: Vec::new() })
            }
        }
    }

    /// A broker reports a timeout as if the producer had been fenced.
    pub fn explain(&self, hub: &Hub, error: Error, kind: ErrorKind) -> Error {
        let (Some(code), Some(age)) = (refuses_epoch(&error), self.overstay(hub)) else {
            return error;
        };
        let message = format!(
            "the transaction was open for {age:.1?}, longer than its timeout of {:?}, so the \
             broker most likely aborted it",
            hub.settings.transaction_timeout
        );
        Error::new(kind, message).with_code(code).after(Some(error))
    }
}

/// Gives the code, if it is one that follows when the coordinator has raised the epoch itself.
pub fn refuses_epoch(error: &Error) -> Option<i16> {
    let codes = [Code::INVALID_PRODUCER_EPOCH, Code::PRODUCER_FENCED, Code::INVALID_TXN_STATE];
    error.broker_code().filter(|code| codes.contains(&Code(*code)))
}

pub fn fenced(refusal: Error) -> Error {
    let message = "the transaction was ended before its timeout, so another producer has most \
                   likely taken over the transactional id";
    let code = refusal.broker_code().unwrap_or(Code::PRODUCER_FENCED.0);
    Error::new(ErrorKind::Fenced, message).with_code(code).after(Some(refusal))
}
