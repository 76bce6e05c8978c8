//! A driver and its reactor, as a local producer sees them.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::{Context, Waker};

use super::epoll::EpollReactor;
use super::reactor::Reactor;
use super::uring::UringReactor;
use super::waker::LocalWaker;
use crate::io::driver::Driver;
use crate::io::offload::offload_to_other_cores;
use crate::io::probe::on_chosen;
use crate::io_event::Machine;
use crate::time::Time;
use crate::{Error, ErrorKind, Io, Result, Settings};

/// A simulation has its own. Each `bool` tells whether there is an event, which needs a pass.
pub trait PolledIo<M> {
    /// Gives the machine its events and a turn, and queues its actions. Tells until when the thread
    /// may sleep, if it may.
    fn pass(&mut self, machine: &mut M) -> Option<Time>;

    /// Starts what is queued, and waits for an event until then, or not at all.
    fn wait(&mut self, until: Option<Time>) -> Result<bool>;

    /// Only starts what is queued.
    fn submit(&mut self) -> Result<bool>;

    /// Whether the descriptor has shown an event that `wait` has yet to find.
    fn is_behind(&mut self) -> Result<bool>;

    /// Closes every connection.
    fn close(&mut self);
}

/// The I/O, the waker that its machine gets, its descriptor, and its back end.
pub type Opened<M> = (Box<dyn PolledIo<M>>, Arc<LocalWaker>, Arc<OwnedFd>, Io);

/// For use on this thread alone.
pub fn open<M: Machine>(settings: &Arc<Settings>) -> Result<Opened<M>> {
    offload_to_other_cores();
    on_chosen(
        settings.io,
        || UringReactor::new().map(|reactor| LocalDriver::open(settings, reactor, Io::Uring)),
        || EpollReactor::new().map(|reactor| LocalDriver::open(settings, reactor, Io::Epoll)),
    )
}

struct LocalDriver<R: Reactor> {
    driver: Driver<R::Socket>,
    reactor: R,
    waker: Waker,
}

impl<R: Reactor> LocalDriver<R> {
    fn open<M: Machine>(settings: &Arc<Settings>, reactor: R, io: Io) -> Opened<M> {
        let (own, descriptor) = (LocalWaker::new(Some(reactor.eventfd())), reactor.descriptor());
        let waker = Waker::from(own.clone());
        let driver = Driver::new(settings.clone(), reactor.clone(), waker.clone());
        (Box::new(Self { driver, reactor, waker }), own, descriptor, io)
    }
}

impl<R: Reactor, M: Machine> PolledIo<M> for LocalDriver<R> {
    fn pass(&mut self, machine: &mut M) -> Option<Time> {
        self.driver.pass(&mut Context::from_waker(&self.waker), machine)
    }

    fn wait(&mut self, until: Option<Time>) -> Result<bool> {
        self.reactor.wait(until, self.driver.awaits_send()).map_err(failure)
    }

    fn submit(&mut self) -> Result<bool> {
        self.reactor.submit(self.driver.awaits_send()).map_err(failure)
    }

    fn is_behind(&mut self) -> Result<bool> {
        self.reactor.is_behind().map_err(failure)
    }

    fn close(&mut self) {
        self.driver.close();
        let _ = self.driver.poll_released(&mut Context::from_waker(&self.waker));
        // The reactor's drop reaps whatever this does not.
        let _ = self.reactor.submit(false);
    }
}

fn failure(cause: io::Error) -> Error {
    Error::new(ErrorKind::System, format!("cannot poll the producer's sockets: {cause}"))
}
