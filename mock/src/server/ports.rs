//! The brokers' listening sockets.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{IpAddr, Shutdown, SocketAddr};

use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry, Token};
use socket2::{Domain, SockRef, Socket, Type};

const LISTEN_BACKLOG: i32 = 4096;
const MAX_RESERVED: usize = 1024;

pub(super) struct Ports {
    ip: IpAddr,
    registry: Registry,
    listeners: BTreeMap<i32, (u16, TcpListener)>,
    /// Bound but not listening, so that the port refuses connections and no other process takes it.
    reserved: VecDeque<(u16, Socket)>,
}

impl Ports {
    pub fn new(ip: IpAddr, registry: Registry) -> Ports {
        Ports { ip, registry, listeners: BTreeMap::new(), reserved: VecDeque::new() }
    }

    pub fn listen(&mut self, broker: i32, port: u16) -> io::Result<u16> {
        if self.listeners.get(&broker).is_some_and(|(current, _)| *current == port) {
            return Ok(port);
        }
        let reserved = self.reserved.iter().position(|(reserved, _)| *reserved == port);
        let socket = match reserved.and_then(|index| self.reserved.remove(index)) {
            Some((_, socket)) => socket,
            None => self.bind(port)?,
        };
        socket.listen(LISTEN_BACKLOG)?;
        socket.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(socket.into());
        let port = listener.local_addr()?.port();
        self.refuse(broker);
        self.registry.register(&mut listener, Token(broker as usize), Interest::READABLE)?;
        self.listeners.insert(broker, (port, listener));
        Ok(port)
    }

    pub fn refuse(&mut self, broker: i32) {
        let Some((port, mut listener)) = self.listeners.remove(&broker) else { return };
        // Closing is not enough while a child process that is starting holds a copy of the socket.
        let _ = self.registry.deregister(&mut listener);
        let _ = SockRef::from(&listener).shutdown(Shutdown::Both);
        drop(listener);
        if self.reserved.len() == MAX_RESERVED {
            self.reserved.pop_front();
        }
        self.reserved.extend(self.bind(port).map(|socket| (port, socket)));
    }

    pub fn accept(&self, broker: i32) -> io::Result<TcpStream> {
        let (_, listener) = self.listeners.get(&broker).ok_or(io::ErrorKind::WouldBlock)?;
        listener.accept().map(|(stream, _)| stream)
    }

    fn bind(&self, port: u16) -> io::Result<Socket> {
        let address = SocketAddr::new(self.ip, port);
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        let with_address =
            |error: io::Error| io::Error::new(error.kind(), format!("{address}: {error}"));
        socket.bind(&address.into()).map_err(with_address)?;
        Ok(socket)
    }
}
