//! Readers for certificates and private keys.

mod ber;
mod entries;
mod format;
mod jks;
mod pbe;
mod pem;
mod pkcs12;
mod snapshot;
mod x509;

pub use entries::Selection;
pub(super) use entries::{Certificates, KeyAndChain, any_of};
pub use format::{Passwords, certificates, identities};
pub(super) use snapshot::StoreSnapshot;
pub use x509::{Certificate, comparable_name, with_public_key};
