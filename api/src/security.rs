//! TLS and SASL settings.

pub use kring_engine::security::{KeyStore, MskIam, Oidc, Sasl, Tls, Token};
