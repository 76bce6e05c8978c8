//! Readers for certificates and private keys.

mod entries;
mod format;
mod jks;
mod pbe;
mod pem;
mod pkcs12;
mod snapshot;
mod x509;

pub use format::{Passwords, certificates, identity};
pub(super) use snapshot::StoreSnapshot;
pub use x509::with_public_key;
