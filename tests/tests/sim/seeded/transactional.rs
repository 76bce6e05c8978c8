//! The workload of a transactional application, which makes a new producer when one is finished.

use std::cell::RefCell;

use kring::{CommitError, Error, ErrorKind, GroupMetadata, SeekTo, Topic, Transaction};
use kring::{Seek, TransactionalProducer};

use super::plan::{INPUT, TOPICS};
use super::run::{Attempt, Rare, Run};
use super::sender::Sender;

pub const ID: &str = "payments";

/// Each transaction commits its input for a group of its own, so that each can be judged alone.
pub fn group_of(transaction: usize) -> String {
    format!("group-{transaction}")
}

struct Application {
    run: Run,
    producer: TransactionalProducer,
    number: usize,
    topics: [Topic; 2],
    /// The last transaction, if nobody has waited for its end.
    unseen: RefCell<Option<usize>>,
}

/// The producer can do no more.
struct Finished(Error);

impl Run {
    pub async fn play_transactional(&self) {
        let mut application = Application::start(self).await;
        for _ in 0..self.dice.roll(2..8) {
            let is_closing = self.dice.one_in(15);
            let result = application.transact(is_closing).await;
            if is_closing || result.inspect_err(|it| self.excuse(it)).is_err() {
                application = Application::start(self).await;
            } else if self.dice.one_in(3) {
                self.pause().await;
            }
        }
        self.heal().await;
        let application = RefCell::new(Some(application));
        self.make_progress(async || {
            let current = match application.take() {
                Some(current) => current,
                None => Application::start(self).await,
            };
            let probed = current.probe().await.inspect_err(|it| self.excuse(it));
            application.replace(probed.is_ok().then_some(current));
            probed.unwrap_or_else(|Finished(cause)| Err(cause.to_string()))
        })
        .await;
        let closing = application.take().unwrap().producer.close(self.plan.delivery_timeout);
        self.timed("close", self.plan.delivery_timeout, closing).await.unwrap();
    }

    fn excuse(&self, Finished(cause): &Finished) {
        self.reach(Rare::Fatal, true);
        assert!(self.may_die.get() || self.may_time_out_for_good(), "needlessly fatal: {cause}");
    }
}

impl Application {
    async fn start(run: &Run) -> Self {
        let connect = |config| run.sim.connect_transactional(config, ID);
        let (producer, number) = run.connect(connect).await;
        let topics = TOPICS.map(|name| producer.topic(name).unwrap());
        Self { run: run.clone(), producer, number, topics, unseen: RefCell::default() }
    }

    async fn transact(&self, is_closing: bool) -> Result<(), Finished> {
        let (run, dice) = (&self.run, &self.run.dice);
        let (transaction, index) = self.begin().await?;
        if dice.one_in(2) {
            run.tempt_fate();
        }
        let group = self.consume(&transaction, index);
        let spawn = |_| {
            let sender = self.sender(&transaction, index);
            run.sim.spawn(async move { sender.burst(8).await })
        };
        let mut lanes: Vec<_> = (0..dice.roll(0..run.plan.lanes + 2)).map(spawn).collect();
        if dice.one_in(3) {
            // The end races the senders.
            run.sim.sleep(dice.span(run.plan.pace.network * 8)).await;
        } else {
            for lane in lanes.drain(..) {
                lane.await;
            }
        }
        match dice.roll(0..8) {
            0 => {
                run.check_flush(transaction.flush(), |it| it.transaction == Some(index), &mut true)
                    .await
            }
            1 => run.pause().await,
            _ => {}
        }
        if dice.one_in(3) {
            run.tempt_fate();
        }
        let ended = if is_closing {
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

    async fn probe(&self) -> Result<Result<(), String>, Finished> {
        let (transaction, index) = self.begin().await?;
        let probed = self.sender(&transaction, index).probe().await;
        let result = self.settle(index, transaction.commit().await).await?;
        Ok(probed.and(result.map_err(|cause| cause.to_string())))
    }

    fn sender(&self, transaction: &Transaction, index: usize) -> Sender {
        Sender::new(&self.run, transaction.lane(), &self.topics, (self.number, Some(index)))
    }

    async fn begin(&self) -> Result<(Transaction, usize), Finished> {
        let run = &self.run;
        loop {
            let begun = run.timed("begin", run.plan.delivery_timeout, self.producer.begin()).await;
            tracing::info!(?begun, index = run.transactions.borrow().len(), "begin");
            match (begun, self.unseen.take()) {
                (Ok(transaction), unseen) => {
                    let mut transactions = run.transactions.borrow_mut();
                    // Had it left input to rewind, `begin` would have said so.
                    if let Some(last) = unseen.filter(|it| transactions[*it].position.is_some()) {
                        assert_ne!(transactions[last].committed, Some(false), "a rewind is lost");
                        transactions[last].committed = Some(true);
                    }
                    transactions.push(Attempt::default());
                    return Ok((transaction, transactions.len() - 1));
                }
                (Err(CommitError::Busy { .. }), unseen) => drop(self.unseen.replace(unseen)),
                (Err(CommitError::Fatal { cause, .. }), _) => return Err(Finished(cause)),
                (Err(error), Some(index)) => {
                    run.reach(Rare::RewindOwed, matches!(error, CommitError::Aborted { .. }));
                    drop(self.settle(index, Err(error)).await?);
                }
                (Err(error), None) => panic!("begin reports what was seen already: {error}"),
            }
        }
    }

    /// Sometimes notes input, and gives the group to commit it for.
    fn consume(&self, transaction: &Transaction, index: usize) -> GroupMetadata {
        let (run, name) = (&self.run, group_of(index));
        let is_stale = !run.plan.is_calm() && run.dice.one_in(12);
        run.sim.set_group(&name, 7 + i32::from(is_stale), &[("member", None)]);
        if run.dice.one_in(2) {
            let first = index as i64 * 10;
            (first..first + 3).for_each(|offset| transaction.consumed(INPUT, 0, offset));
            run.transactions.borrow_mut()[index].position = Some(first + 3);
            run.transactions.borrow_mut()[index].is_spoilt |= is_stale;
        }
        GroupMetadata::new(name).member(7, "member")
    }

    async fn end(
        &self,
        transaction: Transaction,
        index: usize,
        group: &GroupMetadata,
    ) -> Result<(), Finished> {
        let (run, timeout) = (&self.run, self.run.plan.delivery_timeout);
        let way = run.dice.roll(0..10);
        tracing::info!(index, way, "ending");
        match way {
            0 => {
                drop(transaction);
                run.transactions.borrow_mut()[index].committed = Some(false);
                self.unseen.replace(Some(index));
            }
            1 => {
                run.transactions.borrow_mut()[index].committed = Some(false);
                let rewind = run.timed("abort", timeout, transaction.abort()).await;
                self.check_rewind(index, &rewind.map_err(Finished)?);
            }
            2 => {
                drop(transaction.commit_with(group));
                self.unseen.replace(Some(index));
            }
            3 => {
                drop(transaction.commit_with(group));
                let result = run.timed("resolve", timeout, self.producer.resolve()).await;
                drop(self.settle(index, result).await?);
            }
            _ => {
                let result = run.timed("commit", timeout, transaction.commit_with(group)).await;
                if let Err(cause) = self.settle(index, result).await? {
                    let is_spoilt = run.transactions.borrow()[index].is_spoilt;
                    assert!(is_spoilt || !run.plan.is_calm(), "aborted with no fault: {cause}");
                }
            }
        }
        Ok(())
    }

    /// Closes the producer with the transaction open, or with its commit under way.
    async fn close_during(&self, transaction: Transaction, index: usize, group: &GroupMetadata) {
        let (run, timeout) = (&self.run, self.run.dice.span(self.run.plan.delivery_timeout));
        let (commit, closing) = if run.dice.one_in(2) {
            (transaction.commit_with(group), self.producer.close(timeout))
        } else {
            let closing = self.producer.close(timeout);
            run.transactions.borrow_mut()[index].committed = Some(false);
            (transaction.commit_with(group), closing)
        };
        tracing::info!(?timeout, "closing");
        run.reach(Rare::CloseCutShort, run.timed("close", timeout, closing).await.is_err());
        drop(self.settle(index, commit.await).await);
    }

    /// Resolves until the outcome is known, or never will be, and notes it.
    async fn settle(
        &self,
        index: usize,
        mut result: Result<(), CommitError>,
    ) -> Result<Result<(), Error>, Finished> {
        let (run, was_unknown) = (&self.run, matches!(result, Err(CommitError::Unknown { .. })));
        while let Err(CommitError::Unknown { .. }) = result {
            result = run.timed("resolve", run.plan.delivery_timeout, self.producer.resolve()).await;
        }
        tracing::info!(index, ?result, "settled");
        run.reach(Rare::CommitUnknown, was_unknown);
        run.reach(Rare::UnknownCommitted, was_unknown && result.is_ok());
        let note = |committed| {
            let earlier = run.transactions.borrow_mut()[index].committed.replace(committed);
            assert!(earlier.is_none_or(|it| it == committed), "the outcome of {index} changed");
        };
        match result {
            Ok(()) => note(true),
            Err(CommitError::Aborted { cause, rewind, .. }) => {
                run.reach(Rare::CommitAborted, true);
                run.reach(Rare::UnknownAborted, was_unknown);
                note(false);
                self.check_rewind(index, &rewind);
                return Ok(Err(cause));
            }
            Err(CommitError::Fatal { cause, maybe_committed, .. }) => {
                assert_ne!(cause.kind(), ErrorKind::Internal);
                run.reach(Rare::FatalInDoubt, maybe_committed);
                if !maybe_committed {
                    note(false);
                }
                return Err(Finished(cause));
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
