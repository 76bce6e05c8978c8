//! The producer for records outside transactions.

use std::borrow::Borrow;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use kring_engine::runtime::{flush, shared::SharedProducer};

use crate::running::Running;
use crate::{
    Config, Error, Flush, Io, Lane, Pending, ProducerState, Receipt, Record, Sending, Stats, Topic,
    Undelivered,
};

crate::debug::debug_by_name!(Producer);

/// Sends records, by default idempotently: retries neither duplicate nor reorder them.
///
/// Clones share one [`Lane`]. Call [`close`](Self::close) at the end, to learn what failed.
/// Dropping the last clone and lane never blocks: the rest is delivered in the background, and the
/// process's exit waits for that for up to [`Config::exit_timeout`].
///
/// A forked child must connect a producer of its own. There, an inherited one refuses every call.
#[derive(Clone)]
pub struct Producer(Lane);

impl Producer {
    /// Starts the shards, and resolves once a broker has been reached, the login has worked and
    /// the producer has its id.
    ///
    /// Key stores are read, and threads started, during the call. A configuration that has a
    /// `transactional.id` is refused, since these records would not be in transactions.
    pub fn connect(config: impl Borrow<Config>) -> Pending<Result<Self, Error>> {
        Running::connect(config.borrow(), None, Self::on)
    }

    pub(crate) fn on(running: Arc<Running>) -> Self {
        Self(Lane::new(&running.producer.lanes, &running, true))
    }

    /// Gives the topic's handle at once, and starts to load its metadata. It fails only if the
    /// name is not legal. Records sent meanwhile wait in the memory budget.
    ///
    /// Keep the handle while you use the topic: with none left, it is forgotten after
    /// [`Config::metadata_max_idle`].
    ///
    /// Where brokers create topics, only a record or [`Topic::ready`] makes them create this one.
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        Topic::new(&self.inner().admission, name)
    }

    /// Admits a record, waiting for room in the memory budget.
    ///
    /// Sends for one partition are admitted in turn, and trouble with one broker or topic holds up
    /// no other.
    /// An error means that the record was not sent. The [`Receipt`] tells the rest.
    #[inline]
    pub fn send<'a>(&'a self, record: impl Into<Record<'a>>) -> Sending<'a> {
        self.0.send(record)
    }

    /// Admits a record if that needs no waiting, and fails with [`Full`](crate::ErrorKind::Full) if it
    /// does.
    #[inline(always)]
    pub fn try_send<'a>(&self, record: impl Into<Record<'a>>) -> Result<Receipt, Error> {
        self.0.try_send(record)
    }

    /// Makes a new lane, which has its own lock and open batches. Lanes share the memory budget.
    pub fn lane(&self) -> Lane {
        Lane::new(&self.inner().lanes, &self.0.running, false)
    }

    /// Sends what every lane has admitted without lingering, and tells when it has all ended.
    pub fn flush(&self) -> Flush {
        Flush::new(self.inner().lanes.flush(&self.0.reporter), &self.inner().admission)
    }

    /// Closes every clone and lane, delivers what it can within the timeout, and ends the threads.
    ///
    /// It reports the records that were left, and any failures that this handle has not reported.
    pub fn close(&self, timeout: Duration) -> Pending<Result<(), Undelivered>> {
        self.inner().close(timeout);
        let (inner, mut flush) = (self.inner().clone(), self.flush().flush);
        Pending::new(inner.admission.local_thread, move |waker| {
            let waker = match waker {
                Ok(waker) => waker,
                Err(cause) => return Poll::Ready(flush::refused(cause)),
            };
            if inner.admission.process.is_current() {
                ready!(inner.lifecycle.poll_terminated(waker));
            }
            flush.poll(waker)
        })
    }

    /// How the producer stands, from what it has seen. This sends nothing.
    pub fn state(&self) -> ProducerState {
        self.inner().lifecycle.state()
    }

    /// Resolves to the first cause once the producer is finished or closed. It does not keep the
    /// producer running.
    pub fn finished(&self) -> Pending<Error> {
        self.0.running.finished()
    }

    /// Succeeds once a broker has answered a request sent after this call. It fails if no broker is
    /// in reach, after [`Config::request_timeout`] at the latest. Checks at one time share a request.
    pub fn check(&self) -> Pending<Result<(), Error>> {
        self.0.running.check(drop)
    }

    /// The I/O back end in use: [`Io::Uring`] or [`Io::Epoll`].
    pub fn io(&self) -> Io {
        self.0.running.io
    }

    /// A snapshot of the counters and percentiles since `connect`.
    pub fn stats(&self) -> Stats {
        self.inner().stats()
    }

    fn inner(&self) -> &Arc<SharedProducer> {
        &self.0.running.producer
    }
}
