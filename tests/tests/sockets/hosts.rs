//! Runs one story in each way that a local producer can be driven, and on each back end.

use std::os::fd::{AsFd, OwnedFd};
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use kring::local::{self, Polled, PolledTransactional};
use kring::{Begin, Config, Error, Flush, Io, Receipt, Record, Stats, Topic, Undelivered};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::LocalSet;

use crate::seccomp::forbid;

/// Longer than any stall of a busy machine, and shorter than any timeout that a story leaves alone.
const WATCHDOG: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BackEnd {
    Ring,
    /// The ring that Linux 5.11 to 6.0 get.
    PlainRing,
    Epoll,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    /// The producer's own `wait`.
    Wait,
    /// `poll(2)` on the descriptor, until the next deadline.
    Level,
    /// The same with edge-triggered epoll.
    Edge,
    LocalSet,
    TokioUring,
}

pub const BACK_ENDS: [BackEnd; 3] = [BackEnd::Ring, BackEnd::PlainRing, BackEnd::Epoll];
pub const ALL: &[Host] = &[Host::Wait, Host::Level, Host::Edge, Host::LocalSet, Host::TokioUring];
pub const ASYNC: &[Host] = &[Host::LocalSet, Host::TokioUring];
/// For stories that take much CPU: one that sleeps in the producer, and one that sleeps outside it.
pub const EACH_KIND: &[Host] = &[Host::Wait, Host::TokioUring];

/// Runs the story for each of the hosts on each back end, all at once.
pub fn on(hosts: &[Host], story: impl AsyncFn(Host, Io) + Copy + Send + 'static) {
    let cases = hosts.iter().flat_map(|&host| BACK_ENDS.map(|back_end| (host, back_end)));
    on_threads(cases, move |(host, back_end)| host.run(story(host, back_end.enter())));
}

/// For a story that does its own polling.
pub fn on_each_back_end(story: impl Fn(Io) + Copy + Send + 'static) {
    on_threads(BACK_ENDS, move |back_end| story(back_end.enter()));
}

/// Gives each case a thread of its name, and fails if any of them panics or hangs.
pub fn on_threads<C: std::fmt::Debug + Send + 'static>(
    cases: impl IntoIterator<Item = C>,
    story: impl Fn(C) + Copy + Send + 'static,
) {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let start = |case: C| {
        let (name, (passing, passed)) = (format!("{case:?}"), mpsc::channel());
        let body = move || {
            story(case);
            passing.send(())
        };
        (thread::Builder::new().name(name.clone()).spawn(body).unwrap(), name, passed)
    };
    let (running, end) = (Vec::from_iter(cases.into_iter().map(start)), Instant::now() + WATCHDOG);
    let mut failures = Vec::new();
    for (thread, name, passed) in running {
        match passed.recv_timeout(end.saturating_duration_since(Instant::now())) {
            Ok(()) => drop(thread.join().unwrap()),
            Err(mpsc::RecvTimeoutError::Timeout) => {
                failures.push(format!("{name} hung"));
                // SAFETY: the handler takes no argument, and does not unwind.
                unsafe { libc::atexit(exit_at_once) };
            }
            Err(_) => failures.push(format!("{name} panicked")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("; "));
}

/// It runs before kring's own handler, which could wait for a lock that a hung thread holds.
extern "C" fn exit_at_once() {
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(101) }
}

impl BackEnd {
    /// Has this thread get the back end, if it asks for what this gives.
    pub fn enter(self) -> Io {
        if self == Self::PlainRing {
            forbid(libc::SYS_io_uring_register, libc::EPERM);
        }
        if self == Self::Epoll { Io::Epoll } else { Io::Uring }
    }
}

/// It has no timers, which could hide a lost wake-up.
pub fn runtime() -> Runtime {
    Builder::new_current_thread().enable_io().build().unwrap()
}

impl Host {
    pub fn run<T>(self, story: impl Future<Output = T>) -> T {
        match self {
            Self::LocalSet => LocalSet::new().block_on(&runtime(), story),
            Self::TokioUring => tokio_uring::start(story),
            _ => match pin!(story).poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(value) => value,
                Poll::Pending => panic!("a story awaits only through its producer"),
            },
        }
    }

    pub async fn connect(self, config: Config) -> Result<Plain, Error> {
        Ok(match ASYNC.contains(&self) {
            true => Local::Async(local::Producer::connect(config).await?),
            false => Local::polled(Polled::connect(config)?, self),
        })
    }

    pub async fn connect_transactional(self, config: Config) -> Result<Transactional, Error> {
        Ok(match ASYNC.contains(&self) {
            true => Local::Async(local::TransactionalProducer::connect(config, "id").await?),
            false => Local::polled(PolledTransactional::connect(config, "id")?, self),
        })
    }
}

pub type Plain = Local<Polled, local::Producer>;
pub type Transactional = Local<PolledTransactional, local::TransactionalProducer>;

pub enum Local<P, A> {
    Polled(P, Option<OuterLoop>),
    Async(A),
}

macro_rules! either {
    ($local:expr, $it:ident => $call:expr) => {
        match $local {
            Local::Polled($it, _) => $call,
            Local::Async($it) => $call,
        }
    };
}

macro_rules! common_calls {
    ($($name:ident),*) => {$(
        impl $name {
            pub fn topic(&self, name: &str) -> Topic {
                either!(self, it => it.topic(name).unwrap())
            }

            pub fn io(&self) -> Io {
                either!(self, it => it.io())
            }

            pub fn stats(&self) -> Stats {
                either!(self, it => it.stats())
            }

            /// Drives the producer until the future resolves.
            pub async fn wait<F: Future>(&mut self, future: F) -> F::Output {
                let (producer, outer) = match self {
                    Self::Async(_) => return future.await,
                    Self::Polled(it, None) => return it.wait(future, Duration::MAX).unwrap(),
                    Self::Polled(it, Some(outer)) => (it, outer),
                };
                let (mut future, waker) = (pin!(future), Waker::from(outer.alarm.clone()));
                let mut polled = Ok(());
                loop {
                    match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                        Poll::Ready(value) => return value,
                        Poll::Pending => polled.clone().unwrap(),
                    }
                    if outer.sleep(producer.as_fd(), producer.next_deadline()) {
                        polled = producer.poll(Duration::ZERO);
                    }
                }
            }

            /// Drives the producer while another thread does the work.
            pub async fn beside<T: Send + 'static>(
                &mut self,
                work: impl FnOnce() -> T + Send + 'static,
            ) -> T {
                let (sender, result) = oneshot::channel();
                thread::spawn(move || drop(sender.send(work())));
                self.wait(result).await.unwrap()
            }
        }
    )*};
}

common_calls!(Plain, Transactional);

impl<P: AsFd, A> Local<P, A> {
    fn polled(producer: P, host: Host) -> Self {
        let outer = (host != Host::Wait).then(|| OuterLoop::new(&producer, host));
        Self::Polled(producer, outer)
    }
}

impl Plain {
    pub async fn until(&mut self, mut condition: impl FnMut() -> bool) {
        while !condition() {
            self.beside(|| thread::sleep(Duration::from_millis(3))).await;
        }
    }

    /// Has it polled once, with no wait.
    pub async fn step(&mut self) {
        match self {
            Self::Polled(it, _) => it.poll(Duration::ZERO).unwrap(),
            Self::Async(_) => tokio::task::yield_now().await,
        }
    }

    pub fn try_send(&self, record: Record<'_>) -> Result<Receipt, Error> {
        either!(self, it => it.try_send(record))
    }

    pub async fn send(&mut self, record: Record<'_>, timeout: Duration) -> Result<Receipt, Error> {
        match self {
            Self::Polled(it, _) => it.send(record, timeout),
            Self::Async(it) => it.send(record).timeout(timeout).await,
        }
    }

    pub fn flush(&self) -> Flush {
        either!(self, it => it.flush())
    }

    pub async fn close(self) -> Result<(), Undelivered> {
        match self {
            Self::Polled(it, _) => it.close(2 * WATCHDOG),
            Self::Async(it) => it.close(2 * WATCHDOG).await,
        }
    }
}

impl Transactional {
    pub fn begin(&self) -> Begin {
        either!(self, it => it.begin())
    }

    pub async fn close(self) -> Result<(), Error> {
        match self {
            Self::Polled(it, _) => it.close(2 * WATCHDOG),
            Self::Async(it) => it.close(2 * WATCHDOG).await,
        }
    }
}

/// A caller's own loop. It polls the producer only for its descriptor and its deadline.
pub struct OuterLoop {
    /// With none, it waits on the descriptor itself.
    epoll: Option<OwnedFd>,
    alarm: Arc<Alarm>,
}

/// Wakes the loop for the future that it waits for.
struct Alarm(OwnedFd);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        rustix::io::write(&self.0, &1_u64.to_ne_bytes()).unwrap();
    }
}

impl OuterLoop {
    fn new(producer: impl AsFd, host: Host) -> Self {
        let epoll = (host == Host::Edge).then(|| {
            let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).unwrap();
            let edges = epoll::EventFlags::IN | epoll::EventFlags::ET;
            epoll::add(&epoll, producer, epoll::EventData::new_u64(0), edges).unwrap();
            epoll
        });
        let alarm = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).unwrap();
        Self { epoll, alarm: Arc::new(Alarm(alarm)) }
    }

    /// Tells whether the producer is to be polled.
    fn sleep(&self, producer: impl AsFd, deadline: Option<Instant>) -> bool {
        let watched = self.epoll.as_ref().map_or(producer.as_fd(), AsFd::as_fd);
        let mut fds =
            [watched, self.alarm.0.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
        let timeout = left.map(|left| Timespec::try_from(left).unwrap());
        assert!(matches!(poll(&mut fds, timeout.as_ref()), Ok(_) | Err(rustix::io::Errno::INTR)));
        let _ = rustix::io::read(&self.alarm.0, &mut [0; 8]);
        let is_readable = match &self.epoll {
            Some(epoll) => {
                let mut events = [std::mem::MaybeUninit::uninit()];
                let at_once = Some(&Timespec::default());
                epoll::wait(epoll, &mut events, at_once).is_ok_and(|(edges, _)| !edges.is_empty())
            }
            None => !fds[0].revents().is_empty(),
        };
        is_readable || deadline.is_some_and(|it| it <= Instant::now())
    }
}
