//! A producer's threads: started by `connect`, and closed when the last handle goes.

use std::sync::Arc;
use std::task::{Poll, ready};

use kring_engine::io::clock::Clock;
use kring_engine::runtime::{exit, hub::Hub, wait};
use kring_engine::sender::Sender;

use crate::{Config, Error, Io, Pending};

pub struct Running {
    pub hub: Arc<Hub>,
    pub io: Io,
}

impl Running {
    pub fn connect<T: 'static>(
        config: &Config,
        transactional_id: Option<&str>,
        wrap: fn(Arc<Self>) -> T,
    ) -> Pending<Result<T, Error>> {
        Self::once_started(Self::start(config, transactional_id), wrap)
    }

    pub fn once_started<T: 'static>(
        started: Result<Arc<Self>, Error>,
        wrap: fn(Arc<Self>) -> T,
    ) -> Pending<Result<T, Error>> {
        Pending::new(move |waker| {
            let running = started.clone()?;
            running.hub.process.check()?;
            ready!(running.hub.life.poll_started(waker))?;
            Poll::Ready(Ok(wrap(running)))
        })
    }

    fn start(config: &Config, transactional_id: Option<&str>) -> Result<Arc<Self>, Error> {
        let hub = Hub::new(config.settings()?, transactional_id, Clock::System, fastrand::u64(..))?;
        let (making, ending) = (hub.clone(), hub.clone());
        exit::register(&hub);
        let io = kring_engine::io::start(
            &hub.settings,
            move |index| {
                wait::forbid_on_this_thread();
                Sender::new(making.clone(), index)
            },
            move |index, panic| {
                exit::unregister(&ending);
                ending.core_ended(index, panic);
            },
        )
        .inspect_err(|_| exit::unregister(&hub))?;
        Ok(Arc::new(Self { hub, io }))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.hub.close_in_background();
    }
}
