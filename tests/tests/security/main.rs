//! TLS, logins and denials, against the mock cluster.

mod denials;
mod encryption;
mod formats;
mod handshake;
mod logins;
mod pki;
mod producing;
mod properties;
mod secrets;
mod sessions;
mod stores;

use kring::{Error, ErrorKind};

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, words: &str) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
}
