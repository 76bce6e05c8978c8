//! The loop that commits every waiting unit in one transaction, and finds out which spoiled one.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::slice::Iter;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use kring_engine::runtime::{alarm::Alarm, lifecycle::Stage, sync::Wakeups};
use kring_engine::time::Time;

use super::outcome::WriteError;
use super::queue::{UnitQueue, late};
use super::refusals::RecentRefusals;
use super::unit::Unit;
use crate::{
    CommitError, Compression, Error, ErrorKind, Receipt, Transaction, TransactionalProducer,
};

/// How often a transaction that is held up looks for a topic that has gone.
const REVIEW_EVERY: Duration = Duration::from_secs(1);
/// A unit that is aborted this often by itself fails, whatever the cause. Others wait behind it.
const MOST_FAILURES_ALONE: u8 = 3;

pub struct Committer {
    producer: TransactionalProducer,
    queue: Arc<UnitQueue>,
    replay: Replay,
    refusals: RecentRefusals,
}

/// What is left of the last transaction that was aborted.
#[derive(Default)]
struct Replay {
    /// The number of its last unit.
    last: u64,
    /// No unit was found at fault, so one of those that are left may be.
    is_halved: bool,
}

/// The units of one transaction, and the receipts of their records in a row.
#[derive(Default)]
struct Group {
    units: Vec<Unit>,
    receipts: Vec<Receipt>,
}

enum Progress {
    Flushed(Result<(), Error>),
    MoreUnits(Vec<Unit>),
    TopicLost(Error),
}

impl Group {
    async fn add(&mut self, units: Vec<Unit>, transaction: &Transaction) -> Result<(), Error> {
        let earlier = self.units.len();
        self.units.extend(units);
        for record in self.units[earlier..].iter().flat_map(|unit| &unit.records) {
            self.receipts.push(transaction.send(record).await?);
        }
        Ok(())
    }

    fn set_overdue(&self, cause: &Error) {
        let mut wakeups = Wakeups::default();
        self.units.iter().for_each(|unit| unit.outcome.set_overdue(cause, &mut wakeups));
    }
}

impl Committer {
    pub fn new(producer: TransactionalProducer, queue: Arc<UnitQueue>) -> Self {
        Self { producer, queue, replay: Replay::default(), refusals: RecentRefusals::default() }
    }

    /// Runs until the queue is closed and empty, or the producer is finished.
    pub async fn run(mut self) {
        let (producer, queue) = (self.producer.clone(), self.queue.clone());
        let (admission, mut work) = (&queue.producer.admission, pin!(self.commit_all()));
        let mut alarm = Alarm::new(admission);
        poll_fn(|cx| {
            if alarm.is_due(queue.close_deadline(), cx.waker()) {
                drop(producer.close(Duration::ZERO));
            }
            work.as_mut().poll(cx)
        })
        .await;
        drop(producer.close(queue.close_deadline() - admission.clock.now()));
    }

    async fn commit_all(&mut self) {
        while poll_fn(|_| self.queue.poll_has_units()).await {
            match self.producer.begin().await {
                Ok(transaction) => self.transact(transaction).await,
                Err(CommitError::Fatal { cause, .. }) => return self.queue.finish(&cause),
                // The last abort has had no answer yet. Meanwhile units fail at their deadlines.
                Err(_) => {}
            }
        }
    }

    async fn transact(&mut self, transaction: Transaction) {
        let mut group = Group::default();
        if let Err(cause) = self.write(&transaction, &mut group).await {
            // No commit will be sent, so callers need not wait for the abort. `begin` does.
            drop(transaction);
            return self.on_aborted(group, &cause);
        }
        let result = match transaction.commit().await {
            Err(CommitError::Unknown { cause, outcome, .. }) => {
                group.set_overdue(&cause);
                outcome.await
            }
            known => known,
        };
        match result {
            Ok(()) => self.on_committed(group),
            Err(CommitError::Aborted { cause, .. }) => self.on_aborted(group, &cause),
            Err(error) => {
                let is_absent = matches!(error, CommitError::Fatal { maybe_committed: false, .. });
                self.queue.end_fatally(group.units, error.cause(), !is_absent);
            }
        }
    }

    /// Writes units until they are all acknowledged. An error is why they cannot commit.
    async fn write(&self, transaction: &Transaction, group: &mut Group) -> Result<(), Error> {
        // No newcomer joins a replay, or there might always be another bad unit in it.
        let replayed = self.queue.count_to(self.replay.last);
        let most = match replayed {
            0 => usize::MAX,
            _ if self.replay.is_halved => replayed.div_ceil(2),
            _ => replayed,
        };
        let mut joining = self.queue.take(most);
        let mut review_at = self.now() + REVIEW_EVERY;
        loop {
            let sent = group.add(self.still_wanted(joining), transaction).await;
            let is_open = replayed == 0 && sent.is_ok();
            // Even after a refused send, since the receipts will show who is at fault.
            match self.progress(transaction, group, is_open, &mut review_at).await {
                Progress::Flushed(flushed) => {
                    return sent.and(flushed).map_err(|it| transaction.first_error().unwrap_or(it));
                }
                Progress::MoreUnits(units) => joining = units,
                Progress::TopicLost(cause) => return Err(cause),
            }
        }
    }

    /// Fails those that must not join a transaction.
    fn still_wanted(&self, units: Vec<Unit>) -> Vec<Unit> {
        let (now, mut wanted, mut failed) =
            (self.now(), Vec::with_capacity(units.len()), Vec::new());
        for unit in units {
            let is_late = unit.outcome.with(|it| now >= it.deadline);
            match self.refusals.find(&unit, now).or_else(|| is_late.then(late)) {
                Some(cause) => failed.push((unit, Err(WriteError::NotWritten { cause }))),
                None => wanted.push(unit),
            }
        }
        if !failed.is_empty() {
            self.queue.end(failed);
        }
        wanted
    }

    /// No batch leaves until the last transaction's markers are written, and the partitions added.
    /// Units that come until then join at no cost, and busy callers all get into each transaction.
    async fn progress(
        &self,
        transaction: &Transaction,
        group: &Group,
        is_open: bool,
        review_at: &mut Time,
    ) -> Progress {
        let (mut flush, mut alarm) =
            (transaction.flush(), Alarm::new(&self.queue.producer.admission));
        poll_fn(|cx| {
            if let Poll::Ready(flushed) = Pin::new(&mut flush).poll(cx) {
                return Poll::Ready(Progress::Flushed(flushed.map_err(|failed| failed.cause)));
            }
            while alarm.is_due(*review_at, cx.waker()) {
                if let Some(cause) = group.units.iter().find_map(Unit::lost_topic) {
                    return Poll::Ready(Progress::TopicLost(cause));
                }
                *review_at = self.now() + REVIEW_EVERY;
            }
            let may_join = is_open && !transaction.has_sent();
            let units = self.queue.take(if may_join { usize::MAX } else { 0 });
            if units.is_empty() { Poll::Pending } else { Poll::Ready(Progress::MoreUnits(units)) }
        })
        .await
    }

    fn on_committed(&self, Group { units, receipts }: Group) {
        let mut deliveries = receipts.iter().map(|receipt| {
            receipt.try_wait().and_then(Result::ok).expect("a commit follows every delivery")
        });
        let own = |unit: Unit| {
            let own = deliveries.by_ref().take(unit.records.len()).collect();
            (unit, Ok(own))
        };
        self.queue.end(units.into_iter().map(own).collect());
    }

    fn on_aborted(&mut self, Group { units, receipts }: Group, cause: &Error) {
        // The end of the producer is no unit's fault.
        if let Stage::Stopping(cause) = self.queue.producer.lifecycle.stage() {
            return self.queue.end_fatally(units, &cause, false);
        }
        self.refusals.on_abort(cause, self.now());
        let (mut receipts, is_alone) = (receipts.iter(), units.len() == 1);
        let (mut ended, mut others) = (Vec::new(), Vec::new());
        for mut unit in units {
            unit.failures_alone += u8::from(is_alone);
            let is_hopeless = is_lasting(cause) || unit.failures_alone >= MOST_FAILURES_ALONE;
            let fault = self.fault_of(&unit, &mut receipts);
            match fault.or_else(|| (is_alone && is_hopeless).then(|| cause.clone())) {
                Some(cause) => ended.push((unit, Err(WriteError::NotWritten { cause }))),
                None => others.push(unit),
            }
        }
        let last = others.last().map_or(0, |unit| unit.number);
        self.replay = Replay { last, is_halved: ended.is_empty() };
        ended.extend(self.queue.put_back(others, cause));
        self.queue.end(ended);
    }

    /// Takes the unit's own receipts, and remembers a refusal that other units would meet too.
    fn fault_of(&mut self, unit: &Unit, receipts: &mut Iter<'_, Receipt>) -> Option<Error> {
        let (now, mut fault) = (self.now(), None);
        let is_compressed = self.queue.producer.admission.settings.compression != Compression::None;
        for (record, receipt) in unit.records.iter().zip(receipts) {
            let Some(cause) = own_refusal(receipt) else { continue };
            if cause.kind() == ErrorKind::TooLarge && !is_compressed {
                self.refusals.on_too_large(record, &cause, now);
            }
            fault.get_or_insert(cause);
        }
        let lost_topic = unit.lost_topic().inspect(|_| self.refusals.on_lost_topic(now));
        fault.or(lost_topic).or_else(|| self.refusals.find(unit, now))
    }

    fn now(&self) -> Time {
        self.queue.producer.admission.clock.now()
    }
}

/// Fails the queued units if the loop is dropped, as it is when the producer ends while it is idle.
impl Drop for Committer {
    fn drop(&mut self) {
        let panicked = || Error::new(ErrorKind::Internal, "the writer's task panicked");
        self.queue.finish(&self.producer.state().cause().cloned().unwrap_or_else(panicked));
    }
}

/// Why a broker refused this very record: by its index (KIP-467), or alone in its batch.
fn own_refusal(receipt: &Receipt) -> Option<Error> {
    let cause = receipt.try_wait()?.err()?.cause;
    let is_about_it = matches!(cause.kind(), ErrorKind::InvalidRecord | ErrorKind::TooLarge);
    (is_about_it && receipt.0.has_ended_alone()).then_some(cause)
}

/// Whether the same records would fail again.
fn is_lasting(cause: &Error) -> bool {
    use ErrorKind::*;
    matches!(cause.kind(), Authorization | InvalidTopic | InvalidRecord | TooLarge | Config)
}
