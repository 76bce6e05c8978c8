//! Logging in with SASL.

mod exchange;
mod mechanism;
mod oauth;
mod provider;
mod scram;
#[cfg(test)]
mod tests;
mod tokens;

pub use exchange::{Exchange, Step};
pub use mechanism::Sasl;
pub use oauth::Token;
pub use tokens::{MskIam, Oidc, TokenSource};
