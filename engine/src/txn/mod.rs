//! Transactions: KIP-98, and protocol V2 of KIP-890.
//!
//! A transaction waits in two places. A partition's first batch waits for AddPartitionsToTxn, and
//! EndTxn waits until every batch is settled.

mod backoff;
mod coordinator;
mod manager;
mod message;
pub mod offsets;
mod request;
mod transaction;

pub use manager::TransactionManager;
pub use message::{TxnMessage, TxnOutput, TxnStatus};
