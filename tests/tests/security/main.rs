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
mod support;
