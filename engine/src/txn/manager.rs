//! The one owner of the transaction, its partitions, and the producer id and epoch.

use std::collections::BTreeMap;
use std::mem;

use super::backoff::ConcurrentTxnBackoff;
use super::coordinator::{CoordinatorClient, CoordinatorEvent};
use super::message::{TxnMessage, TxnOutput, TxnOutput::*, TxnStatus};
use super::ownership::{OwnEpoch, OwnershipCheck};
use super::request::TxnReply;
use super::timing::LearntTiming;
use super::transaction::{
    AfterRefusal, AtCoordinator, Transaction, TxnRequest, cannot_raise_epoch, fenced, lost_epoch,
    refuses_epoch,
};
use crate::metadata::{MetadataTask, TopicPartition};
use crate::metrics::Measurement;
use crate::network::{Context, ControlConnection, RawReply};
use crate::producer::message::{TxnContext, TxnReport, TxnUpdate::*};
use crate::protocol::error_action::{ErrorAction, FEW_TIMES, Mode};
use crate::protocol::{
    ApiKey, CoordinatorKind, EndTxn, InitProducerId, ProducerIdAndEpoch, Request, Versions,
};
use crate::time::Time;
use crate::{Error, ErrorKind, Result};

/// It has one request outstanding at a time.
pub struct TransactionManager {
    /// The one that is open, or that the next `begin` will open. None while the epoch is fetched.
    transaction: Option<Transaction>,
    /// Those of the last transaction, or none before the first.
    identity: ProducerIdAndEpoch,
    next_serial: u64,
    /// For the first InitProducerId only: after it, `begin` keeps its own.
    init_deadline: Time,
    /// Under V1, which shard has each partition's sequences of this epoch.
    last_writers: BTreeMap<TopicPartition, usize>,
    /// By `CoordinatorKind`.
    pub clients: [CoordinatorClient; 2],
    pub ownership: OwnershipCheck,
    /// With when it was sent.
    in_flight: Option<(TxnRequest, Time)>,
    retry: TxnRetry,
    concurrent_backoff: ConcurrentTxnBackoff,
    timing: LearntTiming,
    /// What the coordinator spoke at the last request.
    versions: Versions,
    /// Why the last transaction's epoch is of no more use, where it cannot be raised.
    spent_epoch: Option<Error>,
    published: Published,
    pub outbox: Vec<TxnOutput>,
}

#[derive(Default)]
struct TxnRetry {
    not_before: Time,
    failures: u32,
    /// An attempt may have taken effect.
    is_in_doubt: bool,
    last_error: Option<Error>,
}

/// What others have been told of the transaction.
#[derive(Default)]
struct Published {
    has_abortable_error: bool,
    is_commit_in_doubt: bool,
    is_overdue: bool,
    /// With how many partitions were waiting then.
    add_error: Option<(Error, usize)>,
}

impl TransactionManager {
    pub fn new(cx: &mut Context) -> Self {
        Self {
            transaction: None,
            identity: ProducerIdAndEpoch::NONE,
            next_serial: 1,
            init_deadline: cx.now + cx.settings.connect_timeout.max(cx.settings.delivery_timeout),
            last_writers: BTreeMap::new(),
            clients: [CoordinatorKind::Group, CoordinatorKind::Transaction]
                .map(|it| CoordinatorClient::new(cx, it)),
            ownership: OwnershipCheck::new(cx),
            in_flight: None,
            retry: TxnRetry::default(),
            concurrent_backoff: ConcurrentTxnBackoff::default(),
            timing: LearntTiming::default(),
            versions: Versions::default(),
            spent_epoch: None,
            published: Published::default(),
            outbox: Vec::new(),
        }
    }

    pub fn has_started(&self) -> bool {
        self.identity != ProducerIdAndEpoch::NONE
    }

    pub fn connections(&mut self) -> impl Iterator<Item = &mut ControlConnection> {
        self.clients.iter_mut().chain([&mut self.ownership.client]).map(|it| &mut it.control)
    }

    /// A message about an earlier transaction is stale.
    pub fn on_message(&mut self, cx: &Context, serial: u64, message: TxnMessage) {
        let Some(txn) = self.transaction.as_mut().filter(|it| it.context.serial == serial) else {
            return;
        };
        match message {
            TxnMessage::Report(TxnReport::AddPartitions { shard, partitions }) => {
                txn.first_partition = txn.first_partition.or(partitions.first().copied());
                txn.timing.on_opened(partitions.len(), cx.now);
                txn.to_add.extend(partitions.into_iter().map(|tp| (tp, shard)));
            }
            TxnMessage::Report(TxnReport::FirstBatchesAcknowledged(count)) => {
                txn.timing.on_acknowledged(count, cx.now);
            }
            TxnMessage::Report(TxnReport::BatchFailed(cause)) => {
                txn.has_failed_batch = true;
                txn.set_abortable_error(cause);
            }
            TxnMessage::Report(TxnReport::SequencesSpent(cause)) => {
                txn.needs_new_epoch.get_or_insert(cause);
            }
            TxnMessage::AbortableError(cause) => txn.set_abortable_error(cause),
            TxnMessage::End { offsets, error } => {
                error.into_iter().for_each(|cause| txn.set_abortable_error(cause));
                (txn.end_asked, txn.answer_by) = (cx.now, cx.now + cx.settings.delivery_timeout);
                txn.offsets = offsets;
            }
            TxnMessage::Drained => txn.is_drained = true,
            TxnMessage::RaiseEpoch => txn.wants_new_epoch = true,
        }
    }

    /// With no explicit add, the leaders add the partitions (KIP-890).
    fn leave_adds_to_leaders(&mut self, cx: &mut Context) {
        let Some(txn) = self.transaction.as_mut().filter(|txn| txn.has_implicit_adds()) else {
            return;
        };
        if cx.is_due(txn.timing.first_batches_due().min(txn.end_asked)) {
            txn.start_timeout(cx.since_boot);
            txn.at_coordinator = AtCoordinator::Yes;
            let count = txn.to_add.len();
            self.concurrent_backoff.skip_add();
            self.release_partitions(cx, count);
        }
    }

    /// Lets shards write the first of the partitions that wait. Under V1 sequences go on from one
    /// transaction to the next, so a partition that has changed shard must bring them along.
    fn release_partitions(&mut self, cx: &Context, count: usize) {
        let Some(txn) = &mut self.transaction else { return };
        txn.timing.released = cx.now;
        let may_move = !txn.is_v2() && cx.settings.shards > 1;
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        for (tp, shard) in txn.to_add.drain(..count) {
            let last_writer = if may_move { self.last_writers.insert(tp, shard) } else { None };
            routes.entry((last_writer.unwrap_or(shard), shard)).or_default().push((tp, None));
        }
        for ((last_writer, shard), partitions) in routes {
            let added = PartitionsAdded { shard, partitions };
            if last_writer != shard {
                // The coordinator is no longer why they wait.
                self.outbox.push(ToShard(shard, txn.context, AddDelayed(None)));
            }
            self.outbox.push(ToShard(last_writer, txn.context, added));
        }
    }

    /// Here and below, an error is the end of the producer.
    pub fn turn(&mut self, cx: &mut Context, metadata: &MetadataTask) -> Result<()> {
        let read = self.read_replies(cx);
        let result = read.and_then(|()| self.send_request(cx, metadata));
        self.publish_changes(cx);
        result.map_err(|cause| {
            let explain = |txn: &Transaction| txn.explain(cx, cause.clone(), ErrorKind::Fenced);
            self.transaction.as_ref().map(explain).unwrap_or(cause)
        })?;
        let epoch = self.transaction.as_ref().map_or(OwnEpoch::Changing, |txn| txn.own_epoch(cx));
        self.ownership.turn(cx, (self.identity, epoch))
    }

    fn publish_changes(&mut self, cx: &Context) {
        let last_error = self.last_error().cloned();
        let Self { transaction: Some(txn), published, outbox, .. } = self else { return };
        if let Some(cause) = &txn.abortable_error
            && !mem::replace(&mut published.has_abortable_error, true)
        {
            tracing::debug!(serial = txn.context.serial, %cause, "the transaction must abort");
            outbox.push(Status(TxnStatus::AbortableError(cause.clone())));
            let tell = |shard| ToShard(shard, txn.context, AbortableError(cause.clone()));
            outbox.extend((0..cx.settings.shards).map(tell));
        }
        if published.is_commit_in_doubt != txn.is_commit_in_doubt {
            published.is_commit_in_doubt = txn.is_commit_in_doubt;
            outbox.push(Status(TxnStatus::CommitInDoubt(txn.is_commit_in_doubt)));
        }
        let add_error = last_error.clone().map(|error| (error, txn.to_add.len()));
        if !txn.to_add.is_empty() && published.add_error != add_error {
            published.add_error = add_error;
            let waits = |shard: &usize| txn.to_add.iter().any(|(_, own)| own == shard);
            let tell = |shard| ToShard(shard, txn.context, AddDelayed(last_error.clone()));
            outbox.extend((0..cx.settings.shards).filter(waits).map(tell));
        }
    }

    fn last_error(&self) -> Option<&Error> {
        let of_clients = self.clients.iter().rev().find_map(CoordinatorClient::last_error);
        of_clients.or(self.retry.last_error.as_ref())
    }

    fn send_request(&mut self, cx: &mut Context, metadata: &MetadataTask) -> Result<()> {
        if cx.is_due(self.init_deadline) {
            let message = "the transaction coordinator gave no producer id in time";
            return Err(Error::new(ErrorKind::TimedOut, message).after(self.last_error().cloned()));
        }
        if let Some(cause) = &self.spent_epoch {
            // The last transaction's result must be delivered first.
            cx.wake_by(cx.now);
            let is_delivered = self.outbox.is_empty();
            return if is_delivered { Err(cannot_raise_epoch(cause.clone())) } else { Ok(()) };
        }
        self.answer_if_overdue(cx);
        self.leave_adds_to_leaders(cx);
        if self.in_flight.is_some() {
            return Ok(());
        }
        let (request, is_first) = match &mut self.transaction {
            None => (TxnRequest::InitProducerId(self.identity), true),
            Some(txn) => match txn.next_request(cx) {
                None => return Ok(()),
                Some(_) if txn.needs_no_end_txn() => {
                    self.finish(cx, None);
                    return self.send_request(cx, metadata);
                }
                Some(request) => (request, txn.at_coordinator == AtCoordinator::No),
            },
        };
        let markers_written =
            if is_first { self.concurrent_backoff.first_attempt() } else { Time::AT_ONCE };
        let is_due = cx.is_due(self.retry.not_before.max(markers_written));
        let client = &mut self.clients[request.coordinator() as usize];
        if let Some(txn) = &mut self.transaction
            && let Some(cause) = request.unfenced_member(cx, client, txn)
        {
            txn.rule_out_commit(cause);
            return self.send_request(cx, metadata);
        }
        if is_due && request.send(cx, metadata, client, self.transaction.as_ref())? {
            tracing::trace!(?request, "asked the coordinator");
            let is_own = request.coordinator() == CoordinatorKind::Transaction;
            let theirs = client.control.connection.versions().filter(|_| is_own);
            if let Some(versions) = theirs.filter(|it| **it != self.versions) {
                self.versions = versions.clone();
            }
            self.in_flight = Some((request, cx.now));
            if let Some(txn) = &mut self.transaction {
                if let TxnRequest::CommitOffsets(_) = request {
                    txn.timing.on_offsets_sent();
                }
                txn.start_timeout(cx.since_boot);
                txn.is_commit_in_doubt |= request == TxnRequest::Commit;
            }
        }
        Ok(())
    }

    /// Answers the caller, once, if the end is overdue. The work towards it goes on.
    fn answer_if_overdue(&mut self, cx: &mut Context) {
        let last_error = self.last_error().cloned();
        let Some(txn) = self.transaction.as_mut().filter(|txn| cx.is_due(txn.answer_by)) else {
            return;
        };
        txn.answer_by = Time::NEVER;
        let message =
            format!("the transaction did not end within {:?}", cx.settings.delivery_timeout);
        let cause = Error::new(ErrorKind::TimedOut, message).after(last_error);
        let transactional_id = cx.settings.shown_id();
        tracing::warn!(transactional_id, %cause, "a transaction is overdue");
        self.published.is_overdue = true;
        self.outbox.push(Status(if txn.is_commit_in_doubt {
            TxnStatus::CommitOverdue(cause)
        } else {
            txn.rule_out_commit(cause);
            TxnStatus::AbortOverdue(txn.result(cx).expect_err("the commit is ruled out"))
        }));
    }

    fn read_replies(&mut self, cx: &mut Context) -> Result<()> {
        for kind in [CoordinatorKind::Transaction, CoordinatorKind::Group] {
            while let Some(event) = self.clients[kind as usize].next_event(cx) {
                match event {
                    CoordinatorEvent::Reply(raw) => self.on_reply(cx, &raw)?,
                    CoordinatorEvent::Failed(action, error) => {
                        self.on_refused(cx, action, error)?
                    }
                    // The look-up may have outlived the transaction that wanted it.
                    CoordinatorEvent::GroupDenied(error) => {
                        let txn = self.transaction.as_mut().filter(|txn| !txn.offsets.is_empty());
                        txn.into_iter().for_each(|txn| txn.set_abortable_error(error.clone()));
                    }
                    CoordinatorEvent::Unfindable(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    fn on_reply(&mut self, cx: &mut Context, raw: &RawReply) -> Result<()> {
        let (request, _) = self.in_flight.expect("a request was outstanding");
        let client = &mut self.clients[request.coordinator() as usize];
        match request.read(cx, &mut client.control, raw, self.transaction.as_ref()) {
            Ok(TxnReply::Accepted(identity)) => self.on_accepted(cx, identity),
            Ok(TxnReply::Refused(action @ (ErrorAction::Abort | ErrorAction::Stop), error)) => {
                client.confirm(cx, action, error);
                Ok(())
            }
            Ok(TxnReply::Refused(action, error)) => self.on_refused(cx, action, error),
            Err(error) => self.on_refused(cx, ErrorAction::FindCoordinator, error),
        }
    }

    fn on_accepted(&mut self, cx: &Context, identity: ProducerIdAndEpoch) -> Result<()> {
        let (request, sent) = self.in_flight.take().expect("a request was outstanding");
        self.retry = TxnRetry::default();
        self.concurrent_backoff.accepted(sent);
        match (request, &mut self.transaction) {
            (_, None) => {
                // A server with idempotence alone may still give an id.
                self.versions.pick(ApiKey::EndTxn, EndTxn::VERSIONS)?;
                self.on_initialised(cx, identity.checked()?);
            }
            (TxnRequest::Commit | TxnRequest::Abort, Some(txn)) => {
                // Under V2 every transaction ends with a new epoch (KIP-890).
                let next = txn.is_v2().then(|| identity.checked()).transpose()?;
                self.concurrent_backoff.transaction_ended(cx.now);
                self.timing.learn(cx, &txn.timing, [txn.end_asked, sent]);
                self.finish(cx, next);
            }
            (_, Some(txn)) => {
                txn.on_accepted(request, cx.now);
                if let TxnRequest::AddPartitions(count) = request {
                    self.release_partitions(cx, count);
                }
            }
        }
        Ok(())
    }

    fn on_refused(&mut self, cx: &mut Context, action: ErrorAction, error: Error) -> Result<()> {
        let (request, sent) = self.in_flight.take().expect("a request was outstanding");
        let action = match action {
            // The request may have taken effect, as if its answer had been lost.
            ErrorAction::RetryFewTimes if self.retry.failures < FEW_TIMES.into() => {
                ErrorAction::FindCoordinator
            }
            ErrorAction::RetryFewTimes => ErrorAction::Stop,
            other => other,
        };
        tracing::debug!(%error, ?action, "the coordinator did not agree");
        // Fencing is an abort on the last owner's behalf, which that owner's own end can beat.
        let is_takeover_race = !self.has_started() && refuses_epoch(&error).is_some();
        let after = match &mut self.transaction {
            Some(txn) => txn.on_refused(cx, request, action, &error),
            None if action >= ErrorAction::Abort && !is_takeover_race => {
                let may_be_own = self.retry.is_in_doubt && refuses_epoch(&error).is_some();
                return Err(if may_be_own { lost_epoch(error) } else { error });
            }
            None => AfterRefusal::Retry,
        };
        match after {
            AfterRefusal::Retry => self.back_off(cx, (request, sent), action, error),
            AfterRefusal::MustAbort => {}
            AfterRefusal::NeverOpened => self.finish(cx, None),
            AfterRefusal::Fenced => return Err(fenced(error)),
            AfterRefusal::Fatal => return Err(error),
        }
        Ok(())
    }

    fn back_off(
        &mut self,
        cx: &mut Context,
        (request, sent): (TxnRequest, Time),
        action: ErrorAction,
        error: Error,
    ) {
        if action == ErrorAction::FindCoordinator {
            self.retry.is_in_doubt = true;
            self.clients[request.coordinator() as usize].forget(cx);
        } else if action == ErrorAction::FindLeader {
            let waiting = self.transaction.iter().flat_map(|txn| &txn.to_add);
            self.outbox.extend(waiting.map(|(tp, _)| RefreshMetadata(tp.topic)));
        }
        self.retry.not_before = if action == ErrorAction::RetrySoon {
            self.outbox.push(Measured(Measurement::ConcurrentTransactions));
            cx.now + self.concurrent_backoff.refused(sent)
        } else {
            self.retry.failures = self.retry.failures.saturating_add(1);
            cx.retry_at(self.retry.failures)
        };
        self.retry.last_error = Some(error);
    }

    fn mode(&self, cx: &Context) -> Mode {
        let is_v2 = cx.transaction_level() >= 2 && self.versions.speaks_v2();
        if is_v2 { Mode::TransactionV2 } else { Mode::TransactionV1 }
    }

    fn on_initialised(&mut self, cx: &Context, identity: ProducerIdAndEpoch) {
        let transactional_id = cx.settings.shown_id();
        let ProducerIdAndEpoch { producer_id, epoch } = identity;
        let protocol = if self.mode(cx) == Mode::TransactionV2 { "V2" } else { "V1" };
        let what = if self.has_started() { "raised the epoch" } else { "ready for transactions" };
        tracing::info!(transactional_id, producer_id, epoch, protocol, "{what}");
        if self.has_started() {
            self.outbox.push(Measured(Measurement::TxnEpochBumped));
        }
        (self.identity, self.init_deadline) = (identity, Time::NEVER);
        self.last_writers.clear();
        self.prepare_next(cx);
    }

    /// Publishes the result. `next` is the producer id and epoch that EndTxn gave, if it did.
    fn finish(&mut self, cx: &Context, next: Option<ProducerIdAndEpoch>) {
        let Some(txn) = self.transaction.take() else { return };
        let result = txn.result(cx);
        let (serial, committed) = (txn.context.serial, result.is_ok());
        let transactional_id = cx.settings.shown_id();
        if self.published.is_overdue {
            tracing::info!(transactional_id, committed, "the overdue transaction has ended");
        } else {
            tracing::debug!(transactional_id, serial, committed, "the transaction has ended");
        }
        let measured = match result {
            Ok(()) => Measurement::Committed(cx.now - txn.end_asked),
            Err(_) => Measurement::Aborted,
        };
        self.outbox.extend([Measured(measured), Status(TxnStatus::Ended(result))]);
        (self.retry, self.published) = Default::default();
        self.identity = next.unwrap_or(self.identity);
        // V2 wants every partition to start again at zero, so a move to it needs a new epoch too.
        let is_upgrade = self.mode(cx) == Mode::TransactionV2 && !txn.is_v2();
        let wants_new_epoch = is_upgrade || txn.must_raise_epoch();
        let can_raise = self.versions.reaches(ApiKey::InitProducerId, InitProducerId::BUMPS_FROM);
        self.spent_epoch = txn.needs_new_epoch.filter(|_| wants_new_epoch && !can_raise);
        if self.spent_epoch.is_none() && !(wants_new_epoch && can_raise) {
            self.prepare_next(cx);
        }
    }

    fn prepare_next(&mut self, cx: &Context) {
        let context =
            TxnContext { serial: self.next_serial, identity: self.identity, mode: self.mode(cx) };
        self.next_serial += 1;
        let is_v2 = context.mode == Mode::TransactionV2;
        let timing =
            self.timing.next(cx, if is_v2 { cx.settings.explicit_add } else { Some(true) });
        self.outbox.push(Measured(Measurement::ExplicitAdd(timing.is_add_explicit)));
        self.transaction = Some(Transaction::new(context, timing));
        self.outbox.push(Status(TxnStatus::Ready(context)));
    }
}
