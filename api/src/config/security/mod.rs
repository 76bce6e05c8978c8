//! The security keys. They are kept as given, and turned into TLS and SASL once all are known.
//!
//! None is silently ignored: each takes effect, is refused, or is named in a notice.

mod given;
mod keys;
mod resolve;
mod sasl;
mod tls;
mod tokens;

pub(super) use given::{PROTOCOLS, SecurityKeys, SecurityLayer, ValueKind};
pub(super) use keys::{find, names};
pub(super) use resolve::{notices, resolve};
pub(super) use sasl::JAAS;
