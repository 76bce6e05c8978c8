//! The producer against the mock cluster, on virtual time.

mod harness;
