//! What tests with real sockets share.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kring_engine::Io;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, SocketType, bind, getsockname, listen, socket};

/// Longer than any stall of a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Runs the test on io_uring and on epoll. A host that forbids io_uring fails it, with the reason.
pub fn on_both_back_ends(test: impl Fn(Io)) {
    for io in [Io::Uring, Io::Epoll] {
        eprintln!("on {io:?}");
        test(io);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn assert_mentions(text: &impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "{word:?} is missing from {text:?}");
    }
}

pub fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub fn accept(listener: &TcpListener) -> TcpStream {
    set_socket_timeout(listener, Timeout::Recv, Some(PATIENCE)).unwrap();
    let (stream, _) = listener.accept().unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// A port on which no connection succeeds. It stays bound, so that no other test can take it.
pub struct DeadPort {
    pub address: SocketAddr,
    socket: OwnedFd,
    backlog: Option<TcpStream>,
}

impl DeadPort {
    pub fn refusing() -> Self {
        let socket = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        let address = getsockname(&socket).unwrap().try_into().unwrap();
        Self { address, socket, backlog: None }
    }

    /// Its backlog is full, so the kernel ignores every SYN.
    pub fn silent() -> Self {
        let mut port = Self::refusing();
        listen(&port.socket, 0).unwrap();
        port.backlog = Some(TcpStream::connect(port.address).unwrap());
        let mut queued = [PollFd::new(&port.socket, PollFlags::IN)];
        poll(&mut queued, None).unwrap();
        port
    }
}
