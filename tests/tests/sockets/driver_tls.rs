//! The TLS handshake and record layer under a scripted machine.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use kring_engine::security::{KeyStore, Security, Tls};
use kring_engine::{ErrorKind, Io, Settings};
use rustls::crypto::ring;
use rustls::{ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion, version};

use crate::driver::{assert_reads, assert_receives, noise};
use crate::scripted::{Report, ScriptedShard, connect, next_is, write};
use crate::support::{accept, assert_mentions, listener, on_both_back_ends};

/// Settings for a mock cluster, and for a client that trusts it.
pub fn self_signed() -> (kring_mock::Tls, kring::Tls) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let server = kring_mock::Tls::new(made.cert.pem(), made.signing_key.serialize_pem());
    (server, kring::Tls::new().trust(kring::KeyStore::inline(made.cert.pem())))
}

/// A listener with a self-signed certificate.
struct Server {
    listener: TcpListener,
    config: Arc<ServerConfig>,
    certificate: String,
}

impl Server {
    fn new(version: &'static SupportedProtocolVersion) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = made.signing_key.serialize_der().try_into().unwrap();
        #[allow(deprecated, reason = "as in the engine")]
        let provider = ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key)
            .unwrap();
        Self { listener: listener().0, config: Arc::new(config), certificate: made.cert.pem() }
    }

    fn trusting_client(&self, io: Io, send_buffer: Option<usize>) -> ScriptedShard {
        let tls = Some(Tls::new().trust(KeyStore::inline(self.certificate.clone())));
        let security = Security { tls, sasl: None };
        ScriptedShard::with(Settings { io, security, send_buffer, ..Settings::default() })
    }

    fn accept(&self, shard: &ScriptedShard, id: u64) -> StreamOwned<ServerConnection, TcpStream> {
        shard.instruct([connect(id, self.listener.local_addr().unwrap())]);
        let session = ServerConnection::new(self.config.clone()).unwrap();
        StreamOwned::new(session, accept(&self.listener))
    }

    fn shake_hands(
        &self,
        shard: &ScriptedShard,
        id: u64,
    ) -> StreamOwned<ServerConnection, TcpStream> {
        let mut peer = self.accept(shard, id);
        peer.conn.complete_io(&mut peer.sock).unwrap();
        next_is!(shard, Report::Connected(connected) if connected == id => peer)
    }
}

#[test]
fn large_and_wide_writes_and_replies_pass_through_tls() {
    on_both_back_ends(|io| {
        for (version, send_buffer) in [(&version::TLS13, Some(20_000)), (&version::TLS12, None)] {
            let server = Server::new(version);
            let shard = server.trusting_client(io, send_buffer);
            let mut peer = server.shake_hands(&shard, 1);
            let all = noise(2 << 20);
            let (wide, large) = all.split_at(100_000);
            let wide = write(1, wide.chunks(13).map(|part| all.slice_ref(part)));
            shard.instruct([wide, write(1, [all.slice_ref(large)])]);
            assert_reads(&mut peer, &all);
            (0..2).for_each(|_| next_is!(shard, Report::Written(1) => ()));
            assert!(all.is_unique());

            peer.write_all(&noise(60_000)).unwrap();
            assert_receives(&shard, 1, &noise(60_000));
        }
    });
}

#[test]
fn small_parts_are_gathered_into_full_records() {
    let server = Server::new(&version::TLS13);
    let shard = server.trusting_client(Io::Epoll, None);
    let mut wire = server.shake_hands(&shard, 1).sock;
    shard.instruct([write(1, vec![noise(100); 500])]);
    for _ in 0..50_000 / 16_384 {
        let mut header = [0; 5];
        wire.read_exact(&mut header).unwrap();
        let length = u16::from_be_bytes([header[3], header[4]]).into();
        assert_eq!(length, 16_384 + 17);
        wire.read_exact(&mut vec![0; length]).unwrap();
    }
}

#[test]
fn a_close_after_the_handshake_is_an_ordinary_disconnect_with_or_without_notice() {
    on_both_back_ends(|io| {
        let server = Server::new(&version::TLS13);
        let shard = server.trusting_client(io, None);
        drop(server.shake_hands(&shard, 1));
        assert_eq!(next_is!(shard, Report::Closed(cause) => cause).kind(), ErrorKind::Connection);

        let mut peer = server.shake_hands(&shard, 2);
        peer.conn.send_close_notify();
        peer.flush().unwrap();
        assert_eq!(next_is!(shard, Report::Closed(cause) => cause).kind(), ErrorKind::Connection);
    });
}

#[test]
fn a_close_or_garbage_in_the_handshake_suggests_a_plaintext_port() {
    on_both_back_ends(|io| {
        let server = Server::new(&version::TLS13);
        let shard = server.trusting_client(io, None);
        for (id, answer) in [(1, ""), (2, "HTTP/1.1 400 Bad Request\r\n\r\n")] {
            let mut wire = server.accept(&shard, id).sock;
            wire.read_exact(&mut [0; 5]).unwrap();
            wire.write_all(answer.as_bytes()).unwrap();
            let _kept_open = (!answer.is_empty()).then_some(wire);
            let cause = next_is!(shard, Report::Closed(cause) => cause);
            assert_eq!(cause.kind(), ErrorKind::Tls);
            assert_mentions(&cause, &["127.0.0.1:", "plaintext port"]);
        }
    });
}

#[test]
fn an_untrusted_certificate_is_refused_and_the_peer_is_told() {
    on_both_back_ends(|io| {
        let shard = Server::new(&version::TLS13).trusting_client(io, None);
        let mut peer = Server::new(&version::TLS13).accept(&shard, 1);
        assert_mentions(&peer.conn.complete_io(&mut peer.sock).unwrap_err(), &["alert"]);
        assert_eq!(next_is!(shard, Report::Closed(cause) => cause).kind(), ErrorKind::Tls);
    });
}
