//! What the test suites share.

pub mod kafka;
pub mod sim;

/// Compiles the programs in the manual.
#[cfg(doctest)]
#[doc = concat!(include_str!("../../README.md"), include_str!("../../docs/transactions.md"))]
struct Manual;
