//! The security settings of a producer.

use super::{Sasl, Tls};
use crate::Result;

/// How connections are encrypted and logged in.
#[derive(Clone, Debug, Default)]
pub struct Security {
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
}

impl Security {
    /// Loads every file and checks the credentials' form, so that a mistake shows before the
    /// first connection. It blocks, and calls no token provider.
    pub fn check(&self) -> Result<()> {
        self.sasl.as_ref().map_or(Ok(()), Sasl::check)?;
        self.tls.as_ref().map_or(Ok(()), Tls::check)
    }
}
