//! TLS to brokers.

mod algorithms;
#[cfg(feature = "tls")]
mod anchors;
#[cfg(feature = "tls")]
mod client;
#[cfg(feature = "tls")]
mod errors;
#[cfg(feature = "tls")]
mod host_name;
#[cfg(feature = "tls")]
mod identity;
mod options;
#[cfg(feature = "tls")]
mod provider;
mod settings;
#[cfg(feature = "tls")]
mod trust;
#[cfg(feature = "tls")]
mod verifier;

pub use algorithms::TlsAlgorithms;
pub use options::TlsRules;
pub use settings::Tls;
#[cfg(feature = "tls")]
pub use {errors::tls_error, settings::tls_session};
