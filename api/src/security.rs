//! TLS and SASL settings.

pub use kring_engine::security::{KeyStore, Sasl, Tls, Token};
