//! A producer's threads: started by `connect`, and closed when the last handle goes.

use std::sync::Arc;
use std::task::{Poll, ready};

use kring_engine::Settings;
use kring_engine::io::{clock::Clock, local::LocalThread};
use kring_engine::runtime::{blocking, exit, shard::Shard, shared::SharedProducer};

use crate::{Config, Error, ErrorKind, Io, Ownership, Pending};

pub struct Running {
    pub producer: Arc<SharedProducer>,
    pub io: Io,
    /// It is a local producer that a task polls.
    pub has_task: bool,
}

impl Running {
    pub fn connect<T: 'static>(
        config: &Config,
        transactional_id: Option<&str>,
        wrap: fn(Arc<Self>) -> T,
    ) -> Pending<Result<T, Error>> {
        let settings = settings_for(config, transactional_id);
        Self::once_started(settings.and_then(|it| Self::start(it, transactional_id)), wrap)
    }

    pub fn once_started<T: 'static>(
        started: Result<Arc<Self>, Error>,
        wrap: fn(Arc<Self>) -> T,
    ) -> Pending<Result<T, Error>> {
        Pending::new(LocalThread::NONE, move |waker| {
            let running = started.clone()?;
            running.producer.admission.process.check()?;
            ready!(running.producer.lifecycle.poll_started(waker?))?;
            Poll::Ready(Ok(wrap(running)))
        })
    }

    pub fn finished(&self) -> Pending<Error> {
        let mut finished = self.producer.lifecycle.finished();
        Pending::new(self.producer.admission.local_thread, move |waker| {
            waker.map_or_else(Poll::Ready, |waker| finished.poll(waker))
        })
    }

    pub fn check<T: 'static>(&self, wrap: fn(Ownership) -> T) -> Pending<Result<T, Error>> {
        let mut reply = self.producer.check();
        Pending::new(self.producer.admission.local_thread, move |waker| {
            reply.poll(waker?).map_ok(wrap)
        })
    }

    pub fn start(settings: Settings, transactional_id: Option<&str>) -> Result<Arc<Self>, Error> {
        let producer =
            SharedProducer::new(settings, transactional_id, Clock::System, fastrand::u64(..))?;
        let (making, ending) = (producer.clone(), producer.clone());
        exit::register(&producer);
        let io = kring_engine::io::start(
            &producer.admission.settings,
            move |index| {
                blocking::forbid_on_this_thread();
                Shard::new(making.clone(), index)
            },
            move |index, panic| {
                exit::unregister(&ending);
                ending.on_shard_ended(index, panic);
            },
        )
        .inspect_err(|_| exit::unregister(&producer))?;
        Ok(Arc::new(Self { producer, io, has_task: false }))
    }
}

pub fn settings_for(config: &Config, transactional_id: Option<&str>) -> Result<Settings, Error> {
    if transactional_id.is_none() && config.transactional_id().is_some() {
        let message = "the configuration has a transactional.id: use TransactionalProducer, \
                       or PolledTransactional";
        return Err(Error::new(ErrorKind::Config, message));
    }
    config.settings()
}

impl Drop for Running {
    fn drop(&mut self) {
        self.producer.close_in_background();
    }
}
