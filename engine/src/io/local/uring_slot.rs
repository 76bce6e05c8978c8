//! One socket's operations on a ring, and all that they refer to.

use std::io;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::task::Poll;

use io_uring::{cqueue, opcode, squeue, types::Fd};

use super::buffers::GROUP;
use super::ring::{Ring, UNHEEDED};
use crate::io::outbox::Outbox;
use crate::io::send_message::SendMsgArgs;

/// A socket has at most one of each.
#[derive(Clone, Copy)]
enum Operation {
    /// Multishot, on a deferred ring. On any other it is a poll, which a `read` follows.
    Receive,
    Send,
    AwaitRoom,
    /// On Linux 6.5 to 6.19, a multishot receive misses a reset that comes right behind a reply.
    AwaitHangUp,
}

const OPERATIONS: [Operation; 4] =
    [Operation::Receive, Operation::Send, Operation::AwaitRoom, Operation::AwaitHangUp];

/// It must be kept until it `is_idle`.
pub struct Slot {
    key: usize,
    stream: Rc<TcpStream>,
    is_running: [bool; OPERATIONS.len()],
    pub received: Vec<u8>,
    /// There is input, or its end, that only a `read` will give.
    pub must_read: bool,
    pub receive_failure: Option<io::Error>,
    message: Box<SendMsgArgs>,
    sent: Option<io::Result<usize>>,
    /// Its socket has been dropped.
    pub is_cancelled: bool,
}

/// The key of the slot that a completion is for.
pub fn key_of(completion: &cqueue::Entry) -> usize {
    completion.user_data() as usize / OPERATIONS.len()
}

impl Slot {
    pub fn new(key: usize, stream: Rc<TcpStream>) -> Self {
        Self {
            key,
            stream,
            is_running: Default::default(),
            received: Vec::new(),
            must_read: false,
            receive_failure: None,
            message: SendMsgArgs::empty(),
            sent: None,
            is_cancelled: false,
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.is_running.contains(&true)
    }

    pub fn awaits_room(&self) -> bool {
        self.is_running[Operation::AwaitRoom as usize]
    }

    pub fn await_room(&mut self, ring: &mut Ring) {
        self.start(ring, Operation::AwaitRoom, self.poll_for(libc::POLLOUT));
    }

    pub fn keep_receiving(&mut self, ring: &mut Ring) {
        if !self.is_running[Operation::Receive as usize] {
            let entry = match ring.is_deferred() {
                true => opcode::RecvMulti::new(self.fd(), GROUP).build(),
                false => self.poll_for(libc::POLLIN),
            };
            self.start(ring, Operation::Receive, entry);
        }
        if ring.is_deferred() && !self.is_running[Operation::AwaitHangUp as usize] {
            self.start(ring, Operation::AwaitHangUp, self.poll_for(libc::POLLRDHUP));
        }
    }

    pub fn poll_send(&mut self, ring: &mut Ring, outbox: &mut Outbox) -> Poll<io::Result<()>> {
        if let Some(sent) = self.sent.take() {
            let offered = self.message.len();
            self.message.return_to(outbox);
            let count =
                sent.or_else(|cause| if is_passing(&cause) { Ok(0) } else { Err(cause) })?;
            outbox.consume(count);
            if count < offered {
                self.await_room(ring);
            }
        }
        if outbox.is_empty() {
            return Poll::Ready(Ok(()));
        }
        if !self.is_running[Operation::Send as usize] && !self.awaits_room() {
            self.message.take_from(outbox);
            let send = opcode::SendMsg::new(self.fd(), &self.message.header);
            let entry = send.flags(ring.send_flags()).build();
            self.start(ring, Operation::Send, entry);
        }
        Poll::Pending
    }

    pub fn cancel(&mut self, ring: &mut Ring) {
        self.is_cancelled = true;
        for operation in OPERATIONS.into_iter().filter(|it| self.is_running[*it as usize]) {
            let cancel = opcode::AsyncCancel::new(self.user_data(operation)).build();
            // SAFETY: it points to nothing.
            unsafe { ring.queue(cancel.user_data(UNHEEDED)) };
        }
    }

    /// Tells whether this is anything but the end of a whole send.
    pub fn on_completion(&mut self, ring: &mut Ring, completion: &cqueue::Entry) -> bool {
        let operation = OPERATIONS[completion.user_data() as usize % OPERATIONS.len()];
        let (code, flags) = (completion.result(), completion.flags());
        let result = usize::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code));
        self.is_running[operation as usize] = cqueue::more(flags);
        if let Some((id, buffers)) = cqueue::buffer_select(flags).zip(ring.buffers.as_mut()) {
            buffers.copy_out(id, code.max(0) as usize, &mut self.received);
        }
        match (operation, result) {
            (Operation::Send, sent) => {
                let is_whole = sent.as_ref().is_ok_and(|count| *count == self.message.len());
                self.sent = Some(sent);
                return !is_whole;
            }
            (Operation::Receive, Ok(count)) => self.must_read |= count == 0 || !ring.is_deferred(),
            (Operation::Receive, Err(cause)) if !is_passing(&cause) => {
                self.receive_failure = Some(cause);
            }
            // A deferred ring receives only while it is entered, so a `read` cannot pass its bytes.
            (Operation::AwaitHangUp, _) => self.must_read = true,
            // The next call finds out what is wrong, if anything is.
            (Operation::Receive | Operation::AwaitRoom, _) => {}
        }
        true
    }

    fn start(&mut self, ring: &mut Ring, operation: Operation, entry: squeue::Entry) {
        self.is_running[operation as usize] = true;
        let entry = entry.user_data(self.user_data(operation));
        // SAFETY: entries refer to the stream, the boxed message and the ring's buffers. The slot is
        // kept, and the message left alone, until the operation's last completion.
        unsafe {
            match operation {
                Operation::Send => ring.queue_send(entry),
                _ => ring.queue(entry),
            }
        }
    }

    fn poll_for(&self, event: i16) -> squeue::Entry {
        opcode::PollAdd::new(self.fd(), event as u32).build()
    }

    fn fd(&self) -> Fd {
        Fd(self.stream.as_raw_fd())
    }

    fn user_data(&self, operation: Operation) -> u64 {
        (self.key * OPERATIONS.len() + operation as usize) as u64
    }
}

/// Whether the operation is only to be started again.
fn is_passing(cause: &io::Error) -> bool {
    matches!(
        cause.raw_os_error(),
        Some(libc::EAGAIN | libc::EINTR | libc::ENOBUFS | libc::ECANCELED)
    )
}
