//! The transactional producer, and its transactions.

use std::borrow::Borrow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use kring_engine::runtime::commit_outcome::{misuse, poll_end, unknown};
use kring_engine::runtime::{begin::BeginFuture, blocking::block_on, transaction::TxnHandle};

use crate::running::Running;
use crate::{
    CommitError, CommitOutcome, Config, Error, ErrorKind, Flush, GroupMetadata, Io, Lane,
    Ownership, Pending, ProducerState, Receipt, Record, Seek, Sending, Stats, Topic,
};

crate::debug::debug_by_name!(TransactionalProducer, Begin, Transaction);

/// Writes records, and consumed offsets, in transactions: all of them become visible, or none.
///
/// ```
/// use kring::{CommitError, Config, Record, TransactionalProducer};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let cluster = kring_mock::Cluster::start()?;
/// # let config = Config::new(cluster.bootstrap_servers());
/// let producer = TransactionalProducer::connect(config, "payments-7").wait()?;
/// let (debits, credits) = (producer.topic("debits")?, producer.topic("credits")?);
///
/// let transaction = producer.begin().wait()?;
/// transaction.send(Record::to(&debits).value("-5")).wait()?;
/// transaction.send(Record::to(&credits).value("+5")).wait()?;
///
/// match transaction.commit().wait() {
///     Err(CommitError::Unknown { outcome, .. }) => outcome.wait()?,
///     result => result?,
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct TransactionalProducer(pub(crate) Arc<Running>);

impl TransactionalProducer {
    /// Connects, fences every earlier producer with this id, and aborts what it left open.
    ///
    /// Give each instance an id of its own that it keeps across restarts. A `transactional.id` in
    /// the configuration is not used unless you pass it: lend the configuration, and give its
    /// [`Config::transactional_id`].
    pub fn connect(
        config: impl Borrow<Config>,
        transactional_id: &str,
    ) -> Pending<Result<Self, Error>> {
        Running::connect(config.borrow(), Some(transactional_id), Self)
    }

    /// As [`Producer::topic`](crate::Producer::topic). The handle serves every transaction.
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        Topic::new(&self.0.producer.admission, name)
    }

    /// Begins a transaction. One is open at a time, and other callers queue.
    ///
    /// It waits for the last one to end, and fails with [`CommitError::Busy`] if the admission
    /// timeout passes first. If the last one left a rewind that nobody has seen, it fails once with
    /// [`CommitError::Aborted`], so that a stray `?` cannot skip input. A caller that could still
    /// read that rewind gets a second to do so first. It never gives `Unknown`.
    pub fn begin(&self) -> Begin {
        Begin { future: self.0.producer.transactions.begin(), running: self.0.clone() }
    }

    /// Closes every clone, lets a commit finish, aborts an open transaction, and ends the threads.
    ///
    /// It fails if a transaction could not be ended within the timeout, and says if that may have
    /// committed. If it has not, the broker aborts it: when it times out, or when the next producer
    /// with this id connects. It also fails, with [`ErrorKind::Aborted`], if a commit has failed whose
    /// future and outcome were dropped.
    pub fn close(&self, timeout: Duration) -> Pending<Result<(), Error>> {
        let producer = self.0.producer.clone();
        producer.close(timeout);
        Pending::new(producer.admission.local_thread, move |waker| {
            producer.admission.process.check()?;
            ready!(producer.lifecycle.poll_terminated(waker?));
            Poll::Ready(producer.transactions.report())
        })
    }

    /// As [`Producer::state`](crate::Producer::state). An idle producer learns that it is fenced
    /// only from [`check`](Self::check).
    pub fn state(&self) -> ProducerState {
        self.0.producer.lifecycle.state()
    }

    /// As [`Producer::finished`](crate::Producer::finished).
    pub fn finished(&self) -> Pending<Error> {
        self.0.finished()
    }

    /// As [`Producer::check`](crate::Producer::check), and asks the coordinator whether the
    /// transactional id is still ours.
    ///
    /// If it is not, this fails with [`ErrorKind::Fenced`] and the producer is finished. A check only
    /// reads, so it never takes the id from a successor, and it delays no transaction.
    pub fn check(&self) -> Pending<Result<Ownership, Error>> {
        self.0.check(|ownership| ownership)
    }

    /// The I/O back end in use: [`Io::Uring`] or [`Io::Epoll`].
    pub fn io(&self) -> Io {
        self.0.io
    }

    /// A snapshot of the counters and percentiles since `connect`.
    pub fn stats(&self) -> Stats {
        self.0.producer.stats()
    }
}

/// Resolves to a [`Transaction`] once the one before it has ended.
#[must_use = "nothing begins until this is awaited, or `wait` is called"]
pub struct Begin {
    future: BeginFuture,
    running: Arc<Running>,
}

impl Begin {
    /// Blocks the thread until the transaction can begin.
    pub fn wait(mut self) -> Result<Transaction, CommitError> {
        block_on(self.running.producer.admission.local_thread, |waker| self.attempt(waker))
            .unwrap_or_else(|cause| Err(misuse(cause)))
    }

    fn attempt(&mut self, waker: &Waker) -> Poll<Result<Transaction, CommitError>> {
        self.future.poll(waker).map_ok(|handle| Transaction {
            lane: Lane::new(&handle.lanes, &self.running, true),
            handle,
        })
    }
}

impl Future for Begin {
    type Output = Result<Transaction, CommitError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().attempt(cx.waker())
    }
}

/// An open transaction. Dropping it aborts it.
///
/// A record that fails or is invalid rules out the commit, even if nobody looks at its error.
/// [`ErrorKind::Full`] does not, nor does a send that is dropped before it is admitted.
#[must_use = "a transaction that is dropped is aborted"]
pub struct Transaction {
    handle: Arc<TxnHandle>,
    pub(crate) lane: Lane,
}

impl Transaction {
    /// As [`Producer::send`](crate::Producer::send).
    #[inline]
    pub fn send<'a>(&'a self, record: impl Into<Record<'a>>) -> Sending<'a> {
        self.lane.send(record)
    }

    /// As [`Producer::try_send`](crate::Producer::try_send).
    #[inline(always)]
    pub fn try_send<'a>(&self, record: impl Into<Record<'a>>) -> Result<Receipt, Error> {
        self.lane.try_send(record)
    }

    /// Makes a lane for another thread or task. It refuses records once the transaction ends.
    pub fn lane(&self) -> Lane {
        Lane::new(&self.handle.lanes, &self.lane.running, false)
    }

    /// Tells when what its lanes have admitted has ended. A commit needs no flush before it.
    pub fn flush(&self) -> Flush {
        Flush::new(self.handle.lanes.flush(&self.lane.reporter), &self.lane.admission)
    }

    /// Notes a record that was consumed, by the record's own offset.
    ///
    /// [`commit_with`](Self::commit_with) commits the offset after the last one noted, and an
    /// abort rewinds to the first. Call it before processing the record, so that no failure can
    /// come between. A negative offset or an illegal name rules out the commit.
    pub fn consumed(&self, topic: &str, partition: u32, offset: i64) {
        self.handle.note_offsets(|offsets| offsets.consume(topic, partition, offset));
    }

    /// Adds a consumer's positions, the next offsets to read, to be sent with the commit.
    ///
    /// Negative positions are skipped, so a consumer's whole list can be passed.
    pub fn send_offsets(
        &self,
        positions: impl IntoIterator<Item = (impl AsRef<str>, u32, i64)>,
        group: &GroupMetadata,
    ) {
        for (topic, partition, position) in positions {
            let position = (topic.as_ref(), partition, position);
            self.handle.note_offsets(|offsets| offsets.position(group, position));
        }
    }

    /// Gives a handle to this transaction's outcome. Take it before the commit if the commit's
    /// future may be dropped, as by a timeout.
    pub fn outcome(&self) -> CommitOutcome {
        self.handle.outcome()
    }

    /// Commits, once every record is written. It runs to its end even if the future is dropped; if
    /// it then fails and no [`outcome`](Self::outcome) is held, that is logged, and `close` reports it.
    ///
    /// If input was noted with [`consumed`](Self::consumed) and has no position from
    /// [`send_offsets`](Self::send_offsets), this aborts: use [`commit_with`](Self::commit_with).
    pub fn commit(self) -> Pending<Result<(), CommitError>> {
        self.commit_for(None)
    }

    /// As [`commit`](Self::commit), and moves the group's offsets past what was consumed.
    pub fn commit_with(self, group: &GroupMetadata) -> Pending<Result<(), CommitError>> {
        self.commit_for(Some(group))
    }

    pub(crate) fn has_sent(&self) -> bool {
        self.handle.has_sent()
    }

    pub(crate) fn first_error(&self) -> Option<Error> {
        self.handle.first_error()
    }

    fn commit_for(self, group: Option<&GroupMetadata>) -> Pending<Result<(), CommitError>> {
        let outcome = self.handle.commit(group);
        Pending::new(self.lane.admission.local_thread, move |waker| {
            poll_end(&outcome, waker.map_err(|cause| unknown(&outcome, cause))?)
        })
    }

    /// Aborts, and tells where to read each input partition from. It runs to its end even if the
    /// future is dropped. An error means that the producer is finished.
    pub fn abort(self) -> Pending<Result<Vec<Seek>, Error>> {
        self.handle.abort(|| Error::new(ErrorKind::Aborted, "abort was called"));
        let outcome = self.outcome();
        Pending::new(self.lane.admission.local_thread, move |waker| {
            poll_end(&outcome, waker?).map(|result| match result {
                Err(CommitError::Aborted { rewind, .. }) => Ok(rewind),
                Err(error) => Err(error.cause().clone()),
                Ok(()) => unreachable!("a transaction with an error does not commit"),
            })
        })
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let cause = || Error::new(ErrorKind::Aborted, "it was dropped without a commit");
        self.handle.abort(cause);
    }
}
