//! A loopback proxy in front of each broker, through which a test watches, loses or delays requests.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use kafka_protocol::messages::ApiVersionsResponse;
use kafka_protocol::protocol::{Decodable, Encodable};
use kring_mock::Api;

use super::support::PATIENCE;
use crate::server::Server;

/// It waits for a reply to each request, so it is of no use with acks=0.
pub struct Proxy {
    listeners: Vec<TcpListener>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    rules: Mutex<HashMap<String, Rule>>,
    round_trips: Mutex<HashMap<String, Duration>>,
    servers: Mutex<HashMap<String, &'static Server>>,
    closed: AtomicBool,
}

type Rule = Box<dyn FnMut(&Request) -> Verdict + Send>;

/// What becomes of a request. All but `Pass` close the client's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// The broker gets none of it.
    Lose,
    /// The broker gets half of it.
    Truncate,
    /// The broker carries it out, but the client does not hear.
    LoseReply,
}

/// A request on its way to a broker.
#[derive(Clone, Debug)]
pub struct Request {
    frame: Vec<u8>,
    broker: SocketAddr,
}

impl Request {
    pub fn api_key(&self) -> i16 {
        self.i16_at(4)
    }

    pub fn version(&self) -> i16 {
        self.i16_at(6)
    }

    /// With its length prefix.
    pub fn size(&self) -> usize {
        self.frame.len()
    }

    /// Hands a copy to the broker now, as a slow network might, and waits until it is answered.
    pub fn deliver(&self) {
        let mut broker = TcpStream::connect(self.broker).unwrap();
        broker.set_read_timeout(Some(PATIENCE)).unwrap();
        broker.write_all(&self.frame).unwrap();
        read_frame(&mut broker).expect("the broker answers");
    }

    fn client_id(&self) -> &str {
        let length = usize::try_from(self.i16_at(12)).unwrap_or(0);
        str::from_utf8(&self.frame[14..][..length]).unwrap()
    }

    fn i16_at(&self, at: usize) -> i16 {
        i16::from_be_bytes([self.frame[at], self.frame[at + 1]])
    }
}

impl Proxy {
    /// The addresses that lead through the proxy.
    pub fn bootstrap(&self) -> String {
        self.list(|address| address.to_string())
    }

    /// Lets `rule` judge each request with this client id from now on, in place of an earlier rule.
    pub fn intercept(
        &self,
        client_id: &str,
        rule: impl FnMut(&Request) -> Verdict + Send + 'static,
    ) {
        self.shared.rules.lock().unwrap().insert(client_id.to_owned(), Box::new(rule));
    }

    /// Delays each request with this client id by half of `round_trip`, and its reply by the rest.
    pub fn delay(&self, client_id: &str, round_trip: Duration) {
        self.shared.round_trips.lock().unwrap().insert(client_id.to_owned(), round_trip);
    }

    /// Offers this client id only that server's versions, and hangs up where that would.
    pub fn imitate(&self, client_id: &str, server: &'static Server) {
        self.shared.servers.lock().unwrap().insert(client_id.to_owned(), server);
    }

    /// Comes first, since the brokers must advertise the proxy's ports.
    pub(super) fn bind(brokers: usize) -> Self {
        let bind = |_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        Self { listeners: (0..brokers).map(bind).collect(), shared: Arc::default() }
    }

    pub(super) fn ports(&self) -> String {
        self.list(|address| address.port().to_string())
    }

    pub(super) fn forward_to(&mut self, brokers: &str) {
        for (listener, broker) in self.listeners.iter().zip(brokers.split(',')) {
            let (listener, broker) = (listener.try_clone().unwrap(), broker.parse().unwrap());
            let shared = self.shared.clone();
            thread::spawn(move || {
                let open = |_: &_| !shared.closed.load(Ordering::SeqCst);
                for client in listener.incoming().take_while(open).flatten() {
                    let shared = shared.clone();
                    thread::spawn(move || relay(client, broker, &shared));
                }
            });
        }
    }

    fn list(&self, show: fn(SocketAddr) -> String) -> String {
        let addresses = self.listeners.iter().map(|listener| listener.local_addr().unwrap());
        addresses.map(show).collect::<Vec<_>>().join(",")
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
        for listener in &self.listeners {
            // Wakes the thread that accepts.
            let _ = listener.local_addr().and_then(TcpStream::connect);
        }
    }
}

/// Like a broker, it takes one request of a connection at a time.
fn relay(mut client: TcpStream, broker: SocketAddr, shared: &Shared) -> io::Result<()> {
    let mut upstream = TcpStream::connect(broker)?;
    client.set_nodelay(true)?;
    upstream.set_nodelay(true)?;
    loop {
        let request = Request { frame: read_frame(&mut client)?, broker };
        let round_trip = shared.round_trips.lock().unwrap().get(request.client_id()).copied();
        let one_way = round_trip.unwrap_or_default() / 2;
        thread::sleep(one_way);
        let verdict = match shared.rules.lock().unwrap().get_mut(request.client_id()) {
            Some(rule) => rule(&request),
            None => Verdict::Pass,
        };
        let server = shared.servers.lock().unwrap().get(request.client_id()).copied();
        match verdict {
            _ if server.is_some_and(|server| hangs_up(server, &request)) => return Ok(()),
            Verdict::Lose => return Ok(()),
            Verdict::Truncate => {
                return upstream.write_all(&request.frame[..request.frame.len() / 2]);
            }
            Verdict::Pass | Verdict::LoseReply => upstream.write_all(&request.frame)?,
        }
        let mut reply = read_frame(&mut upstream)?;
        if let Some(server) = server.filter(|_| request.api_key() == Api::ApiVersions as i16) {
            reply = versions_of(server, request.version(), &reply);
        }
        if verdict == Verdict::LoseReply {
            return Ok(());
        }
        thread::sleep(one_way);
        client.write_all(&reply)?;
    }
}

fn hangs_up(server: &Server, request: &Request) -> bool {
    let is_answered =
        request.api_key() == Api::ApiVersions as i16 && !server.hangs_up_on_api_versions;
    let is_too_new = Some(request.version()) > server.newest(request.api_key());
    is_too_new && !is_answered || request.size() > server.max_request_size
}

/// The broker's reply to ApiVersions, as the server would have given it.
fn versions_of(server: &Server, mut version: i16, reply: &[u8]) -> Vec<u8> {
    let mut response = ApiVersionsResponse::decode(&mut &reply[8..], version).unwrap();
    response.api_keys.retain_mut(|api| {
        server.newest(api.api_key).inspect(|newest| api.max_version = *newest).is_some()
    });
    if Some(version) > server.newest(Api::ApiVersions as i16) {
        (version, response.error_code) = (0, 35);
    }
    let ApiVersionsResponse { error_code, api_keys, .. } = response;
    let response = ApiVersionsResponse::default().with_error_code(error_code);
    let mut frame = reply[..8].to_vec();
    response.with_api_keys(api_keys).encode(&mut frame, version).unwrap();
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame
}

/// A frame, with its length in front.
fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    stream.read_exact(&mut frame[4..])?;
    Ok(frame)
}
