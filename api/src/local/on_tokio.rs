//! Local producers that a task of the caller's runtime drives.

use std::borrow::Borrow;
use std::rc::Rc;
use std::time::Duration;

use kring_engine::runtime::local_task::LocalTask;

use super::event_loop::EventLoop;
use crate::delegate::watch_methods;
use crate::{Begin, Config, Error, Flush, Receipt, Record, Sending, Topic, Undelivered};

crate::debug::debug_by_name!(Producer, TransactionalProducer);

/// A producer whose I/O is a task beside yours, inside tokio-uring or a tokio `LocalSet`.
///
/// It has a ring of its own, so its writes do not wait for the thread to be idle. It ends when its
/// last clone is dropped, or the `LocalSet` is.
///
/// ```
/// use std::time::Duration;
///
/// use kring::{Config, Record, local::Producer};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let cluster = kring_mock::Cluster::start()?;
/// # let address = cluster.bootstrap_servers();
/// tokio::task::LocalSet::new().run_until(async {
///     let producer = Producer::connect(Config::new(address)).await?;
///     let orders = producer.topic("orders")?;
///
///     let delivery = producer.send(Record::to(&orders).value("paid")).await?.await?;
///     assert_eq!(delivery.offset, Some(0));
///     Ok(producer.close(Duration::from_secs(10)).await?)
/// }).await
/// # }
/// ```
#[derive(Clone)]
#[must_use = "a local producer that is dropped delivers nothing more: call `close`"]
pub struct Producer {
    task: Rc<LocalTask>,
    producer: crate::Producer,
}

impl Producer {
    /// As [`Producer::connect`](crate::Producer::connect), with a task in place of threads.
    pub async fn connect(config: impl Borrow<Config>) -> Result<Self, Error> {
        let (task, producer) = EventLoop::spawn(config.borrow(), None, crate::Producer::on).await?;
        Ok(Self { task, producer })
    }

    /// As [`Producer::topic`](crate::Producer::topic).
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        self.producer.topic(name)
    }

    /// As [`Producer::send`](crate::Producer::send). The record is written when your task next waits.
    /// If that keeps sending and never waits, some of its sends do the I/O.
    #[inline]
    pub fn send<'a>(&'a self, record: impl Into<Record<'a>>) -> Sending<'a> {
        self.producer.send(record)
    }

    /// As [`send`](Self::send), but it fails with [`Full`](crate::ErrorKind::Full) if it would have
    /// to wait. It then does the I/O, so that a later try can succeed.
    #[inline(always)]
    pub fn try_send<'a>(&self, record: impl Into<Record<'a>>) -> Result<Receipt, Error> {
        self.producer.try_send(record)
    }

    /// As [`Producer::flush`](crate::Producer::flush).
    pub fn flush(&self) -> Flush {
        self.producer.flush()
    }

    /// Closes every clone, and delivers what it can within the timeout, if it is awaited.
    ///
    /// It reports the records that were left, and any failures that this handle has not reported.
    pub fn close(
        &self,
        timeout: Duration,
    ) -> impl Future<Output = Result<(), Undelivered>> + use<> {
        self.task.clone().run_to_end(self.producer.close(timeout))
    }

    watch_methods!("Producer", ());
}

/// A local [`Producer`] that writes in transactions. Keep a clone until they have ended.
#[derive(Clone)]
#[must_use = "a local producer that is dropped ends no transaction: call `close`"]
pub struct TransactionalProducer {
    task: Rc<LocalTask>,
    producer: crate::TransactionalProducer,
}

impl TransactionalProducer {
    /// As [`TransactionalProducer::connect`](crate::TransactionalProducer::connect), with a task in
    /// place of threads.
    pub async fn connect(
        config: impl Borrow<Config>,
        transactional_id: &str,
    ) -> Result<Self, Error> {
        let (config, id) = (config.borrow(), Some(transactional_id));
        let (task, producer) = EventLoop::spawn(config, id, crate::TransactionalProducer).await?;
        Ok(Self { task, producer })
    }

    /// As [`TransactionalProducer::topic`](crate::TransactionalProducer::topic).
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        self.producer.topic(name)
    }

    /// As [`TransactionalProducer::begin`](crate::TransactionalProducer::begin).
    pub fn begin(&self) -> Begin {
        self.producer.begin()
    }

    /// As [`TransactionalProducer::close`](crate::TransactionalProducer::close), if it is awaited.
    pub fn close(&self, timeout: Duration) -> impl Future<Output = Result<(), Error>> + use<> {
        self.task.clone().run_to_end(self.producer.close(timeout))
    }

    watch_methods!("TransactionalProducer", crate::Ownership);
}
