//! One transaction's state machine: which request comes next, and what each answer changes.

use std::time::Duration;

use self::TxnStep::*;
use super::offsets::GroupOffsets;
use super::ownership::OwnEpoch;
use super::timing::TxnTiming;
use crate::metadata::TopicPartition;
use crate::network::Context;
use crate::producer::message::TxnContext;
use crate::protocol::error_action::{ErrorAction, Mode, may_have_written};
use crate::protocol::{Code, CoordinatorKind, ProducerIdAndEpoch};
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

pub struct Transaction {
    pub context: TxnContext,
    step: TxnStep,
    /// Each waits on this shard until the coordinator has added it.
    pub to_add: Vec<(TopicPartition, usize)>,
    pub first_partition: Option<TopicPartition>,
    pub offsets: Vec<GroupOffsets>,
    /// How many of those have been accepted, and under V1 whether the next has been added.
    groups_committed: usize,
    is_group_added: bool,
    /// It has been ended, and every batch is settled.
    pub is_drained: bool,
    pub timing: TxnTiming,
    pub at_coordinator: AtCoordinator,
    /// The first reason why it cannot commit.
    pub abortable_error: Option<Error>,
    pub has_failed_batch: bool,
    /// The next transaction is to have another epoch, if the coordinator can give one.
    pub wants_new_epoch: bool,
    /// Why none may follow under this epoch: sequence numbers were spent, or a request may still
    /// arrive.
    pub needs_new_epoch: Option<Error>,
    /// A commit has been sent, and not refused for certain.
    pub is_commit_in_doubt: bool,
    /// A commit went unanswered. From then on only the same commit, or a refusal of it, may follow.
    has_lost_commit: bool,
    /// When its first add left, by the time since boot. The broker's timeout runs from no earlier.
    first_add: Option<Time>,
    /// The coordinator has answered an add since the abort was decided.
    is_epoch_verified: bool,
    /// When its caller asked for the commit or the abort.
    pub end_asked: Time,
    /// When its caller must have an answer, whatever is known by then.
    pub answer_by: Time,
}

#[derive(PartialEq)]
enum TxnStep {
    /// Until it is drained, and has either an error or its offsets accepted.
    Producing,
    Committing,
    Aborting,
}

/// Whether the coordinator holds anything of the transaction.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum AtCoordinator {
    No,
    Maybe,
    Yes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TxnRequest {
    /// With the id whose epoch to raise (KIP-360), or with none to take over the transactional id.
    InitProducerId(ProducerIdAndEpoch),
    /// So many from the front of those that wait.
    AddPartitions(usize),
    /// For the group at this index.
    AddOffsets(usize),
    CommitOffsets(usize),
    /// Adds what the transaction has already, to learn whether the epoch is still ours.
    VerifyEpoch,
    Commit,
    Abort,
}

/// What a refusal comes to.
pub enum AfterRefusal {
    Retry,
    MustAbort,
    /// The add that went unanswered did not open a transaction after all.
    NeverOpened,
    /// A successor has the transactional id.
    Fenced,
    Fatal,
}

impl TxnRequest {
    pub fn coordinator(self) -> CoordinatorKind {
        match self {
            Self::CommitOffsets(_) => CoordinatorKind::Group,
            _ => CoordinatorKind::Transaction,
        }
    }
}

impl Transaction {
    pub fn new(context: TxnContext, timing: TxnTiming) -> Self {
        Self {
            context,
            step: Producing,
            to_add: Vec::new(),
            first_partition: None,
            offsets: Vec::new(),
            groups_committed: 0,
            is_group_added: false,
            is_drained: false,
            timing,
            at_coordinator: AtCoordinator::No,
            abortable_error: None,
            has_failed_batch: false,
            wants_new_epoch: false,
            needs_new_epoch: None,
            is_commit_in_doubt: false,
            has_lost_commit: false,
            first_add: None,
            is_epoch_verified: false,
            end_asked: Time::NEVER,
            answer_by: Time::NEVER,
        }
    }

    pub fn is_v2(&self) -> bool {
        self.context.mode == Mode::TransactionV2
    }

    pub fn has_implicit_adds(&self) -> bool {
        !self.timing.is_add_explicit && !self.to_add.is_empty() && self.abortable_error.is_none()
    }

    pub fn set_abortable_error(&mut self, cause: Error) {
        self.abortable_error.get_or_insert(cause);
    }

    /// Unlike an error that comes too late, this stops a commit that is about to be sent.
    pub fn rule_out_commit(&mut self, cause: Error) {
        self.set_abortable_error(cause);
        if let Committing = self.step {
            self.step = Aborting;
        }
    }

    pub fn start_timeout(&mut self, since_boot: Time) {
        self.first_add.get_or_insert(since_boot);
    }

    /// Its age, if that is enough for the broker to have timed it out.
    fn age_past_timeout(&self, cx: &Context) -> Option<Duration> {
        Some(cx.since_boot - self.first_add?).filter(|age| *age >= cx.settings.transaction_timeout)
    }

    pub fn own_epoch(&self, cx: &Context) -> OwnEpoch {
        match self.step {
            Committing | Aborting => OwnEpoch::Changing,
            Producing if self.age_past_timeout(cx).is_some() => OwnEpoch::MayHaveTimedOut,
            Producing => OwnEpoch::Settled,
        }
    }

    /// Only while no request is outstanding.
    pub fn next_request(&mut self, cx: &mut Context) -> Option<TxnRequest> {
        let (has_error, group) = (self.abortable_error.is_some(), self.groups_committed);
        let has_offsets = group < self.offsets.len();
        // Only this leads to EndTxn, so none passes a batch, or the report of one that failed.
        if self.step == Producing && self.is_drained && (has_error || !has_offsets) {
            self.step = if has_error { Aborting } else { Committing };
        }
        // While a successor is between two attempts at InitProducerId, an abort with our old epoch
        // succeeds and takes the id back (KIP-890). An add is refused, and changes nothing.
        let must_verify = self.is_v2() && !self.is_epoch_verified;
        Some(match self.step {
            Producing if has_error || self.has_implicit_adds() => return None,
            Producing if !self.to_add.is_empty() => TxnRequest::AddPartitions(self.to_add.len()),
            Producing if !has_offsets || !cx.is_due(self.offsets_due()) => return None,
            Producing if self.is_v2() || self.is_group_added => TxnRequest::CommitOffsets(group),
            Producing => TxnRequest::AddOffsets(group),
            Committing => TxnRequest::Commit,
            Aborting if must_verify && self.age_past_timeout(cx).is_none() => {
                TxnRequest::VerifyEpoch
            }
            Aborting => TxnRequest::Abort,
        })
    }

    fn offsets_due(&self) -> Time {
        match () {
            _ if self.is_drained => Time::AT_ONCE,
            // Another shard may be about to report one.
            _ if self.first_partition.is_none() => Time::NEVER,
            _ if self.is_v2() => self.timing.offsets_due(self.end_asked),
            _ => Time::AT_ONCE,
        }
    }

    /// Whether it is over with no EndTxn, since the coordinator knows nothing of it.
    pub fn needs_no_end_txn(&self) -> bool {
        self.at_coordinator == AtCoordinator::No && matches!(self.step, Committing | Aborting)
    }

    /// Whether InitProducerId must follow. That is kept rare, since its retry fails for good if the
    /// coordinator moves. Under V2, EndTxn gives a new epoch whenever the last one was used.
    pub fn must_raise_epoch(&self) -> bool {
        let may_have_marker = self.at_coordinator != AtCoordinator::No;
        !self.is_v2() && (self.wants_new_epoch || self.has_failed_batch && may_have_marker)
    }

    pub fn on_accepted(&mut self, request: TxnRequest, now: Time) {
        self.at_coordinator = AtCoordinator::Yes;
        match request {
            TxnRequest::AddOffsets(_) => self.is_group_added = true,
            TxnRequest::CommitOffsets(group) => {
                (self.groups_committed, self.is_group_added) = (group + 1, false);
                self.timing.on_offsets_accepted(now);
            }
            TxnRequest::VerifyEpoch => self.is_epoch_verified = true,
            _ => {}
        }
    }

    pub fn on_refused(
        &mut self,
        cx: &Context,
        request: TxnRequest,
        action: ErrorAction,
        error: &Error,
    ) -> AfterRefusal {
        let code = error.broker_code().map(Code);
        self.note_effects(request, action, error);
        if action == ErrorAction::RetrySoon {
            self.timing.on_coordinator_busy(matches!(request, TxnRequest::CommitOffsets(_)));
        }
        let is_abort = request == TxnRequest::Abort;
        let may_be_unopened = self.at_coordinator == AtCoordinator::Maybe && !self.is_v2();
        // The coordinator refuses our epoch alike for a timeout and for a successor. Only the
        // transaction's age tells them apart.
        let is_fenced = request.coordinator() == CoordinatorKind::Transaction
            && refuses_epoch(error).is_some()
            && self.age_past_timeout(cx).is_none();
        match action {
            _ if is_abort && may_be_unopened && code == Some(Code::INVALID_TXN_STATE) => {
                AfterRefusal::NeverOpened
            }
            ErrorAction::Abort if is_fenced => AfterRefusal::Fenced,
            // The partition is at fault, so this tells nothing of the epoch.
            ErrorAction::Abort | ErrorAction::FindLeader if request == TxnRequest::VerifyEpoch => {
                self.is_epoch_verified = true;
                AfterRefusal::MustAbort
            }
            ErrorAction::Abort if !is_abort => {
                self.rule_out_commit(error.clone());
                self.wants_new_epoch = true;
                // Under V2 the abort gives the epoch that follows a timeout.
                if self.is_v2() {
                    self.at_coordinator = self.at_coordinator.max(AtCoordinator::Maybe);
                }
                AfterRefusal::MustAbort
            }
            ErrorAction::Abort | ErrorAction::Stop => AfterRefusal::Fatal,
            _ => AfterRefusal::Retry,
        }
    }

    /// Notes what a request that failed may have done all the same.
    fn note_effects(&mut self, request: TxnRequest, action: ErrorAction, error: &Error) {
        let code = error.broker_code().map(Code);
        // A code that we do not know says nothing of what the coordinator did.
        let is_lost = action == ErrorAction::FindCoordinator
            || action == ErrorAction::Stop && code.is_none_or(may_have_written);
        // Under V2 one partition's offset opens the transaction, whatever the others get.
        if is_lost || matches!(request, TxnRequest::CommitOffsets(_)) {
            self.at_coordinator = self.at_coordinator.max(AtCoordinator::Maybe);
        }
        // A lost request may yet be carried out. Under V1 nothing ties it to this transaction, so a
        // new epoch must shut it out of the next.
        self.wants_new_epoch |= is_lost;
        let is_unanswered = is_lost && code.is_none();
        // A late add can open a transaction that times out, but commits nothing.
        let is_add = matches!(request, TxnRequest::AddPartitions(_) | TxnRequest::AddOffsets(_));
        if is_unanswered && !is_add {
            self.needs_new_epoch.get_or_insert_with(|| error.clone());
        }
        if request == TxnRequest::Commit {
            // Under V1 a late InitProducerId of ours erases a commit, and leaves the epoch as it is.
            let is_ruled_out = self.is_v2() && code == Some(Code::INVALID_TXN_STATE);
            self.has_lost_commit = (self.has_lost_commit || is_lost) && !is_ruled_out;
            self.is_commit_in_doubt = self.has_lost_commit;
        }
    }

    /// An error is why it aborts.
    pub fn result(&self, cx: &Context) -> Result<()> {
        match (&self.step, self.abortable_error.clone()) {
            (Committing, _) | (_, None) => Ok(()),
            (_, Some(cause)) => Err(self.explain(cx, cause, ErrorKind::TimedOut)),
        }
    }

    /// A broker reports a timeout as if the producer had been fenced.
    pub fn explain(&self, cx: &Context, error: Error, kind: ErrorKind) -> Error {
        let (Some(code), Some(age)) = (refuses_epoch(&error), self.age_past_timeout(cx)) else {
            return error;
        };
        let message = format!(
            "the transaction was open for {age:.1?}, longer than its timeout of {:?}, so the \
             broker most likely aborted it",
            cx.settings.transaction_timeout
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
    fenced_because(message, refusal)
}

/// Kafka keeps the previous epoch only in memory, so a new coordinator does not know the retry of a
/// bump (KIP-360). The epoch that it has may as well be a successor's, so it cannot be taken.
pub fn lost_epoch(refusal: Error) -> Error {
    let message = "a request for a new epoch went unanswered, and its retry was refused: either \
                   the coordinator moved meanwhile, or another producer has taken over the \
                   transactional id";
    fenced_because(message, refusal)
}

fn fenced_because(message: &str, refusal: Error) -> Error {
    let code = refusal.broker_code().unwrap_or(Code::PRODUCER_FENCED.0);
    Error::new(ErrorKind::Fenced, message).with_code(code).after(Some(refusal))
}

pub fn cannot_raise_epoch(cause: Error) -> Error {
    let message = "the next transaction needs a new epoch, which this coordinator cannot give, as \
                   Kafka can from 2.5 on; connect a new producer";
    Error::new(ErrorKind::UnsupportedVersion, message).after(Some(cause))
}
