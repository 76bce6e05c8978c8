//! Transactions: KIP-98, and protocol V2 of KIP-890.
//!
//! A transaction waits in two places. A partition's first batch waits for AddPartitionsToTxn, if
//! that is sent, and EndTxn waits until every batch is settled.

mod add_form;
mod backoff;
mod coordinator;
mod manager;
mod message;
pub mod offsets;
mod ownership;
mod request;
mod timing;
mod transaction;

pub use manager::TransactionManager;
pub use message::{TxnMessage, TxnOutput, TxnStatus};
