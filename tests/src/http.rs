//! A web server on loopback, to stand in for an identity provider.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// It serves until the process ends.
pub struct HttpServer {
    pub url: String,
    requests: Arc<Mutex<Vec<HttpRequest>>>,
}

#[derive(Clone, Debug)]
pub struct HttpRequest {
    /// How many came before it.
    pub number: usize,
    pub authorization: String,
    pub body: String,
}

impl HttpServer {
    /// `answer` gives a status and a body, or for status 0 a hang-up.
    pub fn start(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&HttpRequest) -> (u16, String) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let session = tls.clone().map(|config| ServerConnection::new(config).unwrap());
                // A client may refuse our certificate, or give up.
                let _ = match session {
                    Some(session) => serve(StreamOwned::new(session, stream), &seen, &answer),
                    None => serve(stream, &seen, &answer),
                };
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<HttpRequest> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(
    stream: impl Read + Write,
    seen: &Mutex<Vec<HttpRequest>>,
    answer: impl Fn(&HttpRequest) -> (u16, String),
) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head =
        reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = head.collect::<io::Result<Vec<_>>>()?;
    let header = |name: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(own, _)| own.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    };
    let mut body = String::new();
    reader
        .by_ref()
        .take(header("content-length").parse().unwrap_or(0))
        .read_to_string(&mut body)?;
    let number = seen.lock().unwrap().len();
    let request = HttpRequest { number, authorization: header("authorization").into(), body };
    seen.lock().unwrap().push(request.clone());
    let (status @ 1.., body) = answer(&request) else { return Ok(()) };
    let head = format!("Connection: close\r\nLocation: /\r\nContent-Length: {}", body.len());
    reader
        .get_mut()
        .write_all(format!("HTTP/1.1 {status} X\r\n{head}\r\n\r\n{body}").as_bytes())?;
    reader.get_mut().flush()
}
