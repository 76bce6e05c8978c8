//! TLS and SASL.

pub mod fork;
#[cfg(feature = "tls")]
pub mod keys;
mod sasl;
mod secret;
mod store;
mod tls;

pub use sasl::{Exchange, Sasl, Step, Token};
pub use secret::{HIDDEN, holds_secret, is_quotable_path, shown_id};
pub use store::KeyStore;
pub use tls::Tls;
#[cfg(feature = "tls")]
pub use tls::{tls_error, tls_session};

use crate::Error;

/// How connections are encrypted and logged in.
#[derive(Clone, Debug, Default)]
pub struct Security {
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
}

impl Security {
    /// Loads every file and checks the credentials' form, so that a mistake shows before the
    /// first connection. It blocks, and calls no token provider.
    pub fn check(&self) -> Result<(), Error> {
        self.sasl.as_ref().map_or(Ok(()), Sasl::check)?;
        self.tls.as_ref().map_or(Ok(()), Tls::check)
    }
}
