//! A local producer's I/O: what the four kinds have in common.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, Instant};

use kring_engine::io::{clock::Clock, local::open};
use kring_engine::runtime::local::LocalProducer;
use kring_engine::runtime::{exit, local_task::LocalTask, shared::SharedProducer};
use kring_engine::time::Time;

use crate::running::{Running, settings_for};
use crate::{Config, Error, Pending, Receipt, Sending};

pub struct EventLoop {
    producer: LocalProducer,
    descriptor: Arc<OwnedFd>,
}

impl EventLoop {
    /// Gives the loop, and the handle that `wrap` makes, once the producer has connected.
    pub fn connect<T: 'static>(
        config: &Config,
        transactional_id: Option<&str>,
        wrap: fn(Arc<Running>) -> T,
    ) -> Result<(Self, T), Error> {
        let (mut event_loop, running) = Self::start(config, transactional_id)?;
        let connecting = Running::once_started(Ok(running.into()), wrap);
        // The producer keeps to its own timeout.
        let handle = event_loop.wait(connecting, Duration::MAX)??;
        Ok((event_loop, handle))
    }

    /// As `connect`, with a task to poll the loop.
    pub async fn spawn<T: 'static>(
        config: &Config,
        transactional_id: Option<&str>,
        wrap: fn(Arc<Running>) -> T,
    ) -> Result<(Rc<LocalTask>, T), Error> {
        let (event_loop, mut running) = Self::start(config, transactional_id)?;
        running.has_task = true;
        let task = LocalTask::spawn(event_loop.producer, event_loop.descriptor)?;
        Ok((task, Running::once_started(Ok(running.into()), wrap).await?))
    }

    fn start(config: &Config, transactional_id: Option<&str>) -> Result<(Self, Running), Error> {
        let settings = settings_for(config, transactional_id)?;
        let shared =
            SharedProducer::local(settings, transactional_id, Clock::System, fastrand::u64(..))?;
        let (sockets, waker, descriptor, io) = open(&shared.admission.settings)?;
        exit::register(&shared);
        let producer = LocalProducer::new(shared.clone(), sockets, waker);
        Ok((Self { producer, descriptor }, Running { producer: shared, io, has_task: false }))
    }

    pub fn poll(&mut self, timeout: Duration) -> Result<(), Error> {
        self.producer.poll(timeout)
    }

    pub fn wait<F: IntoFuture>(
        &mut self,
        future: F,
        timeout: Duration,
    ) -> Result<F::Output, Error> {
        let mut future = pin!(future.into_future());
        self.producer
            .poll_until(timeout, |waker| future.as_mut().poll(&mut Context::from_waker(waker)))
    }

    /// Polls only while there is no room.
    #[inline(always)]
    pub fn send(&mut self, sending: Sending<'_>, timeout: Duration) -> Result<Receipt, Error> {
        let mut sending = sending.timeout(timeout);
        match sending.first_attempt(None) {
            Some(result) => result,
            None => self.wait(sending, Duration::MAX)?,
        }
    }

    /// For a close, which keeps to its own timeout and has a result in a forked child too.
    pub fn finish<T>(mut self, mut closing: Pending<T>) -> T {
        self.wait(&mut closing, Duration::MAX).unwrap_or_else(|_| closing.wait())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let deadline = Some(self.producer.deadline()).filter(|it| *it < Time::NEVER)?;
        // In this order, so that it is never early.
        let left = deadline - Clock::System.now();
        Instant::now().checked_add(left)
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.producer.is_watched.set(true);
        self.descriptor.as_fd()
    }
}
