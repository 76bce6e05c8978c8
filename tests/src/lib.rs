//! What the test suites share.

pub mod kafka;
pub mod sim;
