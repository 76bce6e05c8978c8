//! Where a sender's records go: a lane, or one transaction after another.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kring::{
    CommitError, Config, Error, ErrorKind, Io, Lane, Producer, Receipt, Record, Stats, Topic,
    Transaction, TransactionalProducer,
};

use super::pending_receipts::RecordInfo;
use super::sender_stats::{TransactionOutcome, TransactionSpan};
use crate::load::{TransactionRule, TransactionSize};

/// A producer of either kind.
pub enum LoadProducer {
    Plain(Producer),
    Transactional(TransactionalProducer, TransactionRule),
}

/// Makes the same call on either kind of producer.
macro_rules! either {
    ($client:expr, $producer:ident => $call:expr) => {
        match $client {
            LoadProducer::Plain($producer) => $call,
            LoadProducer::Transactional($producer, _) => $call,
        }
    };
}

impl LoadProducer {
    pub fn connect(config: Config, id: Option<(String, TransactionRule)>) -> Result<Self, Error> {
        Ok(match id {
            None => Self::Plain(Producer::connect(config).wait()?),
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

    pub fn target(&self, topics: Vec<Topic>) -> SendTarget {
        let path = match self {
            Self::Plain(producer) => SendPath::Lane(producer.lane()),
            Self::Transactional(producer, rule) => {
                SendPath::Transactions(Box::new(TransactionRunner {
                    producer: producer.clone(),
                    rule: *rule,
                    begun: 0,
                    state: TransactionState::Idle,
                }))
            }
        };
        SendTarget { topics, serial: 0, path }
    }
}

pub struct SendTarget {
    pub topics: Vec<Topic>,
    /// Of the next record.
    pub serial: u64,
    pub path: SendPath,
}

pub enum SendPath {
    Lane(Lane),
    Transactions(Box<TransactionRunner>),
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

impl SendPath {
    #[inline]
    pub fn try_send(
        &mut self,
        record: Record<'_>,
        info: &RecordInfo,
    ) -> Result<Receipt, SendError> {
        match self {
            Self::Lane(lane) => lane.try_send(record).map_err(|error| match error.kind() {
                ErrorKind::Closed => SendError::Fatal(error),
                _ => error.into(),
            }),
            Self::Transactions(runner) => runner.try_send(record, info),
        }
    }

    /// Sends what lingers, or ends the open transaction.
    pub fn finish(&mut self, now: u64) {
        match self {
            Self::Lane(lane) => drop(lane.flush()),
            Self::Transactions(runner) => runner.end(now),
        }
    }

    pub fn runner(&mut self) -> Option<&mut TransactionRunner> {
        match self {
            Self::Lane(_) => None,
            Self::Transactions(runner) => Some(runner),
        }
    }
}

/// Commits in the background, so that one thread can keep many producers busy.
pub struct TransactionRunner {
    producer: TransactionalProducer,
    rule: TransactionRule,
    begun: u64,
    state: TransactionState,
}

enum TransactionState {
    Idle,
    Open(Transaction, TransactionSpan),
    Ending(Pin<Box<dyn Future<Output = TransactionOutcome> + Send>>, TransactionSpan),
}

impl TransactionRunner {
    fn try_send(&mut self, record: Record<'_>, info: &RecordInfo) -> Result<Receipt, SendError> {
        let &RecordInfo { target, serial, phase, sent: now, .. } = info;
        if let TransactionState::Idle = self.state {
            let begun = self.producer.begin().wait();
            let transaction = begun.map_err(|error| SendError::Fatal(error.cause().clone()))?;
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

    pub fn is_idle(&self) -> bool {
        matches!(self.state, TransactionState::Idle)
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
            drop(self.producer.close(Duration::ZERO));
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
