//! From a broker's address to a connected socket.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::backend::Socket;
use super::clock::Clock;
use super::connection::Connection;
use super::descriptors;
use super::offload::offload;
use super::tls::TlsSession;
use crate::io_event::ConnectionId;
use crate::time::Time;
use crate::{Address, Error, ErrorKind, Result, Settings};

/// An attempt to connect, and to prepare TLS where it is configured. Dropping it closes its socket.
pub struct Dial<S> {
    pub id: ConnectionId,
    pub task: Pin<Box<dyn Future<Output = Result<Connection<S>>>>>,
    /// When the task must be polled, to give up on one address for the next.
    pub deadline: Rc<Cell<Time>>,
}

impl<S: Socket> Dial<S> {
    pub fn new(
        settings: Arc<Settings>,
        reactor: S::Reactor,
        id: ConnectionId,
        address: Address,
    ) -> Self {
        let deadline = Rc::new(Cell::new(Time::NEVER));
        let own_deadline = deadline.clone();
        let task = Box::pin(async move {
            let (socket, tls) = dial(&settings, &reactor, &address, &own_deadline).await?;
            Ok(Connection::new(id, address, socket, tls))
        });
        Self { id, task, deadline }
    }
}

async fn dial<S: Socket>(
    settings: &Settings,
    reactor: &S::Reactor,
    address: &Address,
    deadline: &Cell<Time>,
) -> Result<(S, Option<TlsSession>)> {
    let end = Clock::System.now() + settings.connect_timeout;
    let session = TlsSession::prepare(settings, address).await?;
    let candidates = resolve(settings, address).await?;
    let mut failures = Vec::new();
    for (tried, &candidate) in candidates.iter().enumerate() {
        let now = Clock::System.now();
        deadline.set(match candidates.len() - tried {
            // The machine gives up on the last one.
            1 => Time::NEVER,
            left => now + (end - now) / left as u32,
        });
        let attempt = async { S::connected(reactor.clone(), connect(settings, candidate)?).await };
        match until(deadline.get(), attempt).await {
            Ok(socket) => return Ok((socket, session)),
            Err(cause) if descriptors::is_shortage(&cause) => {
                let step = format_args!("cannot connect to {address}");
                return Err(descriptors::failure(step, &cause));
            }
            Err(cause) if address.host.parse() == Ok(candidate.ip()) => {
                failures.push(cause.to_string());
            }
            Err(cause) => failures.push(format!("{cause} at {}", candidate.ip())),
        }
    }
    let message = format!("cannot connect to {address}: {}", failures.join("; "));
    Err(Error::new(ErrorKind::Connection, message))
}

/// Gives at least one address.
async fn resolve(settings: &Settings, address: &Address) -> Result<Vec<SocketAddr>> {
    if let Ok(literal) = address.host.parse::<IpAddr>() {
        return Ok(vec![SocketAddr::new(literal, address.port)]);
    }
    let (resolver, address) = (settings.resolver.clone(), address.clone());
    offload(format!("name resolution for {address}"), move || {
        let found = match resolver {
            Some(resolver) => (resolver.0)(&address),
            None => (address.host.as_str(), address.port).to_socket_addrs().map(Vec::from_iter),
        };
        let cause = match found {
            Ok(found) if !found.is_empty() => return Ok(found),
            Ok(_) => "the name has no address".into(),
            Err(cause) => cause.to_string(),
        };
        let step = format!("cannot resolve {address}");
        // A resolver that cannot open its files or sockets may say that the name is unknown.
        descriptors::check_spare(1).map_err(|cause| descriptors::failure(&step, &cause))?;
        Err(Error::new(ErrorKind::Connection, format!("{step}: {cause}")))
    })
    .await
}

/// Only begins to.
fn connect(settings: &Settings, peer: SocketAddr) -> io::Result<TcpStream> {
    let family = if peer.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = TcpStream::from(net::socket_with(family, SocketType::STREAM, flags, None)?);
    configure(&socket, settings)?;
    match net::connect(&socket, &peer) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
        Err(cause) => Err(cause.into()),
    }
}

fn configure(socket: &TcpStream, settings: &Settings) -> io::Result<()> {
    const LARGEST_BUFFER: usize = i32::MAX as usize;
    sockopt::set_tcp_nodelay(socket, true)?;
    if let Some(idle) = settings.keepalive {
        // The range that the kernel takes.
        let idle = idle.clamp(Duration::from_secs(1), Duration::from_secs(32767));
        sockopt::set_socket_keepalive(socket, true)?;
        sockopt::set_tcp_keepidle(socket, idle)?;
        sockopt::set_tcp_keepintvl(socket, idle.min(Duration::from_secs(10)))?;
    }
    if let Some(size) = settings.send_buffer {
        sockopt::set_socket_send_buffer_size(socket, size.min(LARGEST_BUFFER))?;
    }
    if let Some(size) = settings.receive_buffer {
        sockopt::set_socket_recv_buffer_size(socket, size.min(LARGEST_BUFFER))?;
    }
    Ok(())
}

async fn until<T>(deadline: Time, attempt: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let mut attempt = pin!(attempt);
    poll_fn(|cx| match attempt.as_mut().poll(cx) {
        Poll::Pending if Clock::System.now() >= deadline => {
            Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
        }
        progress => progress,
    })
    .await
}
