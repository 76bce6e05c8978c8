//! The shards' io_uring back end: a standing read per socket, and writes that share a system call.

use std::io;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::panic::resume_unwind;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use io_uring_for_tokio::{opcode, types::Fd};
use tokio_uring::Runtime;

use super::backend::{Backend, READ_SIZE, Socket};
use super::epoll;
use super::operation::Operation;
use super::outbox::Outbox;
use super::probe::{Probe, RING_ENTRIES, explain};
use super::send_message::SendMsgArgs;
use super::waker::DriverWaker;
use crate::Result;

pub struct Uring(Runtime);

impl Uring {
    pub fn new(probe: &Probe) -> Result<Self> {
        probe.check_room()?;
        Runtime::new(tokio_uring::builder().entries(RING_ENTRIES)).map(Self).map_err(explain)
    }
}

impl Backend for Uring {
    type Socket = UringSocket;

    fn block_on<T: 'static>(
        &self,
        waker: &DriverWaker,
        task: impl Future<Output = T> + 'static,
    ) -> T {
        // A spawned task runs straight after the one that reaps completions. The main future
        // would run before it, and again after one more system call.
        let outcome = self.0.block_on(async { waker.relay(tokio_uring::spawn(task)).await });
        outcome.unwrap_or_else(|failure| resume_unwind(failure.into_panic()))
    }

    async fn yield_to_reactor() {
        // tokio-uring submits only when its thread parks, which a yield does not bring about.
        let _ = tokio_uring::no_op().await;
    }
}

pub struct UringSocket {
    stream: Rc<TcpStream>,
    /// Never dropped while it runs: that would not cancel it.
    read: Option<Operation<Box<[u8]>>>,
    write: Option<Operation<Box<SendMsgArgs>>>,
    spare_message: Option<Box<SendMsgArgs>>,
}

impl UringSocket {
    fn start_read(&mut self, mut buffer: Box<[u8]>) {
        let fd = Fd(self.stream.as_raw_fd());
        let entry = opcode::Recv::new(fd, buffer.as_mut_ptr(), buffer.len() as u32).build();
        self.read = Some(Operation::start(&self.stream, buffer, entry, libc::POLLIN));
    }

    fn start_write(&mut self, outbox: &mut Outbox) {
        let mut message = self.spare_message.take().unwrap_or_else(SendMsgArgs::empty);
        message.take_from(outbox);
        let entry = opcode::SendMsg::new(Fd(self.stream.as_raw_fd()), &message.header)
            .flags(libc::MSG_NOSIGNAL as u32)
            .build();
        self.write = Some(Operation::start(&self.stream, message, entry, libc::POLLOUT));
    }
}

impl Socket for UringSocket {
    type Reactor = ();

    async fn connected((): (), stream: TcpStream) -> io::Result<Self> {
        // An operation of tokio-uring's could not be given up.
        let stream = Rc::new(epoll::connected(stream).await?.into_inner());
        let mut socket = Self { stream, read: None, write: None, spare_message: None };
        socket.start_read(vec![0; READ_SIZE].into());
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
        let Some((buffer, count)) = ready!(poll_done(&mut self.read, cx)) else {
            return Poll::Ready(Err(io::ErrorKind::NotConnected.into()));
        };
        let output = on_bytes(&buffer[..count?]);
        self.start_read(buffer);
        // It cannot be done before it is submitted: this only leaves the waker.
        let _ = poll_done(&mut self.read, cx);
        Poll::Ready(Ok(output))
    }

    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        outbox: &mut Outbox,
        batch_submit: bool,
    ) -> Poll<io::Result<()>> {
        loop {
            if let Some((mut message, count)) = ready!(poll_done(&mut self.write, cx)) {
                message.return_to(outbox);
                self.spare_message = Some(message);
                outbox.consume(count?);
            }
            if outbox.is_empty() {
                return Poll::Ready(Ok(()));
            }
            if !batch_submit {
                match outbox.send_directly(&self.stream) {
                    Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                    sent => return Poll::Ready(sent),
                }
            }
            self.start_write(outbox);
        }
    }

    fn poll_released(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        ready!(poll_done(&mut self.read, cx));
        poll_done(&mut self.write, cx).map(drop)
    }
}

/// Ready with the outcome of the operation, or with `None` if there is none.
fn poll_done<T: Unpin>(
    slot: &mut Option<Operation<T>>,
    cx: &mut Context<'_>,
) -> Poll<Option<(T, io::Result<usize>)>> {
    let Some(operation) = slot else { return Poll::Ready(None) };
    let outcome = ready!(operation.poll(cx));
    *slot = None;
    Poll::Ready(Some(outcome))
}
