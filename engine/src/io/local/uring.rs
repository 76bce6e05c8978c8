//! The local io_uring back end: a standing receive per socket, and sends that share the wait's call.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, Read};
use std::mem;
use std::net::TcpStream;
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use io_uring::{opcode, types::Fd};
use slab::Slab;

use super::reactor::Reactor;
use super::ring::{Ring, UNHEEDED};
use super::uring_slot::{Slot, key_of};
use super::waker::new_eventfd;
use super::watcher::Watcher;
use crate::Result;
use crate::io::backend::{READ_SIZE, Socket, check_connected};
use crate::io::clock::Clock;
use crate::io::outbox::Outbox;
use crate::io::probe::explain;
use crate::time::Time;

const WAKER: u64 = UNHEEDED - 1;

/// Cancelled operations end at once. If they have not after this, their memory is leaked.
const CANCELLING: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct UringReactor(Rc<RefCell<Operations>>);

struct Operations {
    ring: Ring,
    slots: Slab<Slot>,
    watcher: Watcher,
    eventfd: Arc<OwnedFd>,
}

impl UringReactor {
    pub fn new() -> Result<Self> {
        Operations::new().map(|operations| Self(Rc::new(operations.into()))).map_err(explain)
    }
}

impl Reactor for UringReactor {
    type Socket = UringSocket;

    fn descriptor(&self) -> Arc<OwnedFd> {
        self.0.borrow().watcher.0.clone()
    }

    fn eventfd(&self) -> Arc<OwnedFd> {
        self.0.borrow().eventfd.clone()
    }

    fn wait(&self, until: Option<Time>, awaits_send: bool) -> io::Result<bool> {
        self.0.borrow_mut().enter(until, awaits_send)
    }

    /// With nothing queued or unfinished, this makes no system call.
    fn submit(&self, awaits_send: bool) -> io::Result<bool> {
        self.wait(None, awaits_send)
    }

    /// The kernel tells the watcher of a reply a moment before it tells the ring.
    fn is_behind(&self) -> io::Result<bool> {
        self.0.borrow().watcher.is_readable()
    }
}

impl Operations {
    fn new() -> io::Result<Self> {
        let (ring, watcher, eventfd) = (Ring::new()?, Watcher::new()?, new_eventfd()?);
        watcher.add(&eventfd)?;
        let mut operations = Self { ring, slots: Slab::new(), watcher, eventfd };
        operations.watch_eventfd();
        Ok(operations)
    }

    fn enter(&mut self, until: Option<Time>, awaits_send: bool) -> io::Result<bool> {
        self.ring.enter(until, !awaits_send)?;
        let mut has_event = self.reap(awaits_send);
        // One call finishes only about twenty operations. A reply that is left could count as late.
        for _ in 0..self.slots.len() {
            if !self.ring.has_unfinished() {
                break;
            }
            self.ring.enter(None, false)?;
            if !self.reap(awaits_send) {
                break;
            }
            has_event = true;
        }
        // What is still queued needs another call, which follows every pass.
        has_event |= self.ring.has_queued();
        Ok(has_event)
    }

    fn reap(&mut self, awaits_send: bool) -> bool {
        let mut has_event = false;
        while let Some(completion) = self.ring.next_completion() {
            match completion.user_data() {
                WAKER => {
                    let _ = rustix::io::read(&self.eventfd, &mut [0; 8]);
                    self.watch_eventfd();
                }
                _ => {
                    let (key, ring) = (key_of(&completion), &mut self.ring);
                    has_event |= self.slots[key].on_completion(ring, &completion) || awaits_send;
                    self.release_if_done(key);
                }
            }
        }
        has_event
    }

    fn watch_eventfd(&mut self) {
        let poll = opcode::PollAdd::new(Fd(self.eventfd.as_raw_fd()), libc::POLLIN as u32);
        // SAFETY: it points to nothing, and the descriptor is open for as long as the ring is used.
        unsafe { self.ring.queue(poll.build().user_data(WAKER)) };
    }

    fn release_if_done(&mut self, key: usize) {
        if self.slots[key].is_cancelled && self.slots[key].is_idle() {
            self.slots.remove(key);
        }
    }
}

impl Drop for Operations {
    /// Every socket has been dropped, and so has cancelled its operations.
    fn drop(&mut self) {
        let deadline = Clock::System.now() + CANCELLING;
        while !self.slots.is_empty() {
            if self.enter(Some(deadline), true).is_err() || Clock::System.now() >= deadline {
                return mem::forget((mem::take(&mut self.slots), self.ring.buffers.take()));
            }
        }
    }
}

pub struct UringSocket {
    reactor: UringReactor,
    key: usize,
    stream: Rc<TcpStream>,
    /// Swapped with the slot's, so that the reactor is not borrowed while the bytes are read.
    buffer: Vec<u8>,
    is_watched_for_room: bool,
}

impl UringSocket {
    /// Tells whether it awaits room, and has the watcher do the same.
    fn update_watcher(&mut self) -> io::Result<bool> {
        let Operations { slots, watcher, .. } = &*self.reactor.0.borrow();
        let awaits_room = slots[self.key].awaits_room();
        if mem::replace(&mut self.is_watched_for_room, awaits_room) != awaits_room {
            watcher.watch_for_room(&self.stream, awaits_room)?;
        }
        Ok(awaits_room)
    }

    /// Ready with the count of bytes that it has put in the buffer.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let Operations { ring, slots, .. } = &mut *self.reactor.0.borrow_mut();
        let slot = &mut slots[self.key];
        if !slot.received.is_empty() {
            self.buffer.clear();
            mem::swap(&mut self.buffer, &mut slot.received);
            match slot.must_read || slot.receive_failure.is_some() {
                true => cx.waker().wake_by_ref(),
                false => slot.keep_receiving(ring),
            }
            return Poll::Ready(Ok(self.buffer.len()));
        }
        slot.receive_failure.take().map_or(Ok(()), Err)?;
        slot.keep_receiving(ring);
        if !mem::take(&mut slot.must_read) {
            return Poll::Pending;
        }
        self.buffer.resize(READ_SIZE, 0);
        match (&*self.stream).read(&mut self.buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
            read => Poll::Ready(read),
        }
    }
}

impl Socket for UringSocket {
    type Reactor = UringReactor;

    const SENDS_WHILE_WAITING: bool = true;

    async fn connected(reactor: UringReactor, stream: TcpStream) -> io::Result<Self> {
        let stream = Rc::new(stream);
        let key = {
            let Operations { ring, slots, watcher, .. } = &mut *reactor.0.borrow_mut();
            watcher.add(&stream)?;
            let key = slots.insert(Slot::new(slots.vacant_key(), stream.clone()));
            slots[key].await_room(ring);
            key
        };
        let mut socket =
            Self { reactor, key, stream, buffer: Vec::new(), is_watched_for_room: false };
        poll_fn(|_| match socket.update_watcher() {
            Ok(true) => Poll::Pending,
            ended => Poll::Ready(ended),
        })
        .await?;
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
        self.poll_fill(cx).map_ok(|count| on_bytes(&self.buffer[..count]))
    }

    fn poll_send(
        &mut self,
        _: &mut Context<'_>,
        outbox: &mut Outbox,
        _batch_submit: bool,
    ) -> Poll<io::Result<()>> {
        if outbox.is_empty() {
            return Poll::Ready(Ok(()));
        }
        let progress = {
            let Operations { ring, slots, .. } = &mut *self.reactor.0.borrow_mut();
            slots[self.key].poll_send(ring, outbox)
        };
        self.update_watcher()?;
        progress
    }
}

impl Drop for UringSocket {
    fn drop(&mut self) {
        let operations = &mut *self.reactor.0.borrow_mut();
        operations.watcher.remove(&self.stream);
        operations.slots[self.key].cancel(&mut operations.ring);
        operations.release_if_done(self.key);
    }
}
