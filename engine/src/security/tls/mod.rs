//! TLS to brokers.

#[cfg(feature = "tls")]
mod client;
#[cfg(feature = "tls")]
mod errors;
mod options;
mod settings;
#[cfg(feature = "tls")]
mod verifier;

pub use settings::Tls;
#[cfg(feature = "tls")]
pub use {errors::tls_error, settings::tls_session};
