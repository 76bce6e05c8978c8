//! From a broker's address to a connected socket.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::net::TcpSocket;

use super::clock::Clock;
use super::descriptors;
use super::offload::offload;
use super::timer::Timer;
use super::tls::TlsSession;
use crate::time::Time;
use crate::{Address, Error, ErrorKind, Result, Settings};

/// Connects, and prepares TLS where it is configured. Dropping the future closes its socket.
pub async fn dial(
    settings: Arc<Settings>,
    address: Address,
) -> Result<(TcpStream, Option<TlsSession>)> {
    let deadline = Clock::System.now() + settings.connect_timeout;
    let session = TlsSession::prepare(&settings, &address).await?;
    let candidates = resolve(&settings, &address).await?;
    let mut failures = Vec::new();
    for (tried, &candidate) in candidates.iter().enumerate() {
        let attempt = connect(&settings, candidate);
        let outcome = match candidates.len() - tried {
            // The machine gives up on the last one.
            1 => attempt.await,
            left => {
                let now = Clock::System.now();
                until(now + (deadline - now) / left as u32, attempt).await
            }
        };
        match outcome {
            Ok(stream) => return Ok((stream, session)),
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

/// Uses epoll on either back end: a connect on the ring cannot be given up.
async fn connect(settings: &Settings, peer: SocketAddr) -> io::Result<TcpStream> {
    let socket = if peer.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    configure(&socket, settings)?;
    let stream = socket.connect(peer).await?.into_std()?;
    // With no listener on a local port, the kernel can pick that port for our own end.
    if stream.local_addr()? == peer {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(stream)
}

fn configure(socket: &TcpSocket, settings: &Settings) -> io::Result<()> {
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
    let mut timer = Timer::new()?;
    timer.arm_by(deadline);
    let mut attempt = pin!(attempt);
    poll_fn(|cx| match attempt.as_mut().poll(cx) {
        Poll::Pending if timer.has_expired(cx) => Poll::Ready(Err(io::ErrorKind::TimedOut.into())),
        progress => progress,
    })
    .await
}
