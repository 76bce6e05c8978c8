//! Each kind of producer, behind calls that block.

use std::pin::pin;
use std::task::Context;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kring::local::{self, Polled, PolledTransactional};
use kring::{Begin, Config, Error, Producer, Receipt, Record, Topic, TransactionalProducer};
use kring_engine::io::local::LocalThread;
use kring_engine::runtime::blocking::block_on;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{LocalSet, spawn_blocking};

const PAUSE: Duration = Duration::from_millis(10);
const CLOSING: Duration = Duration::from_secs(120);

/// Who does a producer's I/O.
#[derive(Clone, Copy, Debug)]
pub enum Driver {
    Shards,
    Polls,
    Task,
}

pub enum Idempotent {
    Threaded(Producer),
    Polled(Box<Polled>),
    Async(local::Producer, Tasks),
}

impl Idempotent {
    pub fn connect(driver: Driver, config: &Config) -> Result<Self, Error> {
        Ok(match driver {
            Driver::Shards => Self::Threaded(Producer::connect(config).wait()?),
            Driver::Polls => Self::Polled(Polled::connect(config)?.into()),
            Driver::Task => {
                let tasks = Tasks::new();
                Self::Async(tasks.wait(local::Producer::connect(config))?, tasks)
            }
        })
    }

    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        match self {
            Self::Threaded(producer) => producer.topic(name),
            Self::Polled(producer) => producer.topic(name),
            Self::Async(producer, _) => producer.topic(name),
        }
    }

    pub fn send(&mut self, record: Record<'_>) -> Result<Receipt, Error> {
        match self {
            Self::Threaded(producer) => producer.send(record).wait(),
            Self::Polled(producer) => producer.send(record, Duration::MAX),
            Self::Async(producer, tasks) => tasks.wait(async { producer.send(record).await }),
        }
    }

    pub fn pause(&mut self) {
        match self {
            Self::Threaded(_) => sleep(PAUSE),
            Self::Polled(producer) => poll_for_a_pause(|left| producer.poll(left)).unwrap(),
            Self::Async(_, tasks) => tasks.pause(),
        }
    }
}

pub enum Transactional {
    Threaded(TransactionalProducer),
    Polled(Box<PolledTransactional>),
    Async(local::TransactionalProducer, Tasks),
}

impl Transactional {
    pub fn connect(driver: Driver, config: &Config, id: &str) -> Result<Self, Error> {
        Ok(match driver {
            Driver::Shards => Self::Threaded(TransactionalProducer::connect(config, id).wait()?),
            Driver::Polls => Self::Polled(PolledTransactional::connect(config, id)?.into()),
            Driver::Task => {
                let tasks = Tasks::new();
                Self::Async(tasks.wait(local::TransactionalProducer::connect(config, id))?, tasks)
            }
        })
    }

    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        match self {
            Self::Threaded(producer) => producer.topic(name),
            Self::Polled(producer) => producer.topic(name),
            Self::Async(producer, _) => producer.topic(name),
        }
    }

    pub fn begin(&self) -> Begin {
        match self {
            Self::Threaded(producer) => producer.begin(),
            Self::Polled(producer) => producer.begin(),
            Self::Async(producer, _) => producer.begin(),
        }
    }

    pub fn wait<F: Future>(&mut self, future: F) -> F::Output {
        let mut future = pin!(future);
        match self {
            Self::Threaded(_) => block_on(LocalThread::NONE, |waker| {
                future.as_mut().poll(&mut Context::from_waker(waker))
            })
            .unwrap(),
            Self::Polled(producer) => producer.wait(future, Duration::MAX).unwrap(),
            Self::Async(_, tasks) => tasks.wait(future),
        }
    }

    pub fn pause(&mut self) {
        match self {
            Self::Threaded(_) => sleep(PAUSE),
            // If the producer is finished, the next `begin` says so.
            Self::Polled(producer) => _ = poll_for_a_pause(|left| producer.poll(left)),
            Self::Async(_, tasks) => tasks.pause(),
        }
    }

    pub fn close(self) -> Result<(), Error> {
        match self {
            Self::Threaded(producer) => producer.close(CLOSING).wait(),
            Self::Polled(producer) => producer.close(CLOSING),
            Self::Async(producer, tasks) => tasks.wait(producer.close(CLOSING)),
        }
    }
}

fn poll_for_a_pause(mut poll: impl FnMut(Duration) -> Result<(), Error>) -> Result<(), Error> {
    let (start, mut left) = (Instant::now(), PAUSE);
    while !left.is_zero() {
        poll(left)?;
        left = PAUSE.saturating_sub(start.elapsed());
    }
    Ok(())
}

/// A `LocalSet`, which runs only during these calls.
pub struct Tasks(Box<(LocalSet, Runtime)>);

impl Tasks {
    fn new() -> Self {
        Self(Box::new((
            LocalSet::new(),
            Builder::new_current_thread().enable_all().build().unwrap(),
        )))
    }

    fn wait<F: Future>(&self, future: F) -> F::Output {
        let (set, runtime) = &*self.0;
        set.block_on(runtime, future)
    }

    fn pause(&self) {
        self.wait(async { spawn_blocking(|| sleep(PAUSE)).await }).unwrap();
    }
}
