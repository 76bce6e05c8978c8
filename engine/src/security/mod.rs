//! TLS and SASL.

/// How connections are encrypted and logged in.
#[derive(Clone, Debug, Default)]
pub struct Security {}
