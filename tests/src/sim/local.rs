//! A real `LocalProducer`, over I/O that does only what `PolledIo` promises.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use kring_engine::Result;
use kring_engine::io::clock::Clock;
use kring_engine::io::local::{LocalWaker, PolledIo};
use kring_engine::io_event::{Action, ConnectionId, Event, Machine};
use kring_engine::runtime::{local::LocalProducer, shard::Shard, shared::SharedProducer};
use kring_engine::time::Time;

use super::network::OwnedEvent;

/// Which back end a local producer's I/O behaves as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LocalIo {
    /// A pass only queues. A wait or a submission starts what is queued, and reaps events.
    Ring,
    /// A pass writes. Only a wait finds events.
    Epoll,
}

pub struct Local {
    pub producer: LocalProducer,
    kernel: Rc<RefCell<Kernel>>,
}

#[derive(Default)]
struct Kernel {
    /// Events that make the descriptor readable, and that no pass can see yet.
    arrived: Vec<(ConnectionId, OwnedEvent)>,
    started: Vec<Action>,
    /// The producer catches a panic in a pass, and the test must not.
    is_in_pass: bool,
}

impl Local {
    /// Every wake-up of the producer goes on to `task`.
    pub fn new(shared: Arc<SharedProducer>, manner: LocalIo, task: Waker) -> Self {
        let (waker, clock) = (LocalWaker::new(None), shared.admission.clock.clone());
        waker.set_task(Some(task));
        let (kernel, reaped, queued): (Rc<_>, _, _) = Default::default();
        let own = waker.clone().into();
        let io = Io { manner, clock, waker: own, kernel: Rc::clone(&kernel), reaped, queued };
        let producer = LocalProducer::new(shared, Box::new(io), waker);
        producer.is_watched.set(true);
        Self { producer, kernel }
    }

    pub fn deliver(&self, id: ConnectionId, event: OwnedEvent) {
        self.kernel.borrow_mut().arrived.push((id, event));
    }

    /// Gives the actions that have reached the kernel, and whether the producer goes on.
    pub fn poll(&mut self) -> (Vec<Action>, bool) {
        let is_running = self.producer.poll(Duration::ZERO).is_ok();
        (self.kernel.borrow_mut().take_started(), is_running)
    }

    /// Drops the producer, and gives the last actions that have reached the kernel.
    pub fn end(self) -> Vec<Action> {
        drop(self.producer);
        self.kernel.borrow_mut().take_started()
    }

    /// Until when its caller may sleep, if it may.
    pub fn park(&self, now: Time) -> Option<Time> {
        let is_readable = !self.kernel.borrow().arrived.is_empty();
        Some(self.producer.deadline()).filter(|until| *until > now && !is_readable)
    }
}

impl Kernel {
    fn take_started(&mut self) -> Vec<Action> {
        assert!(!self.is_in_pass, "a local producer panicked");
        mem::take(&mut self.started)
    }
}

struct Io {
    manner: LocalIo,
    clock: Clock,
    waker: Waker,
    kernel: Rc<RefCell<Kernel>>,
    reaped: Vec<(ConnectionId, OwnedEvent)>,
    queued: Vec<(ConnectionId, Action)>,
}

impl PolledIo<Shard> for Io {
    fn pass(&mut self, shard: &mut Shard) -> Option<Time> {
        let (now, kernel) = (self.clock.now(), &mut *self.kernel.borrow_mut());
        kernel.is_in_pass = true;
        self.reaped.drain(..).for_each(|(id, event)| event.give_to(shard, now, id));
        shard.turn(now);
        while let Some(action) = shard.next_action() {
            match action {
                Action::Run { id, job } => {
                    self.reaped.push((id, OwnedEvent::Other(Event::JobDone(job()))));
                    self.waker.wake_by_ref();
                }
                Action::Connect { id, .. } | Action::Write { id, .. }
                    if self.manner == LocalIo::Ring =>
                {
                    self.queued.push((id, action));
                }
                Action::Close { id } => {
                    self.queued.retain(|(owner, _)| *owner != id);
                    kernel.started.push(action);
                }
                Action::Connect { .. } | Action::Write { .. } => kernel.started.push(action),
            }
        }
        let until = if shard.is_finished() { None } else { shard.park(&self.waker) };
        kernel.is_in_pass = false;
        until.filter(|until| *until > now)
    }

    fn wait(&mut self, until: Option<Time>) -> Result<bool> {
        assert_eq!(until, None, "a poll with no timeout waits");
        let kernel = &mut *self.kernel.borrow_mut();
        kernel.started.extend(self.queued.drain(..).map(|(_, action)| action));
        let has_event = !kernel.arrived.is_empty();
        self.reaped.append(&mut kernel.arrived);
        Ok(has_event)
    }

    fn submit(&mut self) -> Result<bool> {
        Ok(self.manner == LocalIo::Ring && self.wait(None)?)
    }

    fn is_behind(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// What is still queued never leaves. The thread closes the connections.
    fn close(&mut self) {
        self.queued.clear();
    }
}
