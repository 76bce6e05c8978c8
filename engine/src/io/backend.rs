//! What differs between io_uring and epoll.

use std::io;
use std::net::TcpStream;
use std::task::{Context, Poll};

use super::outbox::Outbox;
use super::waker::DriverWaker;

/// Replies are small, and a larger one only takes more reads.
pub const READ_SIZE: usize = 16 << 10;

/// A tokio runtime for one shard.
pub trait Backend: Sized + 'static {
    type Socket: Socket<Reactor = ()>;

    /// Other threads wake the task through `waker`.
    fn block_on<T: 'static>(
        &self,
        waker: &DriverWaker,
        task: impl Future<Output = T> + 'static,
    ) -> T;

    /// Lets the kernel start and finish I/O for a task that has no time to sleep.
    async fn yield_to_reactor();
}

/// A connected socket in non-blocking mode. `Pending` means that the task will be woken.
pub trait Socket: Sized + 'static {
    /// What it is registered with. tokio's is found through the thread.
    type Reactor: Clone;

    /// Whether a write that goes through `poll_send` costs no system call of its own.
    #[cfg_attr(not(feature = "tls"), allow(dead_code, reason = "only TLS writes directly"))]
    const SENDS_WHILE_WAITING: bool = false;

    /// Waits for the end of the stream's attempt to connect, and has `check_connected` judge it.
    async fn connected(reactor: Self::Reactor, stream: TcpStream) -> io::Result<Self>;

    fn stream(&self) -> &TcpStream;

    /// Gives `on_bytes` the next bytes that have arrived, or none at the end of the stream. The
    /// task is woken for further bytes even after `Ready`.
    fn poll_receive<T>(
        &mut self,
        cx: &mut Context<'_>,
        on_bytes: impl FnOnce(&[u8]) -> T,
    ) -> Poll<io::Result<T>>;

    /// Ready once the kernel has taken all of the outbox, which must be the same in every call.
    /// `batch_submit` says that enough other sockets have output to share a system call with.
    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        outbox: &mut Outbox,
        batch_submit: bool,
    ) -> Poll<io::Result<()>>;

    /// After a shutdown, ready once it may be dropped.
    fn poll_released(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

/// For a stream that was connecting, and has become writable.
pub fn check_connected(stream: &TcpStream) -> io::Result<()> {
    stream.take_error()?.map_or(Ok(()), Err)?;
    // With no listener on a local port, the kernel can pick that port for our own end.
    if stream.local_addr()? == stream.peer_addr()? {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(())
}
