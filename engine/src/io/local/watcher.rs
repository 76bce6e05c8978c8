//! The descriptor that other loops wait on in a ring's place: an epoll over the ring's sockets.
//!
//! A deferred ring does not become readable until it is entered, and the kernel may signal an eventfd
//! of the ring's many milliseconds late. But until it is entered, the replies stay in the sockets.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::retry_on_intr;

pub struct Watcher(pub Arc<OwnedFd>);

impl Watcher {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(epoll::create(CreateFlags::CLOEXEC)?)))
    }

    /// Watches it for input.
    pub fn add(&self, fd: impl AsFd) -> io::Result<()> {
        Ok(epoll::add(&self.0, fd, EventData::new_u64(0), EventFlags::IN)?)
    }

    pub fn watch_for_room(&self, socket: impl AsFd, awaits_room: bool) -> io::Result<()> {
        let room = if awaits_room { EventFlags::OUT } else { EventFlags::empty() };
        Ok(epoll::modify(&self.0, socket, EventData::new_u64(0), EventFlags::IN | room)?)
    }

    /// Closing it would not be enough while an operation, or a forked child, refers to it.
    pub fn remove(&self, socket: impl AsFd) {
        let _ = epoll::delete(&self.0, socket);
    }

    pub fn is_readable(&self) -> io::Result<bool> {
        let no_wait = Some(&Timespec::default());
        let look =
            || epoll::wait(&self.0, &mut [MaybeUninit::uninit()], no_wait).map(|it| it.0.len());
        Ok(retry_on_intr(look)? > 0)
    }
}
