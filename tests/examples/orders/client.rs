//! A caller of the service, for tests: one connection, which a drop hangs up.

use std::net::SocketAddr;

use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, StatusCode};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, task::JoinSet};

use super::service::{Failure, Order};

pub const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

pub struct Client {
    sender: SendRequest<Body>,
    _connection: JoinSet<hyper::Result<()>>,
}

impl Client {
    pub async fn connect(address: SocketAddr) -> Result<Self, Failure> {
        let (sender, connection) =
            handshake(TokioIo::new(TcpStream::connect(address).await?)).await?;
        Ok(Self { sender, _connection: JoinSet::from_iter([connection]) })
    }

    pub async fn get(&mut self, path: &str) -> Result<(StatusCode, Bytes), Failure> {
        self.call(Request::get(path).body(Body::empty())?).await
    }

    pub async fn place(&mut self, order: &Order) -> Result<(StatusCode, Bytes), Failure> {
        let request = Request::post("/orders").header("content-type", "application/json");
        let body = serde_json::to_vec(order)?.into();
        self.call(request.header("traceparent", TRACE).body(body)?).await
    }

    async fn call(&mut self, request: Request<Body>) -> Result<(StatusCode, Bytes), Failure> {
        self.sender.ready().await?;
        let response = self.sender.send_request(request).await?;
        Ok((response.status(), to_bytes(Body::new(response.into_body()), usize::MAX).await?))
    }
}
