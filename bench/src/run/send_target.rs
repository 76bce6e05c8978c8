//! Where a sender's records go: a lane, a local producer, one transaction after another, or units.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kring::{
    AtomicWriter, CommitError, Config, Error, ErrorKind, Io, Lane, Producer, Receipt, Record,
    Stats, Topic, Transaction, TransactionalProducer,
};

use super::connecting::OpenTopics;
use super::local_producer::LocalProducer;
use super::pending_receipts::RecordInfo;
use super::sender_stats::{TransactionOutcome, TransactionSpan};
use super::units::UnitRunner;
use crate::load::{Load, LoadPart, TransactionRule, TransactionSize};

/// A producer of any kind that has its own threads.
pub enum LoadProducer {
    Plain(Producer),
    Transactional(TransactionalProducer, TransactionRule),
    Atomic(AtomicWriter),
}

/// Makes the same call on any kind of producer.
macro_rules! either {
    ($client:expr, $producer:ident => $call:expr) => {
        match $client {
            LoadProducer::Plain($producer) => $call,
            LoadProducer::Transactional($producer, _) => $call,
            LoadProducer::Atomic($producer) => $call,
        }
    };
}

impl LoadProducer {
    pub fn connect(config: Config, id: Option<(String, TransactionRule)>) -> Result<Self, Error> {
        Ok(match id {
            None => Self::Plain(Producer::connect(config).wait()?),
            Some((id, TransactionRule { size: TransactionSize::Units { .. }, .. })) => {
                Self::Atomic(AtomicWriter::connect(config, &id).wait()?)
            }
            Some((id, rule)) => {
                Self::Transactional(TransactionalProducer::connect(config, &id).wait()?, rule)
            }
        })
    }

    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        either!(self, producer => producer.topic(name))
    }

    pub fn io(&self) -> Io {
        either!(self, producer => producer.io())
    }

    pub fn stats(&self) -> Stats {
        either!(self, producer => producer.stats())
    }

    /// Every record has had its result by now, so there is nothing to report.
    pub fn close(&self, timeout: Duration) {
        either!(self, producer => drop(producer.close(timeout).wait()));
    }

    pub fn target(&self, topics: OpenTopics, load: &Load, stream: u32) -> SendTarget<'_> {
        let path = match self {
            Self::Plain(producer) => SendPath::Lane(producer.lane()),
            Self::Transactional(producer, rule) => SendPath::transactions(producer, *rule),
            Self::Atomic(writer) => {
                let (records, callers) = load.units().expect("the load has made the writer");
                let callers =
                    LoadPart { index: stream, of: load.streams() }.part_of(callers.into());
                SendPath::Units(Box::new(UnitRunner::new(
                    writer,
                    records as usize,
                    callers as usize,
                )))
            }
        };
        SendTarget { topics, serial: 0, path }
    }
}

pub struct SendTarget<'a> {
    pub topics: OpenTopics,
    /// Of the next record.
    pub serial: u64,
    pub path: SendPath<'a>,
}

impl<'a> SendTarget<'a> {
    pub fn local(producer: &'a LocalProducer) -> Self {
        let in_transactions = |rule| SendPath::transactions(producer, rule);
        let path = producer.rule.map_or(SendPath::Local(producer), in_transactions);
        Self { topics: producer.topics.clone(), serial: 0, path }
    }
}

pub enum SendPath<'a> {
    Lane(Lane),
    Local(&'a LocalProducer),
    Transactions(Box<TransactionRunner<'a>>),
    Units(Box<UnitRunner<'a>>),
}

/// Why a record was not taken.
pub enum SendError {
    Full,
    BetweenTransactions,
    Failed(Error),
    /// No later record can be sent either.
    Fatal(Error),
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Full => Self::Full,
            _ => Self::Failed(error),
        }
    }
}

impl<'a> SendPath<'a> {
    pub fn transactions(producer: &'a dyn Transactional, rule: TransactionRule) -> Self {
        let state = TransactionState::Idle;
        Self::Transactions(Box::new(TransactionRunner { producer, rule, begun: 0, state }))
    }

    /// A record of a unit has no receipt: its result is the unit's.
    #[inline]
    pub fn try_send(
        &mut self,
        record: Record<'_>,
        info: &RecordInfo,
        waker: &Waker,
    ) -> Result<Option<Receipt>, SendError> {
        let sent = match self {
            Self::Lane(lane) => lane.try_send(record),
            Self::Local(producer) => producer.try_send(record),
            Self::Transactions(runner) => return runner.try_send(record, info).map(Some),
            Self::Units(units) if units.has_free_caller() => {
                return Ok(units.add(record, *info, waker).map(|()| None)?);
            }
            Self::Units(_) => return Err(SendError::BetweenTransactions),
        };
        sent.map(Some).map_err(|error| match error.kind() {
            ErrorKind::Closed => SendError::Fatal(error),
            _ => error.into(),
        })
    }

    /// Sends what lingers, or ends the open transaction.
    pub fn finish(&mut self, now: u64, waker: &Waker) {
        match self {
            Self::Lane(lane) => drop(lane.flush()),
            Self::Local(producer) => producer.flush(),
            Self::Transactions(runner) => runner.end(now),
            Self::Units(units) => units.write(waker),
        }
    }

    /// Whether no transaction or unit is under way.
    pub fn is_idle(&self) -> bool {
        match self {
            Self::Lane(_) | Self::Local(_) => true,
            Self::Transactions(runner) => matches!(runner.state, TransactionState::Idle),
            Self::Units(units) => units.is_idle(),
        }
    }
}

/// What a [`TransactionRunner`] needs of its producer.
pub trait Transactional {
    fn begin(&self) -> Result<Transaction, Error>;
    fn close_now(&self);
}

impl Transactional for LocalProducer {
    fn begin(&self) -> Result<Transaction, Error> {
        Self::begin(self)
    }

    fn close_now(&self) {
        self.close(Duration::ZERO);
    }
}

impl Transactional for TransactionalProducer {
    fn begin(&self) -> Result<Transaction, Error> {
        self.begin().wait().map_err(|error| error.cause().clone())
    }

    fn close_now(&self) {
        drop(self.close(Duration::ZERO));
    }
}

/// Commits in the background, so that one thread can keep many producers busy.
pub struct TransactionRunner<'a> {
    producer: &'a dyn Transactional,
    rule: TransactionRule,
    begun: u64,
    state: TransactionState,
}

enum TransactionState {
    Idle,
    Open(Transaction, TransactionSpan),
    Ending(Pin<Box<dyn Future<Output = TransactionOutcome> + Send>>, TransactionSpan),
}

impl TransactionRunner<'_> {
    fn try_send(&mut self, record: Record<'_>, info: &RecordInfo) -> Result<Receipt, SendError> {
        let &RecordInfo { target, serial, phase, sent: now, .. } = info;
        if let TransactionState::Idle = self.state {
            let transaction = self.producer.begin().map_err(SendError::Fatal)?;
            let span =
                TransactionSpan { target, serials: serial..serial, phase, began: now, ending: now };
            self.state = TransactionState::Open(transaction, span);
            self.begun += 1;
        }
        let TransactionState::Open(transaction, span) = &mut self.state else {
            return Err(SendError::BetweenTransactions);
        };
        let sent = transaction.try_send(record).map_err(SendError::from);
        if let Err(SendError::Full) = sent {
            return sent;
        }
        span.serials.end = serial + 1;
        let records = span.serials.end - span.serials.start;
        if sent.is_err() || self.rule.size == TransactionSize::Records(records) {
            self.end(now);
        }
        sent
    }

    /// When the open transaction's time is up.
    pub fn deadline(&self) -> Option<u64> {
        match (&self.state, self.rule.size) {
            (TransactionState::Open(_, span), TransactionSize::Time(time)) => {
                Some(span.began + time.as_nanos() as u64)
            }
            _ => None,
        }
    }

    /// Ends a transaction whose time is up, and reports one that is over.
    ///
    /// If its outcome stays unknown past `outcome_timeout`, closing the producer ends the wait.
    pub fn poll(
        &mut self,
        now: u64,
        outcome_timeout: Duration,
        waker: &Waker,
    ) -> Option<(TransactionSpan, TransactionOutcome)> {
        if let TransactionState::Ending(_, span) = &self.state
            && now > span.ending + outcome_timeout.as_nanos() as u64
        {
            self.producer.close_now();
        }
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            self.end(now);
        }
        match std::mem::replace(&mut self.state, TransactionState::Idle) {
            TransactionState::Ending(mut end, span) => {
                match end.as_mut().poll(&mut Context::from_waker(waker)) {
                    Poll::Ready(outcome) => return Some((span, outcome)),
                    Poll::Pending => self.state = TransactionState::Ending(end, span),
                }
            }
            other => self.state = other,
        }
        None
    }

    fn end(&mut self, now: u64) {
        self.state = match std::mem::replace(&mut self.state, TransactionState::Idle) {
            TransactionState::Open(transaction, span) => {
                let span = TransactionSpan { ending: now, ..span };
                if self.rule.aborts(self.begun) {
                    TransactionState::Ending(Box::pin(abort(transaction)), span)
                } else {
                    TransactionState::Ending(Box::pin(commit(transaction)), span)
                }
            }
            other => other,
        };
    }
}

async fn commit(transaction: Transaction) -> TransactionOutcome {
    let outcome = match transaction.commit().await {
        Err(CommitError::Unknown { outcome, .. }) => outcome.await,
        known => known,
    };
    let Err(error) = outcome else { return TransactionOutcome::Committed };
    let maybe_committed = match error {
        CommitError::Aborted { .. } => false,
        CommitError::Fatal { maybe_committed, .. } => maybe_committed,
        _ => true,
    };
    TransactionOutcome::Failed { cause: error.cause().clone(), maybe_committed }
}

/// Flushes first: the point is to put aborted records in the log.
async fn abort(transaction: Transaction) -> TransactionOutcome {
    let flushed = transaction.flush().await.map_err(|undelivered| undelivered.cause);
    match transaction.abort().await.and(flushed) {
        Ok(()) => TransactionOutcome::Aborted,
        Err(cause) => TransactionOutcome::Failed { cause, maybe_committed: false },
    }
}
