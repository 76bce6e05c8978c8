//! Serves the model over TCP, from one thread.

mod event_loop;
mod ports;
mod socket;
mod state;
#[cfg(feature = "tls")]
pub(crate) mod tls;

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mio::{Poll, Waker};

use crate::model::Model;
use crate::{Builder, Error};
use event_loop::{EventLoop, WAKER};
use ports::Ports;
use state::ServerState;
pub(crate) use state::lock;

pub(crate) struct Server {
    shared: Arc<ServerState>,
    waker: Waker,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(settings: &Builder, model: Arc<Mutex<Model>>) -> Result<Server, Error> {
        let acceptor = socket::Acceptor::new(settings)?;
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), WAKER)?;
        let ports = Mutex::new(Ports::new(settings.ip, poll.registry().try_clone()?));
        let shared = Arc::new(ServerState { start: Instant::now(), ports, stopping: false.into() });
        let event_loop = EventLoop::new(poll, model, shared.clone(), acceptor);
        let thread = thread::Builder::new().name("kring-mock".into()).spawn(|| event_loop.run())?;
        Ok(Server { shared, waker, thread: Some(thread) })
    }

    pub fn now(&self) -> Duration {
        self.shared.start.elapsed()
    }

    /// Makes the thread look at the model again.
    pub fn wake(&self) {
        // It fails only if the thread's poll is gone, and then there is nobody to wake.
        let _ = self.waker.wake();
    }

    /// Listens for a broker on `port`, or with 0 on a new one, and returns the port.
    pub fn listen(&self, broker: i32, port: u16) -> io::Result<u16> {
        lock(&self.shared.ports).listen(broker, port)
    }

    pub fn refuse(&self, broker: i32) {
        lock(&self.shared.ports).refuse(broker);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::Release);
        self.wake();
        if let Some(thread) = self.thread.take() {
            // A panic there has already been printed.
            let _ = thread.join();
        }
    }
}
