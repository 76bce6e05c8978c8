//! The workload of a transactional application, whose callers share one producer. It makes a
//! new one when that is finished.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use kring::{CommitError, CommitOutcome, Error, ErrorKind, GroupMetadata, SeekTo, Topic};
use kring::{Seek, Transaction, TransactionalProducer};
use kring_mock::Api;

use super::fault_kinds::FaultKind;
use super::flushes::{FlushChecker, FlushScope};
use super::plan::{ID, INPUT, TOPICS};
use super::run::{RareCase, Run, TransactionEntry};
use super::sender::{Handle, LaneSender};

/// Each transaction commits its input for a group of its own, so that each can be judged alone.
pub fn group_of(transaction: usize) -> String {
    format!("group-{transaction}")
}

struct Application {
    run: Run,
    producer: TransactionalProducer,
    number: usize,
    topics: [Topic; 2],
    last: Cell<Option<usize>>,
    /// Outcomes that are read only when later transactions have ended.
    kept: RefCell<Vec<(usize, CommitOutcome)>>,
    is_closed: Cell<bool>,
}

/// The producer can do no more.
struct FatalError(Error);

impl Run {
    pub async fn play_transactional(&self) {
        let rounds = Rc::new(Cell::new(self.random.in_range(2..8)));
        let mut survivor = None;
        while rounds.get() > 0 {
            let application = Rc::new(Application::start(self).await);
            let spawn = |_| self.sim.spawn(application.clone().call(rounds.clone()));
            let mut is_alive = true;
            for caller in Vec::from_iter((0..self.plan.callers).map(spawn)) {
                is_alive &= caller.await;
            }
            is_alive &=
                application.read_kept().await.inspect_err(|it| application.check_fatal(it)).is_ok();
            survivor = Rc::into_inner(application).filter(|it| is_alive && !it.is_closed.get());
        }
        self.heal().await;
        let application = RefCell::new(survivor);
        self.make_progress(async || {
            let current = match application.take() {
                Some(current) => current,
                None => Application::start(self).await,
            };
            let probed = current.probe().await.inspect_err(|it| current.check_fatal(it));
            application.replace(probed.is_ok().then_some(current));
            probed.unwrap_or_else(|FatalError(cause)| Err(cause.to_string()))
        })
        .await;
        let closed = application.take().unwrap().close(self.plan.delivery_timeout).await;
        assert!(
            closed.as_ref().err().is_none_or(|it| it.kind() == ErrorKind::Aborted),
            "{closed:?}"
        );
    }
}

impl Application {
    async fn start(run: &Run) -> Self {
        let connect = |config| run.sim.connect_transactional(config, ID);
        let (producer, number) = run.connect(connect).await;
        let topics = TOPICS.map(|name| producer.topic(name).unwrap());
        let (last, kept, is_closed) = Default::default();
        Self { run: run.clone(), producer, number, topics, last, kept, is_closed }
    }

    /// One caller. Tells whether the producer can go on.
    async fn call(self: Rc<Self>, rounds: Rc<Cell<u32>>) -> bool {
        while rounds.get() > 0 && !self.is_closed.get() {
            rounds.set(rounds.get() - 1);
            let is_closing = self.run.random.one_in(if self.run.plan.drops { 3 } else { 15 });
            if let Err(fatal) = self.transact(is_closing).await {
                self.check_fatal(&fatal);
                return false;
            }
            if self.run.random.one_in(3) {
                self.run.pause().await;
            }
        }
        true
    }

    fn check_fatal(&self, FatalError(cause): &FatalError) {
        let run = &self.run;
        if !self.is_closed.get() {
            run.reach(RareCase::Fatal, true);
            run.reach(RareCase::FencedWhileSuccessorWaits, run.successors.get() > 0);
            run.check_fatal(cause);
        }
    }

    async fn read_kept(&self) -> Result<(), FatalError> {
        let mut result = Ok(());
        for (index, outcome) in self.kept.take() {
            self.run.reach(RareCase::OutcomeKept, self.last.get() > Some(index));
            result = result.and(self.settle(index, outcome.await).await.map(drop));
        }
        result
    }

    /// The close starts at the call.
    fn close(&self, timeout: Duration) -> impl Future<Output = Result<(), Error>> + use<> {
        self.is_closed.set(true);
        let (run, number, closing) = (self.run.clone(), self.number, self.producer.close(timeout));
        async move {
            let closed = run.timed("close", timeout, closing).await;
            run.closes.borrow_mut().insert(number, closed.clone());
            closed
        }
    }

    async fn transact(&self, is_closing: bool) -> Result<(), FatalError> {
        let (run, random) = (&self.run, &self.run.random);
        let (transaction, index) = self.begin().await?;
        if random.one_in(2) {
            run.start_faults();
        }
        let group = self.consume(&transaction, index);
        let spawn = |_| {
            let sender = self.sender(&transaction, index);
            run.sim.spawn(async move { sender.burst(8).await })
        };
        let mut lanes: Vec<_> = (0..random.in_range(0..run.plan.lanes + 2)).map(spawn).collect();
        if random.one_in(3) {
            // The end races the senders.
            run.sim.sleep(random.span(run.plan.delays.network * 8)).await;
        } else {
            for lane in lanes.drain(..) {
                lane.await;
            }
        }
        match random.in_range(0..8) {
            0 => {
                FlushChecker::new(run, FlushScope::Transaction(index))
                    .flush(transaction.flush())
                    .await
            }
            1 => run.pause().await,
            _ => {}
        }
        if random.one_in(3) {
            run.start_faults();
        }
        let ended = if is_closing && run.plan.drops {
            self.drop_during(transaction, index, &group).await;
            Ok(())
        } else if is_closing {
            self.close_during(transaction, index, &group).await;
            Ok(())
        } else {
            self.end(transaction, index, &group).await
        };
        for lane in lanes {
            lane.await;
        }
        ended
    }

    async fn probe(&self) -> Result<Result<(), String>, FatalError> {
        let (transaction, index) = self.begin().await?;
        let probed = self.sender(&transaction, index).probe().await;
        let result = self.settle(index, transaction.commit().await).await?;
        Ok(probed.and(result.map_err(|cause| cause.to_string())))
    }

    fn sender(&self, transaction: &Transaction, index: usize) -> LaneSender {
        LaneSender::new(
            &self.run,
            Handle::Lane(transaction.lane()),
            &self.topics,
            (self.number, Some(index)),
        )
    }

    async fn begin(&self) -> Result<(Transaction, usize), FatalError> {
        let run = &self.run;
        loop {
            let begun = run.timed("begin", run.plan.delivery_timeout, self.producer.begin()).await;
            tracing::info!(?begun, index = run.transactions.borrow().len(), "begin");
            let is_unseen = |last: &usize| !run.transactions.borrow()[*last].is_seen;
            match (begun, self.last.get().filter(is_unseen)) {
                (Ok(transaction), unseen) => {
                    let mut transactions = run.transactions.borrow_mut();
                    // Had it left input to rewind, `begin` would have said so.
                    if let Some(last) = unseen.filter(|it| transactions[*it].position.is_some()) {
                        assert_ne!(transactions[last].committed, Some(false), "a rewind is lost");
                        transactions[last].committed = Some(true);
                    }
                    self.last.set(Some(transactions.len()));
                    transactions.push(TransactionEntry {
                        producer: self.number,
                        ..TransactionEntry::default()
                    });
                    return Ok((transaction, transactions.len() - 1));
                }
                (Err(CommitError::Busy { .. }), _) => {}
                (Err(CommitError::Fatal { cause, maybe_committed: false, .. }), _) => {
                    return Err(FatalError(cause));
                }
                (Err(error @ CommitError::Aborted { .. }), Some(index)) => {
                    run.reach(RareCase::RewindOwed, true);
                    drop(self.settle(index, Err(error)).await?);
                }
                (Err(error), _) => panic!("begin tells of another caller's commit: {error}"),
            }
        }
    }

    /// Sometimes notes input, and gives the group to commit it for.
    fn consume(&self, transaction: &Transaction, index: usize) -> GroupMetadata {
        let (run, name) = (&self.run, group_of(index));
        let names_member = !run.plan.is_before_2_5();
        let is_stale = names_member && !run.plan.is_fault_free() && run.random.one_in(12);
        run.sim.set_group(&name, 7 + i32::from(is_stale), &[("member", None)]);
        if run.random.one_in(2) {
            let first = index as i64 * 10;
            (first..first + 3).for_each(|offset| transaction.consumed(INPUT, 0, offset));
            run.transactions.borrow_mut()[index].position = Some(first + 3);
            run.transactions.borrow_mut()[index].must_abort |= is_stale;
        }
        let group = GroupMetadata::new(name);
        if names_member { group.member(7, "member") } else { group }
    }

    async fn end(
        &self,
        transaction: Transaction,
        index: usize,
        group: &GroupMetadata,
    ) -> Result<(), FatalError> {
        let (run, timeout) = (&self.run, self.run.plan.delivery_timeout);
        let way = run.random.in_range(0..10);
        tracing::info!(index, way, "ending");
        let is_fenced = self.number < run.fenced_before.get();
        match way {
            0 => {
                drop(transaction);
                run.transactions.borrow_mut()[index].committed = Some(false);
            }
            1 => {
                run.transactions.borrow_mut()[index].committed = Some(false);
                let rewind = run.timed("abort", timeout, transaction.abort()).await;
                run.transactions.borrow_mut()[index].is_seen = true;
                self.check_rewind(index, &rewind.map_err(FatalError)?);
            }
            2 => {
                drop(transaction.commit_with(group));
                run.transactions.borrow_mut()[index].is_dropped = true;
            }
            3 | 4 => {
                let outcome = transaction.outcome();
                let cancel_after = run.random.span(run.plan.delays.network * 8);
                if let Some(result) =
                    run.sim.timeout(cancel_after, transaction.commit_with(group)).await
                {
                    drop(self.settle(index, result).await?);
                }
                self.kept.borrow_mut().push((index, outcome));
            }
            _ => {
                let result = run.timed("commit", timeout, transaction.commit_with(group)).await;
                match self.settle(index, result).await? {
                    Ok(()) => {
                        assert!(!is_fenced || self.is_empty(index), "committed after a takeover")
                    }
                    Err(cause) => self.check_abort(index, &cause),
                }
            }
        }
        Ok(())
    }

    fn is_empty(&self, index: usize) -> bool {
        let has_records = self.run.admitted.borrow().iter().any(|it| it.transaction == Some(index));
        !has_records && self.run.transactions.borrow()[index].position.is_none()
    }

    /// With no fault but a successor, an abort needs a cause of its own. A fence is fatal.
    fn check_abort(&self, index: usize, cause: &Error) {
        let (run, admitted) = (&self.run, self.run.admitted.borrow());
        let has_own_cause = run.transactions.borrow()[index].must_abort
            && cause.kind() != ErrorKind::Fenced
            || run.plan.drops && cause.kind() == ErrorKind::Closed
            || admitted.iter().any(|it| it.transaction == Some(index) && it.spec.is_bad);
        let is_late = !run.plan.is_fault_free() && cause.kind() == ErrorKind::TimedOut;
        let is_justified = has_own_cause || is_late || !run.plan.has_only(FaultKind::Successor);
        assert!(is_justified, "aborted with no fault: {cause}");
    }

    /// Closes the producer with the transaction open, or with its commit under way.
    async fn close_during(&self, transaction: Transaction, index: usize, group: &GroupMetadata) {
        let (run, timeout) = (&self.run, self.run.random.span(self.run.plan.delivery_timeout));
        let (commit, closing) = if run.random.one_in(2) {
            (transaction.commit_with(group), self.close(timeout))
        } else {
            let closing = self.close(timeout);
            run.transactions.borrow_mut()[index].committed = Some(false);
            (transaction.commit_with(group), closing)
        };
        tracing::info!(?timeout, "closing");
        run.reach(RareCase::CloseCutShort, closing.await.is_err());
        drop(self.settle(index, commit.await).await);
    }

    /// Drops a local producer with the transaction open, or with its commit under way.
    async fn drop_during(&self, transaction: Transaction, index: usize, group: &GroupMetadata) {
        let run = &self.run;
        self.is_closed.set(true);
        let commit = if run.random.one_in(4) {
            run.drop_local(self.number);
            run.transactions.borrow_mut()[index].committed = Some(false);
            transaction.commit_with(group)
        } else {
            let (ends, commit) =
                (run.sim.request_count(Api::EndTxn), transaction.commit_with(group));
            // Often until a broker has the EndTxn, and the producer has yet to get the reply.
            for _ in 0..run.random.pick(&[0, 4, 16, 1000, 1000]) {
                if run.sim.request_count(Api::EndTxn) == ends {
                    run.sim.sleep(run.plan.delays.network / 2).await;
                }
            }
            run.drop_local(self.number);
            commit
        };
        let result = run.timed("a commit after a drop", Duration::ZERO, commit).await;
        let is_in_doubt = matches!(result, Err(CommitError::Fatal { maybe_committed: true, .. }));
        run.reach(RareCase::DroppedInCommit, is_in_doubt);
        drop(self.settle(index, result).await);
    }

    /// Waits until the outcome is known, or never will be, and notes it.
    async fn settle(
        &self,
        index: usize,
        mut result: Result<(), CommitError>,
    ) -> Result<Result<(), Error>, FatalError> {
        let (run, was_unknown) = (&self.run, matches!(result, Err(CommitError::Unknown { .. })));
        if let Err(CommitError::Unknown { outcome, .. }) = result {
            result = outcome.await;
        }
        run.transactions.borrow_mut()[index].is_seen = true;
        tracing::info!(index, ?result, "settled");
        run.reach(RareCase::CommitUnknown, was_unknown);
        run.reach(RareCase::UnknownCommitted, was_unknown && result.is_ok());
        let note = |committed| {
            let earlier = run.transactions.borrow_mut()[index].committed.replace(committed);
            assert!(earlier.is_none_or(|it| it == committed), "the outcome of {index} changed");
        };
        match result {
            Ok(()) => note(true),
            Err(CommitError::Aborted { cause, rewind, .. }) => {
                run.reach(RareCase::CommitAborted, true);
                run.reach(RareCase::UnknownAborted, was_unknown);
                note(false);
                self.check_rewind(index, &rewind);
                return Ok(Err(cause));
            }
            Err(CommitError::Fatal { cause, maybe_committed, .. }) => {
                assert_ne!(cause.kind(), ErrorKind::Internal);
                run.reach(RareCase::FatalInDoubt, maybe_committed);
                if !maybe_committed {
                    note(false);
                }
                return Err(FatalError(cause));
            }
            Err(error) => panic!("transaction {index} ended with {error}"),
        }
        Ok(Ok(()))
    }

    fn check_rewind(&self, index: usize, rewind: &[Seek]) {
        let position = self.run.transactions.borrow()[index].position;
        let seeks: Vec<_> = rewind.iter().map(|seek| (&*seek.topic, seek.to)).collect();
        assert_eq!(seeks, Vec::from_iter(position.map(|next| (INPUT, SeekTo::Offset(next - 3)))));
    }
}
