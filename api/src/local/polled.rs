//! Local producers that the caller's own loop drives.

use std::borrow::Borrow;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::event_loop::EventLoop;
use crate::delegate::watch_methods;
use crate::{
    Begin, Config, Error, ErrorKind, Flush, Producer, Receipt, Record, Topic, Transaction,
    TransactionalProducer, Undelivered,
};

crate::debug::debug_by_name!(Polled, PolledTransactional);

/// A producer with no thread and no runtime. It does I/O only while it is polled, and stays on the
/// thread that connected it.
///
/// ```
/// use std::time::Duration;
///
/// use kring::{Config, Record, local::Polled};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let cluster = kring_mock::Cluster::start()?;
/// # let address = cluster.bootstrap_servers();
/// let mut producer = Polled::connect(Config::new(address))?;
/// let orders = producer.topic("orders")?;
///
/// let receipt = producer.try_send(Record::to(&orders).value("paid"))?;
/// while receipt.try_wait().is_none() {
///     producer.poll(Duration::from_millis(100))?;
/// }
/// producer.close(Duration::from_secs(10))?;
/// # Ok(())
/// # }
/// ```
///
/// # In another loop
///
/// Its descriptor ([`AsFd`]) works with `poll(2)`, with epoll by level or by edge, and with a ring.
/// Call `poll(Duration::ZERO)` when that is readable, and at [`next_deadline`](Self::next_deadline).
#[must_use = "a local producer that is dropped delivers nothing more: call `close`"]
pub struct Polled {
    event_loop: EventLoop,
    producer: Producer,
}

impl Polled {
    /// As [`Producer::connect`](crate::Producer::connect). It blocks until it has connected, or
    /// [`Config::connect_timeout`] has passed.
    pub fn connect(config: impl Borrow<Config>) -> Result<Self, Error> {
        let (event_loop, producer) = EventLoop::connect(config.borrow(), None, Producer::on)?;
        Ok(Self { event_loop, producer })
    }

    /// As [`Producer::topic`](crate::Producer::topic).
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        self.producer.topic(name)
    }

    /// Admits a record for the next poll to write, and makes no system call. If the memory budget has
    /// no room, it fails with [`Full`](crate::ErrorKind::Full): poll, and try again.
    #[inline(always)]
    pub fn try_send<'a>(&self, record: impl Into<Record<'a>>) -> Result<Receipt, Error> {
        self.producer.try_send(record)
    }

    /// As [`try_send`](Self::try_send), but while there is no room it polls, for up to the timeout,
    /// which takes the place of the configured admission timeout.
    #[inline(always)]
    pub fn send<'a>(
        &mut self,
        record: impl Into<Record<'a>>,
        timeout: Duration,
    ) -> Result<Receipt, Error> {
        self.event_loop.send(self.producer.send(record.into()), timeout)
    }

    /// Writes what is due, waits for a reply for up to the timeout, and settles receipts.
    ///
    /// It returns as soon as any result may have come, and sometimes with none. With nothing in
    /// flight and no linger, it writes every record that was sent before it. With a timeout of zero
    /// and nothing to do, it makes no system call on io_uring.
    ///
    /// An error means that the producer is finished, and that every receipt has its result.
    pub fn poll(&mut self, timeout: Duration) -> Result<(), Error> {
        self.event_loop.poll(timeout)
    }

    /// Polls until the future resolves: a [`Receipt`], a [`Flush`], [`Topic::ready`] or any other
    /// that needs no runtime.
    ///
    /// After the timeout it fails with [`TimedOut`](crate::ErrorKind::TimedOut), and drops the future.
    /// That cancels only a send or a `begin`. Lend it, as `&mut receipt`, to be able to wait again.
    pub fn wait<F: IntoFuture>(
        &mut self,
        future: F,
        timeout: Duration,
    ) -> Result<F::Output, Error> {
        self.event_loop.wait(future, timeout)
    }

    /// By when to poll if the descriptor stays unreadable. It may have passed. Any call on the
    /// producer can bring it forward, so ask right before each sleep.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.event_loop.next_deadline()
    }

    /// As [`Producer::flush`](crate::Producer::flush). Pass it to [`wait`](Self::wait).
    pub fn flush(&self) -> Flush {
        self.producer.flush()
    }

    /// Delivers what it can within the timeout. It reports the records that were left, and any
    /// failures that no flush has reported.
    pub fn close(self, timeout: Duration) -> Result<(), Undelivered> {
        self.event_loop.finish(self.producer.close(timeout))
    }

    watch_methods!("Producer", ());
}

/// A [`Polled`] producer that writes in transactions.
///
/// ```
/// use std::time::Duration;
///
/// use kring::{Config, Record, local::PolledTransactional};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let cluster = kring_mock::Cluster::start()?;
/// # let config = Config::new(cluster.bootstrap_servers());
/// let patience = Duration::from_secs(60);
/// let mut producer = PolledTransactional::connect(config, "payments-7")?;
/// let debits = producer.topic("debits")?;
///
/// let transaction = producer.wait(producer.begin(), patience)??;
/// producer.send(&transaction, Record::to(&debits).value("-5"), patience)?;
/// producer.wait(transaction.commit(), patience)??;
/// producer.close(patience)?;
/// # Ok(())
/// # }
/// ```
#[must_use = "a local producer that is dropped ends no transaction: call `close`"]
pub struct PolledTransactional {
    event_loop: EventLoop,
    producer: TransactionalProducer,
}

impl PolledTransactional {
    /// As [`TransactionalProducer::connect`](crate::TransactionalProducer::connect), and it blocks
    /// for as long as that would take to resolve.
    pub fn connect(config: impl Borrow<Config>, transactional_id: &str) -> Result<Self, Error> {
        let (event_loop, producer) =
            EventLoop::connect(config.borrow(), Some(transactional_id), TransactionalProducer)?;
        Ok(Self { event_loop, producer })
    }

    /// As [`TransactionalProducer::topic`](crate::TransactionalProducer::topic).
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        self.producer.topic(name)
    }

    /// As [`TransactionalProducer::begin`](crate::TransactionalProducer::begin). Pass it to
    /// [`wait`](Self::wait).
    pub fn begin(&self) -> Begin {
        self.producer.begin()
    }

    /// As [`Polled::send`], into a transaction of this producer. Running out of time rules out its
    /// commit. [`Transaction::try_send`] never polls.
    #[inline(always)]
    pub fn send<'a>(
        &mut self,
        transaction: &Transaction,
        record: impl Into<Record<'a>>,
        timeout: Duration,
    ) -> Result<Receipt, Error> {
        let record: Record<'_> = record.into();
        if !Arc::ptr_eq(&transaction.lane.running, &self.producer.0) {
            let message = "the transaction is another producer's: send through that one";
            return Err(transaction.send(record).give_up(Error::new(ErrorKind::Misuse, message)));
        }
        self.event_loop.send(transaction.send(record), timeout)
    }

    /// As [`Polled::poll`].
    pub fn poll(&mut self, timeout: Duration) -> Result<(), Error> {
        self.event_loop.poll(timeout)
    }

    /// As [`Polled::wait`]. A commit goes on after the timeout: to learn its outcome then, lend its
    /// future, or take [`Transaction::outcome`](crate::Transaction::outcome) first.
    pub fn wait<F: IntoFuture>(
        &mut self,
        future: F,
        timeout: Duration,
    ) -> Result<F::Output, Error> {
        self.event_loop.wait(future, timeout)
    }

    /// As [`Polled::next_deadline`].
    pub fn next_deadline(&self) -> Option<Instant> {
        self.event_loop.next_deadline()
    }

    /// As [`TransactionalProducer::close`](crate::TransactionalProducer::close), and it blocks for up
    /// to the timeout.
    pub fn close(self, timeout: Duration) -> Result<(), Error> {
        self.event_loop.finish(self.producer.close(timeout))
    }

    watch_methods!("TransactionalProducer", crate::Ownership);
}

macro_rules! has_descriptor {
    ($($name:ident),*) => {$(
        /// Readable when there is something to poll for. Do not read from it.
        impl AsFd for $name {
            fn as_fd(&self) -> BorrowedFd<'_> {
                self.event_loop.descriptor()
            }
        }

        impl AsRawFd for $name {
            fn as_raw_fd(&self) -> RawFd {
                self.as_fd().as_raw_fd()
            }
        }
    )*};
}

has_descriptor!(Polled, PolledTransactional);
