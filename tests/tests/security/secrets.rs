//! No secret reaches a log, an error or a printed setting.

use std::fmt::{self, Write};
use std::sync::Mutex;

use kring::{Io, KeyStore, Token};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::pki::Authority;
use crate::producing::*;

const MARKER: &str = "hush-hush";

static PRINTED: Mutex<String> = Mutex::new(String::new());

fn print(value: &dyn fmt::Debug) {
    writeln!(PRINTED.lock().unwrap(), "{value:?}").unwrap();
}

#[test]
fn nothing_that_is_printed_holds_a_secret() {
    tracing::subscriber::set_global_default(Everything).unwrap();
    let ca = Authority::new("ca");
    let client = ca.issue("client");
    let identity = KeyStore::inline(client.pem()).password(MARKER).key_password(MARKER);
    print(&Token::new(MARKER, std::time::UNIX_EPOCH).extension("key", MARKER));

    for accepted in [MARKER, "another"] {
        let cluster = mock().tls(serving(&ca.issue("127.0.0.1"))).sasl(alice(accepted));
        let cluster = cluster.start().unwrap();
        for sasl in mechanisms(MARKER) {
            let tls = ca.trusted().identity(identity.clone());
            let config = config(&cluster, Io::Auto).tls(tls).sasl(sasl);
            let outcome = connect(config.clone());
            assert_eq!(outcome.is_ok(), accepted == MARKER);
            print(&(&config, config.to_string(), config.effective(), &outcome));
            print(&kring::internal::settings(&config));
        }
    }

    let printed = PRINTED.lock().unwrap().clone();
    assert!(printed.contains("Event {") && printed.contains("alice"), "{printed}");
    let key = client.key.serialize_pem();
    for secret in [MARKER, key.lines().nth(2).unwrap()] {
        let as_bytes = format!("{:?}", secret.as_bytes());
        assert!(!printed.contains(secret) && !printed.contains(as_bytes.trim_matches(['[', ']'])));
    }
}

/// Prints events and spans of every level.
struct Everything;

impl Subscriber for Everything {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        print(span);
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, values: &Record<'_>) {
        print(values);
    }

    fn event(&self, event: &Event<'_>) {
        print(event);
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
