//! The local back end for hosts that forbid io_uring.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, Read};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use slab::Slab;

use super::reactor::Reactor;
use super::waker::new_eventfd;
use crate::Result;
use crate::io::backend::{READ_SIZE, Socket, check_connected};
use crate::io::descriptors;
use crate::io::outbox::Outbox;
use crate::io::timer::Timer;
use crate::time::Time;

/// The data of events that are for no socket.
const TIMER: u64 = u64::MAX;
const WAKER: u64 = u64::MAX - 1;

/// Once one of these is set it stays so, and no call on the socket would wait.
const ENDED: EventFlags = EventFlags::HUP.union(EventFlags::ERR);

#[derive(Clone)]
pub struct EpollReactor(Rc<Shared>);

struct Shared {
    epoll: Arc<OwnedFd>,
    eventfd: Arc<OwnedFd>,
    timer: RefCell<Timer>,
    /// For each socket, the edges that no call has used up.
    readiness: RefCell<Slab<EventFlags>>,
    /// Kept between waits only for its memory.
    events: RefCell<Vec<epoll::Event>>,
}

impl EpollReactor {
    pub fn new() -> Result<Self> {
        Self::with_timer(Timer::new()?)
            .map_err(|cause| descriptors::failure("cannot start epoll", &cause))
    }

    fn with_timer(timer: Timer) -> io::Result<Self> {
        let (epoll, eventfd) = (Arc::new(epoll::create(CreateFlags::CLOEXEC)?), new_eventfd()?);
        for (fd, data) in [(timer.as_fd(), TIMER), (eventfd.as_fd(), WAKER)] {
            epoll::add(&epoll, fd, EventData::new_u64(data), EventFlags::IN | EventFlags::ET)?;
        }
        let (readiness, events) = Default::default();
        Ok(Self(Rc::new(Shared { epoll, eventfd, timer: timer.into(), readiness, events })))
    }
}

impl Reactor for EpollReactor {
    type Socket = EpollSocket;

    fn descriptor(&self) -> Arc<OwnedFd> {
        self.0.epoll.clone()
    }

    fn eventfd(&self) -> Arc<OwnedFd> {
        self.0.eventfd.clone()
    }

    fn wait(&self, until: Option<Time>, _: bool) -> io::Result<bool> {
        let (mut timer, mut readiness) = (self.0.timer.borrow_mut(), self.0.readiness.borrow_mut());
        until.inspect(|until| timer.arm_by(*until));
        // A reply that is left could count as late.
        let events = &mut *self.0.events.borrow_mut();
        events.reserve(readiness.len() + 2);
        let no_wait = until.is_none().then(Timespec::default);
        match epoll::wait(&self.0.epoll, spare_capacity(events), no_wait.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(cause) => return Err(cause.into()),
        }
        let mut has_event = false;
        for event in events.drain(..) {
            match event.data.u64() {
                TIMER => timer.on_expired(),
                WAKER => {}
                socket => {
                    readiness[socket as usize] |= event.flags;
                    has_event = true;
                }
            }
        }
        Ok(has_event)
    }
}

pub struct EpollSocket {
    reactor: EpollReactor,
    key: usize,
    stream: TcpStream,
    buffer: Box<[u8]>,
}

impl EpollSocket {
    fn is_ready(&self, flags: EventFlags) -> bool {
        self.reactor.0.readiness.borrow()[self.key].intersects(flags | ENDED)
    }

    fn clear(&self, flags: EventFlags) {
        self.reactor.0.readiness.borrow_mut()[self.key].remove(flags);
    }

    fn may_read(&self) -> bool {
        self.is_ready(EventFlags::IN | EventFlags::RDHUP)
    }
}

impl Socket for EpollSocket {
    type Reactor = EpollReactor;

    async fn connected(reactor: EpollReactor, stream: TcpStream) -> io::Result<Self> {
        let key = reactor.0.readiness.borrow_mut().insert(EventFlags::empty());
        let socket = Self { reactor, key, stream, buffer: vec![0; READ_SIZE].into() };
        let edges = EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET;
        epoll::add(&socket.reactor.0.epoll, &socket.stream, EventData::new_u64(key as u64), edges)?;
        poll_fn(|_| if socket.is_ready(EventFlags::OUT) { Poll::Ready(()) } else { Poll::Pending })
            .await;
        check_connected(&socket.stream)?;
        Ok(socket)
    }

    fn stream(&self) -> &TcpStream {
        &self.stream
    }

    fn poll_receive<T>(
        &mut self,
        cx: &mut Context<'_>,
        on_bytes: impl FnOnce(&[u8]) -> T,
    ) -> Poll<io::Result<T>> {
        if !self.may_read() {
            return Poll::Pending;
        }
        let count = match self.stream.read(&mut self.buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                self.clear(EventFlags::IN);
                return Poll::Pending;
            }
            read => read?,
        };
        // A short read has emptied the socket: no need for another call to find that out.
        if count < READ_SIZE {
            self.clear(EventFlags::IN);
        }
        if self.may_read() {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(on_bytes(&self.buffer[..count])))
    }

    fn poll_send(
        &mut self,
        _: &mut Context<'_>,
        outbox: &mut Outbox,
        _batch_submit: bool,
    ) -> Poll<io::Result<()>> {
        if !outbox.is_empty() && !self.is_ready(EventFlags::OUT) {
            return Poll::Pending;
        }
        match outbox.send_directly(&self.stream) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                self.clear(EventFlags::OUT);
                Poll::Pending
            }
            sent => Poll::Ready(sent),
        }
    }
}

impl Drop for EpollSocket {
    fn drop(&mut self) {
        // Closing it would not be enough while a forked child has a copy.
        let _ = epoll::delete(&self.reactor.0.epoll, &self.stream);
        self.reactor.0.readiness.borrow_mut().remove(self.key);
    }
}
