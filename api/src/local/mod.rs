//! Producers that do their I/O on the caller's thread. A thread-per-core service makes one on each core.
//!
//! | | In your own loop | In tokio-uring, or a tokio `LocalSet` |
//! |---|---|---|
//! | Without transactions | [`Polled`] | [`Producer`] |
//! | With transactions | [`PolledTransactional`] | [`TransactionalProducer`] |
//!
//! They take the same [`Config`](crate::Config), but for `shards` and `cores`, and give the same topics,
//! receipts, transactions and errors as the producers that have threads. Only name look-ups, TLS set-up
//! and login steps go to short-lived helper threads.
//!
//! - **Close it.** No thread is left to deliver. A drop writes what it can without waiting, fails the
//!   records that have no answer, and logs their count: on standard error, if nothing takes the log.
//! - **Do not block its thread.** There, a blocking `wait` for a result that has yet to come fails with
//!   [`Misuse`](crate::ErrorKind::Misuse). Await it, or pass it to [`Polled::wait`].
//!   Other threads may block on receipts.

mod event_loop;
mod on_tokio;
mod polled;

pub use on_tokio::{Producer, TransactionalProducer};
pub use polled::{Polled, PolledTransactional};
