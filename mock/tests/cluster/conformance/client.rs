//! A client that sends exactly what it is told to.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

pub const PATIENCE: Duration = Duration::from_secs(120);
const CORRELATION_ID: i32 = 7;

pub trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

pub struct Client(pub Box<dyn Stream>);

pub fn tcp(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// A request with its header and length prefix.
pub fn frame<R: Request>(version: i16, request: &R) -> Vec<u8> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(CORRELATION_ID)
        .with_client_id(Some("raw".into()));
    let mut body = BytesMut::new();
    header.encode(&mut body, R::header_version(version)).unwrap();
    request.encode(&mut body, version).unwrap();
    let mut frame = Vec::new();
    frame.put_u32(body.len() as u32);
    frame.extend(body);
    frame
}

impl Client {
    pub fn connect(address: &str) -> Client {
        Client(Box::new(tcp(address)))
    }

    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.send(version, request);
        self.receive::<R>(version).unwrap()
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) {
        self.0.write_all(&frame(version, request)).unwrap();
    }

    pub fn receive<R: Request>(&mut self, version: i16) -> io::Result<R::Response> {
        let mut bytes = self.next_frame()?;
        let header = ResponseHeader::decode(&mut bytes, R::Response::header_version(version));
        assert_eq!(header.unwrap().correlation_id, CORRELATION_ID);
        let response = R::Response::decode(&mut bytes, version).unwrap();
        assert!(bytes.is_empty(), "the reply has bytes left over");
        Ok(response)
    }

    pub fn next_frame(&mut self) -> io::Result<Bytes> {
        let mut size = [0; 4];
        self.0.read_exact(&mut size)?;
        let mut bytes = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }

    /// Whether the broker's next act is to close the connection.
    pub fn is_closed(&mut self) -> bool {
        let closed = [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset];
        self.next_frame().is_err_and(|error| closed.contains(&error.kind()))
    }
}
