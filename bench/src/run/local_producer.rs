//! The producer of one sender thread with `--local`. That thread does its I/O, by polling it.

use std::cell::RefCell;
use std::thread;
use std::time::Duration;

use kring::local::{Polled, PolledTransactional};
use kring::{Config, Error, ErrorKind, Io, Receipt, Record, Stats, Transaction};

use super::connecting::{CLOSE_TIMEOUT, OpenTopics, open_topics, unready_topic};
use crate::exit::Failure;
use crate::load::{Load, TransactionRule};

/// Dropping it closes it.
pub struct LocalProducer {
    /// The sender polls it, and the sender's target sends through it.
    state: RefCell<State>,
    pub topics: OpenTopics,
    pub rule: Option<TransactionRule>,
    pub io: Io,
}

enum State {
    Plain(Polled),
    Transactional(PolledTransactional),
    /// With the last statistics: a transaction that never ends closes it during the load.
    Closed(Box<Stats>),
}

/// Makes the same call on either kind of producer.
macro_rules! either {
    ($state:expr, $producer:ident => $call:expr, $last:pat => $closed:expr) => {
        match $state {
            State::Plain($producer) => $call,
            State::Transactional($producer) => $call,
            State::Closed($last) => $closed,
        }
    };
}

impl LocalProducer {
    /// Connects the load's producer of this index, and waits until its topics are ready.
    pub fn connect(config: &Config, load: &Load, index: u32) -> Result<Self, Failure> {
        let (id, rule) = load.transactional(index).unzip();
        let state = match id {
            None => State::Plain(Polled::connect(config)?),
            Some(id) => State::Transactional(PolledTransactional::connect(config, &id)?),
        };
        let io = either!(&state, it => it.io(), _ => unreachable!("it has just connected"));
        let mut producer = Self { state: state.into(), topics: Vec::new(), rule, io };
        let state = producer.state.get_mut();
        producer.topics = open_topics(
            load,
            index,
            |name| either!(&*state, it => it.topic(name), _ => Err(closed())),
        )?;
        for ready in Vec::from_iter(producer.topics.iter().map(|(_, topic)| topic.ready())) {
            either!(state, it => it.wait(ready, Duration::MAX), _ => Err(closed()))?
                .map_err(unready_topic)?;
        }
        Ok(producer)
    }

    #[inline]
    pub fn try_send(&self, record: Record<'_>) -> Result<Receipt, Error> {
        match &*self.state.borrow() {
            State::Plain(producer) => producer.try_send(record),
            State::Transactional(_) => unreachable!("its records go to a transaction"),
            State::Closed(_) => Err(closed()),
        }
    }

    /// Sends what lingers.
    pub fn flush(&self) {
        if let State::Plain(producer) = &*self.state.borrow() {
            drop(producer.flush());
        }
    }

    /// Does the I/O, and waits for a result for up to the timeout.
    pub fn poll(&self, timeout: Duration) {
        let mut state = self.state.borrow_mut();
        // A producer that has ended no longer waits. Its records report the cause.
        if !either!(&mut *state, it => it.poll(timeout).is_ok(), _ => false) {
            thread::park_timeout(timeout);
        }
    }

    pub fn stats(&self) -> Stats {
        either!(&*self.state.borrow(), it => it.stats(), last => Stats::clone(last))
    }

    /// Records and transactions report their own failures, so the result adds nothing.
    pub fn close(&self, timeout: Duration) {
        let state = self.state.replace(State::Closed(self.stats().into()));
        either!(state, it => drop(it.close(timeout)), _ => ());
    }

    pub fn begin(&self) -> Result<Transaction, Error> {
        match &mut *self.state.borrow_mut() {
            State::Transactional(producer) => {
                let begun = producer.wait(producer.begin(), Duration::MAX)?;
                begun.map_err(|error| error.cause().clone())
            }
            State::Plain(_) => unreachable!("it has no transactional id"),
            State::Closed(_) => Err(closed()),
        }
    }
}

impl Drop for LocalProducer {
    fn drop(&mut self) {
        self.close(CLOSE_TIMEOUT);
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the producer is closed")
}
