//! TLS and SASL.

#[cfg(feature = "tls")]
mod chain_policy;
pub mod fork;
#[cfg(feature = "tls")]
pub mod keys;
#[cfg(feature = "tls")]
#[cfg_attr(not(feature = "openssl"), path = "no_openssl.rs")]
mod openssl;
mod sasl;
mod secret;
mod settings;
mod store;
mod tls;

pub use sasl::{Exchange, MskIam, Oidc, Sasl, Step, Token, TokenSource};
pub use secret::{HIDDEN, holds_secret, is_quotable_path, shown_id};
pub use settings::Security;
pub use store::KeyStore;
pub use tls::{Tls, TlsAlgorithms, TlsRules};
#[cfg(feature = "tls")]
pub use tls::{tls_error, tls_session};
