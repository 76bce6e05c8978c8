//! One receive or send on the ring, which is repeated until it has a result.

use std::io;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use io_uring_for_tokio::{cqueue, opcode, squeue, types::Fd};
use tokio_uring::{InFlightOneshot, OneshotOutputTransform, UnsubmittedOneshot};

pub struct Operation<T: 'static> {
    entry: squeue::Entry,
    /// The `poll(2)` event after which the entry can succeed.
    event: i16,
    step: Step<T>,
    /// Whether the step is a wait for the event, and not the entry itself.
    is_waiting: bool,
}

/// What the kernel uses until a step completes.
type Resources<T> = (Rc<TcpStream>, T);
/// If the operation is dropped sooner, this leaks: tokio-uring would free it before cancelling,
/// and the kernel write to freed memory.
type InKernel<T> = ManuallyDrop<Resources<T>>;
type Step<T> = InFlightOneshot<InKernel<T>, Complete<T>>;

impl<T: Unpin> Operation<T> {
    /// `entry` must point only to `stream` and to heap memory that `memory` owns.
    pub fn start(stream: &Rc<TcpStream>, memory: T, entry: squeue::Entry, event: i16) -> Self {
        let step = submit((stream.clone(), memory), entry.clone());
        Self { entry, event, step, is_waiting: false }
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<(T, io::Result<usize>)> {
        loop {
            let (resources, result) = ready!(Pin::new(&mut self.step).poll(cx));
            if let Some(outcome) = self.after_step(resources, result) {
                return Poll::Ready(outcome);
            }
        }
    }

    /// Gives the outcome, or starts the next step.
    fn after_step(
        &mut self,
        resources: Resources<T>,
        result: io::Result<usize>,
    ) -> Option<(T, io::Result<usize>)> {
        let next = match result.as_ref().map_err(io::Error::kind) {
            // Some kernels do not wait on a non-blocking socket, so a plain repeat would spin.
            Err(io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                self.is_waiting = true;
                opcode::PollAdd::new(Fd(resources.0.as_raw_fd()), self.event as u32).build()
            }
            Ok(_) if self.is_waiting => {
                self.is_waiting = false;
                self.entry.clone()
            }
            _ => return Some((resources.1, result)),
        };
        self.step = submit(resources, next);
        None
    }
}

fn submit<T>(resources: Resources<T>, entry: squeue::Entry) -> Step<T> {
    UnsubmittedOneshot::new(ManuallyDrop::new(resources), Complete(PhantomData), entry).submit()
}

struct Complete<T>(PhantomData<T>);

impl<T> OneshotOutputTransform for Complete<T> {
    type Output = (Resources<T>, io::Result<usize>);
    type StoredData = InKernel<T>;

    fn transform_oneshot_output(
        self,
        data: InKernel<T>,
        completion: cqueue::Entry,
    ) -> Self::Output {
        let code = completion.result();
        let count = usize::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code));
        (ManuallyDrop::into_inner(data), count)
    }
}

/// With `MSG_DONTWAIT`, every kernel answers EAGAIN where it would have had to wait.
#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::io::{Read, Write};
    use std::net::{Shutdown, TcpListener};
    use std::thread;
    use std::time::Duration;

    use super::*;

    fn pair() -> (Rc<TcpStream>, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ours = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        ours.set_nonblocking(true).unwrap();
        (Rc::new(ours), listener.accept().unwrap().0)
    }

    fn receive(stream: &Rc<TcpStream>) -> Operation<Vec<u8>> {
        let mut buffer = vec![0; 4];
        let entry = opcode::Recv::new(Fd(stream.as_raw_fd()), buffer.as_mut_ptr(), 4);
        Operation::start(stream, buffer, entry.flags(libc::MSG_DONTWAIT).build(), libc::POLLIN)
    }

    /// Calls `unblock` some time after the operation has begun to wait.
    async fn finish(
        mut operation: Operation<Vec<u8>>,
        unblock: impl FnOnce() + Send + 'static,
    ) -> (Vec<u8>, usize) {
        let (mut unblock, mut polls) = (Some(unblock), 0);
        let (memory, count) = poll_fn(|cx| {
            polls += 1;
            let progress = operation.poll(cx);
            if let Some(unblock) = unblock.take_if(|_| operation.is_waiting) {
                thread::spawn(|| {
                    thread::sleep(Duration::from_millis(50));
                    unblock();
                });
            }
            progress
        })
        .await;
        assert!(unblock.is_none(), "it never waited, and ended with {count:?}");
        assert!(polls < 10, "it was polled {polls} times");
        (memory, count.unwrap())
    }

    #[test]
    fn a_receive_that_gets_eagain_sleeps_until_bytes_arrive() {
        tokio_uring::start(async {
            let (ours, mut peer) = pair();
            let received = finish(receive(&ours), move || peer.write_all(b"late").unwrap()).await;
            assert_eq!(received, (b"late".to_vec(), 4));
        });
    }

    #[test]
    fn a_send_that_gets_eagain_sleeps_until_there_is_room() {
        tokio_uring::start(async {
            let (ours, mut peer) = pair();
            let send = || {
                let bytes = vec![7; 1 << 20];
                let entry = opcode::Send::new(Fd(ours.as_raw_fd()), bytes.as_ptr(), 1 << 20);
                let entry = entry.flags(libc::MSG_DONTWAIT).build();
                Operation::start(&ours, bytes, entry, libc::POLLOUT)
            };
            let mut sent = 0;
            let blocked = loop {
                let mut operation = send();
                let outcome = poll_fn(|cx| match operation.poll(cx) {
                    Poll::Pending if operation.is_waiting => Poll::Ready(None),
                    progress => progress.map(Some),
                });
                let Some((_, count)) = outcome.await else { break operation };
                sent += count.unwrap();
            };
            let (report, received) = std::sync::mpsc::channel();
            let drain = move || report.send(peer.read_to_end(&mut Vec::new()).unwrap()).unwrap();
            let (_, count) = finish(blocked, drain).await;
            drop(ours);
            assert!(count > 0);
            assert_eq!(received.recv(), Ok(sent + count));
        });
    }

    #[test]
    fn a_shutdown_ends_the_wait() {
        tokio_uring::start(async {
            let (ours, _peer) = pair();
            let same = ours.try_clone().unwrap();
            let shut_down = move || same.shutdown(Shutdown::Both).unwrap();
            assert_eq!(finish(receive(&ours), shut_down).await.1, 0);
        });
    }

    #[test]
    fn an_interrupted_operation_is_repeated() {
        tokio_uring::start(async {
            let (ours, mut peer) = pair();
            let mut operation = receive(&ours);
            // No flag makes a kernel answer EINTR, so it takes the place of the first result.
            let (resources, _) = (&mut operation.step).await;
            let interrupted = Err(io::Error::from_raw_os_error(libc::EINTR));
            assert!(operation.after_step(resources, interrupted).is_none());
            let received = finish(operation, move || peer.write_all(b"late").unwrap()).await;
            assert_eq!(received, (b"late".to_vec(), 4));
        });
    }
}
