//! What the test suites share.

pub mod http;
pub mod kafka;
pub mod server;
pub mod sim;
pub mod tokens;

/// Compiles the programs in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../CHANGELOG.md")]
#[doc = include_str!("../../docs/atomic.md")]
#[doc = include_str!("../../docs/configuration.md")]
#[doc = include_str!("../../docs/local.md")]
#[doc = include_str!("../../docs/mock.md")]
#[doc = include_str!("../../docs/security.md")]
#[doc = include_str!("../../docs/transactions.md")]
struct Manual;
