//! Where a sender's records go: a lane, or one transaction after another.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kring::{
    CommitError, Config, Error, ErrorKind, Io, Lane, Producer, Receipt, Record, Stats, Topic,
    Transaction, TransactionalProducer,
};

use super::flight::Facts;
use super::tally::{Ended, Verdict};
use crate::load::{TransactionRule, TransactionSize};

/// A producer of either kind.
pub enum Client {
    Plain(Producer),
    Transactional(TransactionalProducer, TransactionRule),
}

/// Makes the same call on either kind of producer.
macro_rules! either {
    ($client:expr, $producer:ident => $call:expr) => {
        match $client {
            Client::Plain($producer) => $call,
            Client::Transactional($producer, _) => $call,
        }
    };
}

impl Client {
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

    pub fn outlet(&self, topics: Vec<Topic>) -> Outlet {
        let way = match self {
            Self::Plain(producer) => Way::Lane(producer.lane()),
            Self::Transactional(producer, rule) => Way::Transactions(Box::new(Transactor {
                producer: producer.clone(),
                rule: *rule,
                begun: 0,
                state: State::Idle,
            })),
        };
        Outlet { topics, serial: 0, way }
    }
}

pub struct Outlet {
    pub topics: Vec<Topic>,
    /// Of the next record.
    pub serial: u64,
    pub way: Way,
}

pub enum Way {
    Lane(Lane),
    Transactions(Box<Transactor>),
}

/// Why a record was not taken.
pub enum Refusal {
    Full,
    BetweenTransactions,
    Failed(Error),
    /// No later record can be sent either.
    Fatal(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Full => Self::Full,
            _ => Self::Failed(error),
        }
    }
}

impl Way {
    #[inline]
    pub fn try_send(&mut self, record: Record<'_>, facts: &Facts) -> Result<Receipt, Refusal> {
        match self {
            Self::Lane(lane) => lane.try_send(record).map_err(|error| match error.kind() {
                ErrorKind::Closed => Refusal::Fatal(error),
                _ => error.into(),
            }),
            Self::Transactions(transactor) => transactor.try_send(record, facts),
        }
    }

    /// Sends what lingers, or ends the open transaction.
    pub fn finish(&mut self, now: u64) {
        match self {
            Self::Lane(lane) => drop(lane.flush()),
            Self::Transactions(transactor) => transactor.end(now),
        }
    }

    pub fn transactor(&mut self) -> Option<&mut Transactor> {
        match self {
            Self::Lane(_) => None,
            Self::Transactions(transactor) => Some(transactor),
        }
    }
}

/// Commits in the background, so that one thread can keep many producers busy.
pub struct Transactor {
    producer: TransactionalProducer,
    rule: TransactionRule,
    begun: u64,
    state: State,
}

enum State {
    Idle,
    Open(Transaction, Ended),
    Ending(Pin<Box<dyn Future<Output = Verdict> + Send>>, Ended),
}

impl Transactor {
    fn try_send(&mut self, record: Record<'_>, facts: &Facts) -> Result<Receipt, Refusal> {
        let &Facts { outlet, serial, stretch, sent: now, .. } = facts;
        if let State::Idle = self.state {
            let begun = self.producer.begin().wait();
            let transaction = begun.map_err(|error| Refusal::Fatal(error.cause().clone()))?;
            let log = Ended { outlet, serials: serial..serial, stretch, began: now, ending: now };
            self.state = State::Open(transaction, log);
            self.begun += 1;
        }
        let State::Open(transaction, log) = &mut self.state else {
            return Err(Refusal::BetweenTransactions);
        };
        let sent = transaction.try_send(record).map_err(Refusal::from);
        if let Err(Refusal::Full) = sent {
            return sent;
        }
        log.serials.end = serial + 1;
        let records = log.serials.end - log.serials.start;
        if sent.is_err() || self.rule.size == TransactionSize::Records(records) {
            self.end(now);
        }
        sent
    }

    /// When the open transaction's time is up.
    pub fn deadline(&self) -> Option<u64> {
        match (&self.state, self.rule.size) {
            (State::Open(_, log), TransactionSize::Time(time)) => {
                Some(log.began + time.as_nanos() as u64)
            }
            _ => None,
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    /// Ends a transaction whose time is up, and reports one that is over.
    ///
    /// If its outcome is unknown for longer than `patience`, closing the producer ends the wait.
    pub fn tend(
        &mut self,
        now: u64,
        patience: Duration,
        waker: &Waker,
    ) -> Option<(Ended, Verdict)> {
        if matches!(&self.state, State::Ending(_, log) if now > log.ending + patience.as_nanos() as u64)
        {
            drop(self.producer.close(Duration::ZERO));
        }
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            self.end(now);
        }
        match std::mem::replace(&mut self.state, State::Idle) {
            State::Ending(mut end, log) => match end.as_mut().poll(&mut Context::from_waker(waker))
            {
                Poll::Ready(verdict) => return Some((log, verdict)),
                Poll::Pending => self.state = State::Ending(end, log),
            },
            other => self.state = other,
        }
        None
    }

    fn end(&mut self, now: u64) {
        self.state = match std::mem::replace(&mut self.state, State::Idle) {
            State::Open(transaction, log) => {
                let log = Ended { ending: now, ..log };
                if self.rule.aborts(self.begun) {
                    State::Ending(Box::pin(abort(transaction)), log)
                } else {
                    State::Ending(Box::pin(commit(transaction)), log)
                }
            }
            other => other,
        };
    }
}

async fn commit(transaction: Transaction) -> Verdict {
    let outcome = match transaction.commit().await {
        Err(CommitError::Unknown { outcome, .. }) => outcome.await,
        known => known,
    };
    let Err(error) = outcome else { return Verdict::Committed };
    let maybe_committed = match error {
        CommitError::Aborted { .. } => false,
        CommitError::Fatal { maybe_committed, .. } => maybe_committed,
        _ => true,
    };
    Verdict::Failed { cause: error.cause().clone(), maybe_committed }
}

/// Flushes first: the point is to put aborted records in the log.
async fn abort(transaction: Transaction) -> Verdict {
    let flushed = transaction.flush().await.map_err(|undelivered| undelivered.cause);
    match transaction.abort().await.and(flushed) {
        Ok(()) => Verdict::Aborted,
        Err(cause) => Verdict::Failed { cause, maybe_committed: false },
    }
}
