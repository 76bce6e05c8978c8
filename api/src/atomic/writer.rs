//! The handle that callers share.

use std::borrow::Borrow;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use super::committer::Committer;
use super::outcome::WriteError;
use super::queue::UnitQueue;
use super::writing::{OpenQueue, Writing};
use crate::delegate::watch_methods;
use crate::running::Running;
use crate::{Config, Error, OwnedRecord, Ownership, Pending, Topic, TransactionalProducer};

crate::debug::debug_by_name!(AtomicWriter);

/// Writes *units*, a few records each, for many callers at once. A unit commits whole or not at all.
///
/// Every unit that is waiting joins the next transaction, so the rate is not capped by that of
/// commits. Units commit in the order of their admission. One that is refused fails alone.
///
/// ```
/// use kring::{AtomicWriter, Config, OwnedRecord};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let cluster = kring_mock::Cluster::start()?;
/// # let config = Config::new(cluster.bootstrap_servers());
/// let writer = AtomicWriter::connect(config, "orders-7").await?;
/// let (orders, ledger) = (writer.topic("orders")?, writer.topic("ledger")?);
///
/// let order = OwnedRecord::to(&orders).key("42").value("2 books");
/// let entry = OwnedRecord::to(&ledger).key("alice").value("-30");
/// let deliveries = writer.write([order, entry]).await?;
/// assert_eq!(deliveries[1].offset, Some(0));
/// # Ok(())
/// # }
/// ```
///
/// Half of [`Config::memory_budget`] is the queue, which holds each unit until its commit. The other
/// half is for batches. The writer needs no runtime, and starts no thread but its shards.
#[derive(Clone)]
pub struct AtomicWriter {
    queue: Arc<OpenQueue>,
    producer: TransactionalProducer,
}

impl AtomicWriter {
    /// As [`TransactionalProducer::connect`]: it fences every earlier producer with this id.
    pub fn connect(
        config: impl Borrow<Config>,
        transactional_id: &str,
    ) -> Pending<Result<Self, Error>> {
        let settings = config.borrow().settings().map(|it| it.for_atomic_writer());
        let started = settings.and_then(|it| Running::start(it, Some(transactional_id)));
        Running::once_started(started, Self::on)
    }

    pub(crate) fn on(running: Arc<Running>) -> Self {
        let queue = Arc::new(UnitQueue::new(running.producer.clone()));
        let producer = TransactionalProducer(running);
        queue.producer.spawn(Box::pin(Committer::new(producer.clone(), queue.clone()).run()));
        Self { queue: Arc::new(OpenQueue(queue)), producer }
    }

    /// As [`Producer::topic`](crate::Producer::topic).
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        self.producer.topic(name)
    }

    /// Writes the records as one unit, once the future is polled.
    ///
    /// The unit is admitted when its topics and named partitions are known to be there, and the queue
    /// has room for all of it. It waits for room for up to [`Config::admission_timeout`].
    pub fn write(&self, unit: impl IntoIterator<Item = OwnedRecord>) -> Writing {
        Writing::new(&self.queue, unit)
    }

    /// Admits the unit at once, or refuses it. Await the future for its commit.
    ///
    /// The cause is [`Full`](crate::ErrorKind::Full) if the queue has no room, or a topic's metadata
    /// has not come yet: await [`Topic::ready`] at start-up.
    pub fn try_write(
        &self,
        unit: impl IntoIterator<Item = OwnedRecord>,
    ) -> Result<Writing, WriteError> {
        self.write(unit).admit_now()
    }

    /// Closes every clone, commits the units that were admitted, and ends the threads.
    ///
    /// It fails if any of them were left, because the timeout passed or the writer had finished. Each
    /// of those callers gets [`WriteError::Fatal`], as do those whose units were not admitted.
    pub fn close(&self, timeout: Duration) -> Pending<Result<(), Error>> {
        self.queue.close(timeout);
        let queue = self.queue.0.clone();
        Pending::new(queue.producer.admission.local_thread, move |waker| {
            queue.producer.admission.process.check()?;
            ready!(queue.producer.lifecycle.poll_terminated(waker?));
            Poll::Ready(queue.check_drained().and(queue.producer.transactions.report()))
        })
    }

    watch_methods!("TransactionalProducer", Ownership);
}
