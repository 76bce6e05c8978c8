//! The producer against the mock cluster, on virtual time.

mod corners;
mod harness;
mod seeded;
mod stories;
