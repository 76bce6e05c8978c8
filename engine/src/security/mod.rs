//! TLS and SASL.

pub mod fork;
#[cfg(feature = "tls")]
pub mod keys;
mod sasl;
mod secret;
mod settings;
mod store;
mod tls;

pub use sasl::{Exchange, Sasl, Step, Token};
pub use secret::{HIDDEN, holds_secret, is_quotable_path, shown_id};
pub use settings::Security;
pub use store::KeyStore;
pub use tls::Tls;
#[cfg(feature = "tls")]
pub use tls::{tls_error, tls_session};
