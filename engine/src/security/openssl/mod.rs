//! What Java or librdkafka takes, and rustls and ring do not. rustls still speaks the protocol.

mod chain;
mod key_exchange;
mod signatures;
mod stores;

pub use chain::ChainVerifier;
pub use key_exchange::GROUPS;
pub use signatures::{SCHEMES, is_signed, signing_key};
pub use stores::decrypt_pem;

/// The last remedy for what kring cannot take.
pub const ADVICE: &str = "issue another: OpenSSL does not take it either";
