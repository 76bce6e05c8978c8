//! The shards' back end for hosts that forbid io_uring.

use std::io::{self, Read};
use std::net::TcpStream;
use std::task::{Context, Poll, ready};

use tokio::io::unix::AsyncFd;
use tokio::runtime::{Builder, Runtime};

use super::backend::{Backend, READ_SIZE, Socket, check_connected};
use super::descriptors;
use super::outbox::Outbox;
use super::waker::DriverWaker;
use crate::Result;

pub struct Epoll(pub Runtime);

impl Epoll {
    pub fn new() -> Result<Self> {
        // With its `signal` feature, tokio takes this many, and panics if it lacks some of them.
        let built = descriptors::check_spare(6)
            .and_then(|()| Builder::new_current_thread().enable_io().build());
        built.map(Self).map_err(|cause| descriptors::failure("cannot start epoll", &cause))
    }
}

impl Backend for Epoll {
    type Socket = EpollSocket;

    fn block_on<T: 'static>(&self, _: &DriverWaker, task: impl Future<Output = T> + 'static) -> T {
        self.0.block_on(task)
    }

    async fn yield_to_reactor() {
        tokio::task::yield_now().await;
    }
}

pub struct EpollSocket {
    stream: AsyncFd<TcpStream>,
    buffer: Box<[u8]>,
}

/// Waits, through tokio's epoll, for the end of the stream's attempt to connect.
pub async fn connected(stream: TcpStream) -> io::Result<AsyncFd<TcpStream>> {
    // SAFETY: a `TcpStream` owns its descriptor, and this one is never replaced.
    let stream = unsafe { AsyncFd::register(stream) }?;
    stream.writable().await?.retain_ready();
    check_connected(stream.get_ref())?;
    Ok(stream)
}

impl Socket for EpollSocket {
    type Reactor = ();

    async fn connected((): (), stream: TcpStream) -> io::Result<Self> {
        Ok(Self { stream: connected(stream).await?, buffer: vec![0; READ_SIZE].into() })
    }

    fn stream(&self) -> &TcpStream {
        self.stream.get_ref()
    }

    fn poll_receive<T>(
        &mut self,
        cx: &mut Context<'_>,
        on_bytes: impl FnOnce(&[u8]) -> T,
    ) -> Poll<io::Result<T>> {
        loop {
            let mut readiness = ready!(self.stream.poll_read_ready(cx))?;
            let Ok(read) = readiness.try_io(|fd| fd.get_ref().read(&mut self.buffer)) else {
                continue;
            };
            let count = read?;
            // A short read has emptied the socket: no need for another call to find that out.
            if count < READ_SIZE {
                readiness.clear_ready();
            }
            if self.stream.poll_read_ready(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
            return Poll::Ready(Ok(on_bytes(&self.buffer[..count])));
        }
    }

    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        outbox: &mut Outbox,
        _batch_submit: bool,
    ) -> Poll<io::Result<()>> {
        while !outbox.is_empty() {
            let mut readiness = ready!(self.stream.poll_write_ready(cx))?;
            if let Ok(sent) = readiness.try_io(|fd| outbox.send_directly(fd.get_ref())) {
                sent?;
            }
        }
        Poll::Ready(Ok(()))
    }
}
