//! An HTTP client that speaks TLS as we do to brokers, so the same certificates work.

use std::env;
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::time::Duration;

use rustls::{ClientConnection, StreamOwned};
use ureq::http::Uri;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, LazyBuffers, NextTimeout,
    TcpConnector, Transport, TransportAdapter,
};
use ureq::{Agent, Error, Proxy};

use super::oidc::Oidc;
use crate::security::{Tls, tls_session};

pub(super) fn agent(url: &Uri, oidc: &Oidc, timeout: Duration) -> Agent {
    let config = Agent::config_builder()
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        // A redirect would show the secret to another host.
        .max_redirects(0)
        .proxy(proxy_for(url).filter(|_| oidc.uses_proxy))
        .user_agent(concat!("kring/", env!("CARGO_PKG_VERSION")));
    let connector = ConnectProxyConnector::default().chain(TcpConnector::default());
    Agent::with_parts(
        config.build(),
        connector.chain(TlsConnector(oidc.tls.clone())),
        DefaultResolver::default(),
    )
}

/// Only for TLS, without which the proxy would see the secret.
fn proxy_for(url: &Uri) -> Option<Proxy> {
    let host = bare_host(url);
    let is_local = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    if url.scheme_str() != Some("https") || is_local || Proxy::try_from_env()?.is_no_proxy(url) {
        return None;
    }
    let named = ["https_proxy", "HTTPS_PROXY"].into_iter().find_map(|it| env::var(it).ok())?;
    Proxy::new(&named).ok()
}

fn bare_host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

#[derive(Debug)]
struct TlsConnector(Tls);

impl<In: Transport> Connector<In> for TlsConnector {
    type Out = Box<dyn Transport>;

    fn connect(&self, to: &ConnectionDetails, tcp: Option<In>) -> Result<Option<Self::Out>, Error> {
        let tcp = tcp.ok_or(Error::ConnectionFailed)?.boxed();
        if !to.needs_tls() {
            return Ok(Some(tcp));
        }
        let session = tls_session(&self.0, bare_host(to.uri)).map_err(io::Error::other)?;
        Ok(Some(Box::new(TlsTransport {
            buffers: LazyBuffers::new(
                to.config.input_buffer_size(),
                to.config.output_buffer_size(),
            ),
            stream: StreamOwned::new(session, TransportAdapter::new(tcp, to.current_time.clone())),
        })))
    }
}

struct TlsTransport {
    buffers: LazyBuffers,
    stream: StreamOwned<ClientConnection, TransportAdapter>,
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.stream.sock.set_timeout(timeout);
        self.stream.write_all(&self.buffers.output()[..amount])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.stream.sock.set_timeout(timeout);
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("TlsTransport")
    }
}
